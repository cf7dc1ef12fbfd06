"""Whether LEM's overhead per evaluation stays constant over a long run, and how its memory grows."""

import argparse
import time
from dataclasses import replace

import psutil
from markdown_table import print_table
from yardstick.meter import CountingObjective
from yardstick.runs import Variant, create_optimizer


def measure_intervals(suite: str, problem: str, ends: list[int]) -> list[str]:
    """Return the milliseconds per evaluation and the resident memory for the interval up to each of `ends`."""
    task = replace(Variant().create_task(suite, problem, 1), budget=ends[-1], targets=[float("-inf")])
    optimizer, objective, cells = create_optimizer(task, 1), CountingObjective(task), []
    for end in ends:
        start_time, count = time.process_time() - objective.cpu_seconds, end - objective.call_count
        for _ in range(count):
            design = optimizer.ask()
            optimizer.tell(design, objective(list(design.values())))
        milliseconds = 1e3 * (time.process_time() - objective.cpu_seconds - start_time) / count
        cells.append(f"{milliseconds:.2f} ms, {psutil.Process().memory_info().rss / 1e6:.0f} MB")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite")
    parser.add_argument("problem")
    parser.add_argument("--ends", type=int, nargs="+", default=[1000, 10_000, 50_000, 100_000])
    arguments = parser.parse_args()
    cells = measure_intervals(arguments.suite, arguments.problem, arguments.ends)
    print_table(["Problem", *(f"To {end:,}" for end in arguments.ends)], [[arguments.problem, *cells]])


if __name__ == "__main__":
    main()
