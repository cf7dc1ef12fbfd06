"""A pool on a `concurrent.futures` executor. Local workers use a thread pool, with one thread per worker process."""

import contextlib
import functools
import itertools
import os
import queue
import secrets
import shutil
import tempfile
from collections import deque
from collections.abc import Callable
from concurrent import futures
from pathlib import Path
from typing import Any, NamedTuple

from lem_framework.arrays import Design
from lem_framework.errors import EvaluationError, LemError
from lem_framework.evaluation.calls import MAX_ATTEMPTS, CallResult, FunctionCalls, create_failure
from lem_framework.evaluation.serialization import serialize_request
from lem_framework.evaluation.workers import Reply, call_in_worker, terminate_descendant_workers, terminate_workers
from lem_framework.notices import print_notice

_CANCEL_TIMEOUT_SECONDS = 0.4


class _Call(NamedTuple):
    ticket: Any
    role: str
    design: Design
    attempt: int = 1


class _Task:
    """A callable that runs `call_locally` in this process, and is pickled as the result of `create_remote_call`."""

    def __init__(self, call_locally: Callable[[], Any], create_remote_call: Callable[[], Any]) -> None:
        self._call_locally, self._create_remote_call = call_locally, create_remote_call

    def __call__(self) -> Any:
        return self._call_locally()

    def __reduce__(self) -> tuple[Any, ...]:
        remote_call = self._create_remote_call()
        return functools.partial, (remote_call.func, *remote_call.args)


def run_task(task: Callable[[], Any]) -> Any:
    return task()


class ExecutorPool:
    """Implements `Pool` on `executor`, or on a thread pool of its own if that is None.

    An executor may define `capacity`, `has_workers`, `retries_lost_tasks` and `terminate_workers`, as `lem_dask` does.
    """

    can_interrupt = True
    on_finished: Callable[[Any, CallResult], None] | None = None

    def __init__(self, calls: FunctionCalls, executor: Any, workers: int | None) -> None:
        self._owns_executor = executor is None
        self._uses_worker = self._owns_executor or calls.requires_worker or calls.is_command
        self._executor: Any = futures.ThreadPoolExecutor(workers, "lem-worker") if self._owns_executor else executor
        self._calls, self._capacity = calls, workers or getattr(executor, "_max_workers", None)
        if not self._capacity and not hasattr(executor, "capacity"):
            self._capacity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
            print_notice(f"the executor's size is unknown, so {self._capacity} designs run concurrently. Set workers=")

        # A worker inherits the executor's state by fork. Without fork it repeats the executor's initializer.
        initializer, can_fork = getattr(executor, "_initializer", None), hasattr(os, "fork")
        is_thread_pool = isinstance(self._executor, futures.ThreadPoolExecutor)
        is_stateless = self._owns_executor or (is_thread_pool and getattr(executor, "_initializer", True) is None)
        self._fork = can_fork and not is_stateless and (calls.requires_worker or not calls.is_command)
        self._keep_globals = can_fork and initializer is not None and isinstance(executor, futures.ProcessPoolExecutor)
        self._initializer = None if can_fork or not initializer else functools.partial(initializer, *executor._initargs)
        if self._uses_worker and not self._fork:  # Reject an unpicklable objective before the run starts.
            calls.get_payload(self._initializer, keep_globals=self._keep_globals)

        # The run's identifier is also the directory for the pid files of workers that other processes start.
        self._run_id = str(Path(tempfile.gettempdir(), f"lem-{secrets.token_hex(8)}"))
        if not (is_thread_pool or hasattr(executor, "terminate_workers")):
            Path(self._run_id).mkdir(0o700)
        self._call_ids, self._had_workers = itertools.count(), True
        self._last_attempts: deque[_Call] = deque()
        self._in_flight: dict[futures.Future[Any], _Call] = {}
        self._completed = queue.SimpleQueue[tuple[futures.Future[Any], CallResult | BaseException | None]]()

    @property
    def capacity(self) -> int:
        return int(self._capacity or self._executor.capacity)

    @property
    def has_result(self) -> bool:
        return not self._completed.empty()

    def submit_call(self, ticket: Any, role: str, design: Design) -> None:
        self._submit_call(_Call(ticket, role, design))

    def get_result(self, timeout: float) -> tuple[Any, CallResult] | None:
        try:
            future, result = self._completed.get(timeout=timeout)
        except queue.Empty:
            has_workers = getattr(self._executor, "has_workers", True)
            if self._had_workers and not has_workers:
                print_notice("the cluster has no worker. The run waits until one connects")
            self._had_workers = has_workers
            return None
        call, self._had_workers = self._in_flight.pop(future), True
        if isinstance(result, BaseException):
            raise result
        if not result and call.attempt + 1 < MAX_ATTEMPTS:
            self._submit_call(call._replace(attempt=call.attempt + 1))
        elif not result:
            self._last_attempts.append(call._replace(attempt=MAX_ATTEMPTS))
        # Last attempts run one at a time, so that a design does not fail with another that kills their shared worker.
        if self._last_attempts and all(other.attempt < MAX_ATTEMPTS for other in self._in_flight.values()):
            self._submit_call(self._last_attempts.popleft())
        return (call.ticket, result) if result else None

    def close(self) -> list[tuple[Any, CallResult]]:
        self.on_finished = None  # A call that is terminated below has no valid result.
        finished = []
        for future, call in self._in_flight.items():
            if future.done():
                with contextlib.suppress(BaseException):
                    finished.append((call.ticket, self._get_result(call, future)))
            else:
                future.cancel()
        terminate_workers(self._run_id)
        if self._owns_executor:
            self._executor.shutdown()
        elif hasattr(self._executor, "terminate_workers"):
            self._executor.terminate_workers(self._run_id)
        else:
            terminate_descendant_workers(self._run_id)
            # A task that was already queued for a pool's process cannot be cancelled, and starts its worker later.
            uncancelled = [future for future in self._in_flight if not future.cancelled()]
            if futures.wait(uncancelled, _CANCEL_TIMEOUT_SECONDS).not_done:
                terminate_descendant_workers(self._run_id)
            shutil.rmtree(self._run_id, ignore_errors=True)
        return finished

    def _create_worker_call(self, call: _Call, *, shares_memory: bool = False) -> functools.partial[Reply]:
        calls, keep_globals = self._calls, shares_memory or self._keep_globals
        payload = calls.functions if shares_memory else calls.get_payload(self._initializer, keep_globals=keep_globals)
        request = serialize_request(call.role, call.design, keep_globals=keep_globals)
        arguments = payload, request, calls.get_worker_timeout(call.role), self._fork, next(self._call_ids)
        return functools.partial(call_in_worker, self._run_id, *arguments)

    def _call_locally(self, call: _Call) -> CallResult | Reply | BaseException:
        if self._uses_worker:
            return self._create_worker_call(call, shares_memory=self._fork)()
        try:
            return self._calls.call_function(call.role, dict(call.design))
        except BaseException as error:  # Returned, so that a future's exception always comes from the executor.
            return error

    def _submit_call(self, call: _Call) -> None:
        task = _Task(functools.partial(self._call_locally, call), functools.partial(self._create_worker_call, call))
        try:
            future = self._executor.submit(run_task, task)
        except LemError:
            raise
        except Exception as error:
            raise EvaluationError(f"executor.submit failed: {type(error).__name__}: {error}") from error
        self._in_flight[future] = call
        future.add_done_callback(functools.partial(self._handle_completion, call))

    def _handle_completion(self, call: _Call, future: futures.Future[Any]) -> None:
        """Queue the final result of `call`, the exception that `get_result` must raise, or None for a retry."""
        try:
            executor_error = futures.CancelledError() if future.cancelled() else future.exception()
            result = self._handle_lost_task(call, executor_error) if executor_error else self._get_result(call, future)
        except BaseException as error:
            self._completed.put((future, error))
            return
        if result and result.was_terminated_externally and call.attempt < MAX_ATTEMPTS:
            result = None
        try:
            if result and (on_finished := self.on_finished):
                with contextlib.suppress(Exception):
                    on_finished(call.ticket, result)
        finally:
            self._completed.put((future, result))

    def _get_result(self, call: _Call, future: futures.Future[Any]) -> CallResult:
        if isinstance(result := future.result(), BaseException):
            raise result
        return result if isinstance(result, CallResult) else self._calls.decode_reply(call.role, result)

    def _handle_lost_task(self, call: _Call, error: BaseException) -> CallResult | None:
        """Return None if `call` must be retried, or a failure if it kills its worker. Raise for any other `error`."""
        if isinstance(error, LemError):
            raise error
        killed_worker = type(error).__name__ == "KilledWorker"  # Dask raises it after its own retries, if any.
        if call.attempt < MAX_ATTEMPTS and not (killed_worker and getattr(self._executor, "retries_lost_tasks", True)):
            return None
        if killed_worker:
            return CallResult(create_failure(call.role, "killed its worker", str(error)), 0.0)
        raise EvaluationError(
            f"the executor lost a task {MAX_ATTEMPTS} times: {type(error).__name__}: {error}"
        ) from error
