"""The default initial design: a space-filling sample of the region, optionally shrunk towards its centroid."""

import math

import numpy as np

from lem_framework.arrays import Points
from lem_framework.engine.search import Search
from lem_framework.problem.region import Region

_EXTRA_SAMPLE_SIZES = (0, 64, 1024)
_MIN_SHRINK_FACTOR = 0.5  # The models learn from the differences between designs.
_MAX_UNSHRUNK_LEVELS = 4  # A variable with so few levels would hardly vary after shrinking.


def sample_initial_design(search: Search, count: int, *, shrink: bool) -> Points:
    """Return up to `count` new points of the region. Larger samples are tried while none is new."""
    for extra_size in _EXTRA_SAMPLE_SIZES:
        points = search.region.sample(count + extra_size, search.rng)
        if shrink and 1 < len(points) <= count:
            points = _shrink_towards_centroid(points, search.region)
        if len(points := points[search.region.contains(points) & search.is_new(points)]):
            break
    return np.array(list({point.tobytes(): point for point in points}.values())[:count]).reshape(-1, points.shape[1])


def _shrink_towards_centroid(points: Points, region: Region) -> Points:
    """Scale by sqrt(log(n) / d), which minimizes the distance from a random optimum to the nearest of n points.

    See Meunier and others, "Variance Reduction for Better Sampling in Continuous Domains", 2020.
    """
    space, unit = region.space, region.space.to_unit(points)
    factor = np.clip(math.sqrt(math.log(len(points)) / max(space.free.sum(), 1)), _MIN_SHRINK_FACTOR, 1)
    is_exempt = space.nominal | (space.levels <= _MAX_UNSHRUNK_LEVELS)
    # Shrinking a variable that a `when` names might never activate the conditional variable.
    is_exempt[[variable.column for condition in space.conditions.values() for variable in condition.variables]] = True
    shrunk = space.from_unit(np.where(is_exempt, unit, factor * unit + (1 - factor) * unit.mean(axis=0)))
    return np.where(region.contains(shrunk)[:, None], shrunk, points)
