"""The `lem-report` command."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import lem_framework as lem
from lem_framework.journal import read_result
from lem_report.page import write_report


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="lem-report", description="Write a self-contained HTML report of a run.")
    parser.add_argument("journal", type=Path, help="journal of a finished or active run, such as lem-runs/beam-1.db")
    parser.add_argument("-o", "--output", type=Path, help="the HTML file (default: the journal's path with .html)")
    options = parser.parse_args(arguments)
    try:
        print(write_report(read_result(options.journal), options.output or options.journal.with_suffix(".html")))
    except (lem.LemError, OSError) as error:
        parser.exit(2, f"lem-report: {error}\n")
