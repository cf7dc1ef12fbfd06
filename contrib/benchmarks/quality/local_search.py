"""Search quality of the plugin `local-search`."""

import numpy as np

import lem_framework as lem


def compute_distance_to_optimum(seed: int, method: str) -> float:
    result = lem.minimize(
        lambda x: (x[0] - 0.3) ** 2 + 5 * (x[1] - x[0]) ** 2 + x[2],
        [(-2, 2), (-2, 2), (0, 1)],
        integer=[2],
        budget=150,
        seed=seed,
        plugins="local-search,recent-gain",
        options={"local-search": {"method": method}},
    )
    return max(float(np.abs(np.array(result.x)[:2] - 0.3).max()), 1e-6)


def measure_slsqp_distance(seed: int) -> float:
    """Distance of the real variables from the optimum after 150 evaluations, with a floor of 1e-6."""
    return compute_distance_to_optimum(seed, "SLSQP")


def measure_nelder_mead_distance(seed: int) -> float:
    """Distance of the real variables from the optimum after 150 evaluations, with a floor of 1e-6."""
    return compute_distance_to_optimum(seed, "Nelder-Mead")
