"""The examples in the manual and the READMEs run as they are written."""

import os
import sysconfig
from pathlib import Path

import pytest

from lem_framework.cli import main

ROOT = Path(__file__).parents[2]
TUTORIAL = ROOT / "docs/writing-a-plugin.md"  # It installs a package, so test_installs.py follows it.
PAGES = [
    page
    for pattern in ("README.md", "docs/*.md", "plugins/*/README.md", "contrib/lem-*/README.md")
    for page in sorted(ROOT.glob(pattern))
    if page != TUTORIAL
    and any(f"```{language}\n" in page.read_text("utf-8") for language in ("python", "pycon", "console"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_documented_examples_run(page, run_page, working_directory, monkeypatch):
    """Plain `lem-run` commands run in this process, since importing SciPy takes longer than most of them."""
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    run_page(page, main)


@pytest.mark.parametrize(
    "block", ["python\nassert False", "pycon\n>>> 1 + 1\n3", "console\n$ false | cat", "console\n$ lem-run absent.toml"]
)
def test_failing_example_is_detected(block, run_page):
    (page := Path("page.md")).write_text(f"```{block}\n```\n")
    with pytest.raises(AssertionError):
        run_page(page, main)
