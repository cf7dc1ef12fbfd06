import itertools
import math
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import pytest

import lem_framework as lem
from lem_framework.journal import read_result

SPACE = {"x": lem.Real(-1, 1), "y": lem.Real(-1, 1)}
FAST_SETTINGS = {"seed": 2, "plugins": ["probe"]}


class InlineExecutor(Executor):
    """Keeps several trials running, and completes them in a deterministic order."""

    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future


class Simulator:
    """Raises from its call number `outage_start` on, as if its licence server were down."""

    def __init__(self, outage_start=math.inf):
        self.outage_start, self.calls = outage_start, 0

    def __call__(self, design):
        self.calls += 1
        if self.calls >= self.outage_start:
            raise ConnectionError("no licence")
        time.sleep(0.001)
        return design["x"] ** 2 + design["y"] ** 2


def run_simulator(simulator, budget=80, feasible=None, **settings):
    return lem.optimize(
        lem.Problem(SPACE, simulator, feasible=feasible), budget, catch=OSError, **FAST_SETTINGS, **settings
    )


@pytest.mark.parametrize("feasible", [None, lambda design: design["y"] < 0.2])
def test_outage_is_not_charged(feasible, capsys):
    stopped = run_simulator(simulator := Simulator(outage_start=31), feasible=feasible, journal="run.db")
    assert stopped.stop_reason == "outage"
    assert simulator.calls < 45
    assert "no licence" in capsys.readouterr().err
    assert "ConnectionError" not in {e.reason for e in stopped.evaluations}
    assert read_result("run.db").evaluations == stopped.evaluations

    assert (
        run_simulator(Simulator(outage_start=0), feasible=feasible, journal="run.db", resume=True).stop_reason
        == "outage"
    )
    resumed = run_simulator(Simulator(), feasible=feasible, journal="run.db", resume=True)
    assert resumed.evaluations == run_simulator(Simulator(), feasible=feasible).evaluations
    assert "another path" not in capsys.readouterr().err


def test_outage_with_concurrent_trials(capsys):
    with ThreadPoolExecutor(6) as executor:
        stopped = run_simulator(Simulator(outage_start=31), executor=executor, journal="run.db")
        resumed = run_simulator(Simulator(), executor=executor, journal="run.db", resume=True)
    assert stopped.stop_reason == "outage"
    assert resumed.evaluations[: len(stopped.evaluations)] == stopped.evaluations
    assert len(resumed.evaluations) == 80
    assert "ConnectionError" not in {e.reason for e in resumed.evaluations}
    assert "another path" not in capsys.readouterr().err


def test_false_alarm_costs_one_control():
    calls = []
    problem = lem.Problem(SPACE, lambda d: calls.append(d) or (math.nan if d["x"] > 0 else d["y"]))
    initial = [{"x": x / 20, "y": 0} for x in range(-19, 9)]
    result = lem.optimize(problem, 29, initial=initial, **FAST_SETTINGS)
    assert result.stop_reason == "budget spent"
    assert [e.design for e in result.evaluations] == calls == [*initial[:25], initial[19], *initial[25:]]
    assert result.evaluations[25].action == "control"


def test_single_failed_control_does_not_stop_run():
    calls = []
    problem = lem.Problem(SPACE, lambda d: calls.append(d) or (math.nan if 20 < len(calls) <= 26 else d["y"]))
    result = lem.optimize(problem, 40, **FAST_SETTINGS)
    assert result.stop_reason == "budget spent"
    assert [e.design for e in result.evaluations] == calls
    assert [e.value for e in result.evaluations if e.action == "control"] == [None, calls[19]["y"]]


@pytest.mark.parametrize("budget", [36, 37, 38])
def test_outage_at_end_of_budget_is_not_charged(budget):
    simulator = Simulator(outage_start=31)
    result = run_simulator(simulator, budget)
    assert (result.stop_reason, len(result.evaluations)) == ("outage", 30)
    assert simulator.calls <= budget


def test_control_satisfies_declared_constraints():
    calls = []
    problem = lem.Problem(SPACE, lambda d: calls.append(d) or math.nan, constraints=["x <= 0"])
    with lem.Optimizer(problem, journal="run.db", **FAST_SETTINGS) as optimizer:
        optimizer.tell({"x": -0.5, "y": 0}, 1.0)
        optimizer.tell({"x": 0.5, "y": 0}, 0.0)
    assert lem.optimize(problem, 30, journal="run.db", resume=True, **FAST_SETTINGS).stop_reason == "outage"
    assert max(design["x"] for design in calls) <= 0


def test_frequent_failures_are_not_an_outage():
    values = itertools.cycle([1.0, math.nan, math.nan, 2.0, *[math.nan] * 6])
    result = lem.optimize(lem.Problem(SPACE, lambda _: next(values)), 200, **FAST_SETTINGS)
    assert result.stop_reason == "budget spent"
    assert "control" not in {e.action for e in result.evaluations}


def test_retry_failed_refunds_budget():
    failed = run_simulator(Simulator(outage_start=0), 8, journal="run.db")
    retried = run_simulator(Simulator(), 8, journal="run.db", resume=True, retry_failed=True)
    assert failed.best is None
    assert [e.design for e in retried.evaluations] == [e.design for e in failed.evaluations]
    assert retried.best is not None
    assert run_simulator(Simulator(), 12, journal="run.db", resume=True).evaluations[:8] == retried.evaluations


def test_retry_failed_applies_to_initial_rows():
    initial = [({"x": 0.0, "y": 0.0}, math.nan)]
    assert run_simulator(Simulator(), 1, initial=initial).value != 0
    assert run_simulator(Simulator(), 1, initial=initial, retry_failed=True).value == 0


@pytest.mark.parametrize(("first_call", "last_call"), [(1, 7), (21, 23)], ids=["before any success", "short"])
@pytest.mark.parametrize("workers", [1, 3])
def test_finished_outage_is_refunded(first_call, last_call, workers):
    counter = itertools.count(1)

    def evaluate(design):
        if first_call <= next(counter) <= last_call:
            raise ConnectionError("no licence")
        return design["x"]

    with InlineExecutor() as executor:
        result = run_simulator(evaluate, 40, journal="run.db", executor=executor, workers=workers)
    assert [e.status for e in result.evaluations] == ["ok"] * 40
    assert len({str(e.design) for e in result.evaluations}) == 40
    assert read_result("run.db").evaluations == result.evaluations


def test_reproducible_failures_cost_one_retest():
    def evaluate(design):
        return 1 / (design["x"] < 0)

    initial = [{"x": index / 10, "y": 0} for index in (1, 2, 3, 4, 5, -1, 6, 7, 8, 9, 10, -2)]
    result = lem.optimize(lem.Problem(SPACE, evaluate), 13, initial=initial, catch=ZeroDivisionError, **FAST_SETTINGS)
    assert [e.design for e in result.evaluations] == [*initial[:6], initial[0], *initial[6:]]
