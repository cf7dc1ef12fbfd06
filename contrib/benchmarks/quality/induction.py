"""Search quality of the plugins that adjust the representation: `dci`, `pca`, `relevance` and `discretization`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import lem_framework as lem


def minimize_objective(
    objective: Callable[[lem.Floats], Any], size: int, seed: int, constraints: Sequence[str] = (), **settings: Any
) -> lem.Result:
    """Minimize over `size` variables x0, x1, ... in 0.5..5."""
    space = {f"x{index}": lem.Real(0.5, 5) for index in range(size)}
    problem = lem.Problem(space, lambda design: objective(np.array([*design.values()])), constraints=constraints)
    return lem.optimize(problem, seed=seed, journal=False, **settings)


def get_best_value(result: lem.Result) -> float:
    return np.inf if result.value is None else result.value


def compute_valleys(x: lem.Floats) -> float:
    return float((x[0] * x[1] - 6.3) ** 2 + 3 * (x[2] + x[3] - 5.2) ** 2)


def measure_dci_steep_valley(seed: int) -> float:
    """Best value after 400 evaluations in valleys along a product and a sum."""

    def objective(x: lem.Floats) -> float:
        return float(100 * compute_valleys(x) + (x[0] - 1.7) ** 2 + (x[2] - 3.1) ** 2)

    return get_best_value(minimize_objective(objective, 10, seed, budget=400, plugins="paper,dci"))


def measure_dci_missing_attributes(seed: int) -> float:
    """How many of the two planted attributes the result's rules omit."""
    rules = str([*map(str, minimize_objective(compute_valleys, 10, seed, budget=500, plugins="paper,dci").rules)])
    return sum(attribute not in rules for attribute in ("x0 * x1", "x2 + x3"))


def measure_dci_constrained_valley(seed: int) -> float:
    """Best value after 400 evaluations, where the unconstrained minimum is infeasible."""
    constraints = ["x2 + x3 <= 4", "x0 <= x1"]
    return get_best_value(minimize_objective(compute_valleys, 10, seed, constraints, budget=400, plugins="paper,dci"))


def measure_pca_rotated_ellipsoid(seed: int) -> float:
    """Best value after 500 evaluations of a rotated ellipsoid with condition number 10,000."""
    rotation = np.linalg.qr(np.random.default_rng(seed).standard_normal((6, 6)))[0]

    def objective(x: lem.Floats) -> float:
        return float(np.logspace(0, 4, 6) @ (rotation @ (x - 2.321)) ** 2)

    return get_best_value(minimize_objective(objective, 6, seed, budget=500, plugins="paper,pca"))


def measure_relevance_sparse_objective(seed: int) -> float:
    """Best value after 1,000 evaluations, where 3 of 30 variables are relevant."""

    def objective(x: lem.Floats) -> float:
        return float((x[3] - 1.321) ** 2 + 0.1 * (x[20] - 2.123) ** 2 + (x[9] - 4.456) ** 2)

    return get_best_value(minimize_objective(objective, 30, seed, budget=1000, plugins="paper,relevance"))


def measure_discretization_off_grid_optimum(seed: int) -> float:
    """Evaluations, up to 1,000, to come within 1e-5 of an optimum that is not a round number."""
    options, plugins = {"core": {"population": 10, "generation": 10}}, "aq,backtracking,discretization"
    result = minimize_objective(
        lambda x: abs(x[0] - 3.123456), 1, seed, budget=1000, target=1e-5, plugins=plugins, options=options
    )
    return len(result.evaluations)
