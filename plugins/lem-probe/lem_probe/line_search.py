"""A global line search along one ordered variable: parabolic interpolation, and otherwise interval bisection."""

import math
import statistics

import numpy as np
from lem_models.regression import interpolate_parabolas

from lem_framework import Floats

_MIN_RESOLUTION = 1e-9  # In the unit cube.
_BISECTION_PERIOD = 5


class LineSearch:
    def __init__(self, level_count: float) -> None:
        self.values: dict[float, float] = {}
        """By position from 0 to 1. They are exact up to a constant if the objective is separable."""
        self._resolution = max(1 / level_count, _MIN_RESOLUTION)
        self._step_count = 0

    def find_vertex(self, min_gain: float = 0.0) -> float | None:
        """Return the lowest vertex of the parabolas through adjacent samples, if it predicts more than `min_gain`."""
        x, y = self._sort_samples()
        if len(x) < 3:
            return None
        positions, predictions, curvatures = interpolate_parabolas(x, y)
        neighbor_values = np.minimum(y[:-2], y[2:])
        is_valid = (y[1:-1] <= neighbor_values) | (neighbor_values == y.min())
        is_valid &= (curvatures > 0) & (positions > x[:-2]) & (positions < x[2:]) & (predictions < y.min() - min_gain)
        is_valid &= np.abs(positions[:, None] - x).min(axis=1) > self._resolution / 2
        return float(positions[np.where(is_valid, predictions, math.inf).argmin()]) if is_valid.any() else None

    def propose_position(self) -> float | None:
        """Return a vertex, or else the midpoint of the interval in which a new minimum needs the least curvature."""
        x, y = self._sort_samples()
        finite = y[np.isfinite(y)]
        spread = statistics.median(finite.tolist()) - finite.min()
        self._step_count += 1
        if self._step_count % _BISECTION_PERIOD and (vertex := self.find_vertex(spread * 1e-7)) is not None:
            return vertex
        # A failed endpoint counts as the worst value, so that a failure boundary beside a low value is bisected.
        root_excess = np.sqrt(np.minimum(y, finite.max()) - finite.min() + spread * 1e-3 + np.finfo(float).tiny)
        widths = np.diff(x)
        scores = np.where(widths > 1.5 * self._resolution, widths / (root_excess[:-1] + root_excess[1:]), 0)
        scores[np.isinf(y[:-1]) & np.isinf(y[1:])] = 0
        return float(x[index := scores.argmax()] + widths[index] / 2) if scores.any() else None

    def _sort_samples(self) -> tuple[Floats, Floats]:
        x, y = np.array(sorted(self.values.items())).reshape(-1, 2).T
        return x, y
