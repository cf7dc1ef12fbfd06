"""Candidate generation by mutation at mixed scales."""

import numpy as np

import lem_framework as lem

_ELITE_SIZE = 15
_GLOBAL_FRACTION = 0.35  # Of mutations, scaled by the variable's range instead of the elite's spread.
_DIFFERENTIAL_FRACTION = 0.25  # Of mutations, along the difference of two elite designs.
_MIN_REPAIRS, _MAX_REPAIRS = 2, 16
_REPAIR_BUDGET = 2000  # Points times conditions: the time per projection grows with the number of conditions.


def mutate_points(search: lem.Search, ranked: lem.Points, count: int) -> lem.Points:
    """Return `count` mutants that each change a few variables. Parent selection favors the first of `ranked`."""
    space, rng, elite = search.space, search.rng, search.history.unit[search.population[:_ELITE_SIZE]]
    spread = np.maximum(np.sqrt(np.mean((elite - elite[0]) ** 2, axis=0)), 1e-9)
    parents = space.to_unit(ranked)[(rng.random(count) ** 2.5 * len(ranked)).astype(int)]
    keys = np.where(space.free, rng.random(parents.shape), 2)
    rate, scope, size = rng.random((3, count, 1))
    mutated = (keys == keys.min(axis=1, keepdims=True)) | (keys < 0.6 * rate**2)
    steps = np.where(scope < _GLOBAL_FRACTION, 0.5 * 50**-size, 2 * spread * 40**-size) * rng.standard_normal(
        keys.shape
    )
    steps += np.sign(steps) * 0.5 / space.levels
    mutants = np.where(mutated, np.where(space.nominal, rng.random(keys.shape), parents + steps), parents)
    bases = parents[: int(_DIFFERENTIAL_FRACTION * count)]
    first, second = elite[rng.integers(len(elite), size=(2, len(bases)))]
    shifted = bases + 1.5 * size[: len(bases)] * (first - second)
    mutants[: len(bases)] = np.where(space.nominal, np.where(bases == second, first, bases), shifted)
    return space.from_unit(mutants)


def compute_repair_limit(region: lem.Region) -> int:
    """Return the number of points per round that may be projected onto `region`."""
    return min(max(_REPAIR_BUDGET // (len(region.rule.conditions) or 1), _MIN_REPAIRS), _MAX_REPAIRS)


def enforce_constraints(search: lem.Search, points: lem.Points) -> lem.Points:
    """Return the points that satisfy the declared constraints, plus a few others repaired onto the boundary."""
    if (inside := search.region.contains(points)).all():
        return points
    repaired = search.admit(points[~inside][: compute_repair_limit(search.region)])
    return np.vstack([points[inside], repaired[search.region.contains(repaired)]])
