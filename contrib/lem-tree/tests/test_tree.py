import numpy as np
import pytest
from lem_tree import Tree

import lem_framework as lem

SPACE = {
    "x": lem.Real(1e9, 1e9 + 1),
    "ribs": lem.Integer(0, 9),
    "colour": lem.Nominal(["red", "green", "blue", "black"]),
    "coats": lem.Integer(1, 4, when="colour != 'red'"),
}


@pytest.fixture
def search():
    return lem.Optimizer(lem.Problem(SPACE), seed=1, plugins=["tree"]).search


def learn_hypothesis(search, points, positive, representation=None, **settings):
    representation = representation or lem.Representation.original(search.space)
    return search.learn(lem.Examples(points[positive], points[~positive], representation, **settings))


def test_planted_rule_is_recovered(search):
    points = np.array([[1e9, ribs, colour, 1 if colour else np.nan] for ribs in range(10) for colour in range(4)])
    hypothesis = learn_hypothesis(search, points, (points[:, 1] <= 3) & np.isin(points[:, 2], [1, 3]))
    assert [str(rule) for rule in hypothesis.rules] == ["[ribs <= 3] & [colour = green v black]"]


@pytest.mark.parametrize("generality", [0, 0.5, 1])
@pytest.mark.parametrize("seed", range(5))
def test_rules_are_complete_and_consistent(search, seed, generality):
    rng = np.random.default_rng(seed)
    points, positive = search.space.sample(60, rng), rng.random(60) < 0.4
    assert (learn_hypothesis(search, points, positive, generality=generality).holds(points) == positive).all()


def test_range_bounds_are_discretization_cuts(search):
    x, cuts = search.space.variables[0], 1e9 + np.array([0.25, 0.5, 0.75])
    points = np.array([[1e9 + offset, 0, 0, np.nan] for offset in np.linspace(0.01, 0.99, 40)])
    hypothesis = learn_hypothesis(
        search, points, np.abs(points[:, 0] - 1e9 - 0.375) < 0.125, lem.Representation((x,), {x: cuts})
    )
    ((condition,),) = (rule.conditions for rule in hypothesis.rules)
    assert (condition.low, condition.high) == tuple(cuts[:2])


def test_rules_use_constructed_attributes():
    problem = lem.Problem({name: lem.Real(0, 10) for name in "abc"})
    optimizer = lem.Optimizer(problem, seed=1, plugins=[Tree(), "dci"], options={"dci": {"aim": False}})
    for point in problem.space.sample(50, np.random.default_rng(1)):
        optimizer.tell(problem.space.decode(point), (point[0] + point[1] - 10) ** 2)
    rules = optimizer.search.hypothesize(optimizer.search.select()).rules
    assert "a + b" in [str(condition.attribute) for rule in rules for condition in rule.conditions]
