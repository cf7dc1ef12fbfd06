"""Objectives and constraints that are expressions of named outputs."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lem_framework as lem
from lem_framework.problem.residuals import create_residual_function

SPACE = {"x": lem.Real(0, 10), "c": lem.Nominal(["red", "blue"]), "k": lem.Integer(1, 3, when="c == 'red'")}
DESIGN = {"x": 2.0, "c": "blue"}

# Each constraint with its plain Python form, and its number of sides when `v` has three components.
CONSTRAINTS = {
    "a >= 1": (lambda a, b, v: a >= 1, 1),
    "a > 1": (lambda a, b, v: a > 1, 1),
    "-1 < a <= b": (lambda a, b, v: -1 < a <= b, 2),
    "abs(a - b) <= 1": (lambda a, b, v: abs(a - b) <= 1, 2),
    "abs(a) - 1 <= 0": (lambda a, b, v: abs(a) <= 1, 2),
    "2 * abs(a) / 4 <= b": (lambda a, b, v: abs(a) / 2 <= b, 2),
    "abs(a) >= 1": (lambda a, b, v: abs(a) >= 1, 1),
    "a == b": (lambda a, b, v: a == b, 2),
    "a != 1": (lambda a, b, v: a != 1, 1),
    "max(a, b) <= x": (lambda a, b, v: max(a, b) <= 2, 2),
    "min(v) >= 0": (lambda a, b, v: min(v) >= 0, 3),
    "min(v) <= 0": (lambda a, b, v: min(v) <= 0, 1),
    "max(abs(v)) < 2": (lambda a, b, v: max(map(abs, v)) < 2, 6),
    "max(v) - min(v) <= 2": (lambda a, b, v: max(v) - min(v) <= 2, 1),
    "v <= 1": (lambda a, b, v: max(v) <= 1, 3),
    "v[1] + average(v) * 3 <= 0.1": (lambda a, b, v: v[1] + sum(v) <= 0.1, 1),
    "sum_of_squares(v - 1, a) <= 9": (lambda a, b, v: sum((item - 1) ** 2 for item in v) + a**2 <= 9, 1),
    "1 + sum(max(v, 0)) <= 3": (lambda a, b, v: sum(max(item, 0) for item in v) <= 2, 1),
    "count(v > 0, a > 0) <= 2": (lambda a, b, v: sum(item > 0 for item in [*v, a]) <= 2, 1),
    "(a if b > 0 else x) <= 1": (lambda a, b, v: b > 0 and a <= 1, 1),
    "a >= 1 or b >= 1": (lambda a, b, v: a >= 1 or b >= 1, 1),
    "if c == 'blue' then a >= 1": (lambda a, b, v: a >= 1, 1),
    "if c == 'red' then a >= 1": (lambda a, b, v: True, 1),
    "a <= k": (lambda a, b, v: True, 1),
    "sqrt(a) <= 1": (lambda a, b, v: 0 <= a <= 1, 1),
}
HALVES = st.integers(-6, 6).map(lambda number: number / 2)


def tell_outputs(*return_values, **arguments):
    arguments = {"outputs": ["a", "b", "v"], "minimize": "a"} | arguments
    optimizer = lem.Optimizer(lem.Problem(SPACE, **arguments), plugins=[])
    for index, return_value in enumerate(return_values):
        optimizer.tell(DESIGN | {"x": 2 + index}, {"a": 0, "b": 0, "v": [0]} | return_value)
    return optimizer.result()


@pytest.mark.parametrize("text", CONSTRAINTS)
@given(a=HALVES, b=HALVES, v=st.lists(HALVES, min_size=3, max_size=3))
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
def test_constraint_matches_python(text, a, b, v):
    holds, side_count = CONSTRAINTS[text]
    result = tell_outputs({"a": a, "b": b, "v": v}, constraints=[text])
    assert result.evaluations[0].feasible == holds(a, b, v) == (result.constraints[text].margin >= 0)
    assert result.history.constraints.shape == (1, side_count)


@pytest.mark.parametrize(("text", "expected"), [("a <= 1", True), ("a == 1", True), ("a < 1", False)])
def test_tolerance_widens_only_closed_bounds(text, expected):
    assert tell_outputs({"a": 1.05}, constraints=[text], tolerance=0.1).evaluations[0].feasible == expected


@pytest.mark.parametrize("lengths", [(3, 100, 1), (100, 3, 50)])
def test_vector_length_may_vary(lengths):
    vectors = [{"v": [*np.zeros(length - 1), last]} for length in lengths for last in (0.5, 1.5)]
    assert [e.feasible for e in tell_outputs(*vectors, constraints=["max(v) <= 1"]).evaluations] == [True, False] * 3


def test_soft_constraint_on_output_changes_ranking():
    soft = {"band": lem.Soft("abs(b) <= 1", weight=2)}
    result = tell_outputs({"a": 0, "b": 3}, {"a": 1, "b": -1.5}, {"a": 3}, constraints=soft)
    assert (result.value, result.soft_violations) == (1, {"band": 0.5})
    assert result.constraints == {"band": lem.ConstraintMargin(-0.5, is_active=True, is_soft=True)}


@pytest.mark.parametrize(
    ("return_value", "reason"),
    [
        ({"Gain": 1, "power": 2}, "missing output gain"),
        ({"gain": "high", "power": 2}, "unreadable output gain"),
        ({"gain": None, "power": 2}, "unreadable output gain"),
        ({"gain": 1, "power": [1, math.nan]}, "returned nan for power"),
        ({"gain": 0, "power": 2}, "returned outputs that leave a formula undefined"),
        (math.nan, "returned nan"),
    ],
)
def test_bad_output_is_a_named_failure(return_value, reason):
    problem = lem.Problem(SPACE, lambda _: return_value, outputs=["gain", "power"], maximize="power / gain")
    result = lem.optimize(problem, 1, plugins=[], journal="run.db")
    assert (result.best, result.evaluations[0].reason) == (None, reason)
    assert lem.journal.read_result("run.db").evaluations[0].reason == reason


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"minimize": "powr"}, "minimize: unknown variable or output 'powr'. Did you mean power"),
        ({"constraints": {"g": "gian >= 1"}}, "constraint 'g': .*Did you mean gain"),
        ({"minimize": "gain", "maximize": True}, "not as True"),
        ({"outputs": ["x"]}, "name of a variable"),
        ({"minimize": "gain"}, "has 2 components"),
        ({"minimize": "sum(gain + power)"}, "lengths 2 and 3"),
        ({"minimize": "gain[2]"}, r"gain\[2\] does not exist"),
        ({}, "Name what to optimize"),
    ],
)
def test_invalid_specification_raises(arguments, message):
    arguments = {"outputs": ["gain", "power"]} | arguments
    with pytest.raises(lem.ProblemError, match=message):
        lem.optimize(lem.Problem(SPACE, lambda _: {"gain": [1, 2], "power": [1, 2, 3]}, **arguments), 1, plugins=[])


def test_short_form_is_equivalent():
    def list_designs(problem):
        return [evaluation.design for evaluation in lem.optimize(problem, 20, seed=1).evaluations]

    named = lem.Problem(
        SPACE, lambda d: {"a": d["x"], "b": d["x"] ** 2}, outputs=["a", "b"], maximize="a", constraints=["b <= 4"]
    )
    assert list_designs(named) == list_designs(lem.Problem(SPACE, lambda d: (d["x"], [d["x"] ** 2 - 4]), maximize=True))


def test_reused_buffer_does_not_change_history():
    buffer = np.zeros(2)
    problem = lem.Problem(SPACE, lambda d: buffer.fill(d["x"]) or {"v": buffer}, outputs=["v"], minimize="max(v)")
    assert all(e.outputs["v"].tolist() == [e.design["x"]] * 2 for e in lem.optimize(problem, 3, plugins=[]).evaluations)


def test_margins_and_active_bounds():
    constraints = {"declared": "x <= 12", "tight": "x + 1 >= 1", "gain": "b >= 85", "loose": "v <= 50"}
    optimizer = lem.Optimizer(lem.Problem(SPACE, outputs=["a", "b", "v"], minimize="a", constraints=constraints))
    for x, b in ((0, 85.01), (3, 95), (6, 70), (9, 100)):
        optimizer.tell({"x": x, "c": "red", "k": 3}, {"a": x, "b": b, "v": [x, 20 + x]})
    result = optimizer.result()
    margins = {name: (pytest.approx(item.margin), item.is_active) for name, item in result.constraints.items()}
    assert margins == {"declared": (12, False), "tight": (0, True), "gain": (0.01, True), "loose": (30, False)}
    assert (result.outputs["b"], result.active_bounds) == (85.01, {"x": "lower", "k": "upper"})


def test_infeasible_result_names_conflicts():
    constraints = {"never": "b >= 9", "high": "a >= 2", "easy": "a >= -1", "low": "a <= 1"}
    result = tell_outputs({"a": 0}, {"a": 3}, constraints=constraints)
    assert (result.unmet_constraints, result.conflicting_constraints) == (["never"], ["high", "low"])


@pytest.mark.parametrize("source", ["resume", "initial"])
def test_changed_specification_costs_no_evaluation(source):
    calls = []

    def simulate(design):
        calls.append(design)
        return {"value": design["n"], "gain": 80 + design["n"], "area": 9 - design["n"]}

    def run_specification(**arguments):
        problem = lem.Problem({"n": lem.Integer(0, 9)}, simulate, **arguments)
        start = {"journal": "run.db", "resume": True} if source == "resume" or not calls else {"initial": "run.db"}
        result = lem.optimize(problem, 10, plugins=[], **start)
        assert lem.journal.read_result("run.db", problem).best == result.best
        return result.best["n"]

    assert run_specification() == 0
    assert run_specification(outputs=["gain"], constraints=["gain >= 85"]) == 5
    assert run_specification(outputs=["gain"], constraints=["gain >= 87"]) == 7
    assert run_specification(outputs=["gain", "area"], minimize="area", constraints=["gain <= 83"]) == 3
    assert run_specification(outputs=["area"], maximize="area") == 0
    assert run_specification() == 0
    assert len(calls) == 10


def test_stored_row_without_used_output_is_unranked(capsys):
    with lem.Optimizer(lem.Problem(SPACE, outputs=["a"], minimize="a"), journal="run.db", target=-5) as optimizer:
        optimizer.tell(DESIGN, {"a": 0})
    problem = lem.Problem(SPACE, outputs=["a", "b"], minimize="a - b")
    with lem.Optimizer(problem, journal="run.db", resume=True) as optimizer:
        assert optimizer.result().best is None
        optimizer.tell(optimizer.ask(), {"a": 1, "b": 9})
        assert (optimizer.result().value, optimizer.result().stop_reason) == (-8, "still running")
    assert "1 stored rows lack an output" in capsys.readouterr().err


def test_changed_unused_output_blocks_resume():
    def create_problem(area):
        return lem.Problem(SPACE, lambda d: {"a": d["x"], "area": area}, outputs=["a", "area"], minimize="a")

    lem.optimize(create_problem(1), 3, journal="run.db", plugins=[])
    with pytest.raises(lem.LemError, match="cannot resume"):
        lem.optimize(create_problem(2), journal="run.db", resume=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sum_of_squares(v)", [3, 4]),
        ("sqrt(average((v - 1) ** 2) * 8)", [4, 6]),
        ("(a - 1) ** 2 / 4 + 9 * sum_of_squares(b, x) + 7", [2, 0, 6]),
        ("sum_of_squares(v) + a", None),
        ("-sum_of_squares(v)", None),
    ],
)
def test_residuals_are_recognized(text, expected):
    result = tell_outputs({"a": 5, "v": [3, 4]}, minimize=text)
    function = create_residual_function(result.problem)
    assert (function and function(result.history.points[0], result.history.outcomes[0]).tolist()) == expected
