"""The optimizer's own CPU time per evaluation on a fit with many residuals, beside DFO-LS (`pip install DFO-LS`)."""

import argparse
import importlib
import time
from collections.abc import Callable

import numpy as np
from markdown_table import print_table

import lem_framework as lem

Function = Callable[[lem.Floats], lem.Floats]
WINDOW_ENDS = (50, 100, 200, 400, 800)


def create_fit(residual_count: int, variable_count: int, seed: int) -> Function:
    """Return the residuals of a sum of Gaussian peaks of unknown heights and positions, against noisy data."""
    rng, peak_count = np.random.default_rng(seed), variable_count // 2
    times = np.linspace(0, peak_count, residual_count)[:, None]

    def simulate(x: lem.Floats) -> lem.Floats:
        return np.exp(-4 * (times - np.arange(peak_count) - x[peak_count:]) ** 2) @ (0.5 + x[:peak_count])

    observed = simulate(rng.uniform(0.1, 0.9, variable_count)) + 0.01 * rng.standard_normal(residual_count)
    return lambda x: simulate(x) - observed


def run_lem(function: Function, variable_count: int, budget: int, rng: np.random.Generator) -> None:
    lem.least_squares(function, [(0, 1)] * variable_count, budget=budget, seed=int(rng.integers(2**31)))


def run_dfols(function: Function, variable_count: int, budget: int, rng: np.random.Generator) -> None:
    bounds = np.zeros(variable_count), np.ones(variable_count)
    start = rng.uniform(0.1, 0.9, variable_count)
    importlib.import_module("dfols").solve(function, start, bounds=bounds, maxfun=budget, rhobeg=0.1)


def measure_steps(solver: Callable[..., None], function: Function, variable_count: int, budget: int) -> lem.Floats:
    """Return the milliseconds before each evaluation. A solver that stops early is started again."""
    durations: list[float] = []
    rng, last_time = np.random.default_rng(0), time.process_time()

    def evaluate(x: lem.Floats) -> lem.Floats:
        nonlocal last_time
        durations.append(1e3 * (time.process_time() - last_time))
        residuals = function(x)
        last_time = time.process_time()
        return residuals

    while len(durations) < budget:
        solver(evaluate, variable_count, budget - len(durations), rng)
    return np.array(durations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--residuals", type=int, default=10_000)
    parser.add_argument("--variables", type=int, default=20, help="an even number")
    arguments = parser.parse_args()
    function, rows = create_fit(arguments.residuals, arguments.variables, seed=1), []
    for name, solver in {"LEM": run_lem, "DFO-LS": run_dfols}.items():
        measure_steps(solver, function, arguments.variables, 30)  # Excludes the time of imports.
        durations = measure_steps(solver, function, arguments.variables, WINDOW_ENDS[-1])
        rows.append([name, *(f"{part.mean():.1f}" for part in (durations, *np.split(durations, WINDOW_ENDS[:-1])))])
    windows = [f"{start + 1}–{end}" for start, end in zip((0, *WINDOW_ENDS), WINDOW_ENDS, strict=False)]
    print_table(["ms per evaluation", "All", *windows], rows)


if __name__ == "__main__":
    main()
