"""The history as one observation for each design, with its replicates pooled."""

import attrs
import numpy as np

from lem_framework import Floats, Mask, Rows, Search, pool_replicates


@attrs.frozen(eq=False)
class Observations:
    """The arrays have the rows of the history. A design is represented by its first usable row."""

    objectives: Floats
    """The means of `History.objectives` over the replicates. Infinite in the rows that represent no design."""
    feasible: Mask
    recommended: Rows
    is_noisy: bool

    @property
    def has_value(self) -> Mask:
        return np.isfinite(self.objectives[:, 0])


def pool_observations(search: Search) -> Observations:
    history, objective_count = search.history, search.problem.objective_count
    rows, is_noisy = history.list_designs(), search.is_noisy or history.has_noise
    objectives, feasible = np.full(history.objectives.shape, np.inf), np.zeros(len(history), dtype=bool)
    objectives[rows], feasible[rows] = history.objectives[rows], history.violations[rows] == 0
    if is_noisy:
        objectives[rows], constraints = np.hsplit(pool_replicates(history, rows).means, [objective_count])
        feasible[rows] = history.is_eligible[rows] & (constraints <= 0).all(axis=1)
    recommended = np.array([history.list_replicates(row)[0] for row in search.recommend().rows], dtype=np.intp)
    feasible[recommended] = True
    return Observations(objectives, feasible, recommended, is_noisy)
