"""Kills a journalled run at random moments, resumes it, and compares it with an uninterrupted run."""

import argparse
import math
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lem_framework as lem
from lem_framework.journal import read_result

BUDGET = 60


def compute_cost(design: lem.Design) -> float:
    return math.nan if design["x"] + design["y"] > 1.4 else (design["x"] - 0.6) ** 2 + design["y"] / design["n"]


def create_problem(objective: Callable[[lem.Design], float]) -> lem.Problem:
    space: dict[str, Any] = {
        "x": lem.Real(0, 1),
        "y": lem.Real(0, 1),
        "n": lem.Integer(1, 9),
        "c": lem.Nominal(["a", "b", "c"]),
    }
    return lem.Problem(space, objective, constraints=["x <= n / 4"], feasible=lambda design: design["y"] > 0.1)


def run_until_killed(journal: Path, seed: int, plugins: str, log: int) -> None:
    def log_and_evaluate(design: lem.Design) -> float:
        os.write(log, f"{design}\n".encode())
        return compute_cost(design)

    lem.optimize(create_problem(log_and_evaluate), BUDGET, seed=seed, plugins=plugins, journal=journal, resume=True)


def kill_and_resume(journal: Path, seed: int, plugins: str, max_kills: int, rng: random.Random) -> Counter[str]:
    """Kill and resume one run until it finishes, at most `max_kills` times. Forking avoids the import time."""
    counts: Counter[str] = Counter()
    calls: list[str] = []
    while True:
        reader, writer = os.pipe()
        process = multiprocessing.get_context("fork").Process(
            target=run_until_killed, args=(journal, seed, plugins, writer)
        )
        process.start()
        os.close(writer)
        with os.fdopen(reader) as log:
            # A quarter of the kills are timed from the start, to also interrupt opening and replay.
            new_calls = [log.readline()] if rng.random() < 0.75 else []
            if counts["kills"] < max_kills:
                time.sleep(rng.uniform(0, 0.1))
                process.kill()
            new_calls = [line for line in new_calls + log.readlines() if line]
        process.join()
        for index, call in enumerate(new_calls):
            if call in calls:
                counts["repeated in flight" if index == 0 and call == calls[-1] else "repeated otherwise"] += 1
            else:
                calls.append(call)
        if process.exitcode == 0:
            return counts
        if process.exitcode != -signal.SIGKILL:
            sys.exit("the run failed")
        counts["kills"] += 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--plugins", default="default")
    arguments = parser.parse_args()
    totals = Counter(dict.fromkeys(["runs", "runs equal to the uninterrupted run", "kills", "repeated otherwise"], 0))
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as directory:
        while (remaining_kills := arguments.kills - totals["kills"]) > 0:
            seed = totals["runs"]
            expected = lem.optimize(create_problem(compute_cost), BUDGET, seed=seed, plugins=arguments.plugins)
            totals.update(
                kill_and_resume(journal := Path(directory, f"{seed}.db"), seed, arguments.plugins, remaining_kills, rng)
            )
            actual = read_result(journal)
            totals["runs"] += 1
            is_equal = (actual.evaluations, actual.rejected) == (expected.evaluations, expected.rejected)
            totals["runs equal to the uninterrupted run"] += is_equal
    for name, count in totals.items():
        print(f"{name}: {count}")
    sys.exit(totals["runs"] != totals["runs equal to the uninterrupted run"] or totals["repeated otherwise"] > 0)


if __name__ == "__main__":
    main()
