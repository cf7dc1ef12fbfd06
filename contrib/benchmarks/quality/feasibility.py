"""Search quality of the plugins that handle general constraints: `trimming`, `approximation` and `contrast-set`."""

import math
from typing import Any

import numpy as np

import lem_framework as lem

DOMAINS: dict[str, Any] = {"x": lem.Real(0, 10), "y": lem.Real(0, 10), "colour": lem.Nominal(["red", "green", "blue"])}
SPACE = lem.Space(DOMAINS)


def run_from_infeasible_start(seed: int, plugins: str) -> float:
    problem = lem.Problem(DOMAINS, lambda design: design["x"] - 6, feasible=lambda design: 6 < design["x"] < 6.4)
    initial = [{"x": 1, "y": 1, "colour": "red"}]
    result = lem.optimize(problem, 50, seed=seed, plugins=f"aq,backtracking,{plugins}", initial=initial, journal=False)
    return math.inf if result.value is None else result.value


def measure_approximation_infeasible_start(seed: int) -> float:
    """Optimality gap after 50 evaluations in a narrow feasible band."""
    return run_from_infeasible_start(seed, "approximation")


def measure_contrast_set_infeasible_start(seed: int) -> float:
    """Optimality gap after 50 evaluations in a narrow feasible band."""
    return run_from_infeasible_start(seed, "contrast-set")


def measure_approximation_error_rate(seed: int) -> float:
    """Fraction of unseen designs that the area misclassifies, after learning from 200 designs."""
    areas: list[lem.Hypothesis] = []

    class AreaRecorder:
        @lem.hookimpl
        def lem_observe(self, event: lem.Event) -> None:
            if event.kind == "approximated":
                areas.append(event.facts["area"])

    points = SPACE.sample(1200, np.random.default_rng(seed))
    fails = (points[:, 0] > 6) | ((points[:, 2] == 0) & (points[:, 1] < 5))
    optimizer = lem.Optimizer(lem.Problem(DOMAINS), seed=seed, plugins=["aq", "approximation", AreaRecorder()])
    for point, value in zip(points[:200], np.where(fails, math.nan, -points[:, 0]), strict=False):
        optimizer.tell(SPACE.decode(point), value)
    optimizer.search.hypothesize(optimizer.search.select())
    return float(np.mean(areas[0].holds(points[200:]) == fails[200:]))


def measure_trimming_rejected_designs(seed: int) -> float:
    """Designs rejected in 300 feasibility checks, where the optimum is a corner of the feasible box."""
    problem = lem.Problem(
        {"x": lem.Real(0, 10), "y": lem.Real(0, 10)},
        lambda design: -design["x"] - design["y"],
        feasible=lambda design: max(design.values()) < 4,
    )
    options, plugins = {"core": {"generation": 20}}, "aq,backtracking,trimming"
    return lem.optimize(
        problem, 999, max_checks=300, seed=seed, plugins=plugins, options=options, journal=False
    ).rejected
