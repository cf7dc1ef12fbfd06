import itertools

import numpy as np
import pytest

import lem_framework as lem

UNIT = lem.Real(0, 1)


def make_space(count, domain=UNIT):
    return {f"x{i}": domain for i in range(count)}


def join_variables(count, separator=" + ", template="x{}"):
    return separator.join(template.format(i) for i in range(count))


def make_region(space, *constraints, **settings):
    return lem.Problem(space, constraints=constraints, **settings).region


@pytest.mark.parametrize(("count", "domain"), [(7, UNIT), (60, UNIT), (7, lem.Real(0, 1, step=0.01))])
def test_simplex_samples_are_uniform(count, domain, rng):
    points = make_region(make_space(count, domain), join_variables(count) + " == 1").sample(300, rng)
    assert points.sum(axis=1) == pytest.approx(np.ones(300), rel=1e-9)
    assert points.mean(axis=0) == pytest.approx(np.full(count, 1 / count), rel=0.4)
    assert points.std() == pytest.approx(((count - 1) / (count + 1)) ** 0.5 / count, rel=0.15)


def test_chain_samples_match_order_statistics(rng):
    points = make_region(make_space(7, lem.Integer(200, 8000)), join_variables(7, " <= ")).sample(300, rng)
    expected = np.sort(rng.uniform(200, 8000, (5000, 7)))
    assert len(points) == 300
    assert (np.diff(points) >= 0).all()
    assert points.mean(axis=0) == pytest.approx(expected.mean(axis=0), abs=500)
    assert points.std(axis=0) == pytest.approx(expected.std(axis=0), rel=0.4)


def test_log_scale_chain_is_sampled_on_log_scale(rng):
    points = make_region(make_space(8, lem.Real(1e-9, 1, log=True)), join_variables(8, " < ")).sample(100, rng)
    assert np.log10(points).mean(axis=0) == pytest.approx(np.arange(-8, 0), abs=1)


@pytest.mark.parametrize(
    ("space", "constraint", "mean", "deviation"),
    [
        (make_space(12), join_variables(12) + " <= 1", 1 / 13, 0.071),
        (make_space(3), "1 <= x0 + x1 + x2 <= 1 + 1e-9", 1 / 3, 0.236),
        (make_space(3), "x0 + x1 + x2 <= 1 and x0 + x1 + x2 >= 1", 1 / 3, 0.236),
        (make_space(20), join_variables(20, template="(x{} - 0.5)**2") + " <= 0.1", 0.5, 0.067),
        (make_space(5, lem.Real(-2, 2)), join_variables(5, template="x{}**2") + " == 1", 0, 0.447),
        (make_space(2, lem.Real(1e9, 1e9 + 1)), "x0 + x1 == 2000000001", 1e9 + 0.5, 0.289),
        (make_space(3, lem.Real(1e-12, 2e-12)), "x0 + x1 + x2 == 4e-12", 4e-12 / 3, 0.236e-12),
    ],
)
def test_thin_region_samples_match_expected_moments(space, constraint, mean, deviation, rng):
    region = make_region(space, constraint)
    points = region.sample(150, rng)
    assert region.rule.holds(points).sum() == 150
    assert np.abs(points.mean(axis=0) - mean).max() < 0.55 * deviation
    assert np.abs(points.std(axis=0) / deviation - 1).max() < 0.6


@pytest.mark.parametrize(
    ("space", "constraints"),
    [
        (make_space(40), [f"x{2 * i} < 0.1 or x{2 * i + 1} > 0.9" for i in range(20)]),
        (make_space(8, lem.Real(0, 8)), [f"abs(x{i} - x{j}) >= 1" for i, j in itertools.combinations(range(8), 2)]),
        (make_space(9, lem.Integer(1, 9)), [f"x{i} != x{j}" for i, j in itertools.combinations(range(9), 2)]),
        (make_space(12, lem.Integer(1, 15)), [join_variables(12, " < ")]),
        (make_space(10, lem.Integer(0, 100)), [join_variables(10) + " == 100"]),
        (make_space(40, lem.Nominal([False, True])), [join_variables(40) + " == 4"]),
        (make_space(4, lem.Nominal(list("abcdefghijklmnop"))), [f"equal({join_variables(4, ', ')})"]),
        (make_space(20), [f"count({join_variables(20, ', ', 'x{} > 0')}) <= 3", join_variables(20) + " == 1"]),
        (make_space(2) | {"n": lem.Integer(0, 9)}, ["n * x0 + x1 == 3.3", "n % 2 == 0"]),
        (make_space(12), [f"x{i} == 0.3 or x{i} == 0.7" for i in range(12)]),
        (make_space(2, lem.Integer(0, 10**6)), [f"x0 not in ({join_variables(500, ', ', '2*{}')})", "x0 + x1 == 900"]),
        (make_space(3, lem.Real(1e-6, 1e3, log=True)), ["x0 * x1 * x2 == 1e-4"]),
    ],
)
def test_nonconvex_and_discrete_regions_are_sampled_and_repaired(space, constraints, rng):
    region = make_region(space, *constraints)
    points = region.sample(12, rng)
    assert region.rule.holds(points).all()
    assert len(np.unique(points, axis=0)) > 1
    assert region.rule.holds(region.repair(region.space.sample(12, rng), rng)).sum() >= 6


def test_repair_projects_only_infeasible_points(rng):
    region = make_region(make_space(3), "x0 + 2*x1 <= 1", "2*x0 + x1 <= 1")
    repaired = region.repair(np.array([[0.1, 0.2, 0.3], [0.2, 0.5, 0.3], [0.9, 0.9, 0.3], [0, 1, 0.3]]), rng)
    assert repaired[0].tolist() == [0.1, 0.2, 0.3]
    assert repaired[1:] == pytest.approx(np.array([[0.16, 0.42, 0.3], [1 / 3, 1 / 3, 0.3], [0, 0.5, 0.3]]), abs=1e-11)


def test_repair_reaches_variable_bounds_exactly(rng):
    region = make_region(make_space(3), "x0 <= 0.3", "x1 > 0", "x2 <= 0.1 or x2 >= 0.7")
    first, second, third = region.repair(np.array([[0.9, 0, 0.6]]), rng)[0]
    assert (first, third) == (0.3, 0.7)
    assert 1e-20 < second < 1e-10


def test_repair_projects_onto_large_simplex(rng):
    region = make_region(make_space(400), join_variables(400) + " == 1")
    assert region.repair(region.space.sample(3, rng), rng).sum(axis=1) == pytest.approx(np.ones(3), rel=1e-12)


def test_constraints_hold_after_rounding(rng):
    space = {"p1": UNIT, "p2": lem.Real(0, 1, step=0.01), "p3": lem.Real(0, 1, step=0.1)}
    region = make_region(space, "p1 <= p2", "p2 + p3 <= 0.3")
    for design in map(region.space.decode, region.repair(region.space.sample(200, rng), rng)):
        assert design["p1"] <= design["p2"] == round(design["p2"], 2)
        assert design["p2"] + design["p3"] <= 0.3


def test_inequalities_are_exact_without_tolerance():
    constraints = ["x0 + x1 <= 1", "x0 - x1 <= 1", "x1 - x0 <= 1", "x0 + x1 > 0"]
    points = np.array([[0.5, 0.5], [0.5, 0.5 + 3e-16], [0.5, 0.505], [0.5, 0.52], [0, 0]])
    assert make_region(make_space(2), *constraints).contains(points).tolist() == [True, False, False, False, False]
    assert make_region(make_space(2), *constraints, tolerance=0.01).contains(points).tolist() == [
        True,
        True,
        True,
        False,
        False,
    ]


def test_equality_tolerance_applies_only_to_reals():
    assert make_region(make_space(2), "x0 + x1 == 1").contains(
        np.array([[0.5, 0.5 + 1e-10], [0.5, 0.5 + 2e-9]])
    ).tolist() == [
        1,
        0,
    ]
    region = make_region(make_space(2, lem.Integer(0, 10**12)), "x0 + x1 == 1e12")
    assert region.contains(np.array([[5e11, 5e11], [5e11, 5e11 + 1]])).tolist() == [True, False]


def test_margins_use_nearest_branch_of_disjunction():
    margins = make_region(make_space(2), "x0 + x1 <= 1", "x0 < 0.2 or x1 < 0.4").margins(
        np.array([[0.1, 0.4], [0.7, 0.8]])
    )
    assert margins == pytest.approx(np.array([[-0.5 / 2**0.5, -0.1], [0.5 / 2**0.5, 0.4]]))


@pytest.mark.parametrize(
    ("space", "conflict"),
    [
        (make_space(2), ["x0 >= 2"]),
        (make_space(2), ["1 > 2"]),
        (make_space(2), ["sqrt(x0 - 2) > 0"]),
        (make_space(3), ["x0 < x1", "x1 < x2", "x2 < x0"]),
        (make_space(9), [join_variables(9) + " <= 4", join_variables(9) + " >= 5"]),
        (make_space(2), ["x0**2 + x1**2 <= 0.25", "x0 + x1 >= 0.8"]),
        (make_space(2), ["x0 < 0.2 or x0 > 0.8", "0.3 < x0 < 0.7"]),
        (make_space(2, lem.Integer(0, 50)), ["2*x0 + 4*x1 == 31"]),
        (make_space(3, lem.Integer(1, 2)), ["x0 != x1", "x1 != x2", "x0 != x2"]),
        (make_space(1, lem.Real(0, 1, step=0.25)), ["0.3 < x0 < 0.5"]),
        (make_space(2, lem.Nominal(["a", "b"])), ["x0 == 'a'", "if x0 == 'a' then x1 == 'b'", "x0 == x1"]),
    ],
)
def test_infeasibility_error_names_minimal_conflict(space, conflict):
    constraints = {"unrelated": "y < z"} | {f"conflict {index}": text for index, text in enumerate(conflict)}
    with pytest.raises(lem.ProblemError, match="no design") as error_info:
        lem.Problem(space | {"y": UNIT, "z": UNIT}, constraints=constraints)
    assert str(error_info.value).endswith(", ".join(map(repr, list(constraints)[1:])))


def test_unproven_infeasibility_is_not_an_error():
    constraint = "(x0 * 7919 + x1 * 104729) % 1000003 + (x0 * 31 + x1 * 17) % 999983 == 0"
    problem = lem.Problem(make_space(2, lem.Integer(-(10**9), 10**9 + 7)), lambda design: 0, constraints=[constraint])
    assert problem.region.contains(np.zeros((1, 2))).all()
    assert lem.optimize(problem, budget=3, seed=1, plugins=[]).stop_reason is lem.StopReason.NOTHING_FEASIBLE


def test_single_point_region_is_evaluated_once():
    problem = lem.Problem(make_space(2), lambda design: 0, constraints=["x0 == 0.25", "x1 >= 1"])
    designs = [evaluation.design for evaluation in lem.optimize(problem, budget=9, seed=1, plugins=[]).evaluations]
    assert designs == [{"x0": 0.25, "x1": 1}]


def test_reused_problem_gives_identical_runs():
    problem = lem.Problem(
        make_space(4), lambda design: design["x0"], constraints=[join_variables(4) + " == 1", "x0 * x1 < 0.1"]
    )
    first, second = (lem.optimize(problem, budget=12, seed=1, plugins=["aq", "backtracking"]) for _ in range(2))
    assert [e.design for e in first.evaluations] == [e.design for e in second.evaluations]


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"fits": "x0 + z < 1"}, "constraint 'fits': unknown variable 'z'"),
        (["x0 < 1", lambda design: True], "constraint 2 must be text .* `feasible`"),
        ([lem.Soft(3)], "constraint 1 must be text"),
        (5, "must be a list of texts"),
        (["true"] * 10_001, "more than 10,000 constraints"),
    ],
)
def test_invalid_declaration_error_names_constraint(constraints, message):
    with pytest.raises(lem.ProblemError, match=message):
        lem.Problem(make_space(2), constraints=constraints)


def test_comparison_limit_is_enforced():
    with pytest.raises(lem.ProblemError, match="more than 2,000 comparisons"):
        make_region(make_space(5000), join_variables(2002, " <= "))


CONDITIONAL = {
    "colour": lem.Nominal(["red", "blue"]),
    "coats": lem.Integer(1, 4, when="colour != 'red'"),
    "drying": lem.Integer(1, 2, when="coats > 2"),
}


def enumerate_designs(*constraints):
    problem = lem.Problem(CONDITIONAL, lambda design: 0, constraints=constraints)
    result = lem.optimize(problem, budget=20, seed=1, plugins=["aq", "backtracking"])
    return sorted(tuple(evaluation.design.values()) for evaluation in result.evaluations)


def test_absent_variables_do_not_distinguish_designs():
    coated = [("blue", coats, drying) for coats in (3, 4) for drying in (1, 2)]
    assert enumerate_designs() == [("blue", 1), ("blue", 2), *coated, ("red",)]


def test_constraint_on_absent_variable_is_skipped():
    assert enumerate_designs("coats >= 2", "coats + drying <= 4") == [("blue", 2), ("blue", 3, 1), ("red",)]
    assert enumerate_designs("drying > 5") == [("blue", 1), ("blue", 2), ("red",)]


@pytest.mark.parametrize(("weight", "best", "degree"), [(0.5, 10, 6), (2, 4, 0)])
@pytest.mark.parametrize("sign", [1, -1])
def test_soft_constraint_trades_off_against_objective(weight, best, degree, sign):
    problem = lem.Problem(
        {"n": lem.Integer(0, 10)},
        lambda design: sign * design["n"],
        constraints={"small": lem.Soft("n <= 4", weight)},
        maximize=sign > 0,
    )
    result = lem.optimize(problem, budget=11, seed=1, plugins=[])
    assert (result.best, result.value, result.soft_violations) == ({"n": best}, sign * best, {"small": degree})


def test_soft_violation_degrees():
    texts = ["n <= 1 and n <= 2", "n <= 1 or n <= 2", "colour == 'blue'", "coats > 9", "n < 5", "n != 5"]
    region = make_region(CONDITIONAL | {"n": lem.Integer(0, 9)}, *map(lem.Soft, texts))
    assert list(region.soft_violations(region.space.encode({"colour": "red", "n": 5})).values()) == [7, 3, 1, 0, 1, 1]


@pytest.mark.parametrize("weight", [-1, float("nan"), float("inf"), "2", True])
def test_invalid_soft_weight_is_rejected(weight):
    with pytest.raises(lem.ProblemError, match="weight must be a number from 0 up"):
        lem.Soft("x0 < 1", weight)
