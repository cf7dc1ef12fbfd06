"""Run LEM's evaluations on a Dask cluster."""

import contextlib
import logging
import math
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any, TypeVar

import dask.config
import dask.system
import distributed

from lem_framework import LemError
from lem_framework.evaluation import terminate_workers

__all__ = ["DaskExecutor", "connect"]

_Result = TypeVar("_Result")

_REFRESH_INTERVAL_SECONDS = 1.0
_ROUND_TRIP_SECONDS = 0.2  # The latency from a thread's finishing a task to its receiving the next.
_TERMINATION_TIMEOUT_SECONDS = 1.2  # A host that does not respond within this time is skipped.
_KEY_PREFIX = "lem-evaluation-"


class _NoRetryPlugin(distributed.SchedulerPlugin):
    """Makes LEM's tasks raise `KilledWorker` at the first death of a worker, whatever `allowed-failures` is."""

    name = "lem-no-retry"
    idempotent = True

    def start(self, scheduler: Any) -> None:  # type: ignore[override]
        self._scheduler = scheduler

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        if finish == "processing" and str(key).startswith(_KEY_PREFIX):
            self._scheduler.tasks[key].suspicious = self._scheduler.allowed_failures


class DaskExecutor(Executor):
    """An executor for `optimize` that tracks the cluster's size, and can terminate running evaluations."""

    retries_lost_tasks = False
    """LEM retries a task whose worker died, and Dask's retries would multiply those."""

    def __init__(self, client: Any, **options: Any) -> None:
        """`client` is a `distributed.Client`. `options`, such as `resources`, are those of its `get_executor`."""
        self.client = client
        self._executor: Executor = self.client.get_executor(pure=False, **options)
        self.client.register_plugin(_NoRetryPlugin())
        self._thread_count, self._refresh_time = 0, -math.inf
        self._finished_count = 0
        self._completion_rates: deque[float] = deque(maxlen=3)
        """Tasks finished per second, in each of the last refresh intervals."""

    @property
    def capacity(self) -> int:
        """The cluster's thread count, and at least 1, since an adaptive cluster scales up only while a task is queued.

        While the completion rate stays high, extra tasks are queued to hide the round-trip latency. The minimum recent
        rate is used, so that a burst does not queue designs behind slow tasks, where they would become stale.
        """
        if (elapsed := time.monotonic() - self._refresh_time) > _REFRESH_INTERVAL_SECONDS:
            self._completion_rates.append(self._finished_count / elapsed)
            self._finished_count = 0
            with contextlib.suppress(Exception):  # A lost scheduler is reported through the futures.
                self._thread_count = sum(self.client.nthreads().values())
            self._refresh_time = time.monotonic()
        prefetch_count = min(int(min(self._completion_rates) * _ROUND_TRIP_SECONDS), self._thread_count // 4)
        return max(self._thread_count, 1) + prefetch_count

    @property
    def has_workers(self) -> bool:
        """Whether any worker is connected to the scheduler."""
        with contextlib.suppress(Exception):
            return bool(self.client.nthreads())
        return False

    def submit(self, function: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        future = self._executor.submit(function, *args, key=_KEY_PREFIX + uuid.uuid4().hex, **kwargs)
        future.add_done_callback(self._count_completion)
        return future

    def _count_completion(self, _: object) -> None:
        self._finished_count += 1

    def terminate_workers(self, run_id: str) -> None:
        """Terminate the evaluations of `run_id` on every host. Cancelling a future does not stop a running task."""
        with contextlib.suppress(Exception):
            self.client.run(terminate_workers, run_id, on_error="ignore", callback_timeout=_TERMINATION_TIMEOUT_SECONDS)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._executor.shutdown(wait=wait and not cancel_futures)


@contextlib.contextmanager
def connect(address: str, workers: int | None = None) -> Iterator[DaskExecutor]:
    """Yield an executor for the scheduler at `address`, which may be the path of a scheduler file.

    `"local"` starts a cluster on this machine, with `workers` threads or else one per available CPU.
    """
    with contextlib.ExitStack() as stack:
        client_arguments: dict[str, Any] = {"scheduler_file" if address.endswith(".json") else "address": address}
        if address == "local":
            client_arguments = {
                "address": stack.enter_context(_create_local_cluster(workers or dask.system.cpu_count()))
            }
        elif "scheduler_file" in client_arguments and not Path(address).is_file():
            raise LemError(f"{address}: there is no such scheduler file")
        try:
            client = distributed.Client(**client_arguments, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise LemError(
                f"no Dask scheduler answers at {address}: {error}. Give an address like tcp://host:8786, or local"
            ) from None
        stack.callback(client.close)
        yield DaskExecutor(client)


def _create_local_cluster(thread_count: int) -> Any:
    # Threads suffice, since each evaluation runs in a worker process. TLS prevents other users from submitting code.
    with dask.config.set({"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}):
        return distributed.LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=1,
            threads_per_worker=thread_count,
            processes=False,
            memory_limit=None,
            host="127.0.0.1",
            protocol="tls://",
            security=True,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
        )
