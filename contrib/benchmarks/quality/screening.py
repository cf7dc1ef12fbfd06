"""Search quality of the plugin `screening`."""

import itertools
import math

import numpy as np

import lem_framework as lem
from lem_framework.language.domains import Domain

PLUGINS = "aq,backtracking,dci-features,screening"
WOOD_COSTS = {"oak": 3.0, "ash": 0.0, "elm": 5.0, "fir": 1.0}
SPACE: dict[str, Domain] = {
    "x": lem.Real(0, 10),
    "y": lem.Real(0, 10),
    "ribs": lem.Integer(1, 12),
    "wood": lem.Nominal(list(WOOD_COSTS)),
}


def compute_cost(d: lem.Design) -> float:
    return float((d["x"] - 3.3) ** 2 + (d["y"] - 7.1) ** 2 + (d["ribs"] - 8) ** 2 + WOOD_COSTS[d["wood"]])


def find_best_value(problem: lem.Problem, budget: int, seed: int) -> float:
    history = lem.optimize(problem, budget, seed=seed, plugins=PLUGINS, journal=False).history
    return float(history.values[history.violations == 0].min(initial=math.inf))


def measure_mixed_regret(seed: int) -> float:
    """Return the regret on continuous, integer and nominal variables after 60 evaluations."""
    return find_best_value(lem.Problem(SPACE, compute_cost), 60, seed)


def measure_failure_count(seed: int) -> float:
    """Return the number of failures among evaluations 21 to 70, of which random sampling would have 40."""
    problem = lem.Problem(SPACE, lambda d: math.nan if d["x"] > 4 or d["wood"] in ("oak", "fir") else compute_cost(d))
    history = lem.optimize(problem, 70, seed=seed, plugins=PLUGINS, journal=False).history
    return float(np.isinf(history.violations[20:]).sum())


def measure_graded_constraint_regret(seed: int) -> float:
    """Return the regret with an active graded constraint after 70 evaluations."""
    return find_best_value(lem.Problem(SPACE, lambda d: (compute_cost(d), [d["y"] - 5.1])), 70, seed) - 4


def measure_equality_regret(seed: int) -> float:
    """Return the regret on a declared equality after 50 evaluations."""
    return find_best_value(lem.Problem(SPACE, compute_cost, constraints=["x + y == 8.4"]), 50, seed) - 2


def measure_many_labels_regret(seed: int) -> float:
    """Return the regret with 500 labels after 60 evaluations."""
    space: dict[str, Domain] = {"part": lem.Nominal(range(500)), "x": lem.Real(0, 1)}
    return find_best_value(lem.Problem(space, lambda d: d["part"] * 7 % 10 + 10 * (d["x"] - 0.3) ** 2), 60, seed)


def measure_pending_proximity(seed: int) -> float:
    """Return minus the smallest distance between six pending designs."""
    optimizer = lem.Optimizer(lem.Problem(dict.fromkeys("xy", lem.Real(0, 1))), seed=seed, plugins=PLUGINS)
    for _ in range(8):
        optimizer.tell(design := optimizer.ask(), math.sin(9 * design["x"]) + math.cos(7 * design["y"]))
    pending = [list(optimizer.ask().values()) for _ in range(6)]
    return -min(itertools.starmap(math.dist, itertools.combinations(pending, 2)))


def measure_parallel_regret(seed: int) -> float:
    """Return the regret on a sphere after 200 evaluations with 48 designs pending."""
    optimizer = lem.Optimizer(lem.Problem(dict.fromkeys("xyz", lem.Real(0, 1))), seed=seed, plugins=PLUGINS)
    pending = [optimizer.ask() for _ in range(48)]
    for _ in range(200):
        optimizer.tell(design := pending.pop(0), sum((x - 0.3) ** 2 for x in design.values()))
        pending.append(optimizer.ask())
    return float(optimizer.search.history.values.min())


def measure_wide_range_regret(seed: int) -> float:
    """Return the regret of a box's cost after 40 evaluations, with sides that range over a factor of 100."""
    problem = lem.Problem(
        dict.fromkeys("lwh", lem.Real(0.1, 10)),
        lambda d: 40 / (d["l"] * d["w"] * d["h"]) + 40 * d["w"] * d["h"] + 20 * d["l"] * d["h"] + 10 * d["l"] * d["w"],
    )
    return find_best_value(problem, 40, seed) - 100


def measure_product_limit_value(seed: int) -> float:
    """Return the best value after 50 evaluations, where a design fails if the product of three sizes is too large."""
    problem = lem.Problem(
        {"a": lem.Integer(1, 64), "b": lem.Integer(1, 32), "c": lem.Integer(1, 8)},
        lambda d: math.nan if d["a"] * d["b"] * d["c"] > 1500 else 8 / d["a"] + 12 / d["b"] + 3 / d["c"],
    )
    return find_best_value(problem, 50, seed)
