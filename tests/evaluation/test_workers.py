import ctypes
import multiprocessing
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import lem_framework as lem
from lem_framework.evaluation import evaluate_design
from lem_framework.journal import read_result

SPACE = {"x": lem.Real(0, 1)}
SETTINGS = {"seed": 1, "plugins": []}


def create_designs(*x_values):
    return [{"x": x} for x in x_values]


def get_reasons(result):
    return {e.design["x"]: e.reason for e in result.evaluations}


class SynchronousExecutor(Executor):
    """Runs each task inside `submit`."""

    def submit(self, function, *args):
        future = Future()
        future.set_result(function(*args))
        return future


def test_budget_smaller_than_initial_design_is_exact(tmp_path):
    def objective(design):
        (tmp_path / str(design["x0"])).touch()
        return {"value": design["x0"], "pid": os.getpid(), "lock": threading.Lock()}

    initial_children = set(psutil.Process().children())
    result = lem.optimize(
        lem.Problem({f"x{i}": lem.Real(0, 1) for i in range(10)}, objective), 5, workers=4, **SETTINGS
    )
    assert len(list(tmp_path.iterdir())) == len(result.evaluations) == 5
    assert os.getpid() not in {e.outputs["pid"] for e in result.evaluations}
    assert set(psutil.Process().children()) <= initial_children


def test_idle_worker_is_not_blocked_by_slow_worker(tmp_path):
    def objective(design):
        while design["x"] == 0.5 and len(list(tmp_path.iterdir())) < 9:
            time.sleep(0.01)
        (tmp_path / str(design["x"])).touch()
        return design["x"]

    result = lem.optimize(
        lem.Problem(SPACE, objective), 10, workers=2, initial=create_designs(0.5), timeout=60, **SETTINGS
    )
    assert list(get_reasons(result).values()) == [""] * 10
    assert list(get_reasons(result)).index(0.5) >= 8


def test_simultaneous_outcomes_share_commit(monkeypatch):
    monkeypatch.setattr(threading.Timer, "run", lambda timer: None)  # Delayed commits depend on timing.
    stored_at_start, stored_at_callback = [], []

    def create_row_counter(counts):
        return lambda _: counts.append(len(read_result("run.db").evaluations)) or 0

    problem = lem.Problem(SPACE, create_row_counter(stored_at_start))
    lem.optimize(
        problem,
        24,
        executor=SynchronousExecutor(),
        workers=8,
        journal="run.db",
        callback=create_row_counter(stored_at_callback),
        **SETTINGS,
    )
    assert stored_at_start == [0] * 8 + [8] * 8 + [16] * 8
    assert stored_at_callback == [8] * 8 + [16] * 8 + [24] * 8
    commit_count = int.from_bytes(Path("run.db").read_bytes()[24:28])  # SQLite's file change counter.
    assert commit_count < 8


def test_raising_plugin_loses_no_finished_outcome():
    class RaisingPlugin:
        @lem.hookimpl
        def lem_observe(self, event):
            if event.kind == "told":
                raise ZeroDivisionError

    problem = lem.Problem(SPACE, lambda design: design["x"])
    with pytest.raises((ZeroDivisionError, lem.LemError)):
        lem.optimize(
            problem, 24, executor=SynchronousExecutor(), workers=8, journal="run.db", plugins=[RaisingPlugin()]
        )
    assert len(read_result("run.db").evaluations) == 8


def test_feasibility_check_runs_in_worker():
    main_pid = os.getpid()
    problem = lem.Problem(SPACE, lambda d: d["x"], feasible=lambda d: os.getpid() != main_pid and d["x"] > 0.5)
    result = lem.optimize(problem, 8, workers=2, max_checks=200, initial=create_designs(0.1), **SETTINGS)
    assert len(result.evaluations) == 8
    assert result.rejected
    assert min(get_reasons(result)) > 0.5


@pytest.mark.parametrize("executor_kind", ["workers", "processes", "threads"])
def test_crash_or_timeout_fails_one_evaluation(executor_kind, tmp_path, is_running):
    def objective(design):
        if design["x"] == 0.1:
            ctypes.string_at(0)
        if design["x"] == 0.2:
            os._exit(3)
        if design["x"] == 0.3:
            (tmp_path / "child").write_text(str(subprocess.Popen(["sleep", "100"], start_new_session=True).pid))
            time.sleep(100)
        return design["x"]

    executor_factories = {"processes": lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))}
    with executor_factories.get(executor_kind, ThreadPoolExecutor)() as executor:
        pool_settings = {"workers": 2, "executor": None if executor_kind == "workers" else executor}
        result = lem.optimize(
            lem.Problem(SPACE, objective),
            4,
            initial=create_designs(0.3, 0.1, 0.2, 0.4),
            timeout=3,
            **pool_settings,
            **SETTINGS,
        )
    assert get_reasons(result) == {0.1: "killed by SIGSEGV", 0.2: "exit status 3", 0.3: "timeout", 0.4: ""}
    assert not is_running((tmp_path / "child").read_text())


def test_killed_worker_is_retried_up_to_three_attempts(tmp_path):
    def objective(design):
        with (tmp_path / str(design["x"])).open("a") as calls:
            is_first = not calls.tell()
            calls.write("x")
        if is_first or design["x"] == 0.2:
            os.kill(os.getpid(), signal.SIGKILL)
        return 0

    result = lem.optimize(lem.Problem(SPACE, objective), 2, workers=1, initial=create_designs(0.1, 0.2), **SETTINGS)
    assert get_reasons(result) == {0.1: "", 0.2: "killed by SIGKILL"}
    assert (Path("0.1").read_text(), Path("0.2").read_text()) == ("xx", "xxx")


def test_worker_exception_is_caught_or_reraised_with_traceback():
    class UnpicklableError(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} {second}")

    def objective(design):
        if design["x"] == 0.1:
            raise UnpicklableError("no", "mesh")
        if design["x"] == 0.2:
            raise lem.Infeasible
        return 1 / 0

    with pytest.raises(ZeroDivisionError) as caught:
        lem.optimize(
            lem.Problem(SPACE, objective),
            5,
            workers=1,
            initial=create_designs(0.1, 0.2),
            catch=UnpicklableError,
            **SETTINGS,
        )
    assert "return 1 / 0" in str(caught.value.__cause__)
    assert [(e.reason, e.detail) for e in caught.value.lem_result.evaluations] == [
        ("UnpicklableError", "no mesh"),
        ("Infeasible", ""),
    ]


def test_unpicklable_objective_is_rejected_early_and_runs_in_threads():
    lock = threading.Lock()
    problem = lem.Problem(SPACE, lambda design: lock.locked())
    with pytest.raises(lem.ProblemError, match="cannot be sent to a worker"):
        lem.optimize(problem, 5, workers=2, journal="run.db", **SETTINGS)
    with ThreadPoolExecutor(2) as executor:
        assert len(lem.optimize(problem, 5, executor=executor, journal="run.db", **SETTINGS).evaluations) == 5
    with pytest.raises(lem.LemError, match=r"executor\.submit failed"):
        lem.optimize(problem, 5, executor=executor, **SETTINGS)


def test_worker_imports_module_from_sys_path(tmp_path, monkeypatch):
    (tmp_path / "beam_model.py").write_text(
        "import threading\nlock = threading.Lock()\ndef cost(d): return lock.locked()"
    )
    monkeypatch.syspath_prepend(tmp_path)
    outcome, _ = evaluate_design(lem.Problem(SPACE, __import__("beam_model").cost), {"x": 0}, timeout=60)
    assert outcome.value == 0


def test_max_time_terminates_running_evaluations():
    problem = lem.Problem(SPACE, lambda design: time.sleep(0 if Path("skip_sleep").exists() else 100) or 0)
    result = lem.optimize(
        problem, 2, workers=2, max_time=0.5, initial=create_designs(0.1, 0.2), journal="run.db", **SETTINGS
    )
    assert (result.stop_reason, result.evaluations) == ("time is up", [])
    Path("skip_sleep").touch()
    assert get_reasons(lem.optimize(problem, journal="run.db", resume=True)) == {0.1: "", 0.2: ""}


def test_max_time_prevents_late_start(monkeypatch):
    clock_time = [0.0]

    def objective(design):
        clock_time[0] += 3600
        return 0

    for clock in ("monotonic", "perf_counter"):
        monkeypatch.setattr(time, clock, lambda: clock_time[0])
    result = lem.optimize(lem.Problem(SPACE, objective), 100, max_time=3.5 * 3600, journal=False, **SETTINGS)
    assert (len(result.evaluations), result.stop_reason) == (3, "time is up")


SIGNAL_SCRIPT = """
    import os, subprocess, sys
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    import lem_framework as lem

    SHELL_SCRIPT = 'test $1 = 0.0 && echo 7 && exit; trap "" TERM INT; sleep 100 & touch $0/pid-$!; wait'
    ARGUMENTS = ["sh", "-c", SHELL_SCRIPT, os.getcwd()]
    function = lambda design: float(subprocess.run([*ARGUMENTS, str(design["x"])], stdout=subprocess.PIPE).stdout)
    command = lem.Command([*ARGUMENTS, "{{x}}"])
    problem = lem.Problem({{"x": lem.Real(0, 1)}}, {})
    try:
        lem.optimize(problem, 9, plugins=[], initial=[{{"x": 0}}], journal="run.db", {})
    except KeyboardInterrupt as caught:
        sys.exit(100 + len(caught.lem_result.evaluations))
"""


@pytest.mark.parametrize(
    ("objective", "setting", "child_count", "signal_number", "exit_status"),
    [
        ("function", "workers=2", 2, signal.SIGINT, 101),
        ("function", "executor=ProcessPoolExecutor(2)", 2, signal.SIGTERM, 143),
        ("function", "workers=2", 2, signal.SIGKILL, -9),
        ("function", "executor=ThreadPoolExecutor(2, initializer=int), timeout=99", 2, signal.SIGKILL, -9),
        ("function", "", 1, signal.SIGTERM, 143),
        ("command", "workers=2", 2, signal.SIGTERM, 143),
        ("command", "", 1, signal.SIGINT, 101),
    ],
)
def test_signal_terminates_children_and_keeps_outcomes(
    objective, setting, child_count, signal_number, exit_status, launch_script, wait_until, is_running, tmp_path
):
    process = launch_script(SIGNAL_SCRIPT.format(objective, setting))
    wait_until(lambda: len(list(tmp_path.glob("pid-*"))) == child_count)
    (os.killpg if signal_number == signal.SIGINT else os.kill)(process.pid, signal_number)
    assert process.wait(60) == exit_status
    wait_until(lambda: not any(is_running(path.name[4:]) for path in tmp_path.glob("pid-*")))
    result = read_result("run.db")
    assert ([e.value for e in result.evaluations], result.stop_reason) == ([7], "interrupted")
