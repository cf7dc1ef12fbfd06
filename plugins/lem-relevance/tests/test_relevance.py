import math

import pytest

import lem_framework as lem

SPACE = {**{f"x{i}": lem.Real(-5, 5) for i in range(30)}, "colour": lem.Nominal(["red", "green", "blue"])}


def compute_bowl(design):
    return (design["x3"] - 1.3) ** 2 + 0.1 * (design["x20"] + 2.1) ** 2 + (design["x9"] - 0.4) ** 2


def tell_sample(optimizer, objective, count=200):
    search = optimizer.search
    for design in map(search.space.decode, search.space.sample(count, search.rng)):
        optimizer.tell(design, objective(design))


def create_optimizer(objective, **options):
    optimizer = lem.Optimizer(lem.Problem(SPACE), seed=4, plugins="aq,relevance", options={"relevance": options})
    tell_sample(optimizer, objective)
    return optimizer


def get_active_names(optimizer):
    return set(map(str, optimizer.search.adjust(optimizer.search.select()).attributes))


@pytest.mark.parametrize(
    ("objective", "expected_names"),
    [
        (compute_bowl, {"x3", "x9", "x20"}),
        (lambda design: 1e200 * compute_bowl(design), {"x3", "x9", "x20"}),
        (lambda design: design["x1"] + 4 * (design["colour"] == "green"), {"x1", "colour"}),
        (lambda design: math.nan if design["x5"] > 2 else design["x1"], {"x1", "x5"}),
        (lambda design: design["x1"] * design["x2"], set(SPACE)),
        (lambda design: 1.0, set(SPACE)),
    ],
)
def test_only_irrelevant_variables_are_ignored(objective, expected_names):
    names = get_active_names(create_optimizer(objective))
    assert expected_names <= names
    assert len(names - expected_names) <= 3  # The significance test admits an occasional false positive.


def test_review_step_uses_all_variables():
    optimizer = create_optimizer(compute_bowl, review=3)
    assert [len(get_active_names(optimizer)) == len(SPACE) for _ in range(6)] == [False, False, True] * 2


def test_ignored_variable_returns_when_relevant():
    optimizer = create_optimizer(compute_bowl)
    assert "x7" not in get_active_names(optimizer)
    tell_sample(optimizer, lambda design: compute_bowl(design) + design["x7"] ** 2)
    assert "x7" in get_active_names(optimizer)


def test_variables_of_every_objective_are_relevant():
    problem = lem.Problem(SPACE, outputs=["a", "b"], minimize="a", maximize="b")
    optimizer = lem.Optimizer(problem, seed=4, plugins="aq,relevance")
    tell_sample(optimizer, lambda design: {"a": design["x1"], "b": 1e-9 * design["x2"]})
    assert get_active_names(optimizer) == {"x1", "x2"}
