"""The action: descents from the best design and from random ones."""

import numpy as np

import lem_framework as lem
from lem_gauss_newton.descent import Descent
from lem_gauss_newton.surrogate import SurrogateFitter

_MAX_CLAIM = 200.0
_MIN_RELATIVE_GAIN = 1e-3  # A smaller gain of another action is not worth a new descent.
_RESTART_SPREAD = 0.6  # Near a bound a parameter often has no effect, and a descent cannot recover it.


class MultiStartDescent:
    """Its scheduling weight `claim` decays while the best design does not improve, and while steps fail."""

    def __init__(self, name: str, fitter: SurrogateFitter) -> None:
        self.name, self.claim, self._fitter = name, _MAX_CLAIM, fitter
        self._descent: Descent | None = None
        self._start: lem.Points | None = None
        self._best_row = self._epoch = -1
        self._stall_count = 0

    def propose(self, search: lem.Search, count: int) -> lem.Points:
        if self._descent:
            self._descent.process_outcomes()
        self._follow_best_design(search)
        self._process_start(search)
        self._stall_count += 1
        self.claim = _MAX_CLAIM / (1 + (self._stall_count / (4 * len(search.space) + 10)) ** 3)
        if self._descent:  # Other actions model the boundary of a failure region better.
            self.claim /= (1 + len(self._descent.failed_rows)) ** 3
        if self._descent and (points := self._descent.propose_point()) is not None:
            return points
        self._descent, points = None, self.sample_start(search, _RESTART_SPREAD)
        if self._start is None:
            self._start = points
        return points

    def sample_start(self, search: lem.Search, spread: float) -> lem.Points:
        """Return one random point, with its ordered variables in the central fraction `spread` of their ranges."""
        space, unit = search.space, search.rng.random((1, len(search.space)))
        is_ordered = ~space.nominal & (space.levels * spread > 1)
        return search.admit(space.from_unit(np.where(is_ordered, 0.5 + spread * (unit - 0.5), unit)))

    def _follow_best_design(self, search: lem.Search) -> None:
        """Descend from the best design if it has improved, unless the current descent found it."""
        history, best, previous = search.history, int(search.population[0]), self._best_row
        if search.epoch == self._epoch:
            metric = history.violations if history.violations[previous] else history.values
            if metric[best] >= metric[previous] - _MIN_RELATIVE_GAIN * abs(metric[previous]):
                return
        if not self._descent or self._descent.center != best:
            self._descent = Descent(search, self._fitter, best, search.epoch)
        self._stall_count = 0
        self._best_row, self._epoch = best, search.epoch

    def _process_start(self, search: lem.Search) -> None:
        """Descend from an evaluated random start. Earlier rows are ignored: they would lead to a known minimum."""
        if self._start is None:
            return
        row = search.history.find(self._start[0])
        if row is not None and not self._descent and np.isfinite(search.history.values[row]):
            self._descent = Descent(search, self._fitter, row, first_row=row)
        if row is not None or search.is_unseen(self._start)[0]:
            self._start = None
