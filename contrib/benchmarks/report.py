"""Time lem-report on journals of several lengths, and the page in Chromium."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from explanations.planted import create_planted_problem
from markdown_table import print_table
from playwright.sync_api import sync_playwright

import lem_framework as lem

_SORT_SCRIPT = """() => {
    const start = performance.now();
    document.querySelectorAll("th")[1].click();
    return (performance.now() - start) / 1000;
}"""


def create_journal(directory: Path, evaluations: int) -> Path:
    """Run a cheap search unless its journal exists. Only the journal's length matters."""
    if not (path := directory / f"run-{evaluations}.db").exists():
        directory.mkdir(parents=True, exist_ok=True)
        problem, options = create_planted_problem("labels", 1, 0.05).problem, {"core": {"generation": 100}}
        lem.optimize(problem, evaluations, seed=1, plugins="aq,backtracking,randomize", options=options, journal=path)
    return path


def time_report(directory: Path, evaluations: int) -> list[str]:
    journal = create_journal(directory, evaluations)
    process = subprocess.Popen([Path(sys.executable).with_name("lem-report"), journal], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("lem-report failed")
    report = journal.with_suffix(".html").resolve()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        page.goto(report.as_uri(), timeout=0)
        page.wait_for_selector("body.drawn")
        render_seconds, sort_seconds = time.perf_counter() - start, page.evaluate(_SORT_SCRIPT)
    metrics = (
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss / 1e3,
        report.stat().st_size / 1e6,
        render_seconds,
        sort_seconds,
    )
    return [f"{evaluations:,}", *(f"{metric:.3g}" for metric in metrics)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("evaluations", nargs="+", type=int)
    parser.add_argument("--journals", type=Path, required=True, help="output directory for the runs and their pages")
    options = parser.parse_args()
    print_table(
        ["Evaluations", "lem-report, CPU s", "Memory, MB", "Page, MB", "Drawn after, s", "Sorting, s"],
        (time_report(options.journals, evaluations) for evaluations in options.evaluations),
    )


if __name__ == "__main__":
    main()
