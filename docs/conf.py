"""The Sphinx configuration of the manual."""

import re
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any

project = "LEM"
release = installed_version("lem-framework")
extensions = ["myst_parser"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3


def append_toctree(app: Any, page_name: str, source: list[str]) -> None:
    """Order the sidebar as the table of index.md. Pages that the table omits come last."""
    if page_name == "index":
        listed = re.findall(r"\]\((\S+\.md)\)", source[0])
        unlisted = sorted({page.name for page in Path(__file__).parent.glob("*.md")} - {"index.md", *listed})
        source[0] += "\n".join(["\n```{toctree}\n:hidden:\n", *listed, *unlisted, "```\n"])


def setup(app: Any) -> None:
    app.connect("source-read", append_toctree)
