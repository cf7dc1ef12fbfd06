"""Candidates near the front: mutations, crossovers, and steps along the line through two neighbors."""

import numpy as np

import lem_framework as lem

_LINE_FRACTION, _CROSSOVER_FRACTION = 0.25, 0.15
_BOUND_PROBABILITY = 0.15
_MAX_REPAIRS, _REPAIR_BUDGET = 16, 2000  # The budget is in points times declared conditions.


def vary_points(search: lem.Search, parents: lem.Points, front: lem.Points, count: int) -> lem.Points:
    """Return `count` variations of random `parents`. A line step interpolates into a gap, or extrapolates an end."""
    space, rng = search.space, search.rng
    bases, mates = (space.to_unit(side)[rng.integers(len(side), size=(2, count))] for side in (parents, front))
    operator, rate, size = rng.random((3, count, 1))
    keys = np.where(space.free, rng.random(bases[0].shape), 2)
    is_mutated = (keys == keys.min(axis=1, keepdims=True)) | (keys < rate**2)
    steps = 0.6 * 200**-size * rng.standard_normal(keys.shape)
    steps += np.sign(steps) * np.where(rng.random(keys.shape) < _BOUND_PROBABILITY, 1, 0.5 / space.levels)
    mutants = np.where(is_mutated, np.where(space.nominal, rng.random(keys.shape), bases[0] + steps), bases[0])
    partners = np.where(rate < 0.5, bases[1], mates[0])
    lines = np.where(space.nominal, bases[0], bases[0] + (2 * size - 1) * abs(2 * size - 1) * (partners - bases[0]))
    crossovers = np.where(keys < 0.5, bases[0], mates[1])
    is_line, is_crossover = operator < _LINE_FRACTION, operator > 1 - _CROSSOVER_FRACTION
    return space.from_unit(np.where(is_line, lines, np.where(is_crossover, crossovers, mutants)))


def filter_candidates(search: lem.Search, points: lem.Points) -> lem.Points:
    """Return the distinct new points that satisfy the declared constraints, and a few of the others after repair."""
    region = search.region
    if not (is_inside := region.contains(points)).all():
        repair_count = np.clip(_REPAIR_BUDGET // max(len(region.rule.conditions), 1), 2, _MAX_REPAIRS)
        repaired = search.admit(points[~is_inside][:repair_count])
        points = np.vstack([points[is_inside], repaired[region.contains(repaired)]])
    points = points[np.unique(search.space.filled(points), axis=0, return_index=True)[1]]
    return points[search.is_new(points)]
