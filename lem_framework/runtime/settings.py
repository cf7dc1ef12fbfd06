"""The settings of a run, validated before anything is evaluated or written."""

import functools
import math
import os
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, TypeAlias

import attrs

from lem_framework.errors import ProblemError
from lem_framework.journal import NumberedPath
from lem_framework.plugin_manager import PluginChoice, PluginOptions
from lem_framework.problem.problem import Problem

JournalChoice: TypeAlias = str | os.PathLike[str] | NumberedPath | bool | None
"""A path; True for a new file under lem-runs/; False for no journal; None for one as soon as evaluations are slow."""

_MAX_TIMER_SECONDS = 1e9


def validate_integer(name: str, minimum: int, value: Any) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ProblemError(f"{name} must be a whole number from {minimum} up, not {value!r}")
    return int(value)


def validate_seconds(name: str, value: Any) -> float | None:
    """Return None for no limit, which includes a duration that is too long for a timer."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) > 0:
        raise ProblemError(f"{name} must be a number of seconds above 0, not {value!r}")
    return float(value) if float(value) < _MAX_TIMER_SECONDS else None


def validate_problem(problem: object) -> Problem:
    if not isinstance(problem, Problem):
        raise ProblemError(f"the problem must be a lem.Problem, not {type(problem).__name__}")
    return problem


def _validate_target(value: Any) -> float | None:
    if value is not None and (not isinstance(value, Real) or math.isnan(value)):
        raise ProblemError(f"target must be a number, not {value!r}")
    return None if value is None else float(value)


def _create_integer_field(name: str, minimum: int) -> Any:
    return attrs.field(converter=functools.partial(validate_integer, name, minimum))


@attrs.frozen(kw_only=True)
class Settings:
    """The arguments that `optimize` and `Optimizer` share. On resume, the journal supplies those that are None."""

    seed: int | None = _create_integer_field("seed", 0)
    budget: int | None = _create_integer_field("budget", 1)
    max_checks: int | None = _create_integer_field("max_checks", 1)
    target: float | None = attrs.field(converter=_validate_target)
    plugins: PluginChoice
    options: PluginOptions
    notes: Mapping[str, Any] | None
    journal: JournalChoice
    resume: bool
    retry_failed: bool
    progress: bool

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.journal, str | os.PathLike | NumberedPath | bool | None) or self.journal == "":
            raise ProblemError(f"journal must be a path, True or False, not {self.journal!r}")
        if not isinstance(self.resume, bool) or (self.resume and not isinstance(self.journal, str | os.PathLike)):
            raise ProblemError('to resume a run, name its journal: journal="run.db", resume=True')
