"""Accuracy of explanations under the sampling bias of a search."""

import math

import numpy as np

import lem_framework as lem
from lem_framework.language.domains import Domain


def measure_misidentified_variables(seed: int) -> float:
    """Return the number of variables wrongly listed or omitted as important, where 3 of 20 matter."""
    space = {f"x{index}": lem.Real(-5, 5) for index in range(20)}
    problem = lem.Problem(space, lambda d: 3 * (d["x4"] - 2) ** 2 + 2 * d["x9"] ** 2 + 6 * abs(d["x17"] + 1))
    return len(set(lem.optimize(problem, 200, seed=seed, plugins="aq", journal=False).importance) ^ {"x4", "x9", "x17"})


def measure_spurious_findings(seed: int) -> float:
    """Return the number of rules and important variables reported for pure noise with random failures."""
    rng = np.random.default_rng(seed)
    space: dict[str, Domain] = {
        **dict.fromkeys("xyz", lem.Real(0, 1)),
        "n": lem.Integer(1, 8),
        "c": lem.Nominal(list("abc")),
    }
    problem = lem.Problem(space, lambda _: math.nan if rng.random() < 0.3 else rng.normal())
    result = lem.optimize(problem, 150, seed=seed, plugins="aq", journal=False)
    return len(result.rules) + len(result.failure_rules) + len(result.importance)


def measure_valley_misclassifications(seed: int) -> float:
    """Return how many of two designs far from the history's cluster the rules misclassify, where `a + b` decides."""
    problem, rng = lem.Problem(dict.fromkeys("abc", lem.Real(0, 10))), np.random.default_rng(seed)
    points = np.vstack([problem.space.sample(60, rng), rng.normal([2, 7, 5], 0.1, (140, 3))])
    initial = [(problem.space.decode(point), (point[0] + point[1] - 9) ** 2) for point in points]
    rules = lem.Optimizer(problem, initial=initial, plugins="aq,dci").result().rules
    covers_good, covers_bad = (
        any(rule.covers({"a": a, "b": b, "c": 5}) for rule in rules) for a, b in [(8, 1), (3, 9)]
    )
    return (not covers_good) + covers_bad
