"""Rounded numbers in tables: a row is judged to the digits that it was written with."""

from decimal import Decimal

import numpy as np

from lem_framework.arrays import Floats, Mask, Points
from lem_framework.problem.problem import Problem
from lem_framework.problem.space import Space

_MAX_ROUNDING = 0.01  # Of a variable's range. A larger difference is another experiment, whatever the digits.
_NEGLIGIBLE_DIFFERENCE = 1e-5  # Of a variable's range.
_SLACK = 1.001  # Admits an error of exactly half a digit.
_MAX_PROJECTION_STEPS = 10
_INTERIOR_MARGIN = 1e-13


def match_rounded_cells(space: Space, written: Floats, references: Points) -> Mask:
    """Return which cells of `references` are `written`, to at least two decimals or three significant digits."""
    with np.errstate(divide="ignore"):
        third_digit = 10 ** (np.floor(np.log10(np.abs(written))) - 2)
    errors = np.minimum(_compute_rounding_errors(space, written), _SLACK * np.maximum(third_digit, 0.01) / 2)
    errors = np.maximum(errors, space.continuous * _NEGLIGIBLE_DIFFERENCE * _compute_scales(space, written))
    return np.asarray((np.abs(references - written) <= errors) | (np.isnan(references) & np.isnan(written)))


def remove_rounding_error(problem: Problem, written: Floats, has_decimals: Mask) -> Floats:
    """Return a point that `problem` allows and that rounds to `written`, or else `written` itself.

    In a column that `has_decimals`, 50 stands for 50.0, since a spreadsheet drops trailing zeros.
    """
    space = problem.space
    errors = _compute_rounding_errors(space, written) * (written != 0)  # An absent ingredient stays absent.
    errors = np.minimum(errors, _SLACK * np.where(has_decimals, 0.05, 0.5))
    snapped = space.on_grid(written)
    start = np.where(np.abs(snapped - written) <= errors, snapped, written)
    low, high = np.maximum(written - errors, space.low), np.minimum(written + errors, space.high)
    point, is_movable = start, low < high
    for iteration in range(_MAX_PROJECTION_STEPS):
        if problem.allows(point[None])[0]:
            return point
        if not problem.region.hard or not is_movable.any():
            break
        # A Gauss-Newton step on the violated constraints, in units of each cell's rounding error.
        directions = np.diag(errors)[is_movable]
        margins = problem.region.margins(np.vstack([point, point + directions]))
        margins = margins[:, margins[0] > -_INTERIOR_MARGIN]
        if not margins.size or not np.isfinite(margins).all():
            break
        residuals = margins[0] + _INTERIOR_MARGIN * (iteration % 2)  # An equation has no interior.
        moved = point - np.linalg.lstsq((margins[1:] - margins[0]).T, residuals)[0] @ directions
        point = np.where(is_movable, np.clip(moved, low, high), point)
        is_movable &= point == moved
    return written


def _compute_rounding_errors(space: Space, written: Floats) -> Floats:
    """Return half a unit of each number's last digit; 0 for a label, an integer variable or an absent one."""
    exponents = [Decimal(repr(number)).normalize().as_tuple().exponent for number in np.nan_to_num(written).tolist()]
    errors = np.minimum(_SLACK * 10.0 ** np.array(exponents) / 2, _MAX_ROUNDING * _compute_scales(space, written))
    errors = np.where(space.step > 0, np.minimum(errors, space.step / 2), errors)
    is_real = space.continuous | (space.step % 1 != 0)
    return np.where(is_real & ~np.isnan(written), errors, 0.0)


def _compute_scales(space: Space, point: Floats) -> Floats:
    """Return each variable's range, which on a log scale is proportional to its value."""
    scales: Floats = space.high - space.low
    scales[space.log] = np.abs(point[space.log]) * np.log(space.high[space.log] / space.low[space.log])
    return scales
