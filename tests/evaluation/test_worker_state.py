"""The state that an objective sees in a worker process: the executor's, and that of the user's script."""

import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path

import pytest

import lem_framework as lem


def run_script(source, *arguments):
    Path("script.py").write_text(textwrap.dedent(source))
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=100, check=False)
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


INITIALIZER_SCRIPT = """
    import functools, multiprocessing, os, sys, threading, time
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    import lem_framework as lem

    OFFSET, SETTINGS = 0, {}

    class ModelError(Exception):
        pass

    class Model:
        offset = 0

        def __call__(self, design):
            return self.offset

    def initialize(offset):
        global OFFSET, LOCAL
        OFFSET = SETTINGS["offset"] = Model.offset = offset
        LOCAL = threading.local()
        LOCAL.offset = offset

    def objective(design):
        if design["x"] == 1:
            os._exit(3)
        time.sleep(100 * (design["x"] == 2))
        return OFFSET + SETTINGS["offset"] + LOCAL.offset + defined_in_guard

    def raise_error(design):
        raise ModelError

    def evaluate(function, xs=(0,), **settings):
        problem, initial = lem.Problem({"x": lem.Integer(0, 3)}, function), [{"x": x} for x in xs]
        result = lem.optimize(problem, len(xs), plugins=[], initial=initial, executor=executor, **settings)
        return [evaluation.reason or evaluation.value for evaluation in result.evaluations]

    if __name__ == "__main__":
        defined_in_guard, kind = 100, sys.argv[1]
        if kind == "no-fork":
            del os.fork
        if kind == "threads":
            executor = ThreadPoolExecutor(1, initializer=initialize, initargs=[7])
        else:
            context = multiprocessing.get_context("fork" if kind == "fork" else "spawn")
            executor = ProcessPoolExecutor(1, context, initialize, [7])
        with executor:
            print(evaluate(objective, range(4), timeout=1))
            print(evaluate(objective), evaluate(lambda design: OFFSET), evaluate(Model()))
            try:
                evaluate(raise_error, timeout=60)
            except ModelError:
                print("caught")
"""


@pytest.mark.parametrize("kind", ["fork", "spawn", "threads", "no-fork"])
def test_objective_sees_executor_initializer(kind):
    assert run_script(INITIALIZER_SCRIPT, "script.py", kind) == [
        "[121.0, 'exit status 3', 'timeout', 121.0]",
        "[121.0] [7.0] [7.0]",
        "caught",
    ]


def test_objective_sees_thread_state_of_custom_executor():
    class DelegatingExecutor(Executor):
        def submit(self, function, *args):
            return thread_pool.submit(function, *args)

    def objective(design):
        return state.offset

    state = threading.local()
    with ThreadPoolExecutor(1, initializer=setattr, initargs=(state, "offset", 7)) as thread_pool:
        problem = lem.Problem({"x": lem.Real(0, 1)}, objective)
        assert lem.optimize(problem, 1, plugins=[], executor=DelegatingExecutor(), workers=1, timeout=60).value == 7


def test_reused_process_pool_without_initializer_sees_current_globals():
    source = """
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        import lem_framework as lem

        def objective(design):
            return offset

        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor:
            for offset in (1, 2):
                problem = lem.Problem({"x": lem.Real(0, 1)}, objective)
                print(lem.optimize(problem, 1, plugins=[], executor=executor).value)
    """
    assert run_script(source, "script.py") == ["1.0", "2.0"]


NESTED_POOL_SCRIPT = """
    import functools, multiprocessing, sys
    import lem_framework as lem

    EXPONENT = int(sys.argv[2])

    def compute_power(base):
        return base**EXPONENT

    class Model:
        def scale(self, number):
            return 10 * number

        def __call__(self, kernel, design):
            with multiprocessing.Pool(1) as pool:
                assert multiprocessing.get_start_method() == sys.argv[1]
                return sum(pool.map(self.scale, pool.map(kernel, [1, 2])))

    if __name__ == "__main__":
        multiprocessing.set_start_method(sys.argv[1])
        problem = lem.Problem({"x": lem.Real(0, 1)}, functools.partial(Model(), compute_power))
        print(lem.optimize(problem, 1, plugins=[], **{sys.argv[3]: 60}).value)
"""


@pytest.mark.parametrize(
    "command",
    ["script.py fork 3 timeout", "script.py spawn 3 workers", "-m script forkserver 3 timeout"],
)
def test_objective_maps_over_multiprocessing_pool(command):
    assert run_script(NESTED_POOL_SCRIPT, *command.split()) == ["90.0"]


def test_script_without_guard_is_not_imported_by_nested_pool():
    source = """
        import multiprocessing
        import lem_framework as lem

        def objective(design):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return sum(pool.map(abs, [-1, -2]))

        print(lem.optimize(lem.Problem({"x": lem.Real(0, 1)}, objective), 1, plugins=[], timeout=30).value)
    """
    assert run_script(source, "script.py") == ["3.0"]


def test_default_capacity_respects_cpu_affinity(monkeypatch, capsys):
    class UnsizedExecutor(Executor):
        def submit(self, function, *args):
            future = Future()
            future.set_result(function(*args))
            return future

    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(37)), raising=False)
    lem.optimize(lem.Problem({"x": lem.Real(0, 1)}, lambda design: 0), 1, plugins=[], executor=UnsizedExecutor())
    assert " 37 designs" in capsys.readouterr().err
