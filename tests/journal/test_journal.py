import contextlib
import json
import math
import shutil
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lem_framework as lem
from lem_framework.journal import NumberedPath, database, is_journal, read_notes, read_result

SPACE = {"x": lem.Real(0, 1)}
PROBLEM = lem.Problem(SPACE, lambda design: design["x"])
FAST_SETTINGS = {"seed": 1, "plugins": []}


def run_query(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(sql).fetchall()


def test_format_1_opens_and_resumes():
    shutil.copy(Path(__file__).with_name("format-1.db"), "run.db")
    result = read_result("run.db")
    assert [(e.design, e.value, e.constraints, e.reason, e.outputs) for e in result.evaluations] == [
        ({"width": 0.1 + 0.2, "plate": 0.9, "grade": "low", "shape": (1, 2)}, 2.5, (-1.0,), "", {"mass": [3, "kg"]}),
        ({"width": 2.0, "plate": 0.8, "grade": "high", "shape": None, "ribs": 3}, None, (), "timeout", {}),
        ({"width": 3.0, "plate": 1.0, "grade": "low", "shape": "1"}, 9.0, (0.5,), "", {}),
    ]
    assert (result.seed, result.rejected, result.value, result.problem.maximize) == (2**70, 1, 4.0, True)
    assert (result.evaluations[1].detail, read_notes("run.db")) == ("still meshing", {"by": "hand"})
    with lem.Optimizer(result.problem, journal="run.db", resume=True, plugins=[]) as optimizer:
        assert list(optimizer.pending.values()) == [{"width": 5.0, "plate": 0.8, "grade": "low", "shape": 1}]
        assert optimizer.result().evaluations == result.evaluations


def test_format_1_is_migrated_only_by_a_resume():
    original = Path(__file__).with_name("format-1.db")
    shutil.copy(original, "run.db")
    columns = (
        "number, start, time, kind, action, status, value, constraints, reason, detail, outputs, design, point, void"
    )
    rows, before = run_query("run.db", f"SELECT {columns} FROM steps"), read_result("run.db")
    assert Path("run.db").read_bytes() == original.read_bytes()
    lem.Optimizer(before.problem, journal="run.db", resume=True, plugins=[]).close()
    after = read_result("run.db")
    assert run_query("run.db", "PRAGMA user_version") == [(2,)]
    assert run_query("run.db", f"SELECT {columns} FROM steps") == rows
    assert (after.evaluations, after.history.trial_ids) == (before.evaluations, before.history.trial_ids)
    assert len(set(after.history.trial_ids)) == len(after.history)


def test_vectors_take_their_own_size_and_are_checked():
    residuals = np.random.default_rng(0).random(10_000)
    problem = lem.Problem(SPACE, lambda d: residuals * d["x"], outputs=["r"], minimize="sum_of_squares(r)")
    result = lem.optimize(problem, 10, journal="run.db", **FAST_SETTINGS)
    assert Path("run.db").stat().st_size < 1.1 * 10 * residuals.nbytes
    assert read_result("run.db").evaluations == result.evaluations
    run_query("run.db", "UPDATE steps SET vectors = zeroblob(80000) WHERE number = 2")
    with pytest.raises(lem.LemError, match="step 2 is altered"):
        read_result("run.db")


def test_format_1_resumes_with_an_objective():
    shutil.copy(Path(__file__).with_name("format-1.db"), "run.db")
    stored = read_result("run.db")
    space = {variable.name: variable.domain for variable in stored.problem.space.variables}
    arguments = {"constraints": stored.problem.constraints, "maximize": True, "tolerance": stored.problem.tolerance}
    problem = lem.Problem(space, lambda design: (design["width"], [-1]), **arguments)
    resumed = lem.optimize(problem, 6, journal="run.db", resume=True, plugins=[], target=math.inf)
    assert (resumed.evaluations[:3], len(resumed.evaluations)) == (stored.evaluations, 6)
    assert read_result("run.db").evaluations == resumed.evaluations


def test_nonfinite_outputs_are_valid_json():
    outputs = {"gap": math.nan, "range": [-math.inf, math.inf], "note": 'NaN, "Infinity"', "mass": 3}
    lem.optimize(lem.Problem(SPACE, lambda _: {"value": 1, **outputs}), 1, journal="run.db", target=-math.inf)
    assert run_query("run.db", "SELECT json_extract(outputs, '$.mass') FROM evaluations") == [(3,)]
    assert run_query("run.db", "SELECT json_extract(settings, '$.budget') FROM starts") == [(1,)]
    assert read_result("run.db").evaluations[0].outputs == outputs | {"gap": None}


def test_commits_are_synchronous(monkeypatch):
    connections, connect = [], sqlite3.connect
    monkeypatch.setattr(
        sqlite3, "connect", lambda *args, **kwargs: connections.append(connect(*args, **kwargs)) or connections[-1]
    )
    with lem.Optimizer(PROBLEM, journal="run.db", **FAST_SETTINGS):
        pragmas = [connections[-1].execute(f"PRAGMA {name}").fetchone()[0] for name in ("synchronous", "fullfsync")]
    assert pragmas == [3, 1]  # EXTRA, and on.


@pytest.mark.parametrize(
    ("path", "uri"),
    [(r"\\server\share\a #1.db", "file:////server/share/a%20%231.db"), (r"C:\runs\a?.db", "file:///C:/runs/a%3F.db")],
)
def test_windows_uri_has_no_authority(path, uri):
    assert database.format_uri(PureWindowsPath(path)) == uri


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs LD_PRELOAD and a C compiler")
@pytest.mark.parametrize("error_name", ["ENOLCK", "ENOSYS"])
def test_file_system_without_locks_is_named(error_name, launch_script, monkeypatch):
    Path("no_locks.c").write_text(f"""
        #include <errno.h>
        #include <unistd.h>
        #include <sys/syscall.h>
        int fcntl64(int descriptor, int command, long argument) {{
            if (command < 5 || command > 7) return syscall(SYS_fcntl, descriptor, command, argument);
            errno = {error_name};  /* F_GETLK, F_SETLK and F_SETLKW */
            return -1;
        }}
        int fcntl(int descriptor, int command, long argument) {{ return fcntl64(descriptor, command, argument); }}
    """)
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "no_locks.so", "no_locks.c"], check=True)
    lem.optimize(PROBLEM, 2, journal="old.db", **FAST_SETTINGS)
    monkeypatch.setenv("LD_PRELOAD", str(Path("no_locks.so").absolute()))
    launch_script("""
        import lem_framework as lem
        problem = lem.Problem({"x": lem.Real(0, 1)})
        for use in (lambda: lem.Optimizer(problem, journal="new.db"), lambda: lem.journal.read_result("old.db")):
            try:
                use()
            except lem.LemError as error:
                print(error, file=open("errors", "a"), flush=True)
    """).wait(50)
    assert Path("errors").read_text().count("does not support file locks") == 2


def test_schema_matches_documentation():
    problem = lem.Problem(
        SPACE, lambda d: {"value": -0.0, "n": np.int64(3), "nested": {(1, 2): {4}}}, feasible=lambda d: d["x"] > 0.4
    )
    result = lem.optimize(problem, 3, journal="deep/run.db", **FAST_SETTINGS)
    rows = run_query("deep/run.db", "SELECT design, status, outputs FROM evaluations")
    assert rows == [(json.dumps(e.design), "ok", '{"n": 3, "nested": {"(1, 2)": "{4}"}}') for e in result.evaluations]
    assert run_query("deep/run.db", "SELECT count(*) FROM steps WHERE kind = 'passed' OR status = 'rejected'") == [
        (3 + result.rejected,)
    ]
    ((settings, reason),) = run_query("deep/run.db", "SELECT settings, stop_reason FROM starts")
    assert {"lem-framework", "numpy", "python"} <= json.loads(settings)["versions"].keys()
    assert (reason, run_query("deep/run.db", "PRAGMA user_version")) == ("budget spent", [(2,)])
    assert math.copysign(1, read_result("deep/run.db").value) == -1
    assert list(Path("deep").iterdir()) == [result.journal]


RETURN_VALUES = st.tuples(st.floats(), st.lists(st.floats(-2, 2), min_size=2, max_size=2)) | st.text().map(
    lem.Outcome.failed
)


@given(st.lists(st.tuples(st.floats(0, 1), RETURN_VALUES), max_size=8), st.booleans())
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
def test_history_round_trip(told, maximize):
    problem = lem.Problem(SPACE, constraints=["x < 0.9", lem.Soft("x > 0.5", 2)], maximize=maximize, tolerance=0.01)
    with lem.Optimizer(problem, journal=NumberedPath(), initial=[({"x": 0.7}, 1.0)], **FAST_SETTINGS) as optimizer:
        for x, returned in told:
            optimizer.tell({"x": x}, returned)
    written, read = optimizer.search.history, read_result(optimizer.journal).history
    assert (read.outcomes, read.actions, read.best) == (written.outcomes, written.actions, written.best)
    for column in ("points", "unit", "values", "constraints", "violations"):
        np.testing.assert_array_equal(getattr(read, column), getattr(written, column))


@pytest.mark.parametrize("resume", [False, True])
def test_existing_file_is_not_overwritten(resume):
    Path("notes.txt").write_text("existing\n" * 99)
    run_query("other.db", "CREATE TABLE existing (x)")
    for path in (Path("notes.txt"), Path("other.db")):
        before = path.read_bytes()
        with pytest.raises(lem.LemError, match="not a journal" if resume else "never overwrites"):
            lem.optimize(PROBLEM, 3, journal=path, resume=resume)
        assert path.read_bytes() == before
    assert not is_journal("notes.txt")


def test_live_journal_is_readable_but_locked(launch_script, wait_until):
    process = launch_script("""
        import pathlib, time, lem_framework as lem
        optimizer = lem.Optimizer(lem.Problem({"x": lem.Real(0, 1)}), plugins=[], journal="run.db")
        optimizer.tell({"x": 0.5}, 1)
        lem.journal.read_result("run.db")  # Reading must not release the lock.
        pathlib.Path("ready").touch()
        time.sleep(100)
    """)
    wait_until(Path("ready").exists)
    assert (read_result("run.db").value, read_result("run.db").stop_reason) == (1, "still running")
    with pytest.raises(lem.LemError, match="in use by another run"):
        lem.optimize(PROBLEM, 3, journal="run.db", resume=True)
    process.kill()
    process.wait()
    assert len(lem.optimize(PROBLEM, 3, journal="run.db", resume=True).evaluations) == 3


def test_commit_waits_for_reader():
    with lem.Optimizer(PROBLEM, journal="run.db", **FAST_SETTINGS) as optimizer:
        reader = sqlite3.connect("run.db", check_same_thread=False)
        reader.executescript("BEGIN; SELECT * FROM run")
        threading.Timer(0.8, reader.close).start()
        optimizer.tell({"x": 0.5}, 1)
    assert read_result("run.db").value == 1


def test_full_disk_preserves_committed_rows(launch_script):
    process = launch_script("""
        import resource, sys, lem_framework as lem
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))
        problem = lem.Problem({"x": lem.Real(0, 1)}, lambda design: design["x"])
        try:
            lem.optimize(problem, 9999, plugins=[], journal="run.db")
        except lem.LemError as error:
            open("message", "w").write(f"{len(error.lem_result.evaluations)} {error}")
    """)
    process.wait(60)
    count, message = Path("message").read_text().split(maxsplit=1)
    assert "Is the disk full?" in message
    assert len(read_result("run.db").evaluations) == int(count) - 1
    assert len(lem.optimize(PROBLEM, int(count) + 5, journal="run.db", resume=True).evaluations) == int(count) + 5


@pytest.mark.parametrize("corruption", ["cut", "zeros", "value", "row", "newer"])
def test_corrupt_journal_is_rejected_unchanged(corruption):
    lem.optimize(PROBLEM, 60, journal=(path := Path("run.db")), **FAST_SETTINGS)
    original = path.read_bytes()
    if corruption in ("cut", "zeros"):
        path.write_bytes(original[:-6000] + bytes(6000 * (corruption == "zeros")))
    else:
        edits = {"value": "UPDATE steps SET value = -1 WHERE number = 8", "row": "DELETE FROM steps WHERE number = 8"}
        run_query(path, edits.get(corruption, "PRAGMA user_version = 3"))
    before = path.read_bytes()
    for read_journal in (
        lambda: read_result(path),
        lambda: lem.optimize(PROBLEM, 70, journal=path, resume=True),
        lambda: lem.optimize(PROBLEM, 70, initial=path),
    ):
        with pytest.raises(
            lem.LemError, match="run.db: the journal " + ("has format 3" if corruption == "newer" else "is damaged")
        ):
            read_journal()
    assert path.read_bytes() == before
