"""Search quality of the plugins `trust-region` and `borders`."""

import math
from typing import Any

import numpy as np

import lem_framework as lem
from lem_framework.language.domains import Domain

TRUST_REGION, BORDERS = "dci-features,trust-region,recent-gain", "borders,recent-gain"
BALL_SPACE, BALL_OPTIMUM = dict.fromkeys("xyz", lem.Real(-2, 3)), 10 - math.sqrt(14)
CORNER_SPACE, CORNER_OPTIMUM = dict.fromkeys("xyz", lem.Real(0, 4)), -4.0


def evaluate_ball(design: lem.Design) -> tuple[float, list[float]]:
    x = np.array([design[name] for name in "xyz"])
    return 10 + x @ [1, 2, 3], [x @ x - 1]


def evaluate_corner(design: lem.Design) -> float:
    """Return a linear cost that fails outside three constraints, which meet at the optimum (1, 1, 1)."""
    x, y, z = (float(design[name]) for name in "xyz")
    return -x - 1.4 * y - 1.6 * z if 2 * x + y <= 3 and y**2 + z <= 2 and x + 3 * z <= 4 else math.nan


def count_evaluations(problem: lem.Problem, plugins: str, budget: int, target: float, seed: int, **more: Any) -> int:
    """Return the number of designs, rejected ones included, until `target` is reached or `budget` is spent."""
    return len(lem.optimize(problem, budget, target=target, seed=seed, plugins=plugins, journal=False, **more).history)


def find_best_value_in_parallel(problem: lem.Problem, plugins: str, budget: int, seed: int) -> float:
    assert problem.objective
    optimizer = lem.Optimizer(problem, seed=seed, plugins=plugins)
    pending = [optimizer.ask() for _ in range(8)]
    for _ in range(budget):
        optimizer.tell(design := pending.pop(0), problem.objective(design))
        pending.append(optimizer.ask())
    history = optimizer.search.history
    return float(history.values[history.violations == 0].min(initial=math.inf))


def compute_noisy_corner_regret(budget: int, seed: int, **more: Any) -> float:
    rng = np.random.default_rng(seed)
    problem = lem.Problem(CORNER_SPACE, lambda design: evaluate_corner(design) * rng.normal(1, 0.01))
    best = lem.optimize(problem, budget, seed=seed, plugins=BORDERS, journal=False, **more).best
    return evaluate_corner(best) - CORNER_OPTIMUM if best else math.inf


def measure_ball_evaluations(seed: int) -> float:
    """Return the evaluations to reach an optimum on a curved graded constraint to 1e-6."""
    return count_evaluations(lem.Problem(BALL_SPACE, evaluate_ball), TRUST_REGION, 60, BALL_OPTIMUM + 1e-6, seed)


def measure_small_feasible_region_evaluations(seed: int) -> float:
    """Return the evaluations to reach the optimum in a feasible ball of radius 0.01."""
    problem = lem.Problem(BALL_SPACE, lambda d: (d["x"], [math.dist(list(d.values()), (1.3, -0.7, 0)) ** 2 - 1e-4]))
    return count_evaluations(problem, TRUST_REGION, 60, 1.2901, seed)


def measure_declared_sphere_evaluations(seed: int) -> float:
    """Return the evaluations to reach an optimum on a curved declared equality to 1e-4."""
    problem = lem.Problem(BALL_SPACE, lambda d: evaluate_ball(d)[0], constraints=["x**2 + y**2 + z**2 == 1"])
    return count_evaluations(problem, TRUST_REGION, 60, BALL_OPTIMUM + 1e-4, seed)


def measure_tank_evaluations(seed: int) -> float:
    """Return the evaluations that `default` needs to round a stepped variable to the feasible side."""
    wall, radius, paint = lem.Real(0.25, 5, step=0.25), lem.Real(1, 50, log=True), lem.Nominal(["a", "b"])
    space: dict[str, Domain] = {"wall": wall, "r": radius, "paint": paint}
    problem = lem.Problem(space, lambda d: (9 * d["wall"] + d["r"], [d["r"] / 10 - d["wall"], 11 - d["r"]]))
    return count_evaluations(problem, "default", 60, 22.2501, seed)


def measure_cantilever_evaluations(seed: int) -> float:
    """Return the evaluations to solve a cantilever with three integer and two continuous sections."""
    space: dict[str, Domain] = {name: (lem.Integer if name in "abc" else lem.Real)(1, 30) for name in "abcde"}
    problem = lem.Problem(space, lambda d: (sum(d.values()), [np.power([*d.values()], -3.0) @ [61, 37, 19, 7, 1] - 1]))
    return count_evaluations(problem, TRUST_REGION, 150, 21.62, seed)


def measure_pole_evaluations(seed: int) -> float:
    """Return the evaluations to solve a problem whose constraint has a pole near the bounds."""
    space = dict.fromkeys("xy", lem.Real(0.01, 50))
    problem = lem.Problem(space, lambda d: (d["x"] + d["y"], [8 / d["x"] ** 3 + 8 / d["y"] ** 3 - 2]))
    return count_evaluations(problem, TRUST_REGION, 100, 4.001, seed)


def measure_restart_evaluations(seed: int) -> float:
    """Return the evaluations to reach the global optimum from the basin of a local one."""
    problem = lem.Problem({"x": lem.Real(-2, 2)}, lambda d: (0.1 * d["x"] - d["x"] ** 2, [d["x"] ** 2 - 1]))
    return count_evaluations(problem, TRUST_REGION, 60, -1.0999, seed, initial=[{"x": x} for x in (0.6, 0.7, 0.8, 0.9)])


def measure_oblique_valley_regret(seed: int) -> float:
    """Return the regret of `trust-region` after 70 evaluations of a narrow oblique valley in 10 variables."""

    def evaluate_valley(design: lem.Design) -> tuple[float, list[float]]:
        x = np.array(list(design.values())) - np.linspace(-0.5, 0.5, 10)
        return math.hypot(1, 10 * x.sum()) - 1 + x @ x, [x[0] - x[1]]

    problem = lem.Problem({f"x{index}": lem.Real(-1, 1) for index in range(10)}, evaluate_valley)
    best = lem.optimize(problem, 70, seed=seed, plugins=TRUST_REGION, journal=False).best
    return evaluate_valley(best)[0] if best else math.inf


def measure_parallel_ball_regret(seed: int) -> float:
    """Return the regret of `trust-region` after 64 evaluations with 8 designs pending."""
    return find_best_value_in_parallel(lem.Problem(BALL_SPACE, evaluate_ball), TRUST_REGION, 64, seed) - BALL_OPTIMUM


def measure_noisy_ball_regret(seed: int) -> float:
    """Return the noise-free regret of `trust-region` after 60 evaluations with 1% noise."""
    rng = np.random.default_rng(seed)
    problem = lem.Problem(BALL_SPACE, lambda d: (evaluate_ball(d)[0] * rng.normal(1, 0.01), evaluate_ball(d)[1]))
    best = lem.optimize(problem, 60, seed=seed, plugins=TRUST_REGION, journal=False).best
    return evaluate_ball(best)[0] - BALL_OPTIMUM if best else math.inf


def measure_corner_evaluations(seed: int) -> float:
    """Return the evaluations to reach a corner of three hidden constraints to 1e-3."""
    return count_evaluations(lem.Problem(CORNER_SPACE, evaluate_corner), BORDERS, 250, CORNER_OPTIMUM + 1e-3, seed)


def measure_checked_corner_designs(seed: int) -> float:
    """Return the designs to reach the corner if a feasibility check rejects the infeasible ones."""
    problem = lem.Problem(CORNER_SPACE, evaluate_corner, feasible=lambda d: not math.isnan(evaluate_corner(d)))
    return count_evaluations(problem, BORDERS, 120, CORNER_OPTIMUM + 1e-3, seed)


def measure_partly_declared_corner_evaluations(seed: int) -> float:
    """Return the evaluations to reach the corner if two of its constraints are declared."""
    problem = lem.Problem(CORNER_SPACE, evaluate_corner, constraints=["2*x + y <= 3", "x + 3*z <= 4"])
    return count_evaluations(problem, BORDERS, 100, CORNER_OPTIMUM + 1e-3, seed)


def measure_mixed_corner_evaluations(seed: int) -> float:
    """Return the evaluations to reach the corner with a stepped, a nominal and a conditional variable."""
    z, coat, depth = lem.Real(0, 4, step=0.125), lem.Nominal(["a", "b"]), lem.Real(0, 1, when="coat == 'a'")
    problem = lem.Problem({**CORNER_SPACE, "z": z, "coat": coat, "depth": depth}, evaluate_corner)
    return count_evaluations(problem, BORDERS, 300, CORNER_OPTIMUM + 0.01, seed)


def measure_stepped_ridge_evaluations(seed: int) -> float:
    """Return the evaluations to follow two hidden constraints along which a stepped variable must fall to 4."""

    def evaluate_ridge(design: lem.Design) -> float:
        wall, x, y = (float(design[name]) for name in ("wall", "x", "y"))
        return wall + y if x <= wall and x * y >= 16 else math.nan

    problem = lem.Problem({"wall": lem.Integer(1, 40), "x": lem.Real(1, 40), "y": lem.Real(1, 10)}, evaluate_ridge)
    return count_evaluations(problem, BORDERS, 200, 8.05, seed, initial=[{"wall": 8, "x": 7.9, "y": 2.1}])


def measure_parallel_corner_regret(seed: int) -> float:
    """Return the regret of `borders` after 250 evaluations with 8 designs pending."""
    return find_best_value_in_parallel(lem.Problem(CORNER_SPACE, evaluate_corner), BORDERS, 250, seed) - CORNER_OPTIMUM


def measure_noisy_corner_regret(seed: int) -> float:
    """Return the noise-free regret of `borders` after 200 evaluations with 1% noise."""
    return compute_noisy_corner_regret(200, seed)


def measure_noisy_cluster_regret(seed: int) -> float:
    """Return the noise-free regret after 100 evaluations that start with a cluster whose values differ by noise."""
    cluster = np.random.default_rng(seed).normal([0.12, 0.84, 1.292], 0.002, (30, 3))
    return compute_noisy_corner_regret(100, seed, initial=[dict(zip("xyz", point, strict=True)) for point in cluster])
