"""The outcome of one evaluation, and its parsing from an objective's return value."""

import difflib
import enum
import functools
import math
import re
import reprlib
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any, Self

import attrs
import numpy as np

from lem_framework.arrays import Floats
from lem_framework.errors import ProblemError

_EXPECTED_FORMS = "one number, (value, a sequence of constraints), or a dict with the key 'value'"
_KEY_QUALIFIERS = {"value", "values", "list", "graded", "ineq", "inequality"}
_UNRELATED_WORDS = {"constants", "valve"}  # Similar to a reserved key, but plausible names of outputs.


class AmbiguousKeyError(ProblemError):
    """A result has a misspelled reserved key or a duplicate key, so reading it could drop a constraint."""


class Status(enum.StrEnum):
    OK = "ok"
    """The objective returned a value. Graded constraints may still be violated."""
    FAILED = "failed"
    """The objective was called and returned no value."""
    REJECTED = "rejected"
    """The `feasible` check rejected the design, so the objective was not called."""


def _convert_arrays_to_lists(outputs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in outputs.items()}


@attrs.frozen
class Outcome:
    status: Status
    value: float | None = None
    constraints: tuple[float, ...] = ()
    reason: str = ""
    """The failure category: `timeout`, `exit status 3`, an exception's type."""
    detail: str = ""
    """Diagnostics of this failure, such as the end of its standard error."""
    outputs: Mapping[str, Any] = attrs.field(factory=dict, eq=_convert_arrays_to_lists)
    """The outputs of the objective by name. A declared one is a float or a vector."""
    folder: str = attrs.field(default="", eq=False)
    """The working directory of an external program."""
    is_derived: bool = attrs.field(default=False, kw_only=True, repr=False)
    """Whether `status`, `value` and `constraints` were computed from `outputs`, by the problem's expressions."""
    penalty: float = attrs.field(default=0.0, kw_only=True, repr=False)
    """The weighted violation of the soft constraints that name outputs."""

    objectives: tuple[float, ...] = attrs.field(default=(), kw_only=True, repr=False)
    """With several objectives, their values. `value` is then the first."""

    @property
    def values(self) -> tuple[float, ...]:
        """The value of each objective: first the minimized ones, then the maximized. Empty if there is no value."""
        return self.objectives or (() if self.value is None else (self.value,))

    @property
    def standard_error(self) -> float | None:
        """The standard error of `value`, if the objective reported it as the output `standard_error`."""
        error = self.outputs.get("standard_error") if self.outputs else None
        return float(error) if isinstance(error, float | int | np.number) and 0 <= error < math.inf else None

    @classmethod
    def failed(cls, reason: str, detail: str = "") -> Self:
        return cls(Status.FAILED, reason=reason, detail=detail)

    @classmethod
    def rejected(cls) -> Self:
        return cls(Status.REJECTED, reason="turned down")

    @classmethod
    def read(cls, answer: object) -> "Outcome":
        """Convert `answer`, an objective's return value, to an outcome. Raise `ProblemError` if it is malformed."""
        if isinstance(answer, Outcome):
            return answer
        if isinstance(answer, float) and math.isfinite(answer):
            return cls(Status.OK, float(answer))
        value, constraints, outputs = answer, (), {}
        if isinstance(answer, Mapping):
            validate_keys(answer)
        if isinstance(answer, Mapping) and "value" in answer:
            outputs = dict(answer)
            value, constraints = outputs.pop("value"), outputs.pop("constraints", ())
        elif isinstance(answer, tuple | list) and len(answer) == 2:
            value, constraints = answer
        value_array, constraint_array = convert_to_floats(value), _convert_constraints(constraints)
        if value_array is None or value_array.size != 1 or constraint_array is None:
            raise ProblemError(f"the objective must return {_EXPECTED_FORMS}; it returned {reprlib.repr(answer)}")
        number = float(value_array.item())
        if not math.isfinite(number):
            return cls(Status.FAILED, reason=f"returned {number}", outputs=outputs)
        if not (constraint_array < math.inf).all():
            return cls(Status.FAILED, reason="returned a constraint that is not finite", outputs=outputs)
        return cls(
            Status.OK, number, tuple(np.maximum(constraint_array, -np.finfo(float).max).tolist()), outputs=outputs
        )


def read_constraints(constraints: object) -> Floats:
    """Return the graded constraints that an objective returned under the key `constraints`."""
    if (array := _convert_constraints(constraints)) is None:
        raise ProblemError(f"'constraints' must be a sequence of numbers, not {reprlib.repr(constraints)}")
    return array


def _convert_constraints(constraints: object) -> Floats | None:
    if isinstance(constraints, Mapping):
        constraints = [constraints[name] for name in sorted(constraints, key=str)]
    array = convert_to_floats(constraints)
    return array if array is not None and array.ndim == 1 else None


def validate_keys(result: Mapping[Any, Any], declared: Collection[str] = (), *, needs_value: bool = True) -> None:
    """Raise `AmbiguousKeyError` for a key of `result` that is not `declared` and resembles a reserved key."""
    if (error := result.get("standard_error")) is not None and not (isinstance(error, Real) and not error < 0):
        raise ProblemError(f"standard_error must be a number from 0 up, not {reprlib.repr(error)}")
    has_value = "value" in result or not needs_value
    for key in (key for key in result if isinstance(key, str) and key not in declared):
        if reserved_key := _find_similar_reserved_key(key, has_value=has_value):
            raise AmbiguousKeyError(
                f"the objective's result has the key {key!r}. Did you mean {reserved_key!r}? "
                "If it is an additional output, give it a less similar name"
            )


@functools.lru_cache(maxsize=4096)
def _find_similar_reserved_key(key: str, *, has_value: bool) -> str | None:
    """Return the reserved key that `key` misspells. If the result `has_value`, `values` or `value2` is an output."""
    if key in ("value", "constraints") or key.lower() in _UNRELATED_WORDS:
        return None
    normalized_key = key.strip().lower()
    if normalized_key == "value" or (
        not has_value and difflib.get_close_matches(normalized_key, ["value"], cutoff=0.75)
    ):
        return "value"
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", key) if word.lower() not in _KEY_QUALIFIERS]
    if len(words) != 1 or words[0] in _UNRELATED_WORDS:
        return None
    return (
        "constraints" if words == ["constr"] or difflib.get_close_matches("constraints", words, cutoff=0.85) else None
    )


def convert_to_floats(numbers: object) -> np.ndarray[Any, Any] | None:
    try:
        array = np.asarray(numbers)
        if array.dtype.kind == "O":  # Such as Decimal and Fraction, but not None or text.
            return np.array([item.__float__() for item in array.flat]).reshape(array.shape)
    except (AttributeError, OverflowError, TypeError, ValueError):
        return None
    return array.astype(float) if array.dtype.kind in "biuf" else None
