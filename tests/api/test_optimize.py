import math
import random
import signal

import numpy as np
import pytest

import lem_framework as lem

SPACE = {"x": lem.Real(-1, 1)}
FAST_SETTINGS = {"seed": 1, "plugins": ["probe"]}


def list_designs(result):
    return [evaluation.design for evaluation in result.evaluations]


@pytest.mark.parametrize("nonfinite", [math.nan, math.inf, -math.inf])
def test_nonfinite_value_is_a_failure(nonfinite):
    result = lem.optimize(lem.Problem(SPACE, lambda d: nonfinite if d["x"] < 0 else d["x"] ** 2), 30, **FAST_SETTINGS)
    assert len(result.evaluations) == 30
    assert result.best["x"] >= 0
    assert {(e.design["x"] < 0, e.value is None) for e in result.evaluations} == {(True, True), (False, False)}


def test_repeated_failure_is_reported_early(capsys):
    messages = []

    def objective(design):
        messages.append(capsys.readouterr().err)
        raise lem.Infeasible("no mesh")

    result = lem.optimize(lem.Problem(SPACE, objective), 20, **FAST_SETTINGS)
    assert (result.best, result.value, result.stop_reason) == (None, None, "nothing feasible")
    assert [number for number, text in enumerate(messages) if text] == [3]
    assert "no mesh" in messages[3]


def test_infeasible_run_reports_closest_design():
    result = lem.optimize(lem.Problem(SPACE, lambda d: (0, [2 + d["x"]])), 20, **FAST_SETTINGS)
    assert (result.best, result.stop_reason) == (None, "nothing feasible")
    assert result.closest.design["x"] == min(design["x"] for design in list_designs(result))


def test_graded_constraint_applies_when_maximizing():
    space = {name: lem.Integer(0, 1) for name in "abc"}
    result = lem.optimize(lem.Problem(space, lambda d: (sum(d.values()), [d["c"]]), maximize=True), 20, **FAST_SETTINGS)
    assert (result.best, result.value) == ({"a": 1, "b": 1, "c": 0}, 2)


@pytest.mark.parametrize(
    ("domain", "budget", "calls", "reason"),
    [
        (lem.Real(0.3, 0.3), 5, 1, "space exhausted"),
        (lem.Nominal(list("abcd")), 5, 4, "space exhausted"),
        (lem.Integer(1, 100), 100, 100, "budget spent"),
    ],
)
@pytest.mark.parametrize("workers", [None, 3])
def test_no_design_is_evaluated_twice(domain, budget, calls, reason, workers):
    result = lem.optimize(
        lem.Problem({"x": domain}, lambda d: len(str(d["x"]))), budget, workers=workers, **FAST_SETTINGS
    )
    assert len(result.evaluations) == len({design["x"] for design in list_designs(result)}) == calls
    assert result.stop_reason == reason


def test_global_random_state_is_unused():
    def reseed_and_evaluate(design):
        np.random.seed(1)  # noqa: NPY002
        random.seed(1)
        return design["x"]

    def get_random_states():
        return random.getstate(), repr(np.random.get_state())  # noqa: NPY002

    before = get_random_states()
    baseline = lem.optimize(lem.Problem(SPACE, lambda d: d["x"]), 20, seed=0, plugins=["probe"])
    assert get_random_states() == before
    assert list_designs(
        lem.optimize(lem.Problem(SPACE, reseed_and_evaluate), 20, seed=0, plugins=["probe"])
    ) == list_designs(baseline)


def test_objective_cannot_mutate_stored_design():
    result = lem.optimize(lem.Problem(SPACE, lambda d: d.pop("x")), 10, **FAST_SETTINGS)
    assert all(e.design == {"x": e.value} for e in result.evaluations)


@pytest.mark.parametrize("returned", [[0], np.array(0.0), np.zeros(1), np.float32(0), {"value": 0, "mass": 3}])
def test_scalar_wrappers_are_accepted(returned):
    assert lem.optimize(lem.Problem(SPACE, lambda d: returned), 2, **FAST_SETTINGS).value == 0


@pytest.mark.parametrize("returned", [None, "1.5", (1, 2), np.zeros(2)])
def test_invalid_return_value_raises(returned):
    with pytest.raises(lem.ProblemError, match="the objective must return") as caught:
        lem.optimize(lem.Problem(SPACE, lambda d: returned), 5, catch=Exception, **FAST_SETTINGS)
    assert caught.value.lem_result.evaluations == []


def test_maximize_equals_minimize_of_negative():
    maximized = lem.optimize(
        lem.Problem(SPACE, lambda d: math.sin(5 * d["x"]), maximize=True), 30, target=0.9999, **FAST_SETTINGS
    )
    minimized = lem.optimize(lem.Problem(SPACE, lambda d: -math.sin(5 * d["x"])), 30, target=-0.9999, **FAST_SETTINGS)
    assert (list_designs(maximized), maximized.stop_reason) == (list_designs(minimized), minimized.stop_reason)


def test_target_and_callback_stop_run():
    problem = lem.Problem(SPACE, lambda d: d["x"])
    result = lem.optimize(problem, 100, target=-0.5, **FAST_SETTINGS)
    assert result.stop_reason == "target reached"
    assert [e.value <= -0.5 for e in result.evaluations].index(True) == len(result.evaluations) - 1
    seen = []
    result = lem.optimize(problem, 100, callback=lambda e: seen.append(e) or len(seen) == 3, **FAST_SETTINGS)
    assert (result.evaluations, result.stop_reason) == (seen, "stopped by callback")


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_exception_carries_partial_result(error):
    values = iter([3, 1, 2])

    def objective(design):
        if (returned := next(values, None)) is None:
            raise error
        return returned

    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(error) as caught:
        lem.optimize(lem.Problem(SPACE, objective), 10, catch=[KeyError], **FAST_SETTINGS)
    assert (caught.value.lem_result.value, len(caught.value.lem_result.evaluations)) == (1, 3)
    assert caught.value.lem_result.stop_reason == ("error" if error is ZeroDivisionError else "interrupted")
    assert signal.getsignal(signal.SIGTERM) == handler


def test_swallowed_interrupt_is_reraised():
    def swallow_interrupt(design):
        try:
            signal.raise_signal(signal.SIGINT)
        except BaseException:
            return math.nan

    with pytest.raises(KeyboardInterrupt) as caught:
        lem.optimize(lem.Problem(SPACE, swallow_interrupt), 10, **FAST_SETTINGS)
    assert caught.value.lem_result.evaluations == []


def test_rejections_are_counted_separately():
    checks = []
    problem = lem.Problem(SPACE, lambda d: d["x"], feasible=lambda d: checks.append(d) or d["x"] > 0)
    result = lem.optimize(problem, 10, **FAST_SETTINGS)
    assert len(checks) - result.rejected == len(result.evaluations) == 10
    assert all(design["x"] > 0 for design in list_designs(result))
    infeasible = lem.optimize(
        lem.Problem(SPACE, lambda d: 0, feasible=lambda d: False), 10, max_checks=25, **FAST_SETTINGS
    )
    assert (infeasible.rejected, infeasible.best, infeasible.stop_reason) == (25, None, "too many checks")


def test_initial_designs_are_evaluated_first():
    initial = [({"x": 0.5}, 0.25), {"x": 0.125}, ({"x": 7}, -1)]
    with pytest.warns(UserWarning, match="initial design 3 is learned from, but is never the best: .* 7.0 is outside"):
        result = lem.optimize(lem.Problem(SPACE, lambda d: 1), 3, initial=initial, **FAST_SETTINGS)
    assert (len(result.evaluations), result.evaluations[0].design) == (3, {"x": 0.125})
    assert (result.best, result.value) == ({"x": 0.5}, 0.25)


def test_ask_tell_matches_optimize():
    problem = lem.Problem(SPACE, lambda d: d["x"] ** 2, feasible=lambda d: d["x"] < 0.5)
    optimizer = lem.Optimizer(problem, budget=20, **FAST_SETTINGS)
    for _ in range(20):
        optimizer.tell(design := optimizer.ask(), problem.objective(design))
    with pytest.raises(lem.SearchEnded, match="budget spent"):
        optimizer.ask()
    assert optimizer.result().evaluations == lem.optimize(problem, 20, **FAST_SETTINGS).evaluations


def test_tell_accepts_any_order_and_unasked_designs():
    optimizer = lem.Optimizer(lem.Problem(SPACE), **FAST_SETTINGS)
    first, second, third = (optimizer.ask() for _ in range(3))
    original = dict(third)
    third["x"] = 0.25
    optimizer.tell(third, 0)
    optimizer.tell(second, 1)
    assert optimizer.pending == {1: first, 3: original}
    assert optimizer.result().best == {"x": 0.25}


@pytest.mark.parametrize(
    "setting",
    [
        {"budget": 0}, {"budget": None}, {"budget": 2.5}, {"seed": -1}, {"workers": 0}, {"timeout": 0}, {"catch": "x"},
        {"max_time": "1h"}, {"target": math.nan}, {"executor": 4}, {"callback": 1}, {"journal": 3}, {"initial": 3},
        {"max_checks": True},
    ],
)  # fmt: skip
def test_invalid_setting_raises_before_writing(setting, tmp_path):
    with pytest.raises(lem.ProblemError, match=next(iter(setting))):
        lem.optimize(lem.Problem(SPACE, lambda d: 0), **{"budget": 5, "journal": "run.db", **FAST_SETTINGS, **setting})
    assert list(tmp_path.iterdir()) == []
