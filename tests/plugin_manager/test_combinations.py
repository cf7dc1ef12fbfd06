"""Each learner works with each constraint strategy, representation and instantiation."""

import itertools
import math

import numpy as np
import pytest

import lem_framework as lem

LEARNERS = ["aq", "tree"]
STRATEGIES = ["", "trimming", "approximation", "contrast-set"]
INSTANTIATIONS = ["", "backtracking", "rejection"]
REPRESENTATIONS = ["", "discretization", "dci", "pca", "relevance"]
COMBINATIONS = [
    ",".join(filter(None, names)) for names in itertools.product(LEARNERS, STRATEGIES, INSTANTIATIONS, REPRESENTATIONS)
]
PROBLEM = lem.Problem(
    {
        "x": lem.Real(0, 8),
        "y": lem.Real(0, 8),
        "ribs": lem.Integer(1, 6),
        "colour": lem.Nominal(["red", "green", "blue"]),
        "coats": lem.Ordinal([1, 2, 4], when="colour != 'red'"),
    },
    constraints=["x + y <= 8", "colour == 'red' or ribs > 1"],
)


def evaluate_design(design):
    if design["x"] < 1:
        return lem.Outcome.rejected()
    return math.nan if design["y"] > 5 else (design["x"] - design["y"]) ** 2 + design["ribs"] + design.get("coats", 3)


class InstantiationSpy:
    def __init__(self):
        self.calls = []

    @lem.hookimpl(wrapper=True)
    def lem_instantiate(self, hypothesis):
        points = yield
        self.calls.append((hypothesis, points))
        return points


@pytest.mark.parametrize("plugins", COMBINATIONS)
def test_combination_instantiates_its_learned_rules(plugins):
    spy, options = InstantiationSpy(), {"core": {"generation": 3, "first_designs": 20}}
    optimizer = lem.Optimizer(PROBLEM, seed=1, plugins=[plugins, spy], options=options)
    for _ in range(29):
        optimizer.tell(design := optimizer.ask(), evaluate_design(design))
    history = optimizer.search.history
    assert "learn" in history.actions
    assert len({point.tobytes() for point in history.points}) == 29
    assert PROBLEM.region.contains(history.points).all()
    # The rules exclude part of the history, and their instances satisfy them, except for the flexible share.
    assert any(not hypothesis.holds(history.points).all() for hypothesis, _ in spy.calls)
    assert np.concatenate([hypothesis.holds(points) for hypothesis, points in spy.calls]).any()
    assert all(hypothesis.flexibility or hypothesis.holds(points).all() for hypothesis, points in spy.calls)
