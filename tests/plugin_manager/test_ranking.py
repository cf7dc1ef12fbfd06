"""The default ranking and recommendation, with replicates and with several objectives."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lem_framework as lem

SPACE = {"x": lem.Real(0, 100)}


def tell_readings(readings, **arguments):
    optimizer = lem.Optimizer(lem.Problem(SPACE, **arguments), plugins=[])
    for x, values in readings.items():
        for value in values:
            optimizer.tell({"x": x}, value)
    return optimizer


def test_replicates_are_pooled():
    optimizer = tell_readings({1: [60, 40, 41], 2: [55, 56]}, maximize=True)
    result = optimizer.result()
    pooled_variance = (2 * np.var([60, 40, 41], ddof=1) + np.var([55, 56], ddof=1)) / 3
    assert (result.best, result.value) == ({"x": 2}, 55.5)
    assert result.standard_error == pytest.approx(math.sqrt(pooled_variance / 2))
    assert optimizer.search.history.points[optimizer.search.population, 0].tolist() == [2, 1]


def test_equal_replicates_are_exact():
    result = tell_readings({1: [0.1, 0.1, 0.1], 2: [3]}).result()
    assert (result.value, result.standard_error) == (0.1, None)


def test_reported_standard_error_is_used():
    optimizer = tell_readings({1: [{"value": 1, "standard_error": 5}]})
    optimizer.tell({"x": 2}, 2, standard_error=0.5)
    assert (optimizer.result().best, optimizer.result().standard_error) == ({"x": 2}, 0.5)
    with pytest.raises(lem.ProblemError, match="standard_error must be"):
        optimizer.tell({"x": 3}, 2, standard_error=-1)


def test_noisy_constraint_needs_confidence():
    readings = {1: [(1, [-1.1]), (1, [0.9])], 2: [(2, [-5]), (2, [-3])]}
    assert tell_readings(readings).result().best == {"x": 2}


def test_target_is_not_reached_by_one_lucky_reading():
    optimizer = lem.Optimizer(lem.Problem(SPACE), plugins=[], target=0)
    for value in (2, -1, 2, 1):
        optimizer.tell({"x": 1}, value)
    assert optimizer.result().stop_reason == "still running"
    for value in (-9, -8):
        optimizer.tell({"x": 2}, value)
    assert optimizer.result().stop_reason == "target reached"


@given(
    signs=st.lists(st.sampled_from([1, -1]), min_size=2, max_size=4),
    rows=st.lists(st.none() | st.lists(st.integers(0, 3), min_size=5, max_size=5), max_size=25),
)
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
def test_pareto_front_matches_brute_force(signs, rows):
    names = ["a", "b", "c", "d", "g"]
    minimized, maximized = ([names[i] for i, sign in enumerate(signs) if sign == side] for side in (1, -1))
    readings = {x: [math.nan if row is None else dict(zip(names, row, strict=True))] for x, row in enumerate(rows)}
    result = tell_readings(
        readings, outputs=names, minimize=minimized, maximize=maximized, constraints=["g > 0"]
    ).result()
    vectors = {x: np.multiply(signs, row[: len(signs)]) for x, row in enumerate(rows) if row and row[4] > 0}
    expected = [x for x, v in vectors.items() if not any((w <= v).all() and (w < v).any() for w in vectors.values())]
    assert sorted(e.design["x"] for e in result.pareto_front) == expected
    assert all(e.values == tuple(e.outputs[name] for name in minimized + maximized) for e in result.pareto_front)


def create_tradeoff(**arguments):
    def simulate(design):
        return {"mass": design["x"] + design["y"], "stiffness": design["x"] - design["y"]}

    space = {"x": lem.Real(0, 1), "y": lem.Real(0, 1)}
    return lem.Problem(
        space, simulate, outputs=["mass", "stiffness"], minimize="mass", maximize="stiffness", **arguments
    )


def test_groups_are_front_and_most_dominated():
    optimizer = lem.Optimizer(problem := create_tradeoff(), plugins=[], options={"core": {"population": 20}})
    designs = [{"x": x, "y": y} for x in np.linspace(0, 1, 40) for y in (0, 0.5)]
    for design in designs:
        optimizer.tell(design, problem.objective(design))
    groups, points = optimizer.search.select(), optimizer.search.history.points
    assert (set(points[groups.high, 1]), set(points[groups.low, 1])) == ({0}, {0.5})
    assert {0, 1} <= set(points[groups.high, 0])


@pytest.mark.parametrize("plugins", ["paper", "paper,trimming,approximation,contrast-set,dci", "tree,quasi-newton"])
def test_several_objectives_run_and_resume(plugins, capsys):
    settings = {"plugins": plugins, "options": {"core": {"generation": 5, "first_designs": 10}}, "journal": "run.db"}
    lem.optimize(create_tradeoff(), 20, seed=1, **settings)
    result = lem.optimize(create_tradeoff(), 30, resume=True, **settings)
    assert {e.action for e in result.evaluations} & {"learn", "quasi-newton"} == {"learn"}
    assert lem.journal.read_result("run.db").pareto_front == result.pareto_front
    assert capsys.readouterr().err == ""
    with pytest.raises(lem.ProblemError, match="pareto_front"):
        _ = result.best
