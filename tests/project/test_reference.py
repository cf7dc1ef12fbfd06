"""The committed reference matches the code."""

import runpy
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def test_reference_is_up_to_date():
    expected = runpy.run_path(str(DOCS_DIRECTORY / "generate_reference.py"))["generate_reference"]()
    actual = (DOCS_DIRECTORY / "reference.md").read_text("utf-8")
    assert actual.splitlines() == expected.splitlines(), "stale: run `python docs/generate_reference.py`"
