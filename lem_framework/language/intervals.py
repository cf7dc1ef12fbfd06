"""Forward and backward interval arithmetic. An interval is a pair of arrays; a NaN endpoint is unknown."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from lem_framework.arrays import Floats
from lem_framework.language.expressions import FUNCTIONS

Interval: TypeAlias = tuple[Floats, Floats]

RELATIVE_ROUNDING_ERROR = 1e-15
_INVERSES: dict[str, Callable[[Any], Any]] = {
    "sqrt": lambda value: np.copysign(value * value, value),
    "exp": lambda value: np.log(np.maximum(value, 0)),
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda value: 10.0**value,
    "sinh": np.asinh,
    "tanh": lambda value: np.atanh(value.clip(-1, 1)),
}
_NONNEGATIVE_DOMAIN_FUNCTIONS = ("sqrt", "log", "log2", "log10")
_ROUNDING_FUNCTIONS = ("floor", "ceil", "round")


def round_outward(interval: Interval) -> Interval:
    """Widen `interval` by a bound on the rounding error."""
    low, high = interval
    return low * (1 - np.copysign(100 * RELATIVE_ROUNDING_ERROR, low)), high * (
        1 + np.copysign(100 * RELATIVE_ROUNDING_ERROR, high)
    )


def compute_image(function: str, arguments: Sequence[Interval]) -> Interval:
    """Return an enclosure of the values of `function` on `arguments`, where it is defined."""
    lows, highs = zip(*arguments, strict=True)
    low = lows[0]
    match function:
        case "*":
            return list(accumulate(arguments, _multiply_intervals))[-1]
        case "/":
            return _multiply_intervals(arguments[0], _invert_interval(arguments[1]))
        case "**":
            return _compute_power(*arguments)
        case "abs":
            return _compute_absolute_value(arguments[0])
        case _ if function in (*_INVERSES, *_ROUNDING_FUNCTIONS, "atan", "min", "max", "average"):
            monotone = FUNCTIONS[function]
            return monotone(
                np.maximum(low, 0) if function in _NONNEGATIVE_DOMAIN_FUNCTIONS else low, *lows[1:]
            ), monotone(*highs)
    bound = 1.0 if function in ("sin", "cos") else math.inf
    is_degenerate, value = np.equal(lows, highs).all(axis=0), FUNCTIONS[function](*lows)
    return np.where(is_degenerate, value, -bound), np.where(is_degenerate, value, bound)


def compute_preimages(function: str, arguments: Sequence[Interval], result: Interval) -> list[Interval | None]:
    """Return the interval that each argument must lie in for `function` to lie in `result`; None if unrestricted."""
    low, high = result
    match function:
        case "*":
            one = (np.ones_like(low), np.ones_like(low))
            prefixes = accumulate(arguments[:-1], _multiply_intervals, initial=one)
            suffixes = reversed(list(accumulate(arguments[:0:-1], _multiply_intervals, initial=one)))
            return [
                _divide_intervals(result, _multiply_intervals(*others))
                for others in zip(prefixes, suffixes, strict=True)
            ]
        case "/":
            return [_multiply_intervals(result, arguments[1]), _divide_intervals(arguments[0], result)]
        case "**":
            return _invert_power(arguments[0], arguments[1], result)
        case "abs":
            return [_invert_absolute_value(arguments[0], result)]
        case "min":
            return [(low, np.full_like(low, math.inf))] * len(arguments)
        case "max":
            return [(np.full_like(low, -math.inf), high)] * len(arguments)
        case _ if function in _ROUNDING_FUNCTIONS:
            return [(np.ceil(low) - (function != "floor"), np.floor(high) + (function != "ceil"))]
        case _ if function in _INVERSES:
            start, end = map(_INVERSES[function], result)
            return [(np.fmax(start, 0) if function in _NONNEGATIVE_DOMAIN_FUNCTIONS else start, end)]
    return [None] * len(arguments)


def _multiply_intervals(first: Interval, second: Interval) -> Interval:
    endpoints = np.array([a * b for a in first for b in second])
    endpoints[np.isnan(endpoints)] = 0  # Zero times an infinite endpoint.
    return endpoints.min(axis=0), endpoints.max(axis=0)


def _invert_interval(interval: Interval) -> Interval:
    low, high = interval
    return (
        np.where((low > 0) | (high < 0) | ((low == 0) & (high > 0)), 1 / high, -math.inf),
        np.where((low > 0) | (high < 0) | ((high == 0) & (low < 0)), 1 / low, math.inf),
    )


def _divide_intervals(product: Interval, factor: Interval) -> Interval:
    """Return an enclosure of `product / factor`, which is unbounded where both contain zero."""
    is_unbounded = (product[0] <= 0) & (product[1] >= 0) & (factor[0] <= 0) & (factor[1] >= 0)
    low, high = _multiply_intervals(product, _invert_interval(factor))
    return np.where(is_unbounded, -math.inf, low), np.where(is_unbounded, math.inf, high)


def _compute_absolute_value(interval: Interval) -> Interval:
    low, high = interval
    return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)


def _invert_absolute_value(argument: Interval, absolute: Interval) -> Interval:
    minimum, maximum = round_outward((np.maximum(absolute[0], 0), absolute[1]))
    return np.where(argument[0] > -minimum, minimum, -maximum), np.where(argument[1] < minimum, -minimum, maximum)


def _get_constant(interval: Interval) -> float | None:
    return float(interval[0][0]) if interval[0].min() == interval[1].max() else None


def _compute_signed_power(interval: Interval, power: float) -> Interval:
    """Return the image of `sign(x) * abs(x) ** power`, which is monotonically increasing."""
    low, high = interval
    return np.copysign(np.abs(low) ** power, low), np.copysign(np.abs(high) ** power, high)


def _compute_power(base: Interval, exponent: Interval) -> Interval:
    if not (power := _get_constant(exponent)):
        endpoints = np.array([a**b for a in base for b in exponent])
        return np.where(base[0] > 0, endpoints.min(axis=0), -math.inf), np.where(
            base[0] > 0, endpoints.max(0), math.inf
        )
    if power % 2 != 1:
        base = _compute_absolute_value(base) if power % 2 == 0 else (np.maximum(base[0], 0), base[1])
    return _compute_signed_power(base, power) if power > 0 else _invert_interval(_compute_signed_power(base, -power))


def _invert_power(base: Interval, exponent: Interval, result: Interval) -> list[Interval | None]:
    if not (power := _get_constant(exponent)):
        if (constant_base := _get_constant(base)) is None or constant_base <= 1:
            return [None, None]
        low, high = (np.log(np.maximum(end, 0)) / math.log(constant_base) for end in round_outward(result))
        return [None, (low, high)]
    if power % 2 != 1:
        result = np.maximum(result[0], 0), result[1]
    root = _compute_signed_power(result if power > 0 else _invert_interval(result), 1 / abs(power))
    return [_invert_absolute_value(base, root) if power % 2 == 0 else root, None]
