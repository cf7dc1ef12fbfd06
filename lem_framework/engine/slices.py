"""A subspace through one design, for actions that vary some variables and fix the others."""

import math
from collections.abc import Generator

import numpy as np

from lem_framework.arrays import Floats, Points, Rows
from lem_framework.engine.search import Search


class Slice:
    """The designs that differ from a `row` of the history only in `columns`. Positions are in the unit cube."""

    def __init__(self, search: Search, row: int, columns: Rows) -> None:
        self._search, self._base_point = search, search.history.points[row].copy()
        self.columns = columns
        self.origin: Floats = search.history.unit[row, columns]

    def points(self, positions: Floats) -> Points:
        """Return the point at each position. A coordinate that equals the origin's keeps its exact value."""
        space, columns = self._search.space, self.columns
        points = np.tile(self._base_point, (len(positions), 1))
        unit = np.tile(space.to_unit(self._base_point), (len(positions), 1))
        unit[:, columns] = positions
        points[:, columns] = np.where(positions == self.origin, points[:, columns], space.from_unit(unit)[:, columns])
        return points

    def evaluate(self, positions: Floats) -> Generator[Points, Rows, tuple[Rows, Floats]]:
        """In a `Procedure`, `yield from` this gives the rows and values at `positions`, infinite where infeasible."""
        history = self._search.history
        rows = yield self.points(positions)
        return rows, np.where((rows < 0) | (history.violations[rows] > 0), math.inf, history.values[rows])
