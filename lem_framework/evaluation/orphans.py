"""PID files of running programs, so that a later run can terminate those whose own run was killed."""

import contextlib
import json
import os
import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from lem_framework.evaluation import processes

DIRECTORY_VARIABLE = "LEM_WORKING_DIRECTORY"
"""The environment variable that identifies a program's descendants, even after the program itself has exited."""

_CLOCK_TOLERANCE_SECONDS = 2  # A process's creation time shifts when the system clock is adjusted.


class ProcessIdentity(NamedTuple):
    """A process. `create_time` distinguishes it from a later process with the same `pid`."""

    host: str
    pid: int
    create_time: float | None


def identify_process(pid: int) -> ProcessIdentity:
    """Return the identity of a local process, with `create_time` None if it is not running."""
    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return ProcessIdentity(socket.gethostname(), pid, process.create_time())
    return ProcessIdentity(socket.gethostname(), pid, None)


@contextlib.contextmanager
def create_pid_file(directory: Path, owner: ProcessIdentity) -> Iterator[Callable[[int], None]]:
    """Record `owner` beside the working `directory`, and yield a function that appends the program's process."""
    path = directory.with_suffix(".pid")

    def record_process(pid: int) -> None:
        with path.open("a") as file:
            print(json.dumps(identify_process(pid)), file=file)

    try:
        path.write_text(json.dumps(owner) + "\n")
        yield record_process
    except (KeyboardInterrupt, SystemExit):  # A signal inside `Popen` leaves a program whose pid nobody has.
        processes.terminate_process_trees(_find_pids(directory.name))
        raise
    finally:
        path.unlink(missing_ok=True)


def terminate_orphans(work_root: Path) -> None:
    """Terminate the local programs under `work_root` whose owner ran on this host and has exited."""
    import psutil

    for path in list(work_root.glob("*.pid")):
        # The file may be incomplete, already removed, or another user's.
        with contextlib.suppress(OSError, ValueError, TypeError, psutil.Error):
            owner, *programs = (ProcessIdentity(*json.loads(line)) for line in path.read_text().splitlines())
            if owner.host != socket.gethostname() or _is_running(owner):
                continue
            pids = {program.pid for program in programs if _is_running(program)}
            processes.terminate_process_trees(pids | _find_pids(path.stem))
            path.unlink()


def _find_pids(directory_name: str) -> set[int]:
    """Return the processes that were started for the working directory `directory_name`, except this one."""
    import psutil

    environments = {process.pid: process.info["environ"] or {} for process in psutil.process_iter(["environ"])}
    environments.pop(os.getpid(), None)
    return {
        pid for pid, values in environments.items() if Path(values.get(DIRECTORY_VARIABLE, "")).name == directory_name
    }


def _is_running(recorded: ProcessIdentity) -> bool:
    current = identify_process(recorded.pid)
    if current.host != recorded.host or current.create_time is None or recorded.create_time is None:
        return False
    return abs(current.create_time - recorded.create_time) < _CLOCK_TOLERANCE_SECONDS
