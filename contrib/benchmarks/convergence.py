"""Helpers for the papers' benchmarks: runs measured by the relative error delta, and a cache of their results."""

import argparse
import json
import math
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from yardstick.tasks import DELTAS, Task

import lem_framework as lem

Row = dict[str, Any]


def get_initial_value(task: Task) -> float:
    """Return the best value of 100 random designs. Every optimum is 0, so delta is a value divided by this."""
    return task.targets[0] / DELTAS[0]


def run_to_delta(task: Task, seed: int, budget: int, delta: float, **settings: Any) -> Row:
    """Run LEM until it reaches `delta` or has spent `budget`."""
    start_time, initial = time.process_time(), get_initial_value(task)
    space = {f"x{i}": lem.Real(low, high) for i, (low, high) in enumerate(zip(task.lower, task.upper, strict=True))}
    optimizer = lem.Optimizer(lem.Problem(space), seed=seed, budget=budget, **settings)
    best = math.inf
    while optimizer.spent < budget and best > delta * initial:
        design = optimizer.ask()
        value = task.function(np.fromiter(design.values(), float, len(space)))
        optimizer.tell(design, value)
        best = min(best, value)
    return {
        "evaluations": optimizer.spent,
        "reached": bool(best <= delta * initial),
        "delta": best / initial if best else 0.0,
        "seconds": round(time.process_time() - start_time, 2),
    }


class ResultCache:
    """Memoizes runs by their arguments. With a `path`, the results persist there as JSON Lines."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        lines = path.read_text().splitlines() if path and path.exists() else []
        self._rows: dict[tuple[Any, ...], Row] = {tuple(row["key"]): row for row in map(json.loads, lines)}

    def get_or_run(self, run: Callable[..., Row], *key: str | int) -> Row:
        """Return the row of `run(*key)`."""
        if key not in self._rows:
            self._rows[key] = {"key": key, **run(*key)}
            if self._path:
                with self._path.open("a") as file:
                    print(json.dumps(self._rows[key]), file=file)
        return self._rows[key]


def create_parser(description: str | None, sizes: Sequence[int]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seeds", type=int, default=10, help="number of seeds; at most three above 100 variables")
    parser.add_argument("--sizes", type=int, nargs="+", default=sizes, help="numbers of variables")
    parser.add_argument("--record", type=Path, help="append each finished run here, and skip those already there")
    return parser


def select_seeds(size: int, count: int) -> range:
    return range(1, 1 + (min(count, 3) if size > 100 else count))


def summarize_evaluations(runs: list[Row]) -> tuple[float, str]:
    mean, missed = statistics.fmean(run["evaluations"] for run in runs), sum(not run["reached"] for run in runs)
    return mean, f"> {mean:,.0f} ({missed} of {len(runs)} fell short)" if missed else f"{mean:,.0f}"


def format_ratio(ratio: float, baseline_runs: list[Row], runs: list[Row]) -> str:
    """A run that missed the target counts as its budget, which makes the ratio a bound."""
    baseline_missed, missed = (not all(run["reached"] for run in runs) for runs in (baseline_runs, runs))
    return "unknown" if baseline_missed and missed else f"{'> ' * baseline_missed}{'< ' * missed}{ratio:.3g}"
