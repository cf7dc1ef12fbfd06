import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import dask.config
import distributed
import lem_dask
import psutil
import pytest

import lem_framework as lem

SPACE = {"x": lem.Real(0, 1)}
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}

# Dask leaves sockets and files to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module")
def cluster():
    preload = "import sys\nsys.preload_offset = 300"
    with distributed.LocalCluster(n_workers=2, threads_per_worker=2, preload=[preload], **LOOPBACK) as cluster:
        yield cluster


def test_local_cluster_runs_lambda_and_survives_crash():
    problem = lem.Problem(SPACE, lambda design: os._exit(3) if design["x"] < 0.25 else design["x"])
    initial = [{"x": 0}, {"x": 1}]
    with lem_dask.connect("local", workers=3) as executor:
        assert executor.capacity == 3
        assert executor.client.scheduler.address.startswith("tls://127.0.0.1:")
        result = lem.optimize(problem, 8, seed=1, plugins=[], initial=initial, executor=executor)
    assert len(result.evaluations) == 8
    assert {(e.design["x"] < 0.25, e.reason) for e in result.evaluations} == {(True, "exit status 3"), (False, "")}


def test_capacity_includes_prefetch_only_at_sustained_rate(cluster):
    with lem_dask.connect(cluster.scheduler_address) as executor:
        assert executor.capacity == 4
        assert list(executor.map(abs, range(20))) == list(range(20))
        time.sleep(1.1)
        assert executor.capacity == 4
        deadline = time.monotonic() + 60
        while executor.capacity == 4:
            assert time.monotonic() < deadline
            list(executor.map(abs, range(4)))
        assert executor.capacity == 5


def test_several_objectives_give_pareto_front(cluster):
    def objective(design):
        return {"cost": design["x"], "error": (design["x"] - 0.5) ** 2}

    space = {"x": lem.Real(0, 1, step=1 / 64)}  # The objectives are then exact.
    problem = lem.Problem(space, objective, outputs=["cost", "error"], minimize=["cost", "error"], noisy=False)
    with lem_dask.connect(cluster.scheduler_address) as executor:
        result = lem.optimize(problem, 12, seed=1, initial=[{"x": 0}, {"x": 0.5}, {"x": 1}], executor=executor)
    assert len(result.evaluations) == 12
    assert all(e.values == tuple(objective(e.design).values()) for e in result.evaluations)
    expected = sorted(e.design["x"] for e in result.evaluations if e.design["x"] <= 0.5)
    assert [e.design["x"] for e in result.pareto_front] == expected


def test_interrupt_terminates_remote_evaluations(cluster, tmp_path):
    def objective(design):
        (tmp_path / str(os.getpid())).touch()
        while len(list(tmp_path.iterdir())) < 4:
            time.sleep(0.02)
        time.sleep(0 if design["x"] == 0 else 100)
        return 0

    def raise_interrupt(_):
        raise KeyboardInterrupt

    with lem_dask.connect(cluster.scheduler_address) as executor, pytest.raises(KeyboardInterrupt) as caught:
        lem.optimize(
            lem.Problem(SPACE, objective),
            9,
            plugins=[],
            initial=[{"x": 0}],
            executor=executor,
            callback=raise_interrupt,
        )
    assert len(caught.value.lem_result.evaluations) == 1
    deadline = time.monotonic() + 20
    while any(is_running(int(path.name)) for path in tmp_path.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_task_of_lost_worker_is_retried(cluster, tmp_path):
    def objective(design):
        if design["x"] == 0.5 and not (marker_file := Path(tmp_path, "killed")).exists():
            marker_file.touch()
            os.kill(os.getppid(), signal.SIGKILL)  # The Dask worker.
            time.sleep(100)
        time.sleep(0.05)
        return abs(design["x"] - 0.5)

    initial = [{"x": x} for x in (0.1, 0.2, 0.3, 0.4, 0.6, 0.5)]
    with lem_dask.connect(cluster.scheduler_address) as executor:
        result = lem.optimize(lem.Problem(SPACE, objective), 20, plugins=[], initial=initial, executor=executor)
    assert (tmp_path / "killed").exists()
    assert [e.status for e in result.evaluations] == ["ok"] * 20
    assert result.best == {"x": 0.5}


def test_connection_error_names_address():
    with socket.socket() as bound_socket, dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        bound_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        with pytest.raises(lem.LemError, match=f"no Dask scheduler answers at {address}"), lem_dask.connect(address):
            pass


@pytest.mark.parametrize("timeout", [None, 60])
def test_objective_sees_worker_state(cluster, timeout):
    class OffsetPlugin(distributed.WorkerPlugin):
        def setup(self, worker):
            worker.plugin_offset = 20

    def objective(design):
        if design["x"] == 1:
            os.abort()
        return sys.run_offset + distributed.get_worker().plugin_offset + sys.preload_offset

    with lem_dask.connect(cluster.scheduler_address) as executor:
        executor.client.run(lambda: setattr(sys, "run_offset", 1))
        executor.client.register_plugin(OffsetPlugin())
        settings = {"initial": [{"x": 0}, {"x": 1}], "executor": executor, "timeout": timeout}
        result = lem.optimize(lem.Problem(SPACE, objective), 2, plugins=[], **settings)
    assert {e.reason or e.value for e in result.evaluations} == {321, "killed by SIGABRT"}


def test_design_kills_at_most_three_workers_and_fails_alone(capsys, tmp_path):
    def objective(design):
        if design["x"] == 1:
            (tmp_path / f"killed-{os.getppid()}").touch()
            os.kill(os.getppid(), signal.SIGKILL)  # The Dask worker.
            time.sleep(100)
        time.sleep(0.3)
        return 0

    def add_workers():  # A worker is added only after the run has reported that there is none.
        while not is_finished.wait(0.05):
            if "the cluster has no worker" in capsys.readouterr().err:
                workers.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))

    workers, is_finished = [], threading.Event()
    with (
        distributed.LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        lem_dask.connect(cluster.scheduler_address) as executor,
    ):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--no-nanny", "--no-dashboard", "--nthreads=2", "--host=127.0.0.1"]
        threading.Thread(target=add_workers).start()
        try:
            settings = {"initial": [{"x": 1}, {"x": 0}], "executor": executor, "workers": 2, "max_time": 60}
            result = lem.optimize(lem.Problem(SPACE, objective), 2, plugins=[], **settings)
        finally:
            is_finished.set()
            for worker in workers:
                worker.kill()
                worker.wait()
    assert {e.design["x"]: e.reason for e in result.evaluations} == {1: "killed its worker", 0: ""}
    assert len(list(tmp_path.glob("killed-*"))) == 3


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="the platform has no CPU affinity")
def test_local_cluster_respects_cpu_affinity():
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    try:
        with lem_dask.connect("local") as executor:
            assert executor.capacity == 1
    finally:
        os.sched_setaffinity(0, cpus)
