"""Rounding of thresholds to no more digits than the data supports."""

import math

DIGIT_COST = 1.0  # In nats.
_FLOAT_DIGITS = 17
_FREE_DIGITS = 2


def find_shortest_decimal(included: float, excluded: float, *, scale: float, log: bool = False) -> float:
    """Return the number with the fewest digits in a half-open interval; among several, the nearest to the midpoint.

    The leading digit of `scale` is the coarsest precision. With `log`, the midpoint is geometric and replaces `scale`.
    """
    midpoint = math.sqrt(included) * math.sqrt(excluded) if log else included / 2 + excluded / 2
    coarsest = -math.floor(math.log10(midpoint if log else scale))
    for digits in range(coarsest, coarsest + _FLOAT_DIGITS):
        for number in (round(midpoint, digits), round(included, digits)):
            if number != excluded and min(included, excluded) <= number <= max(included, excluded):
                return number
    return included


def list_roundings(number: float, scale: float) -> list[float]:
    """Return `number` rounded in both directions at increasing precision, and finally `number` itself."""
    roundings, coarsest = [], _FREE_DIGITS - 1 - math.floor(math.log10(scale))
    for digits in range(coarsest, coarsest + _FLOAT_DIGITS):
        if (nearest := round(number, digits)) == number:
            break
        roundings += [nearest, round(nearest + math.copysign(10.0**-digits, number - nearest), digits)]
    return [*roundings, number]


def round_to_scale(number: float, scale: float | None = None) -> float:
    """Return `number` rounded at the second significant digit of `scale`, which defaults to `number`."""
    return round(float(number), _FREE_DIGITS - 1 - math.floor(math.log10(abs(scale or number) or 1)))
