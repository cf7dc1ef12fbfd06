"""`ask_batch`, fixed and shared variables, and the correction of trials."""

import contextlib
import itertools
import sqlite3

import numpy as np
import pytest

import lem_framework as lem

SPACE = {
    "temperature": lem.Real(20, 120, step=5),
    "a": lem.Real(0, 1),
    "b": lem.Real(0, 1),
    "solvent": lem.Nominal(["water", "ethanol", "dmso"]),
    "stirring": lem.Integer(1, 5, when="solvent != 'water'"),
}
PROBLEM = lem.Problem(SPACE, constraints=["a + b <= 1"])


def measure(design):
    return (design["temperature"] / 80 - 1) ** 2 - design["a"] - 2 * design["b"] + (design["solvent"] == "dmso")


def run_batches(optimizer, batch_count, size, **arguments):
    batches = []
    for _ in range(batch_count):
        batches.append(optimizer.ask_batch(size, **arguments))
        for design in batches[-1]:
            optimizer.tell(design, measure(design))
    return batches


@pytest.mark.parametrize("plugins", ["default", "paper", "aq,quasi-newton,local-search,covariance"])
def test_batch_designs_are_spaced(plugins):
    optimizer = lem.Optimizer(PROBLEM, seed=1, plugins=plugins)
    for batch in run_batches(optimizer, 5, 8):
        unit = PROBLEM.space.to_unit(np.array(list(map(PROBLEM.space.encode, batch))))
        assert min(np.abs(left - right).max() for left, right in itertools.combinations(unit, 2)) >= 0.01


@pytest.mark.parametrize("fixed", [{"temperature": 80}, {"a": 0.123456789, "solvent": "dmso"}, {"stirring": 2}])
@pytest.mark.parametrize("constraint", ["a + b <= 1", "a + b == 1"])
def test_fixed_values_hold_only_where_requested(fixed, constraint):
    optimizer = lem.Optimizer(problem := lem.Problem(SPACE, constraints=[constraint]), seed=1)
    run_batches(optimizer, 1, 1)  # The rest of the initial design stays queued.
    designs = [design for batch in run_batches(optimizer, 3, 3, fixed=fixed) for design in batch]
    assert all(design.items() >= fixed.items() for design in designs)
    assert problem.region.contains(optimizer.search.history.points).all()
    assert not all(design.items() >= fixed.items() for design in optimizer.ask_batch(8))


def test_shared_variable_has_one_value_per_batch():
    for batch in run_batches(lem.Optimizer(PROBLEM, seed=1), 3, 4, shared=["temperature", "solvent"]):
        assert len({(design["temperature"], design["solvent"]) for design in batch}) == 1
        assert len({design["a"] for design in batch}) > 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fixed": {"temprature": 80}}, "Did you mean temperature"),
        ({"fixed": {"temperature": 500}}, "outside"),
        ({"fixed": {"temperature": 78}}, "step"),
        ({"fixed": {"a": 0.7, "b": 0.7}}, "fixed a"),
        ({"shared": ["solvnt"]}, "Did you mean solvent"),
    ],
)
def test_invalid_request_raises(arguments, message):
    optimizer = lem.Optimizer(PROBLEM, seed=1)
    with pytest.raises(lem.ProblemError, match=message):
        optimizer.ask_batch(2, **arguments)
    assert (optimizer.pending, len(optimizer.ask_batch(2))) == ({}, 2)


def test_batch_ends_with_budget_or_slice():
    assert len(lem.Optimizer(PROBLEM, budget=3).ask_batch(8)) == 3
    optimizer = lem.Optimizer(lem.Problem({"m": lem.Integer(1, 3), "n": lem.Integer(1, 3)}))
    assert sorted(design["n"] for design in optimizer.ask_batch(8, fixed={"m": 2})) == [1, 2, 3]
    assert len(optimizer.ask_batch(8)) == 6


def test_requests_and_cancellations_are_replayed(capsys):
    def run_campaign(optimizer):
        run_batches(optimizer, 2, 4, shared=["temperature"])
        optimizer.ask(fixed={"solvent": "water"})
        optimizer.cancel_trial(max(optimizer.pending))

    run_campaign(reference := lem.Optimizer(PROBLEM, seed=1))
    with lem.Optimizer(PROBLEM, seed=1, journal="run.db") as optimizer:
        run_campaign(optimizer)
    with lem.Optimizer(PROBLEM, journal="run.db", resume=True) as optimizer:
        assert (optimizer.ask_batch(2), optimizer.pending) == (reference.ask_batch(2), reference.pending)
    assert capsys.readouterr().err == ""


def test_corrections_replace_outcomes_and_survive_resume():
    problem = lem.Problem({"t": lem.Real(20, 120, step=5)}, maximize=True)
    with lem.Optimizer(problem, seed=1, journal="run.db", plugins=[]) as optimizer:
        designs = optimizer.ask_batch(5)
        optimizer.tell(designs[0], 434)
        optimizer.update_trial(2, 50, design={"t": 75})
        optimizer.update_trial(3, 99)
        optimizer.update_trial(1, 43.4)
        optimizer.cancel_trial(3)
        optimizer.cancel_trial(4)
        assert (optimizer.pending, optimizer.spent) == ({5: designs[4]}, 2)
        with pytest.raises(lem.ProblemError, match="trial 4 was cancelled"):
            optimizer.update_trial(4, 1)
        with pytest.raises(lem.ProblemError, match="no trial 9"):
            optimizer.cancel_trial(9)
    with lem.Optimizer(problem, journal="run.db", resume=True) as optimizer:
        for result in (optimizer.result(), lem.journal.read_result("run.db")):
            assert {e.id: e.value for e in result.evaluations} == {1: 43.4, 2: 50}
            assert result.best == {"t": 75}
        optimizer.ask(fresh=True)
        assert list(optimizer.pending) == [5, 6]
    with contextlib.closing(sqlite3.connect("run.db")) as connection:
        assert connection.execute("SELECT value FROM steps WHERE void = 'replaced'").fetchall() == [(434,), (99,)]


def test_row_outside_bounds_informs_but_is_never_best():
    optimizer = lem.Optimizer(lem.Problem({"t": lem.Real(20, 120)}), plugins=[])
    optimizer.ask_batch(2)
    optimizer.update_trial(1, -5, design={"t": 130})
    assert (optimizer.result().best, optimizer.result().closest) == (None, None)
    optimizer.update_trial(2, 7)
    assert (optimizer.result().value, optimizer.search.history.values.tolist()) == (7, [-5, 7])


def test_queue_stays_short_when_many_pending_designs_converge():
    optimizer = lem.Optimizer(
        lem.Problem({"x": lem.Real(0, 1), "y": lem.Real(0, 1)}), seed=1, plugins="aq,backtracking,screening"
    )
    pending = [optimizer.ask() for _ in range(48)]
    for _ in range(110):
        optimizer.tell(design := pending.pop(0), sum((value - 0.3) ** 2 for value in design.values()))
        pending.append(optimizer.ask())
    assert len(optimizer.search.proposals) < 2 * len(pending)
