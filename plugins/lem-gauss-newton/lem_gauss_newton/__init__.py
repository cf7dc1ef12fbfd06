"""Derivative-free Gauss-Newton steps for an objective that is a sum of squares."""

from typing import TYPE_CHECKING, ClassVar

import attrs
import numpy as np

import lem_framework as lem
from lem_framework.problem.residuals import create_residual_function

if TYPE_CHECKING:
    from lem_gauss_newton.multistart import MultiStartDescent

__all__ = ["GaussNewton"]

_MAX_VARIABLES = 200  # The time per step is cubic in their number.
_START_SPREAD = 0.1  # At the exact midpoint, interchangeable parameters would be equal and the Jacobian singular.


@attrs.frozen(eq=False)
class GaussNewton:
    """Steps to the least sum of squares of a model of the residuals. It is inactive for any other objective."""

    name: ClassVar[str] = "gauss-newton"

    @lem.hookimpl
    def lem_actions(self, search: lem.Search) -> list[lem.Action]:
        return [action] if (action := self._get_action(search)) else []

    @lem.hookimpl
    def lem_initial_design(self, search: lem.Search) -> lem.Points | None:
        """Start from one design near the midpoint. Defer to the default for labels, after a failure or a restart."""
        space = search.space
        if not (action := self._get_action(search)) or search.epoch or space.nominal.any():
            return None
        if len(search.population):
            return search.history.points[:0]
        if len(search.history) or search.proposals:
            return None
        points = action.sample_start(search, _START_SPREAD)
        return points if search.region.contains(points)[0] else None

    def _get_action(self, search: lem.Search) -> "MultiStartDescent | None":
        return search.state(self, lambda: self._create_action(search))

    def _create_action(self, search: lem.Search) -> "MultiStartDescent | None":
        space, compute_residuals = search.space, create_residual_function(search.problem)
        if not compute_residuals or not np.any(space.continuous | space.stepped) or space.free.sum() > _MAX_VARIABLES:
            return None
        from lem_gauss_newton.multistart import MultiStartDescent  # Deferred: SciPy is slow to import.
        from lem_gauss_newton.surrogate import SurrogateFitter

        return MultiStartDescent(self.name, SurrogateFitter(search, compute_residuals))
