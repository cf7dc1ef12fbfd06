"""Variable domains: real, integer, ordinal and nominal."""

import math
from collections.abc import Iterable, Mapping, Set
from functools import cached_property
from numbers import Real as Number
from typing import Any, TypeAlias

import attrs
import numpy as np

from lem_framework.errors import ProblemError, format_suggestion

MAX_LABELS = 10_000
MAX_BOUND = 1e150  # Squares and products of values stay finite.
MAX_EXACT_INTEGER = 2**52  # Points are floats, which represent integers and half-integers exactly up to this.


def _validate_number(value: object, parameter_name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Number):
        raise ProblemError(f"{parameter_name} must be a number, not {value!r}")
    if not -MAX_BOUND <= value <= MAX_BOUND:  # type: ignore[operator]
        raise ProblemError(f"{parameter_name} must be finite and within ±{MAX_BOUND:g}, not {value!r}")
    return float(value)


def _validate_integer(value: object, parameter_name: str) -> int:
    number = _validate_number(value, parameter_name)
    if not number.is_integer() or abs(number) > MAX_EXACT_INTEGER:
        raise ProblemError(f"{parameter_name} must be an integer within ±{MAX_EXACT_INTEGER}, not {value!r}")
    return int(number)


def _validate_bounds(low: float, high: float, *, log: bool) -> None:
    if low > high:
        raise ProblemError(f"low ({low}) is above high ({high})")
    if log and low <= 0:
        raise ProblemError(f"a log scale requires low > 0, not {low}")


@attrs.frozen(init=False)
class Real:
    """A number from `low` to `high` inclusive; with `step`, only `low`, `low + step` and so on."""

    low: float
    high: float
    log: bool
    step: float | None
    when: str | None

    def __init__(
        self, low: float, high: float, *, log: bool = False, step: float | None = None, when: str | None = None
    ) -> None:
        low, high = _validate_number(low, "low"), _validate_number(high, "high")
        _validate_bounds(low, high, log=log)
        if step is not None:
            step = _validate_number(step, "step")
            if step <= max(abs(low), abs(high)) / MAX_EXACT_INTEGER:
                raise ProblemError(f"step must be positive and exceed the float spacing at the bounds, not {step}")
        self.__attrs_init__(low, high, log, step, when)


@attrs.frozen(init=False)
class Integer:
    """An integer from `low` to `high` inclusive."""

    low: int
    high: int
    log: bool
    when: str | None

    def __init__(self, low: int, high: int, *, log: bool = False, when: str | None = None) -> None:
        low, high = _validate_integer(low, "low"), _validate_integer(high, "high")
        _validate_bounds(low, high, log=log)
        self.__attrs_init__(low, high, log, when)

    @property
    def step(self) -> int:
        return 1


def _convert_labels(values: Iterable[Any]) -> tuple[Any, ...]:
    if isinstance(values, str | bytes | Set | Mapping) or not isinstance(values, Iterable):
        raise ProblemError(f"values must be a list of labels, not {type(values).__name__}")
    return tuple(values.tolist() if isinstance(values, np.ndarray) else values)


@attrs.frozen(eq=False, slots=False)
class CategoricalDomain:
    """Base class of ordinal and nominal domains. Labels may be any objects; a level is a label's index."""

    values: tuple[Any, ...] = attrs.field(converter=_convert_labels)
    when: str | None = attrs.field(default=None, kw_only=True)

    low = 0
    step = 1
    log = False

    def __attrs_post_init__(self) -> None:
        if not 1 <= len(self.values) <= MAX_LABELS:
            raise ProblemError(f"values must contain 1 to {MAX_LABELS:,} labels, not {len(self.values):,}")
        for level, label in enumerate(self.values):
            if self._level_by_repr[repr(label)] != level:
                raise ProblemError(f"the label {label!r} is listed twice")

    @property
    def high(self) -> int:
        return len(self.values) - 1

    @cached_property
    def _level_by_repr(self) -> dict[str, int]:
        # Keyed by repr, since 1, 1.0 and True compare equal, and a list is unhashable.
        return {repr(label): level for level, label in enumerate(self.values)}

    def level(self, label: object) -> int:
        """Return the index of `label` in `values`."""
        if (level := self._level_by_repr.get(repr(label))) is not None:
            return level
        for level, candidate in enumerate(self.values):
            if (candidate == label) is True or (candidate == label) is np.True_:
                return level
        raise ProblemError(f"{label!r} is not one of its labels. {format_suggestion(repr(label), self._level_by_repr)}")


class Ordinal(CategoricalDomain):
    """One of several labels, listed in ascending order."""


class Nominal(CategoricalDomain):
    """One of several unordered labels."""


Domain: TypeAlias = Real | Integer | Ordinal | Nominal


def encode_value(domain: Domain, value: object) -> float:
    """Encode a design's `value` as a point coordinate: a label as its level, a number as a float."""
    if isinstance(domain, CategoricalDomain):
        return domain.level(value)
    if type(value) is float and math.isfinite(value):
        return value
    return _validate_number(value, "its value")
