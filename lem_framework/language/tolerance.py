"""The tolerance of an equation: `compute_precision` times `compute_magnitude` of its attribute."""

import numpy as np

from lem_framework.arrays import Floats, Points
from lem_framework.language.expressions import FUNCTIONS, Call, Expression, Sum

EQUALITY_TOLERANCE = 1e-9
_MIN_PRECISION = 2e-15


def compute_precision(attribute: Expression) -> float:
    """Return the relative tolerance: only rounding error for stepped variables, and scaled down for narrow ranges."""
    reals = [v.domain for v in attribute.variables if v.domain.step is None and v.domain.low < v.domain.high]
    min_relative_width = min(((real.high - real.low) / max(abs(real.low), abs(real.high)) for real in reals), default=0)
    # Halved, because the magnitude includes both sides.
    return max(EQUALITY_TOLERANCE * min(min_relative_width, 1) / 2, _MIN_PRECISION)


def compute_magnitude(attribute: Expression, points: Points) -> Floats:
    magnitude: Floats
    match attribute:
        case Sum() if len(attribute.arrays[0]):
            magnitude = np.abs(attribute.addends(points)).sum(axis=0)
        case Sum(terms, weights):
            magnitude = np.abs(weights) @ np.array([compute_magnitude(term, points) for term in terms])
        case Call("*" | "average" | "abs" as function, arguments):
            magnitude = FUNCTIONS[function](*(compute_magnitude(argument, points) for argument in arguments))
        case Call("/", (dividend, divisor)):
            magnitude = compute_magnitude(dividend, points) / np.abs(divisor.compute(points))
        case Call("%", (dividend, _)):
            magnitude = compute_magnitude(dividend, points)
        case Call("sin" | "cos" | "tan" | "log" | "log2" | "log10"):  # The error does not vanish at their roots.
            magnitude = np.maximum(np.abs(attribute.compute(points)), 1)
        case _:
            magnitude = np.abs(attribute.compute(points))
    return magnitude
