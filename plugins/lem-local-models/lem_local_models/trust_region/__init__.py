"""The plugin `trust-region`."""

from typing import TYPE_CHECKING, ClassVar

import attrs
import numpy as np

import lem_framework as lem
from lem_local_models.coordinates import compute_smoothness, is_supported
from lem_local_models.trials import pop_completed

if TYPE_CHECKING:
    from lem_local_models.trust_region.descent import Descent

_CLAIM = 20.0  # Slightly infeasible steps register no gain, so scheduling by gain alone would starve the action.
_SMOOTHNESS_EXPONENT = 2


@attrs.frozen(eq=False)
class TrustRegion:
    """Steps to the optimum of local quadratic models of the objective and the graded constraints."""

    name: ClassVar[str] = "trust-region"

    @lem.hookimpl
    def lem_actions(self, search: lem.Search) -> list[lem.Action]:
        return [_TrustRegionAction()] if is_supported(search.space) else []


class _TrustRegionAction:
    """Descends from the best design and, after convergence, from random designs."""

    name = TrustRegion.name

    def __init__(self) -> None:
        self._descent: Descent | None = None
        self._pending_starts: list[tuple[lem.Points, None]] = []
        self._epoch = self._best_row = -1
        self._failure_count = self._resume_row = self._stall_count = 0
        self._is_at_best, self.claim = True, _CLAIM

    def propose(self, search: lem.Search, count: int) -> lem.Points:
        history, self.claim = search.history, 0.0
        # The models ignore failed evaluations, so back off exponentially after them.
        for has_value in self._descent.process_outcomes(search) if self._descent else []:
            self._failure_count = max(self._failure_count - 1, 0) if has_value else min(self._failure_count + 1, 10)
            self._resume_row = len(history) + (0 if has_value else 3**self._failure_count - 3)
        if len(history) < self._resume_row or not (history.constraints.shape[1] or search.region.hard):
            return history.points[:0]
        self._select_descent(search)
        self._stall_count += 1
        decay = 1 + (self._stall_count / (4 * len(search.space) + 20)) ** 4
        self.claim = (
            (_CLAIM if self._is_at_best else 1) * compute_smoothness(search.space) ** _SMOOTHNESS_EXPONENT / decay
        )
        if self._descent and (points := self._descent.propose_point(search)) is not None:
            return points
        self._descent, self._is_at_best = None, False
        if self._pending_starts or self._failure_count:
            return history.points[:0]
        points = search.region.sample(1, search.rng)
        self._pending_starts = [(points, None)] if len(points) else []
        return points

    def _select_descent(self, search: lem.Search) -> None:
        """Continue from a better design that another action found, or from an evaluated random start."""
        from lem_local_models.trust_region.descent import Descent  # Deferred: SciPy is slow to import.

        history, best, descent = search.history, int(search.population[0]), self._descent
        is_new_best, is_feasible = best != self._best_row, not history.violations[best]
        if search.epoch != self._epoch or (is_new_best and not descent):
            self._descent, self._is_at_best = Descent(best, len(search.space)), True
        elif descent and is_new_best and is_feasible and history.values[best] < history.values[descent.center]:
            distance = float(np.abs(history.unit[best] - history.unit[descent.center]).max())
            if distance > 3 * descent.radius:
                self._descent = Descent(best, len(search.space), distance)
            descent.center, self._is_at_best = best, True
        self._epoch, self._best_row, self._stall_count = search.epoch, best, 0 if is_new_best else self._stall_count
        for row, _ in pop_completed(search, self._pending_starts):
            if not self._descent and np.isfinite(history.violations[row]):
                self._descent = Descent(row, len(search.space))
