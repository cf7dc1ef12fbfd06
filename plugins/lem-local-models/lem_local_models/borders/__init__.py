"""The plugin `borders`."""

from typing import TYPE_CHECKING, ClassVar

import attrs
import numpy as np

import lem_framework as lem
from lem_local_models.coordinates import LocalCoordinates, compute_smoothness, is_supported

if TYPE_CHECKING:
    from lem_local_models.borders.multistart import MultiStartSearch

_SMOOTHNESS_EXPONENT = 8
_CLAIM = 20.0  # Exploration steps register no gain, so scheduling by gain alone would starve the action.
_FULL_CLAIM_FAILURE_RATE = 0.15  # Below it, hidden constraints are unlikely to limit the search.


@attrs.frozen(eq=False)
class Borders:
    """Learns the boundaries of the feasible region from designs that pass and fail, and steps along them."""

    name: ClassVar[str] = "borders"

    @lem.hookimpl
    def lem_actions(self, search: lem.Search) -> list[lem.Action]:
        return [_BordersAction()] if search.space.continuous.any() and is_supported(search.space) else []


class _BordersAction:
    name = Borders.name

    def __init__(self) -> None:
        self._multistart: MultiStartSearch | None = None
        self._subspace_key: tuple[int, bytes, bytes] | None = None
        self.claim = 0.0

    def propose(self, search: lem.Search, count: int) -> lem.Points:
        history, space, best, self.claim = search.history, search.space, int(search.population[0]), 0.0
        failure_rate = float(np.isinf(history.violations[-4 * len(space) - 20 :]).mean())
        if history.has_random_failures:  # Each failure would be taken for a boundary.
            return history.points[:0]
        if not failure_rate or history.violations[best] or (local := LocalCoordinates(search, best)).stepped.all():
            return history.points[:0]
        subspace_key = search.epoch, local.point[space.nominal].tobytes(), np.isnan(local.point).tobytes()
        if not self._multistart or subspace_key != self._subspace_key:
            if history.usable(local.get_recent_rows(100)).all():
                return history.points[:0]
            from lem_local_models.borders.multistart import MultiStartSearch  # Deferred: SciPy is slow to import.

            self._multistart, self._subspace_key = MultiStartSearch(local), subspace_key
        points = self._multistart.propose_point(search, best)
        relevance = min(1.0, failure_rate / _FULL_CLAIM_FAILURE_RATE) ** 2
        self.claim = _CLAIM * compute_smoothness(space) ** _SMOOTHNESS_EXPONENT * self._multistart.priority * relevance
        return points
