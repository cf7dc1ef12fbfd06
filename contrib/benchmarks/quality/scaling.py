"""Search quality on badly scaled bounds."""

import lem_framework as lem


def measure_badly_scaled_bounds(seed: int) -> float:
    """Return the worst result of 30 evaluations of a parabola on a tiny range and on a range far from 0."""
    return max(_minimize_parabola(low, high, seed) for low, high in ((1e-12, 2e-12), (1e9, 1e9 + 1)))


def _minimize_parabola(low: float, high: float, seed: int) -> float:
    problem = lem.Problem({"x": lem.Real(low, high)}, lambda design: ((design["x"] - low) / (high - low) - 0.3) ** 2)
    value = lem.optimize(problem, 30, seed=seed, progress=False).value
    assert value is not None
    return value
