"""The hypervolume of a history's Pareto front, as a measure of progress."""

import numpy as np

from lem_framework.arrays import Floats
from lem_framework.engine.history import History

_REFERENCE_MARGIN = 0.1
_MAX_CHECKPOINTS = 200
_MAX_EXACT_OBJECTIVES = 4
_SAMPLE_COUNT = 4096


@np.errstate(over="ignore")
def scale_objectives(objectives: Floats, box: Floats) -> Floats:
    """Return `objectives` in coordinates in which each column of `box` spans 0 to 1, unless it is constant."""
    ranges = np.ptp(box / 4, axis=0)  # The division prevents overflow.
    return np.asarray((objectives / 4 - box.min(axis=0) / 4) / np.where(ranges > 0, ranges, 1 / 4))


def compute_hypervolume(objectives: Floats, box: Floats) -> float:
    """Return the fraction of the bounding box of `box`, extended on its worse sides, that `objectives` dominate.

    Above `_MAX_EXACT_OBJECTIVES`, where the exact algorithm takes seconds, it is a deterministic approximation.
    """
    import moocore

    unit = scale_objectives(objectives, box) / (1 + _REFERENCE_MARGIN)
    if not len(unit := unit[(unit < 1).all(axis=1)]):
        return 0.0
    if unit.shape[1] <= _MAX_EXACT_OBJECTIVES:
        return float(moocore.hypervolume(unit, ref=np.ones(unit.shape[1])))
    return float(moocore.hv_approx(unit, ref=np.ones(unit.shape[1]), nsamples=_SAMPLE_COUNT))


def compute_hypervolumes(history: History) -> Floats:
    """Return the hypervolume after each row, in the box of the final front. A long run is sampled at checkpoints."""
    volumes, rows = np.zeros(len(history)), np.array(history.front_entries, dtype=np.intp)
    for end in np.unique(np.linspace(1, len(rows), min(len(rows), _MAX_CHECKPOINTS)).round().astype(int)):
        volumes[rows[end - 1]] = compute_hypervolume(history.objectives[rows[:end]], history.objectives[history.front])
    return np.maximum.accumulate(volumes)
