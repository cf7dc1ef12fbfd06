"""Corrections for the sampling bias of an optimizer's history, which is concentrated around the best designs."""

import numpy as np
from lem_models.arrays import compute_squared_norms

from lem_framework import Floats, Rows, Search

_MIN_CELLS_PER_AXIS = 4
_MAX_COLUMNS = 64


def count_cell_occupancy(search: Search, columns: Rows) -> Floats:
    """Return, for each history row, the number of rows in its cell of a grid over `columns`, relative to the median.

    Few points of a uniform sample would share a cell. A cell is centered on the best design, so its cluster is intact.
    """
    history, space = search.history, search.space
    columns = columns[:: -(-len(columns) // _MAX_COLUMNS)]
    unit = history.unit[:, columns]
    cell_count = max(_MIN_CELLS_PER_AXIS, (2 * len(unit)) ** (1 / len(columns)))
    cells = np.rint((unit - unit[history.best or 0]) * np.where(space.nominal, space.levels, cell_count)[columns])
    hashes = cells.astype(np.int64) @ search.rng.integers(2**62, size=len(columns))
    _, inverse, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return np.maximum(counts[inverse] / np.median(counts), 1.0)


def sample_rows(rows: Rows, weights: Floats, max_count: int, rng: np.random.Generator) -> Rows:
    """Return at most `max_count` of `rows`, sorted, drawn without replacement in proportion to `weights[rows]`."""
    if len(rows) <= max_count:
        return rows
    return np.sort(rng.choice(rows, max_count, replace=False, p=weights[rows] / weights[rows].sum()))


def select_farthest_points(points: Floats, first: int, max_count: int, min_distance: float) -> Rows:
    """Return the indices of a farthest-first traversal from `first`, until no point is `min_distance` away."""
    selected, distances = [first], np.full(len(points), np.inf)
    while len(selected) < max_count:
        distances = np.minimum(distances, compute_squared_norms(points - points[selected[-1]]))
        if distances.max() < min_distance**2:
            break
        selected.append(int(distances.argmax()))
    return np.array(selected)
