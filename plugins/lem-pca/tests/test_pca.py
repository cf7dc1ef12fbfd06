import math

import numpy as np
import pytest

import lem_framework as lem
from lem_framework.language import Sum, parse_constraint

SPACE = {name: lem.Real(1, 10) for name in "abcdef"}
ROTATION = np.linalg.qr(np.sin(np.arange(1, 37) ** 2).reshape(6, 6))[0]


def compute_ellipsoid(design, rotation=ROTATION):
    return np.logspace(0, 4, 6) @ (rotation @ (np.array([*design.values()]) - 4.321)) ** 2


def create_search(objective, space=SPACE, **options):
    optimizer = lem.Optimizer(lem.Problem(space), seed=4, plugins="aq,backtracking,pca", options={"pca": options})
    search = optimizer.search
    for design in map(search.space.decode, search.space.sample(100, search.rng)):
        optimizer.tell(design, objective(design))
    return search


def get_attributes(search):
    return search.adjust(search.select()).attributes


def run_search(objective, space=SPACE, plugins="paper,pca", constraints=(), **settings):
    problem = lem.Problem(space, objective, constraints=constraints)
    return lem.optimize(problem, seed=4, plugins=plugins, journal=False, **settings)


def test_components_use_original_units():
    space = {"x": lem.Real(0, 1), "y": lem.Real(0, 1000), "rate": lem.Real(1e-3, 1e3, log=True), "z": lem.Real(0, 1)}
    search = create_search(
        lambda design: (20 * design["x"] - 0.005 * design["y"] + math.log(design["rate"]) - 8) ** 2, space
    )
    assert str(get_attributes(search)[0]) == "x - 0.00025*y + 0.05*log(rate)"


@pytest.mark.parametrize("objective", [lambda design: compute_ellipsoid(design, np.eye(6)), lambda design: 1.0])
def test_axis_aligned_objective_keeps_variables(objective):
    search = create_search(objective)
    assert get_attributes(search) == search.space.variables


def test_variables_option_limits_components():
    def count_combined_variables(limit):
        attributes = get_attributes(create_search(compute_ellipsoid, variables=limit))
        return len({variable for item in attributes if isinstance(item, Sum) for variable in item.variables})

    assert count_combined_variables(3) <= 3 < count_combined_variables(6)


def test_candidates_satisfy_rules_and_rules_round_trip():
    search = create_search(compute_ellipsoid)
    hypothesis = search.hypothesize(groups := search.select())
    points = search.instantiate(hypothesis, search.history.points[groups.high], 50)
    assert len(points)
    assert hypothesis.holds(points).all()
    rule = hypothesis.rules[0]
    assert len(rule.variables) > 1
    assert np.array_equal(parse_constraint(str(rule), search.space.by_name).holds(points), rule.holds(points))


def test_declared_constraints_hold_with_infeasible_minimizer():
    result = run_search(compute_ellipsoid, plugins="paper,pca,dci", constraints=["a + b <= 7", "c >= d"], budget=400)
    assert all(
        evaluation.design["a"] + evaluation.design["b"] <= 7 and evaluation.design["c"] >= evaluation.design["d"]
        for evaluation in result.evaluations
    )


@pytest.mark.parametrize(
    "domain",
    [
        lem.Integer(-9, 9),
        lem.Real(1e-12, 2e-12),
        lem.Real(1e9, 1e9 + 1),
        lem.Real(-1e150, 1e150),
        lem.Real(1e-100, 1e100, log=True),
    ],
    ids=str,
)
def test_extreme_scales_work_with_nominal_and_conditional_variables(domain):
    space = {
        "a": domain,
        "b": domain,
        "c": lem.Real(0, 1),
        "d": lem.Nominal([1, 2]),
        "e": lem.Real(0, 1, when="d == 1"),
    }
    encoder = lem.Space(space)

    def objective(design):
        a, b, c, *_ = encoder.to_unit(encoder.encode(design))
        return 1e100 * (100 * (a + b - c - 0.3) ** 2 + (a - 0.5) ** 2 + (b - 0.5) ** 2)

    search = create_search(objective, space)
    hypothesis = search.hypothesize(groups := search.select())
    assert any(isinstance(attribute, Sum) for attribute in get_attributes(search))
    points = search.instantiate(hypothesis, search.history.points[groups.high], 50)
    assert len(points)
    assert hypothesis.holds(points).all()


def test_several_objectives_keep_variables():
    problem = lem.Problem(SPACE, outputs=["value", "other"], minimize=["value", "other"])
    optimizer = lem.Optimizer(problem, seed=4, plugins="aq,backtracking,pca")
    search = optimizer.search
    for design in map(search.space.decode, search.space.sample(100, search.rng)):
        optimizer.tell(design, dict.fromkeys(["value", "other"], compute_ellipsoid(design)))
    assert get_attributes(search) == search.space.variables
