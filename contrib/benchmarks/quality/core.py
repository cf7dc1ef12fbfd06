"""The initial design, coordinate search and the preset `paper`."""

import numpy as np

import lem_framework as lem

_G1_UPPER_BOUNDS = [1] * 9 + [100] * 3 + [1]


def measure_corner_optimum(seed: int) -> float:
    """The best value after 60 evaluations of a sum of 10 variables, whose optimum 0 is far from the centred design."""
    return lem.minimize(np.sum, [(0, 1)] * 10, budget=60, seed=seed).fun or 0.0


def measure_feasible_edge(seed: int) -> float:
    """Evaluations until the first success, where only the outer 15% of one of 20 ranges succeeds."""
    result = lem.minimize(lambda x: 0 if x[0] < 0.15 else np.nan, [(0, 1)] * 20, budget=100, target=0, seed=seed)
    return len(result.evaluations)


def measure_separable_rastrigin(seed: int) -> float:
    """Evaluations for coordinate search to reach 1e-4 on a shifted Rastrigin function of 4 variables."""

    def compute_value(x: lem.Floats) -> float:
        shifted = x - [1.37, -2.21, 0.43, 3.09]
        return float(np.sum(shifted**2 + 10 - 10 * np.cos(2 * np.pi * shifted)))

    options = {"probe": {"operators": ["one-at-a-time"]}}
    result = lem.minimize(
        compute_value, [(-5, 5)] * 4, budget=1000, target=1e-4, seed=seed, plugins="probe,recent-gain", options=options
    )
    return len(result.evaluations)


def _is_g1_feasible(x: lem.Floats) -> bool:
    shared = all(2 * x[i] + 2 * x[j] + x[9 + i] + x[9 + j] <= 10 for i, j in ((0, 1), (0, 2), (1, 2)))
    return shared and all(x[9 + i] <= min(8 * x[i], 2 * x[3 + 2 * i] + x[4 + 2 * i]) for i in range(3))


def _count_g1_calls(strategy: str, seed: int) -> float:
    samples = np.random.default_rng(seed).uniform(0, np.minimum(_G1_UPPER_BOUNDS, 3), (3000, 13))
    result = lem.minimize(
        lambda x: 5 * np.sum(x[:4] - x[:4] ** 2) - x[4:].sum(),
        [(0, high) for high in _G1_UPPER_BOUNDS],
        feasible=_is_g1_feasible,
        initial=list(filter(_is_g1_feasible, samples))[:100],
        budget=5000,
        target=-14.99,
        seed=seed,
        plugins=f"paper,{strategy}",
    )
    return len(result.history)


def measure_g1_trimming(seed: int) -> float:
    """Feasible and rejected designs until `paper,trimming` solves G1."""
    return _count_g1_calls("trimming", seed)


def measure_g1_approximation(seed: int) -> float:
    """Feasible and rejected designs until `paper,approximation` solves G1."""
    return _count_g1_calls("approximation", seed)


def measure_g1_contrast_set(seed: int) -> float:
    """Feasible and rejected designs until `paper,contrast-set` solves G1."""
    return _count_g1_calls("contrast-set", seed)
