"""The Pareto front of a history, updated row by row."""

import numpy as np

from lem_framework.arrays import Floats, Rows

_MAX_DISTANCE = 1e6


class ParetoArchive:
    """Holds the nondominated rows, and measures progress for plugins that follow a single number."""

    def __init__(self, objective_count: int) -> None:
        self.rows: Rows = np.empty(0, dtype=np.intp)
        self.entries: list[int] = []
        """Every row that was nondominated when it was added."""
        self._objectives: Floats = np.empty((0, objective_count))
        self._level = 0.0

    def score_objectives(self, objectives: Floats) -> float:
        """Return the current level minus the additive epsilon indicator by which `objectives` exceed the front."""
        if not len(self.rows):
            return self._level
        front, candidate = self._objectives / 4, objectives / 4  # The scaling prevents overflow.
        scales = np.maximum(front.max(axis=0), candidate) - np.minimum(front.min(axis=0), candidate)
        front_scales = np.ptp(front, axis=0)
        scales = np.where(front_scales > scales / _MAX_DISTANCE, front_scales, np.where(scales > 0, scales, 1.0))
        return self._level - min(float(((front - candidate) / scales).max(axis=1).min()), 1.0)

    def add_row(self, row: int, objectives: Floats, score: float) -> None:
        """Add a feasible row unless it is dominated. Rows with equal objectives do not dominate each other."""
        is_better, is_worse = ((objectives < self._objectives).any(axis=1), (objectives > self._objectives).any(axis=1))
        if not (is_worse & ~is_better).any():
            is_kept = is_worse | ~is_better
            self.entries.append(row)
            self.rows = np.append(self.rows[is_kept], row)
            self._objectives = np.vstack([self._objectives[is_kept], objectives])
            self._level = min(self._level, score)
