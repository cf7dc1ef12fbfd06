"""Trimming of one range condition."""

import math

import lem_framework as lem
from lem_framework.language import Range, Variable


def trim_range(condition: Range, covered: lem.Points, cuts: lem.Floats | None, margin: float) -> Range:
    """Return the range of `covered` plus `margin`, aligned to `cuts` or the step size, and clipped to `condition`."""
    attribute = condition.attribute
    values = attribute.evaluate(covered).tolist()
    low, high = min(values), max(values)
    domain = attribute.domain if isinstance(attribute, Variable) else None
    minimum, maximum = (domain.low, domain.high) if domain else (-math.inf, math.inf)
    if cuts is not None:
        low, high = _extend_to_cuts(low, high, cuts, minimum, maximum)
    low_margin = high_margin = margin * (high - low) if margin else 0.0
    if domain and domain.log:
        factor = (high / low) ** margin
        low_margin, high_margin = low - low / factor, high * factor - high
    if cuts is not None:
        low, high = _extend_to_cuts(low - low_margin, high + high_margin, cuts, minimum, maximum)
    else:
        if domain and domain.step:
            low_margin, high_margin = (domain.step * round(width / domain.step) for width in (low_margin, high_margin))
        low, high = max(low - low_margin, minimum), min(high + high_margin, maximum)
    return Range(
        attribute,
        max(low, condition.low),
        min(high, condition.high),
        condition.low_open and low <= condition.low,
        condition.high_open and high >= condition.high,
    )


def _extend_to_cuts(low: float, high: float, cuts: lem.Floats, minimum: float, maximum: float) -> tuple[float, float]:
    """Return the nearest cut points that enclose `low..high`. The outermost cells end at `minimum` and `maximum`."""
    first, last = int(cuts.searchsorted(low, "right")) - 1, int(cuts.searchsorted(high, "left"))
    return float(cuts[first]) if first >= 0 else minimum, float(cuts[last]) if last < len(cuts) else maximum
