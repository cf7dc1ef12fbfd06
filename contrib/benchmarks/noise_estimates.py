"""The bias and the interval coverage of `result.value` under noise, and how often a noisy constraint holds."""

import argparse
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import lem_framework as lem
from lem_framework.language.domains import Domain

NOISE_LEVELS = (0.1, 0.5, 2.0, 10.0)
SOLVENT_COSTS = {"water": 2.0, "ethanol": 0.0, "acetone": 0.5, "toluene": 4.0}


class Case(NamedTuple):
    space: dict[str, Domain]
    compute_value: Callable[[lem.Design], float]
    has_budget: bool = True
    """Whether the optimizer knows when the run ends."""
    is_noise_proportional: bool = False


def compute_bowl(design: lem.Design) -> float:
    return float(10 + sum((value - 3) ** 2 for value in design.values()))


def compute_recipe(design: lem.Design) -> float:
    return float(SOLVENT_COSTS[design["solvent"]] + abs(design["hours"] - 5) + 3 * np.sin(design["x"] / 2))


PLANE: dict[str, Domain] = dict.fromkeys("xy", lem.Real(0, 10))
CASES = {
    "bowl": Case(PLANE, compute_bowl),
    "bowl, ask and tell": Case(PLANE, compute_bowl, has_budget=False),
    "proportional noise": Case(dict.fromkeys("xyz", lem.Real(0, 10)), compute_bowl, is_noise_proportional=True),
    "peak": Case(PLANE, lambda design: -20 / (1 + (compute_bowl(design) - 10) / 4)),
    "recipe": Case(
        {"solvent": lem.Nominal(list(SOLVENT_COSTS)), "hours": lem.Integer(1, 12), "x": lem.Real(0, 10)}, compute_recipe
    ),
}


def measure_error(case: Case, noise: float, budget: int, seed: int) -> tuple[float, bool, bool]:
    """Return the error in units of the noise, whether the 95% interval holds the truth, and whether noise was found."""
    rng = np.random.default_rng([seed, 1])

    def compute_deviation(design: lem.Design) -> float:
        return noise * (case.compute_value(design) / 30 if case.is_noise_proportional else 1)

    optimizer = lem.Optimizer(lem.Problem(case.space), seed=seed, budget=budget if case.has_budget else None)
    for _ in range(budget):
        design = optimizer.ask()
        optimizer.tell(design, rng.normal(case.compute_value(design), compute_deviation(design)))
    result = optimizer.result()
    assert result.best is not None
    assert result.value is not None
    error = result.value - case.compute_value(result.best)
    is_covered = abs(error) <= 1.96 * (result.standard_error or 0)
    return error / compute_deviation(result.best), is_covered, result.standard_error is not None


def measure_constraint(noise: float, budget: int, seed: int) -> bool:
    """Return whether the best design truly satisfies a noisy constraint that is active at the optimum."""
    rng = np.random.default_rng([seed, 1])

    def evaluate(design: lem.Design) -> tuple[float, list[float]]:
        return rng.normal(compute_bowl(design), noise), [rng.normal(10 - design["x"] - design["y"], noise / 4)]

    best = lem.optimize(lem.Problem(PLANE, evaluate), budget, seed=seed, journal=False).best
    return best is not None and best["x"] + best["y"] >= 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10, help="for each case and noise level")
    parser.add_argument("--budget", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=1)
    arguments = parser.parse_args()
    settings = list(zip(NOISE_LEVELS * arguments.runs, itertools.count(arguments.first_seed)))
    results = {
        name: np.array([measure_error(case, noise, arguments.budget, seed) for noise, seed in settings])
        for name, case in CASES.items()
    }
    groups = results | {
        f"noise {noise}": np.vstack([rows[index :: len(NOISE_LEVELS)] for rows in results.values()])
        for index, noise in enumerate(NOISE_LEVELS)
    }
    print(f"{'':<20}{'runs':>6}{'mean error':>12}{'covered':>9}{'detected':>10}")
    for name, rows in (groups | {"all": np.vstack(list(results.values()))}).items():
        error, covered, detected = rows.mean(axis=0)
        print(f"{name:<20}{len(rows):>6}{error:>12.2f}{covered:>9.0%}{detected:>10.0%}")
    feasible_count = sum(measure_constraint(noise, arguments.budget, seed) for noise, seed in settings)
    print(f"A noisy constraint holds for the best design in {feasible_count} of {len(settings)} runs.")


if __name__ == "__main__":
    main()
