"""Search quality on extreme ranges, and the uniformity of the initial design under declared constraints."""

import numpy as np

import lem_framework as lem


def _minimize_parabola(low: float, high: float, seed: int) -> float:
    problem = lem.Problem({"x": lem.Real(low, high)}, lambda design: ((design["x"] - low) / (high - low) - 0.37) ** 2)
    return float(lem.optimize(problem, 25, seed=seed, plugins=["probe"], journal=False).history.values.min())


def _compute_sample_means(constraint: str, seed: int) -> lem.Floats:
    problem = lem.Problem({name: lem.Real(0, 1) for name in "abcdfgh"}, lambda _: 0, constraints=[constraint])
    result = lem.optimize(problem, 30, seed=seed, plugins=[], journal=False)
    means: lem.Floats = result.history.points.mean(axis=0)
    return means


def measure_narrow_range(seed: int) -> float:
    """Return the best value of a parabola on [1e-12, 2e-12] after 25 evaluations."""
    return _minimize_parabola(1e-12, 2e-12, seed)


def measure_offset_range(seed: int) -> float:
    """Return the best value of a parabola on [1e9, 1e9 + 1] after 25 evaluations."""
    return _minimize_parabola(1e9, 1e9 + 1, seed)


def measure_distance_to_bound(seed: int) -> float:
    """Return the distance from the best design to an optimum on a bound after 30 evaluations."""
    problem = lem.Problem({"x": lem.Real(0.32121, 1)}, lambda design: design["x"] ** 2)
    return float(lem.optimize(problem, 30, seed=seed, journal=False).history.points.min() - 0.32121)


def measure_ordered_sample_bias(seed: int) -> float:
    """Return the largest error in the means of 30 samples of seven ordered variables."""
    return float(np.abs(_compute_sample_means(" <= ".join("abcdfgh"), seed) - np.arange(1, 8) / 8).max())


def measure_simplex_sample_bias(seed: int) -> float:
    """Return the largest error in the means of 30 samples of seven weights that sum to 1."""
    return float(np.abs(_compute_sample_means(" + ".join("abcdfgh") + " == 1", seed) - 1 / 7).max())
