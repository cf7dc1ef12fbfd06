"""Format specifications such as `8.3f`, and the restriction of a variable to the values that they write exactly."""

import decimal
import json
import math
import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Self

import attrs
import numpy as np

from lem_framework.errors import ProblemError, prefix_errors
from lem_framework.language.domains import MAX_EXACT_INTEGER, CategoricalDomain, Domain, Real

_FORMAT_SPEC = re.compile(r"(?:.?[<>=^])?[-+ ]?#?(?P<width>\d*)(?:\.(?P<precision>\d+))?(?P<type>[deEfFgGs]?)")
_ROUND_TRIP_DIGITS = 17  # Significant digits that identify any float.


@attrs.frozen
class FormatSpec:
    """A Python format specification whose `width` is also a maximum."""

    text: str
    width: int | None
    precision: int | None
    type: str

    @classmethod
    def parse_text(cls, text: str) -> Self:
        if not (match := _FORMAT_SPEC.fullmatch(text)):
            raise ProblemError(f"{text!r} is not a supported format, such as 8.3f, 10.4e, 5d or <8")
        default_precision = 6 if match["type"].lower() in ("e", "f", "g") else None
        precision = int(match["precision"]) if match["precision"] else default_precision
        return cls(text, int(match["width"] or 0) or None, precision, match["type"].lower())

    @property
    def number_format(self) -> str | None:
        """The printf format that rounds a float as this specification does, or None if it does not round."""
        if self.type == "d":
            return "%.0f"
        if self.precision is None or (self.type != "f" and self.precision + (self.type == "e") >= _ROUND_TRIP_DIGITS):
            return None
        return f"%.{self.precision}{self.type if self.type in ('e', 'f') else 'g'}"

    def format_value(self, value: object) -> str:
        """Format `value`. Raise `ProblemError` if the text would exceed `width` or denote a different value."""
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, str) and not value:  # An inactive conditional variable.
            return " " * (self.width or 0)
        if isinstance(value, bool | list | tuple | dict | None):
            value = json.dumps(value, default=str, ensure_ascii=False)
        try:
            text = format(int(value) if self.type == "d" and isinstance(value, float) else value, self.text)
        except (OverflowError, TypeError, ValueError):
            raise ProblemError(f"the format {self.text} does not apply to {value!r}") from None
        if self.width and len(text) > self.width:
            raise ProblemError(
                f"{text!r} is too wide for the field of {self.width} characters of the format {self.text}"
            )
        if isinstance(value, int | float):
            is_exact = self.number_format is None or float(self.number_format % value) == value
        else:
            is_exact = str(value) in text
        if not is_exact:
            raise ProblemError(
                f"the format {self.text} would write {value!r} as {text.strip()!r}. "
                "Increase its precision, or declare only values that it writes exactly"
            )
        return text


def apply_formats(
    domains: Mapping[str, Domain], formats: Collection[tuple[str, str]]
) -> tuple[dict[str, Domain], dict[str, list[str]]]:
    """Return the restricted `domains`, and the printf formats by which each variable must be rounded in addition."""
    restricted_domains, number_formats = dict(domains), {}
    for name in dict(formats):
        with prefix_errors(f"variable {name!r}"):
            specs = [FormatSpec.parse_text(text) for other_name, text in dict.fromkeys(formats) if other_name == name]
            restricted_domains[name], number_formats[name] = _restrict_domain(domains[name], specs)
            for value in _select_extreme_values(restricted_domains[name]):
                for number_format in number_formats[name]:
                    value = float(number_format % value)
                for spec in specs:
                    spec.format_value(value)
    return restricted_domains, number_formats


def _restrict_domain(domain: Domain, specs: Collection[FormatSpec]) -> tuple[Domain, list[str]]:
    """Restrict a continuous `domain` to the values that all `specs` write exactly.

    Fixed decimals become a step. Return the domain, and the printf formats whose rounding no step expresses.
    """
    number_formats = sorted({spec.number_format for spec in specs if spec.number_format})
    if not isinstance(domain, Real) or domain.step or not number_formats:
        return domain, []
    low, high, step = Decimal(repr(domain.low)), Decimal(repr(domain.high)), None
    for number_format in number_formats:
        low = _round_bound(low, number_format, decimal.ROUND_CEILING)
        high = _round_bound(high, number_format, decimal.ROUND_FLOOR)
    if low > high:
        raise ProblemError(f"its format writes no value in {domain.low}..{domain.high} exactly: increase the precision")
    if decimals := [int(number_format[2:-1]) for number_format in number_formats if number_format.endswith("f")]:
        step = float(f"1e-{min(decimals)}")
        # `Space` computes a grid exactly only for up to 22 decimals and moderately many levels.
        if min(decimals) > 22 or float(max(abs(low), abs(high))) / step > MAX_EXACT_INTEGER / 2**20:
            step = None
    remaining_formats = [
        number_format for number_format in number_formats if not (step and number_format.endswith("f"))
    ]
    return attrs.evolve(domain, low=float(low), high=float(high), step=step), remaining_formats


def _round_bound(bound: Decimal, number_format: str, rounding: str) -> Decimal:
    with decimal.localcontext(rounding=rounding):
        return Decimal(format(bound, number_format[1:]))


def _select_extreme_values(domain: Domain) -> list[object]:
    """Return the values of `domain` that are most likely to need many characters or digits."""
    if isinstance(domain, CategoricalDomain):
        return list(domain.values)
    if not domain.step:
        return [domain.low, domain.high, domain.low + (domain.high - domain.low) / math.pi]
    low, high, step = (Decimal(repr(number)) for number in (domain.low, domain.high, domain.step))
    last_level = int((high - low) / step)
    levels = {0, min(1, last_level), max(last_level - 1, 0), last_level}
    return [type(domain.low)(low + level * step) for level in sorted(levels)]
