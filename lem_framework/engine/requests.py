"""The conditions of one ask: fixed variables, and the spacing of designs that are evaluated together."""

from typing import NamedTuple

import numpy as np

from lem_framework.arrays import Mask, Points
from lem_framework.problem.space import Space


class Request(NamedTuple):
    fixed: tuple[tuple[int, float], ...] = ()
    """Pairs of a column and its required value."""
    batch_size: int = 1
    """How many designs of the batch remain to be asked for, including this one."""
    is_spaced: bool = False
    """Whether the design must keep a distance from the pending ones, as experiments that run together must."""

    def is_satisfied(self, points: Points) -> Mask:
        """Return which `points` have the fixed values."""
        columns, values = [column for column, _ in self.fixed], [value for _, value in self.fixed]
        return np.asarray((points[:, columns] == values).all(axis=1))


def is_distant(space: Space, points: Points, others: Points, distance: float) -> Mask:
    """Return which `points` differ from each of `others` in a label, or by `distance` of some variable's range."""
    if not len(others) or not len(points):
        return np.ones(len(points), dtype=bool)
    from scipy.spatial.distance import cdist

    # Any two levels of a variable with few levels are distinct experiments.
    weights = np.where(space.nominal, space.levels, 1.0)
    left, right = (np.where(np.isnan(side), -1.0, space.to_unit(side) * weights) for side in (points, others))
    return np.asarray(cdist(left, right, "chebyshev").min(axis=1) >= distance)
