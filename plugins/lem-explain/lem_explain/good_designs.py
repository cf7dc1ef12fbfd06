"""The thresholds up to which a value counts as near the best."""

import math

import numpy as np

from lem_explain.rounding import find_shortest_decimal
from lem_explain.sampling import count_cell_occupancy
from lem_framework import Floats, Mask, Search

_LEVELS = ((0.15, 0.1), (0.4, 0.2))  # A fraction of the gap, and a quantile of the values.
_MIN_SCALE = 1e-6  # Of the gap. It replaces a best value near 0.
_INITIAL_COUNT = 9
_ROUNDING_SLACK = 0.2  # Of a threshold's distance from the best value.


def measure_gap(search: Search, values: Floats, feasible: Mask) -> float:
    """Return the median excess over the best of `values`, which has the `feasible` rows. A cluster counts once."""
    excess = values - values.min()
    if not excess.any():
        return 0.0
    weights = 1 / count_cell_occupancy(search, np.flatnonzero(search.space.free))[feasible]
    # A search soon leaves the typical values behind, so its initial design counts too.
    medians = np.quantile(excess, 0.5, weights=weights, method="inverted_cdf"), np.median(excess[:_INITIAL_COUNT])
    return float(max(medians) or np.median(excess[excess > 0]))


def list_thresholds(search: Search, values: Floats, feasible: Mask) -> list[float]:
    """Return short decimals, the strictest first, each at most a fraction of the way from the best to a typical value.

    That fraction is taken on a log scale, so that huge typical values do not decide, unless few designs would be left.
    """
    values = np.clip(values[feasible], -1e307, 1e307)
    best, gap, thresholds = float(values.min()), measure_gap(search, values, feasible), []
    scale = max(abs(best), _MIN_SCALE * gap)
    for fraction, quantile in _LEVELS if gap else ():
        logarithmic = scale * math.expm1(fraction * math.log1p(gap / scale))
        excess = min(fraction * gap, max(logarithmic, float(np.quantile(values, quantile)) - best))
        low, high = best + (1 - _ROUNDING_SLACK) * excess, best + (1 + _ROUNDING_SLACK) * excess
        thresholds.append(find_shortest_decimal(low, high, scale=max(abs(low), abs(high)) or gap))
    return list({int(np.sum(values <= threshold)): threshold for threshold in thresholds[::-1]}.values())[::-1]
