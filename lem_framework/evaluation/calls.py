"""Calls of the objective and the feasibility check, and the conversion of their results to outcomes."""

import functools
import pickle
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from lem_framework.arrays import Design
from lem_framework.errors import EvaluationError, Infeasible, LemError, ProblemError
from lem_framework.evaluation.command import Command
from lem_framework.evaluation.processes import EXTERNAL_TERMINATION_REASONS
from lem_framework.evaluation.serialization import serialize_functions
from lem_framework.evaluation.worker import get_qualified_name
from lem_framework.evaluation.workers import Reply
from lem_framework.problem.derivation import read_return_value
from lem_framework.problem.outcome import Outcome, Status
from lem_framework.problem.problem import Problem
from lem_framework.problem.redaction import redact_secrets

OBJECTIVE, FEASIBLE = "objective", "feasible"
MAX_ATTEMPTS = 3
"""The number of attempts at a call whose process or host is lost, after which the design counts as failed."""

_MAX_DETAIL_LENGTH = 2000


class CallResult(NamedTuple):
    """The result and the duration of one call."""

    outcome: Outcome | None
    """None if the call was a feasibility check that passed."""
    seconds: float

    @property
    def was_terminated_externally(self) -> bool:
        return self.outcome is not None and self.outcome.reason in EXTERNAL_TERMINATION_REASONS


class RemoteTraceback(Exception):
    """Holds a worker's formatted traceback, as the `__cause__` of the re-raised exception."""


class FunctionCalls:
    """The user's functions by role, `OBJECTIVE` or `FEASIBLE`, with the `catch` and `timeout` that apply to them."""

    def __init__(self, problem: Problem, catch: Any, timeout: float | None) -> None:
        if problem.objective is None:
            raise ProblemError("the problem has no objective: set objective=, or use Optimizer's ask and tell")
        self._problem, self._timeout = problem, timeout
        self._caught_types: tuple[type[Exception], ...] = (Infeasible, *_validate_exception_types(catch))
        self.functions: dict[str, Any] = {OBJECTIVE: problem.objective, FEASIBLE: problem.feasible}
        self._payload_cache: dict[tuple[Any, bool], bytes] = {}
        self.is_command = isinstance(problem.objective, Command)
        if isinstance(problem.objective, Command):
            problem.objective.check(problem.space.names)
            self.bind_command(None)

    def bind_command(self, journal: Path | None) -> None:
        """Bind a command objective to the run, with its working directories next to `journal`."""
        if isinstance(command := self._problem.objective, Command):
            bound_command = command.for_run(self._problem.space.names, journal)
            self.functions[OBJECTIVE] = functools.partial(bound_command, timeout=self._timeout)
            self._payload_cache.clear()

    def get_worker_timeout(self, role: str) -> float | None:
        """Return the seconds after which the worker is terminated. A command enforces its own, to keep its output."""
        return None if self.functions[role] is None or (role == OBJECTIVE and self.is_command) else self._timeout

    @property
    def requires_worker(self) -> bool:
        """Whether a timeout requires a process that can be terminated."""
        return any(map(self.get_worker_timeout, self.functions))

    def get_payload(self, initializer: Any = None, *, keep_globals: bool = False) -> bytes:
        """Return the serialized functions. A worker calls `initializer` once it has loaded them."""
        if (key := (initializer, keep_globals)) not in self._payload_cache:
            functions = self.functions | ({"initializer": initializer} if initializer else {})
            self._payload_cache[key] = serialize_functions(functions, keep_globals=keep_globals)
        return self._payload_cache[key]

    def call_function(self, role: str, design: Design) -> CallResult:
        """Call the function of `role` in the current thread."""
        start_time = time.perf_counter()
        try:
            return_value = self.functions[role](design)
        except self._caught_types as error:
            if self.is_command and isinstance(error, EvaluationError):
                raise
            return CallResult(create_failure(role, type(error).__name__, str(error)), time.perf_counter() - start_time)
        seconds = time.perf_counter() - start_time
        return CallResult(self._parse_return_value(role, return_value), seconds)

    def decode_reply(self, role: str, reply: Reply) -> CallResult:
        """Convert a worker's `reply` to a result, or re-raise its exception if `catch` does not cover it."""
        status, body, seconds = reply
        if status == "returned":
            return CallResult(self._parse_return_value(role, pickle.loads(body)), seconds)
        if status == "terminated":
            return CallResult(create_failure(role, body), seconds)
        if status == "load_failed":
            raise EvaluationError(
                f"a worker cannot load the objective. Its modules must be importable on every worker's host.\n{body}"
            )
        pickled_error, type_names, message, traceback = body
        class_name = type_names[0].rpartition(".")[2]
        # Types are compared by name, since not every exception can be pickled.
        is_caught = not set(type_names).isdisjoint(map(get_qualified_name, self._caught_types))
        if is_caught and not (self.is_command and get_qualified_name(EvaluationError) in type_names):
            return CallResult(create_failure(role, class_name, message), seconds)
        try:
            error = pickle.loads(pickled_error)
        except Exception:
            error = RuntimeError(f"{class_name}: {message}")
        raise error from None if isinstance(error, LemError) else RemoteTraceback(f"\n{traceback.rstrip()}")

    def _parse_return_value(self, role: str, return_value: object) -> Outcome | None:
        if role == OBJECTIVE:
            return read_return_value(self._problem, return_value)
        return None if return_value else Outcome.rejected()


def create_failure(role: str, reason: str, detail: str = "") -> Outcome:
    """Return a failed outcome for the objective, or a rejected one for the feasibility check."""
    detail = redact_secrets(detail)[-_MAX_DETAIL_LENGTH:]  # Truncating first could leave part of a secret unmasked.
    return Outcome(Status.FAILED if role == OBJECTIVE else Status.REJECTED, reason=reason, detail=detail)


def _validate_exception_types(catch: Any) -> list[type[Exception]]:
    types = list(catch) if isinstance(catch, Iterable) else [] if catch is None else [catch]
    if not all(isinstance(cls, type) and issubclass(cls, Exception) for cls in types):
        raise ProblemError(f"catch must hold types of exception, such as (ValueError,), not {catch!r}")
    return types
