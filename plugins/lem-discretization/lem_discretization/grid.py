"""A multi-resolution decimal grid for one variable."""

import math
from typing import Self

import attrs
import numpy as np

import lem_framework as lem
from lem_framework.language import Variable

_ANCHOR_OFFSETS = np.arange(-20.0, 21.0)  # The anchors of one resolution, in its steps from the centre.
_LEADING_DIGITS = np.arange(1.0, 10.0)
_MIN_RELATIVE_STEP = 1e-13  # Below this, floats cannot distinguish cut points from anchors.


@attrs.frozen(eq=False)
class AnchorGrid:
    """A partition of a variable's range. Each cell has one round number, its anchor, and ends midway to the next."""

    anchors: lem.Floats
    cuts: lem.Floats

    @classmethod
    def from_centre(cls, variable: Variable, centre: float, initial_range: float, refinement_count: int) -> Self | None:
        """Return a grid that is finest near `centre`, or None if it would be no coarser than the variable's own step.

        The finest step starts as the largest power of ten that exceeds neither `initial_range` nor half the variable's
        range. Each refinement divides it by ten.
        """
        domain = variable.domain
        span = domain.high - domain.low
        coarsest = _compute_exponent(min(span / 2, centre) if domain.log else span / 2)
        finest = min(coarsest, _compute_exponent(initial_range or span)) - refinement_count
        if 10.0**finest <= max(domain.step or 0, _MIN_RELATIVE_STEP * (abs(centre) or span), 1e-300):
            return None
        exponents = range(finest, coarsest + 1)
        levels = [_shift_decimal(round(centre / 10.0**exponent) + _ANCHOR_OFFSETS, exponent) for exponent in exponents]
        if domain.log:
            decades = range(_compute_exponent(domain.low), _compute_exponent(domain.high) + 1)
            levels += [_shift_decimal(_LEADING_DIGITS, exponent) for exponent in decades]
        anchors = np.unique(np.concatenate(levels))
        cuts = (anchors[:-1] + anchors[1:]) / 2
        first, last = cuts.searchsorted(domain.low, "right"), cuts.searchsorted(domain.high, "left")
        return cls(anchors[first : last + 1].clip(domain.low, domain.high), _round_cuts(cuts[first:last], finest - 1))

    def round_values(self, values: lem.Floats) -> lem.Floats:
        """Return the anchor of each value's cell."""
        return self.anchors[self.cuts.searchsorted(values)]


def _compute_exponent(number: float) -> int:
    return math.floor(math.log10(max(number, 1e-300)))


def _shift_decimal(integers: lem.Floats, exponent: int) -> lem.Floats:
    """Return `integers * 10**exponent`, correctly rounded: 3 / 10 == 0.3, whereas 3 * 0.1 != 0.3."""
    return integers * 10.0**exponent if exponent >= 0 else integers / 10.0**-exponent


def _round_cuts(cuts: lem.Floats, exponent: int) -> lem.Floats:
    """Remove the floating-point error of the midpoints, which a printed rule would show."""
    with np.errstate(over="ignore"):
        rounded = _shift_decimal(np.rint(cuts / 10.0**exponent), exponent)
    return np.where(np.isclose(rounded, cuts, rtol=1e-15, atol=0), rounded, cuts)
