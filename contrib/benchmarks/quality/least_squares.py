"""Search quality of the plugin `gauss-newton`, on the fit of an exponential decay."""

from collections.abc import Callable
from typing import Any

import numpy as np

import lem_framework as lem

TIMES = np.linspace(0, 1, 30)
BOUNDS = [(0, 9), (0.1, 20), (-1, 1)]
MAX_EVALUATIONS = 50


def compute_residuals(x: lem.Floats) -> lem.Floats:
    residuals: lem.Floats = x[0] * np.exp(-x[1] * TIMES) + x[2] - 2 * np.exp(-3 * TIMES) - 0.5
    return residuals


def count_evaluations(function: Callable[[lem.Floats], Any], seed: int, target: float = 1e-6, **settings: Any) -> float:
    result = lem.least_squares(function, BOUNDS, budget=MAX_EVALUATIONS, seed=seed, target=target, **settings)
    return len(result.evaluations)


def measure_continuous_evaluations(seed: int) -> float:
    """Return the evaluations to a sum of squares of 1e-6, at most 50."""
    return count_evaluations(compute_residuals, seed)


def measure_integer_evaluations(seed: int) -> float:
    """Return the evaluations to a sum of squares of 1e-6 with an integer amplitude, at most 50."""
    return count_evaluations(compute_residuals, seed, integer=[0])


def measure_constrained_evaluations(seed: int) -> float:
    """Return the evaluations to within 0.3% of the optimum under an active graded constraint, at most 50."""
    return count_evaluations(lambda x: (compute_residuals(x), [x[0] * x[1] - 4]), seed, target=0.144)


def measure_random_failure_evaluations(seed: int) -> float:
    """Return the evaluations to a sum of squares of 1e-6 if a fifth of them fail at random, at most 50."""
    rng = np.random.default_rng([seed, 1])
    return count_evaluations(lambda x: compute_residuals(x) * (np.nan if rng.random() < 0.2 else 1), seed)


def measure_noisy_regret(seed: int) -> float:
    """Return the noise-free sum of squares of the result of 50 evaluations, with noise of 0.05 in each residual."""
    rng = np.random.default_rng([seed, 1])
    result = lem.least_squares(
        lambda x: compute_residuals(x) + rng.normal(0, 0.05, len(TIMES)), BOUNDS, budget=MAX_EVALUATIONS, seed=seed
    )
    return float(np.square(compute_residuals(np.array(result.x))).sum())
