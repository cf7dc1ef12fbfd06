import contextlib
import functools
import itertools
import random
import time
from pathlib import Path

import hypothesis
import pytest
from hypothesis import strategies as st

import lem_framework as lem
from lem_framework.journal import NumberedPath, read_result

SPACE = {"x": lem.Real(-1, 1), "plate": lem.Real(0.8, 1.0, step=0.1), "c": lem.Nominal(["a", "b", "c"])}
FAST_SETTINGS = {"seed": 1, "plugins": ["probe"]}


def cost(design, load=1):
    return float("nan") if design["x"] > 0.7 else load * design["x"] ** 2 + design["plate"] + (design["c"] == "a")


def create_problem(objective=cost, space=SPACE, **changes):
    return lem.Problem(space, objective, **{"constraints": ["x <= plate"], **changes})


def run_until_interrupted(evaluation_count, *arguments, **settings):
    seen = []

    def interrupt_at_count(evaluation):
        seen.append(evaluation)
        if len(seen) == evaluation_count:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        lem.optimize(*arguments, callback=interrupt_at_count, **settings)
    return caught.value.lem_result


@pytest.mark.parametrize("plugins", ["default", "paper"])
def test_resumed_run_equals_uninterrupted_run(plugins, capsys):
    checked = create_problem(feasible=lambda design: design["x"] > -0.6)
    settings = {
        "seed": 3,
        "plugins": plugins,
        "initial": [({"x": 0.5, "plate": 1, "c": "a"}, 9), {"x": 0, "plate": 1, "c": "a"}],
    }
    run_until_interrupted(1, checked, 30, journal="run.db", **settings)
    run_until_interrupted(19, checked, 30, journal="run.db", resume=True, **settings)
    resumed, reference = lem.optimize(checked, journal="run.db", resume=True), lem.optimize(checked, 30, **settings)
    assert (resumed.evaluations, resumed.rejected) == (reference.evaluations, reference.rejected)
    assert capsys.readouterr().err == ""


def test_sigkill_repeats_only_running_evaluation(launch_script, wait_until):
    script = """
        import lem_framework as lem

        def cost(design):
            with open("calls", "a") as calls:
                print(design, file=calls)
            return (design["x"] - 0.3) ** 2 + design["n"]

        problem = lem.Problem({"x": lem.Real(0, 1), "n": lem.Integer(0, 9)}, cost)
        lem.optimize(problem, 200, seed=1, plugins=["probe"], journal="run.db", resume=True)
    """
    calls, rng, kills = Path("calls"), random.Random(0), 3
    calls.touch()
    for _ in range(kills):
        size, process = calls.stat().st_size, launch_script(script)
        wait_until(lambda: calls.stat().st_size > size or process.poll() is not None)  # noqa: B023
        time.sleep(rng.uniform(0, 0.03))
        process.kill()
        process.wait()
    assert launch_script(script).wait(120) == 0
    assert len(calls.read_text().splitlines()) <= 200 + kills
    stored = read_result("run.db")
    reference = lem.Problem({"x": lem.Real(0, 1), "n": lem.Integer(0, 9)}, lambda d: (d["x"] - 0.3) ** 2 + d["n"])
    assert stored.evaluations == lem.optimize(reference, 200, **FAST_SETTINGS).evaluations


@hypothesis.given(st.lists(st.sampled_from(["ask", "ask", "tell", "tell last", "tell own", "reopen"]), max_size=25))
@hypothesis.settings(max_examples=15, deadline=None, derandomize=True, database=None)
def test_reopening_optimizer_preserves_state(operations):
    small = lem.Problem({"n": lem.Integer(0, 6)})
    reference, reopened = (
        lem.Optimizer(small, **FAST_SETTINGS),
        lem.Optimizer(small, journal=NumberedPath(), **FAST_SETTINGS),
    )
    for operation in ["ask"] * 4 + operations:
        if operation == "reopen":
            reopened.close()
            reopened = lem.Optimizer(small, journal=reopened.journal, resume=True)
        for optimizer in (reference, reopened):
            if operation == "ask":
                with contextlib.suppress(lem.SearchEnded):
                    optimizer.ask(fresh=True)
            elif operation == "tell own":
                optimizer.tell({"n": 3}, 3)
            elif operation != "reopen" and optimizer.pending:
                design = list(optimizer.pending.values())[-(operation == "tell last")]
                optimizer.tell(design, design["n"])
        assert reopened.pending == reference.pending
    assert reopened.result().evaluations == reference.result().evaluations
    reopened.close()


def test_pending_design_is_asked_again_after_resume():
    optimizer = lem.Optimizer(create_problem(None), journal="run.db", **FAST_SETTINGS)
    design = optimizer.ask()
    del optimizer
    with lem.Optimizer(create_problem(None), journal="run.db", resume=True) as optimizer:
        assert optimizer.ask() == design != optimizer.ask()
    with pytest.raises(lem.LemError, match="the journal is closed"):
        optimizer.tell(design, 1)


def test_budget_can_be_raised(capsys):
    first = lem.optimize(create_problem(), 10, journal="run.db", **FAST_SETTINGS)
    assert lem.optimize(create_problem(), journal="run.db", resume=True).evaluations == first.evaluations
    longer = lem.optimize(create_problem(), 25, journal="run.db", resume=True, progress=True)
    assert (longer.evaluations[:10], len(longer.evaluations)) == (first.evaluations, 25)
    assert "replayed 10/10" in capsys.readouterr().err


def test_changed_plugins_keep_evaluations(capsys):
    first = lem.optimize(create_problem(), 20, journal="run.db", **FAST_SETTINGS)
    Path("copy.db").write_bytes(Path("run.db").read_bytes())
    run_until_interrupted(5, create_problem(), 40, journal="run.db", resume=True, plugins=["aq"])
    assert "another path" in capsys.readouterr().err
    twice = lem.optimize(create_problem(), journal="run.db", resume=True)
    assert capsys.readouterr().err == ""
    assert twice.evaluations[:20] == first.evaluations
    assert (
        twice.evaluations
        == lem.optimize(create_problem(), 40, journal="copy.db", resume=True, plugins=["aq"]).evaluations
    )


@pytest.mark.parametrize(
    "labels", [[0.8, "sqrt", None], [(1, 2), (5, 3)], [1, "1", True], [lambda: 1, lambda: 2, {"a", "b"}]]
)
def test_labels_keep_identity_after_resume(labels):
    labelled = lem.Problem({"c": lem.Nominal(labels), "plate": SPACE["plate"]}, lambda design: design["plate"])
    lem.optimize(labelled, 4, journal="run.db", **FAST_SETTINGS)
    resumed = lem.optimize(labelled, 20, journal="run.db", resume=True)
    for result in (resumed, read_result("run.db", labelled)):
        found = {(id(e.design["c"]), e.design["plate"]) for e in result.evaluations}
        assert found == {(id(label), plate) for label in labels for plate in (0.8, 0.9, 1.0)}
    assert len(read_result("run.db").evaluations) == len(resumed.evaluations)
    assert lem.optimize(labelled, 5, initial="run.db", **FAST_SETTINGS).stop_reason == "space exhausted"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"space": {**SPACE, "x": lem.Integer(-1, 2)}}, "'x' had type = .real., and now has .integer."),
        ({"space": {**SPACE, "y": lem.Real(0, 1)}}, "'y' is new"),
        ({"space": dict(reversed(SPACE.items()))}, "in the order x, plate, c"),
        ({"maximize": True}, "maximize was false, and is now true"),
        ({"constraints": ["x < plate"]}, '"x <= plate" is gone; the constraint "x < plate" is new'),
        ({"objective": lambda design: 0}, "the objective was cost, and is now <lambda>"),
        ({"objective": functools.partial(cost, load=2)}, "load"),
        ({"objective": lem.Command(["echo", "{x}"])}, "is now the command echo"),
        ({"feasible": lambda design: False}, "the yes/no check was added"),
    ],
)
def test_changed_problem_is_rejected(changes, expected):
    lem.optimize(create_problem(), 1, journal="run.db", initial=[{"x": 0.5, "plate": 1, "c": "a"}], **FAST_SETTINGS)
    before = Path("run.db").read_bytes()
    with pytest.raises(lem.LemError, match=f"{expected}.*--initial run.db"):
        lem.optimize(create_problem(**changes), 5, journal="run.db", resume=True)
    assert Path("run.db").read_bytes() == before


def test_constraint_name_and_spacing_are_ignored():
    lem.optimize(create_problem(), 3, journal="run.db", **FAST_SETTINGS)
    assert (
        len(lem.optimize(create_problem(constraints={"fit": "x<=plate"}), 5, journal="run.db", resume=True).evaluations)
        == 5
    )


def test_warm_start_from_changed_problem():
    old = lem.optimize(create_problem(), 20, journal="run.db", **FAST_SETTINGS)
    wider = create_problem(space={**SPACE, "x": lem.Real(-2, 2), "c": lem.Nominal(["d", "c", "b"])})
    with pytest.warns(UserWarning, match="set aside"):
        known = lem.Optimizer(wider, initial="run.db", **FAST_SETTINGS).result()
    kept = [(e.design, e.value) for e in old.evaluations if e.design["c"] != "a"]
    assert [(e.design, e.value) for e in map(known.evaluation, range(len(known.history)))] == kept


def test_replay_is_abandoned_to_keep_max_time(monkeypatch, capsys):
    first = lem.optimize(create_problem(), 30, journal="run.db", **FAST_SETTINGS)
    clock = itertools.count()
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    resumed = lem.optimize(create_problem(), 40, journal="run.db", resume=True, max_time=20)
    assert "to keep max_time" in capsys.readouterr().err
    assert resumed.evaluations[:30] == first.evaluations
