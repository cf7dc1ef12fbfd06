"""Search and repair under declared constraints."""

import itertools

import numpy as np

import lem_framework as lem

TOLERANCE = 1e-4


def count_evaluations(constraints: list[str], optimum: float, seed: int) -> float:
    """Return the number of evaluations, at most 200, that maximize the sum of three variables to `TOLERANCE`."""
    space = {f"x{i}": lem.Real(0, 1) for i in range(3)}
    problem = lem.Problem(space, lambda design: sum(design.values()), constraints=constraints, maximize=True)
    return len(lem.optimize(problem, budget=200, seed=seed, target=optimum - TOLERANCE).evaluations)


def measure_vertex_optimum(seed: int) -> float:
    """Evaluations to reach an optimum at a vertex of three linear constraints."""
    return count_evaluations(["x0 + 2*x1 <= 1", "2*x0 + x1 <= 1", "x2 <= x0 / 7"], 2 / 3 + 1 / 21, seed)


def measure_sphere_optimum(seed: int) -> float:
    """Evaluations to reach an optimum on a sphere."""
    return count_evaluations(["x0**2 + x1**2 + x2**2 <= 1"], 3**0.5, seed)


def measure_equality_optimum(seed: int) -> float:
    """Evaluations to reach an optimum under a linear equality."""
    return count_evaluations(["x0 + 2*x1 + 3*x2 == 1.7"], 1.35, seed)


def measure_permutation_repair(seed: int) -> float:
    """Fraction of random points that repair fails to turn into a permutation of nine integers."""
    constraints = [f"x{i} != x{j}" for i, j in itertools.combinations(range(9), 2)]
    region = lem.Problem({f"x{i}": lem.Integer(1, 9) for i in range(9)}, constraints=constraints).region
    rng = np.random.default_rng(seed)
    return 1 - float(region.contains(region.repair(region.space.sample(12, rng), rng)).mean())
