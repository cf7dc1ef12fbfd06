"""The parent's side of worker processes. Each runs one call at a time, and its crash or timeout affects no other."""

import contextlib
import importlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import IO, Any

import attrs
import numpy as np

from lem_framework.evaluation import processes, worker

Reply = tuple[str, Any, float]
"""A status, a body and seconds. The parent adds the status `terminated`, whose body is the exit reason."""

Payload = bytes | dict[str, Any]
"""The user's functions by role: serialized, or the objects themselves for a worker forked from the run's process."""

_IMPORT_TIMEOUT_SECONDS = 5.0


class _WorkerProcess:
    def __init__(self, run_id: str, payload: Payload, *, fork: bool) -> None:
        import psutil

        self.process: psutil.Process
        if fork:
            pid, self.requests, self.replies = _fork_worker(None if isinstance(payload, bytes) else payload)
            self.process = psutil.Process(pid)
        else:
            command, pipe = [sys.executable, "-P", worker.__file__], subprocess.PIPE
            self.process = child = psutil.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
            self.requests, self.replies = child.stdin, child.stdout
        self._pid_file = Path(run_id, str(self.process.pid))
        with contextlib.suppress(OSError):  # The directory exists only on the run's own host.
            self._pid_file.touch()
        self._startup_message: bytes | None = payload if isinstance(payload, bytes) else pickle.dumps(None)
        self.idle_since: float | None = None

    @property
    def is_reusable(self) -> bool:
        """Whether this idle worker is alive, and not about to exit on its idle timeout."""
        idle_seconds = time.monotonic() - (self.idle_since or 0)
        return processes.is_running(self.process) and idle_seconds < 0.9 * worker.IDLE_TIMEOUT_SECONDS

    def send_request(self, request: bytes, timeout: float | None) -> Reply:
        if self._startup_message:  # Imports do not count towards `timeout`.
            status, body, _ = self._exchange_message(self._startup_message, None)
            if status != "ready":
                return status if body in processes.EXTERNAL_TERMINATION_REASONS else "load_failed", body, 0.0
            self._startup_message = None
        return self._exchange_message(pickle.dumps(request), timeout)

    def close_input(self) -> None:
        with contextlib.suppress(OSError):
            self.requests.close()

    def kill(self) -> None:
        """Kill the worker and its process group, reap it, and release its pipes and pid file."""
        import psutil

        self.close_input()
        with contextlib.suppress(psutil.NoSuchProcess):
            self.process.kill()
        processes.kill_process_group(self.process.pid)
        self.process.wait()
        self.replies.close()
        with contextlib.suppress(OSError):
            self._pid_file.unlink()

    def _exchange_message(self, message: bytes, timeout: float | None) -> Reply:
        start_time, reply = time.perf_counter(), None
        with processes.enforce_timeout(self.process.pid, timeout) as timed_out:
            try:
                self.requests.write(message)
                self.requests.flush()
                reply = pickle.load(self.replies)
            except (OSError, EOFError, pickle.UnpicklingError):
                self.process.wait()
        if reply is None or timed_out.is_set():
            reason = "timeout" if timed_out.is_set() else processes.format_exit_status(int(self.process.wait() or 0))
            return "terminated", reason, time.perf_counter() - start_time
        return reply  # type: ignore[no-any-return]


def _fork_worker(functions: dict[str, Any] | None) -> tuple[int, IO[bytes], IO[bytes]]:
    """Fork a worker, which inherits this thread's state. Return its pid, request stream and reply stream.

    `multiprocessing.Process` cannot be used: it refuses to start in a daemonic process, such as a Dask worker.
    """
    # A module that another thread is importing would remain locked in the child.
    deadline = time.monotonic() + _IMPORT_TIMEOUT_SECONDS
    while vars(importlib)["_bootstrap"]._module_locks and time.monotonic() < deadline:
        time.sleep(0.01)
    worker.flush_streams()
    (request_reader, request_writer), (reply_reader, reply_writer) = os.pipe(), os.pipe()
    streams = [sibling.requests for registry in _registries.values() for sibling in registry.workers.values()]
    parent_descriptors = [request_writer, *(stream.fileno() for stream in streams)]
    if pid := os.fork():
        os.close(request_reader)
        os.close(reply_writer)
        return pid, os.fdopen(request_writer, "wb"), os.fdopen(reply_reader, "rb")
    try:
        os.setsid()
        for descriptor in parent_descriptors:  # Every worker must read end of file when the parent dies.
            os.dup2(reply_reader, descriptor, inheritable=False)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        multiprocessing.current_process().daemon = False
        np.random.seed()  # noqa: NPY002  # Otherwise all workers draw the same noise. `random` reseeds itself.
        worker.serve_requests(request_reader, reply_writer, functions)
    finally:
        os._exit(0)


@attrs.define
class _WorkerRegistry:
    """This process's workers for one run, by the identifier of the thread that started each."""

    workers: dict[int, _WorkerProcess] = attrs.field(factory=dict)
    is_closed: bool = False


_registries: dict[str, _WorkerRegistry] = {}
_registry_lock = threading.Lock()


def _reset_registries() -> None:
    global _registry_lock
    _registry_lock = threading.Lock()
    _registries.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_registries)


def call_in_worker(
    run_id: str, payload: Payload, request: bytes, timeout: float | None, fork: bool, call_id: int
) -> Reply:
    """Send `request` to this thread's worker for `run_id`. With `fork`, a new worker is a copy of this process.

    `call_id` only makes the arguments unique, for an executor that caches the results of identical tasks.
    """
    with _registry_lock:
        registry = _registries.setdefault(run_id, _WorkerRegistry())
        if registry.is_closed:
            return "terminated", "killed by SIGTERM", 0.0
        workers, thread_id = registry.workers, threading.get_ident()
        if thread_id in workers and not workers[thread_id].is_reusable:
            workers.pop(thread_id).kill()
        if thread_id not in workers:
            workers[thread_id] = _WorkerProcess(run_id, payload, fork=fork and hasattr(os, "fork"))
        workers[thread_id].idle_since = None
    status = "terminated"
    try:
        status, *_ = reply = workers[thread_id].send_request(request, timeout)
        return reply
    finally:
        with _registry_lock:
            if status in ("terminated", "load_failed") or registry.is_closed:
                workers.pop(thread_id).kill()
            else:
                workers[thread_id].idle_since = time.monotonic()


def terminate_workers(run_id: str) -> None:
    """Terminate this process's workers for `run_id` with their descendants, and prevent new ones."""
    with _registry_lock:
        registry = _registries.setdefault(run_id, _WorkerRegistry())
        registry.is_closed, workers = True, registry.workers
        idle_workers = [workers.pop(key) for key in list(workers) if workers[key].idle_since is not None]
        busy_pids = [busy_worker.process.pid for busy_worker in workers.values()]
        for idle_worker in idle_workers:
            idle_worker.close_input()
    if busy_pids:
        processes.terminate_process_trees(busy_pids)
    processes.wait_for_exit([idle_worker.process for idle_worker in idle_workers])  # Their exit handlers run.
    for idle_worker in idle_workers:
        idle_worker.kill()


def terminate_descendant_workers(run_id: str) -> None:
    """Terminate the workers for `run_id` that were started by child processes, such as those of a process pool."""
    import psutil

    descendants = psutil.Process().children(recursive=True)
    processes.terminate_process_trees(process.pid for process in descendants if Path(run_id, str(process.pid)).exists())
