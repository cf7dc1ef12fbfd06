"""The `Pool` protocol, the choice of its implementation, and the serial in-process pool."""

import contextlib
from collections.abc import Callable
from typing import Any, Protocol

from lem_framework.arrays import Design
from lem_framework.errors import ProblemError
from lem_framework.evaluation.calls import FEASIBLE, MAX_ATTEMPTS, OBJECTIVE, CallResult, FunctionCalls
from lem_framework.evaluation.executors import ExecutorPool
from lem_framework.problem.outcome import Outcome
from lem_framework.problem.problem import Problem

_POLL_INTERVAL_SECONDS = 0.5


class Pool(Protocol):
    """Runs calls and returns their results in order of completion. A ticket is the caller's identifier of a call."""

    can_interrupt: bool
    on_finished: Callable[[Any, CallResult], None] | None
    """Receives the ticket and the final result of each call on an executor, before `get_result` can return them.

    It runs in the thread that completes the future, which is the submitting thread if the future is already
    done on submission. Its exceptions are suppressed. `close` unsets it, but does not wait for a call in progress.
    """

    @property
    def capacity(self) -> int:
        """The number of calls to keep in flight."""

    @property
    def has_result(self) -> bool:
        """Whether a finished call is queued for `get_result`."""

    def submit_call(self, ticket: Any, role: str, design: Design) -> None:
        """Submit a call of the function of `role` with `design`."""

    def get_result(self, timeout: float) -> tuple[Any, CallResult] | None:
        """Return a finished call's ticket and result, or re-raise its exception. None means a timeout or a retry."""

    def close(self) -> list[tuple[Any, CallResult]]:
        """Terminate the calls in flight, and return the finished ones that `get_result` has not returned."""


def open_pool(calls: FunctionCalls, workers: int | None, executor: Any, *, has_deadline: bool = False) -> Pool:
    """Return an in-process pool, unless `workers`, `executor` or a time limit requires an executor."""
    if executor is not None:
        if not callable(getattr(executor, "submit", None)):
            raise ProblemError(f"executor must be a concurrent.futures executor, not {executor!r}")
        return ExecutorPool(calls, executor, workers)
    if workers or calls.requires_worker or (has_deadline and calls.is_command):
        return ExecutorPool(calls, None, workers or 1)
    return InProcessPool(calls)


def evaluate_design(
    problem: Problem, design: Design, *, timeout: float | None = None, catch: Any = ()
) -> tuple[Outcome, float]:
    """Run the feasibility check and the objective on `design`. Return the outcome and their total seconds."""
    return evaluate_in_pool(open_pool(FunctionCalls(problem, catch, timeout), None, None), problem, design)


def evaluate_in_pool(pool: Pool, problem: Problem, design: Design) -> tuple[Outcome, float]:
    """Evaluate `design` as `evaluate_design` does, in an idle `pool`, and close the pool."""
    roles, total_seconds = iter([FEASIBLE, OBJECTIVE] if problem.feasible else [OBJECTIVE]), 0.0
    with contextlib.closing(pool):
        while True:
            pool.submit_call(None, next(roles), dict(design))
            while (finished := pool.get_result(_POLL_INTERVAL_SECONDS)) is None:
                pass
            outcome, seconds = finished[1]
            total_seconds += seconds
            if outcome:
                return outcome, total_seconds


class InProcessPool:
    """Runs one call at a time, synchronously, inside `get_result`."""

    capacity = 1
    can_interrupt = False
    has_result = False
    on_finished: Callable[[Any, CallResult], None] | None = None

    def __init__(self, calls: FunctionCalls) -> None:
        self._calls = calls

    def submit_call(self, ticket: Any, role: str, design: Design) -> None:
        self._pending_call = ticket, role, design

    def get_result(self, timeout: float) -> tuple[Any, CallResult]:
        ticket, role, design = self._pending_call
        for _ in range(MAX_ATTEMPTS):
            if not (result := self._calls.call_function(role, design)).was_terminated_externally:
                break
        return ticket, result

    def close(self) -> list[tuple[Any, CallResult]]:
        return []
