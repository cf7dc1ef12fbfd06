"""Every finished evaluation reaches the disk."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import lem_framework as lem
from lem_framework.journal import read_result

SPACE = {"x": lem.Real(0, 1)}
PROBLEM = lem.Problem(SPACE, lambda design: design["x"])
FAST_SETTINGS = {"seed": 1, "plugins": []}


@pytest.fixture
def create_slow_problem(monkeypatch):
    """Returns a factory of problems whose evaluations advance a simulated clock."""
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def create(seconds):
        def evaluate(design):
            clock[0] += seconds
            return design["x"]

        return lem.Problem(SPACE, evaluate)

    return create


@pytest.mark.parametrize(("seconds", "expected_count"), [(1.0, 1), (0.5, 20)])
def test_slow_evaluations_start_journal(seconds, expected_count, create_slow_problem, capsys):
    problem, stored_counts, path = create_slow_problem(seconds), [], Path("lem-runs/run-1.db")

    def count_stored(_):
        stored_counts.append(len(read_result(path).evaluations) if path.exists() else 0)

    result = lem.optimize(problem, 22, callback=count_stored, **FAST_SETTINGS)
    assert stored_counts == [0] * (expected_count - 1) + list(range(expected_count, 23))
    assert str(path) in capsys.readouterr().err
    assert lem.optimize(problem, 23, journal=result.journal, resume=True).evaluations[:22] == result.evaluations
    assert lem.optimize(problem, 22, **FAST_SETTINGS).journal.name == "run-2.db"


def test_journal_can_be_disabled(create_slow_problem):
    assert lem.optimize(create_slow_problem(60), 3, journal=False, **FAST_SETTINGS).journal is None
    assert not Path("lem-runs").exists()


def test_unwritable_default_journal_does_not_stop_run(create_slow_problem, capsys):
    Path("lem-runs").touch()
    assert len(lem.optimize(create_slow_problem(60), 3, **FAST_SETTINGS).evaluations) == 3
    assert capsys.readouterr().err.count("without a journal") == 1


def test_outcome_is_committed_during_slow_step(wait_until):
    step_started = threading.Event()
    initial = [*(({"x": index / 10}, 1.0) for index in range(4)), {"x": 0.75}]

    class SlowStep:
        @lem.hookimpl
        def lem_select(self):
            if not step_started.is_set():
                step_started.set()
                wait_until(lambda: read_result("run.db").evaluations)
                shutil.copy("run.db", "killed.db")

    problem = lem.Problem(SPACE, lambda design: step_started.wait(60) and design["x"])
    with ThreadPoolExecutor(2) as executor:
        result = lem.optimize(problem, 4, initial=initial, executor=executor, journal="run.db", plugins=[SlowStep()])
    assert [e.value for e in read_result("killed.db").evaluations] == [0.75]
    assert read_result("run.db").evaluations == result.evaluations
    with lem.Optimizer(lem.Problem(SPACE), journal="killed.db", resume=True, plugins=[]) as optimizer:
        assert (optimizer.spent, optimizer.pending) == (1, {})


def replace_with_text(path):
    path.rename("moved.db")
    path.write_text("notes")


@pytest.mark.parametrize(
    ("disturb", "expected_name"),
    [
        (Path.unlink, "run.db"),
        (lambda path: path.rename("moved.db"), "run.db"),
        (lambda path: shutil.rmtree(path.parent), "run.db"),
        (lambda path: path.write_bytes(b""), "run.db"),
        (replace_with_text, "run-1.db"),
    ],
    ids=["deleted", "moved", "directory deleted", "emptied", "replaced"],
)
@pytest.mark.parametrize("disturbed_at", [1, 4])
def test_lost_journal_is_rewritten(disturb, expected_name, disturbed_at, capsys):
    path, seen = Path("runs/run.db"), []
    lem.optimize(PROBLEM, 4, journal=path, **FAST_SETTINGS)

    def disturb_once(evaluation):
        seen.append(evaluation)
        if len(seen) == disturbed_at:
            disturb(path)

    result = lem.optimize(PROBLEM, 8, journal=path, resume=True, callback=disturb_once)
    assert result.journal == path.with_name(expected_name).resolve()
    assert str(result.journal) in capsys.readouterr().err
    assert expected_name == "run.db" or path.read_text() == "notes"
    resumed = lem.optimize(PROBLEM, 10, journal=result.journal, resume=True)
    assert (resumed.evaluations[:8], capsys.readouterr().err) == (result.evaluations, "")


def test_secrets_in_outcomes_are_masked(monkeypatch):
    monkeypatch.setenv("LICENCE_TOKEN", "s3cr3t-value")

    def evaluate(design):
        raise lem.Infeasible("rejected s3cr3t-value")

    lem.optimize(lem.Problem(SPACE, evaluate), 2, journal="run.db", **FAST_SETTINGS)
    with lem.Optimizer(lem.Problem(SPACE), journal="run.db", resume=True) as optimizer:
        optimizer.tell({"x": 0.5}, {"value": 1, "log": "used s3cr3t-value"})
    assert b"s3cr3t" not in Path("run.db").read_bytes()
    assert read_result("run.db").evaluations[0].detail == "rejected ***"
