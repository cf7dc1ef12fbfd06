"""Detects that a search has stagnated."""

from collections import deque

import numpy as np

import lem_framework as lem

_CHECKPOINTS_PER_WINDOW = 4
_MIN_RELATIVE_GAIN = 1e-4
_DISCRETE_WEIGHT = 0.25  # A discrete variable converges sooner, so it counts as this fraction of a continuous one.


class StagnationDetector:
    """Records the violation and the value of the best design at regular checkpoints since the last restart."""

    def __init__(self) -> None:
        self._epoch = self._checkpoint_row = 0
        self._checkpoints: deque[tuple[float, float]] = deque(maxlen=3 * _CHECKPOINTS_PER_WINDOW)

    def has_stagnated(self, search: lem.Search, window_per_variable: int) -> bool:
        """Return whether the gain in the last window is negligible compared with that in the last three."""
        history, checkpoints = search.history, self._checkpoints
        if self._epoch != search.epoch:
            self._epoch = self._checkpoint_row = search.epoch
            checkpoints.clear()
        dimension = np.where(search.space.continuous, 1, _DISCRETE_WEIGHT)[search.space.free].sum()
        if len(history) - self._checkpoint_row < window_per_variable * (dimension + 2) / _CHECKPOINTS_PER_WINDOW:
            return False
        best, self._checkpoint_row = search.population[0], len(history)
        checkpoints.append((float(history.violations[best]), float(history.values[best])))
        if len(checkpoints) <= _CHECKPOINTS_PER_WINDOW:
            return False
        window_start = -1 - _CHECKPOINTS_PER_WINDOW
        metric = 0 if checkpoints[window_start][0] else 1
        oldest, previous, current = (checkpoints[index][metric] for index in (0, window_start, -1))
        return previous - current <= _MIN_RELATIVE_GAIN * (oldest - current)
