import json

import numpy as np
import pytest
from scipy.stats import qmc

import lem_framework as lem
from lem_framework.language import parse_constraint


def explain_points(problem, unit, objective):
    designs = map(problem.space.decode, problem.space.from_unit(unit))
    return lem.Optimizer(problem, initial=[(design, objective(design)) for design in designs], plugins=[]).result()


def generate_halton(count, dimension):
    return qmc.Halton(dimension, scramble=False).random(count + 1)[1:]


@pytest.mark.parametrize("sign", [1, -1])
def test_front_has_shared_condition_and_trend(sign):
    def simulate(design):
        return {"mass": design["width"], "sag": sign * (10 - design["width"] + 40 * abs(design["gap"] - 0.3))}

    space = {"unused": lem.Real(0, 1), "width": lem.Real(0, 10), "gap": lem.Real(0, 1)}
    directions = {"minimize": ["mass", "sag"]} if sign > 0 else {"minimize": "mass", "maximize": "sag"}
    problem = lem.Problem(space, outputs=["mass", "sag"], **directions)
    explanation = explain_points(problem, generate_halton(200, 3), simulate).explanation
    assert {name: set(shares) for name, shares in explanation.importance_by_objective.items()} == {
        "mass": {"width"},
        "sag": {"width", "gap"},
    }
    (shared,), (trend,) = explanation.shared_conditions, explanation.trends
    assert 0.2 < shared.condition.low < 0.3 < shared.condition.high < 0.4
    assert (trend.variable, trend.objective) == ("width", "mass")
    assert float(trend.start) < 2 < 8 < float(trend.end)
    assert [rule.variables for rule in explanation.rules] == [("gap",)]
    data = json.loads(json.dumps(explanation.to_json(), allow_nan=False))
    assert all(
        item["text"] in str(explanation) for key in ("rules", "shared_conditions", "trends") for item in data[key]
    )


def test_replicates_are_pooled_and_lucky_reading_is_not_good():
    problem, unit = lem.Problem(dict.fromkeys("xy", lem.Real(0, 1))), generate_halton(60, 2)
    errors = iter([*[0.01] * 60, *[-0.01] * 60, -2, 2])
    worst = int(unit[:, 0].argmax())
    result = explain_points(problem, np.vstack([unit, unit, unit[[worst] * 2]]), lambda d: d["x"] + next(errors))
    (rule,) = result.rules
    assert rule.covers(result.best)
    assert worst not in result.explanation.good_rows
    assert rule.covered == sum(rule.covers({"x": x}) for x in unit[:, 0])


def generate_converging_points(center, spread_count, cluster_count):
    """Return a few spread points, then points that approach `center` geometrically."""
    unit = generate_halton(spread_count + cluster_count, len(center))
    radii = np.r_[np.ones(spread_count), np.geomspace(0.2, 1e-5, cluster_count)]
    return center + radii[:, None] * (unit - center)


def create_unit_problem(names, **settings):
    return lem.Problem(dict.fromkeys(names, lem.Real(0, 1)), **settings)


def test_converged_fit_is_ranked_and_good_is_near_best():
    def compute_chi_squared(design):
        return 32.7 + 1e6 * (design["a"] - 0.3) ** 2 + 3e5 * (design["b"] - 0.6) ** 2

    unit = generate_converging_points(np.array([0.3, 0.6, 0.5]), 8, 40)
    result = explain_points(create_unit_problem("abc"), unit, compute_chi_squared)
    assert list(result.importance) == ["a", "b"]
    assert 32.7 < result.rules[0].threshold < 1500
    assert result.rules[0].covers(result.best)
    assert not any(rule.covers(result.best | change) for rule in result.rules for change in ({"a": 0.6}, {"b": 0.1}))


def test_few_noisy_readings_are_ranked():
    def measure_yield(design):
        return 58 - 200 * (design["a"] - 0.7) ** 2 - 120 * (design["b"] - 0.4) ** 2 + 2 * np.sin(1e6 * design["c"])

    result = explain_points(
        create_unit_problem("abcd", maximize=True, noisy=True), generate_halton(42, 4), measure_yield
    )
    assert list(result.importance) == ["a", "b"]


@pytest.mark.parametrize("good_value", [0.0, 31 / 120])
def test_box_in_full_factorial_is_found_with_rounded_threshold(good_value):
    def compute_error(design):
        is_inside = design["a"] == 2 and design["b"] > 0 and design["c"] == "x"
        return good_value + 1e-16 * design["d"] + (not is_inside) * (0.5 + 0.01 * design["e"])

    space = dict.fromkeys("abde", lem.Integer(0, 2)) | {"c": lem.Nominal(list("xyz"))}
    (rule,) = explain_points(lem.Problem(space), (np.indices([3] * 5).reshape(5, -1).T + 0.5) / 3, compute_error).rules
    assert (rule.hits, rule.covered, sorted(rule.variables)) == (18, 18, ["a", "b", "c"])
    assert rule.threshold == round(rule.threshold, 2)


SIZES = lem.Ordinal([1, 2, 3, 4, 6, 8, 12, 16, 24, 32])


@pytest.mark.parametrize(
    ("domain", "limit", "expected"),
    [
        (SIZES, "a * b * c > 900", "a * b * c"),
        (lem.Real(1, 10), "a / (b * c) > 0.4", "a / (b * c)"),
        (lem.Real(1, 10), "a * b ** 2 > 150", "a * b ** 2"),
        (SIZES, "(a * b + 30) * (c + 6) > 1800", None),
    ],
)
def test_limit_on_product_is_one_condition(domain, limit, expected):
    problem = lem.Problem(dict.fromkeys("abcd", domain))
    truth, unit = parse_constraint(limit, problem.space.by_name), generate_halton(1300, 4)
    (rule,) = explain_points(problem, unit[:300], lambda d: np.nan if truth.covers(d) else 1.0).failure_rules
    (condition,) = rule.rule.conditions
    assert expected is None or str(condition.attribute) in (expected, "b * c / a")
    points = problem.space.from_unit(unit[300:])
    assert np.mean(rule.rule.holds(points) != truth.holds(points)) < 0.03
    assert (parse_constraint(rule.constraint, problem.space.by_name).holds(points) != rule.rule.holds(points)).all()


def test_pruned_trials_are_not_failures():
    result = explain_points(
        create_unit_problem("ab"),
        generate_halton(60, 2),
        lambda d: lem.Outcome.failed("pruned") if d["a"] >= 0.5 else 1,
    )
    assert (result.failure_rules, result.explanation.failures, result.explanation.pruned) == ([], 0, 30)
    assert "No design failed. 30 were pruned." in str(result)


@pytest.mark.parametrize("sign", [1, -1])
def test_gains_match_lagrange_multipliers(sign):
    def simulate(design):
        return {
            "cost": sign * ((design["a"] - 1) ** 2 + (design["b"] - 1) ** 2 + 3 * design["c"]),
            "load": 50 * design["a"] ** 2,
        }

    problem = create_unit_problem(
        "abcd",
        outputs=["cost", "load"],
        constraints={"load": "load <= 12.5", "size": "b <= 0.8", "slack": "load <= 40"},
        **{"minimize" if sign > 0 else "maximize": "cost"},
    )
    center = np.array([0.5, 0.8, 0, 0.5])
    unit = np.vstack([generate_converging_points(center, 20, 40), center])
    sensitivities = explain_points(problem, unit[unit[:, 1] <= 0.8], simulate).explanation.sensitivities
    assert {(item.name, item.kind, item.drivers): item.gain / item.relaxation for item in sensitivities} == {
        ("load", "constraint", ("a",)): pytest.approx(1 / 50, rel=0.1),
        ("size", "constraint", ("b",)): pytest.approx(0.4, rel=0.1),
        ("c", "lower bound", ()): pytest.approx(3, rel=0.1),
    }


def test_no_gain_is_estimated_away_from_stationary_point():
    center = np.array([0.5, 0.5])
    unit = np.vstack([center, center + np.abs(generate_converging_points(center, 10, 30) - center)])
    explanation = explain_points(
        create_unit_problem("ab"), unit, lambda d: (d["a"] + d["b"], [0.5 - d["a"]])
    ).explanation
    assert list(map(str, explanation.sensitivities)) == ["constraint_1: driven by a"]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (0, "no real gain since the first feasible design, evaluation 1 of 60"),
        (19, "levelled off: the last real gain, 2.5, came at evaluation 20 of 60"),
        (56, "still improving: the last real gain, 2.5, came at evaluation 57 of 60"),
    ],
)
def test_progress_ignores_negligible_gains(index, expected):
    values = iter([(10 if row < index else 7.5 + (row - index) % 4) - 1e-7 * row for row in range(60)])
    result = explain_points(create_unit_problem("a"), generate_halton(60, 1), lambda _: next(values))
    assert str(result.explanation.progress) == expected


@pytest.mark.parametrize(("threshold", "expected"), [(5e-7, "are on the front"), (0.07, "are within 7% of the front")])
def test_negligible_distance_reads_as_on_front(threshold, expected):
    assert str(lem.FrontRule(lem.Rule(), 3, 4, threshold, maximize=False, infeasible=0)).endswith(expected)
