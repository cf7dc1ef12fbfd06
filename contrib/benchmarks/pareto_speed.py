"""LEM's overhead per evaluation with several objectives, after a long history with a large front."""

import argparse
import time

import numpy as np
from markdown_table import print_table

import lem_framework as lem

VARIABLE_COUNT = 10


def compute_objectives(vector: lem.Floats, objective_count: int) -> lem.Floats:
    """DTLZ2. The front is the unit sphere, where all but the first `objective_count - 1` variables are 0.5."""
    angles, radius = vector[: objective_count - 1] * np.pi / 2, 1 + np.sum((vector[objective_count - 1 :] - 0.5) ** 2)
    return np.asarray(radius * np.r_[1, np.cumprod(np.cos(angles))] * np.r_[np.sin(angles), 1])


def measure_steps(objective_count: int, row_count: int, step_count: int) -> str:
    """Start from `row_count` known designs, half of them on the front, and time the next `step_count` evaluations."""
    names = [f"f{index}" for index in range(objective_count)]
    space = {f"x{index}": lem.Real(0, 1) for index in range(VARIABLE_COUNT)}

    def simulate(design: lem.Design) -> dict[str, float]:
        return dict(zip(names, compute_objectives(np.array(list(design.values())), objective_count), strict=True))

    vectors = np.random.default_rng(0).random((row_count, VARIABLE_COUNT))
    vectors[::2, objective_count - 1 :] = 0.5
    designs = [dict(zip(space, vector, strict=True)) for vector in vectors]
    initial = [(design, simulate(design)) for design in designs]
    optimizer = lem.Optimizer(lem.Problem(space, outputs=names, minimize=names), seed=1, initial=initial)
    seconds = []
    for _ in range(step_count + 1):  # The first step, which imports SciPy and ranks the history, is not counted.
        optimizer.tell(design := optimizer.ask(), simulate(design))
        seconds.append(time.process_time())
    return f"{1e3 * np.diff(seconds).mean():.0f} ms, front of {len(optimizer.search.history.front):,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objectives", type=int, nargs="+", default=[2, 3, 6])
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 1000, 10_000])
    parser.add_argument("--steps", type=int, default=30)
    arguments = parser.parse_args()
    cells = [
        [str(count), *(measure_steps(count, row_count, arguments.steps) for row_count in arguments.rows)]
        for count in arguments.objectives
    ]
    print_table(["Objectives", *(f"After {row_count:,}" for row_count in arguments.rows)], cells)


if __name__ == "__main__":
    main()
