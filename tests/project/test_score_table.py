"""The published scores are those of the recorded runs."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_pages_show_the_generated_table():
    table = subprocess.check_output([sys.executable, "-B", ROOT / "contrib/benchmarks/score_table.py"], text=True)
    assert "| engineering |" in table
    for page in ("README.md", "docs/performance.md"):
        assert table in (ROOT / page).read_text("utf-8"), page
