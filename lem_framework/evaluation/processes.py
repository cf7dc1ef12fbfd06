"""Termination of process trees, timeouts, and the formatting of exit statuses."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

_GRACE_PERIOD_SECONDS = 0.5  # The time between SIGTERM and SIGKILL, in which a simulator can release its licence.

EXTERNAL_TERMINATION_REASONS = frozenset(
    reason
    for name, signal_number in (("SIGHUP", 1), ("SIGINT", 2), ("SIGKILL", 9), ("SIGTERM", 15))
    for reason in (f"killed by {name}", f"exit status {128 + signal_number}")  # A shell reports the second form.
)
"""Failure reasons that a user or a job scheduler causes more often than the design does."""


def format_exit_status(status: int) -> str:
    """Format a return code. A negative `status` is a signal number."""
    try:
        return f"killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"exit status {status}"


def terminate_process_trees(pids: Iterable[int]) -> None:
    """Terminate `pids`, their descendants, and the orphans in the process groups that any of these lead."""
    import psutil

    processes, group_ids = [], list(pids)
    for pid in group_ids:
        with contextlib.suppress(psutil.Error):
            processes += [root := psutil.Process(pid), *root.children(recursive=True)]
    group_ids = list({*group_ids, *(process.pid for process in processes)})  # A group's id is its leader's pid.
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.terminate()
    wait_for_exit(processes)
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
    for group_id in group_ids:
        kill_process_group(group_id)
    wait_for_exit(processes)


def kill_process_group(leader_pid: int) -> None:
    """Send SIGKILL to the process group that `leader_pid` leads."""
    if hasattr(os, "killpg"):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader_pid, signal.SIGKILL)


@contextlib.contextmanager
def enforce_timeout(pid: int, seconds: float | None) -> Iterator[threading.Event]:
    """Terminate the process tree of `pid` if the block raises, or exceeds `seconds`, which sets the yielded event."""
    timed_out = threading.Event()

    def handle_timeout() -> None:
        timed_out.set()
        terminate_process_trees([pid])

    timer = None if seconds is None else threading.Timer(seconds, handle_timeout)
    try:
        if timer:
            timer.daemon = True
            timer.start()
        yield timed_out
    except BaseException:
        terminate_process_trees([pid])
        raise
    finally:
        if timer:
            timer.cancel()
            if timed_out.is_set():
                timer.join()


def wait_for_exit(processes: list[psutil.Process]) -> None:
    """Wait up to the grace period. Unlike `psutil.wait_procs`, this does not reap `processes`."""
    deadline = time.monotonic() + _GRACE_PERIOD_SECONDS
    while any(map(is_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.01)


def is_running(process: psutil.Process) -> bool:
    import psutil

    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
