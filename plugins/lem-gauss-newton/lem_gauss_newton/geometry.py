"""Geometry steps: designs that reduce the uncertainty of the surrogate."""

import numpy as np

import lem_framework as lem
from lem_gauss_newton.surrogate import Surrogate

_RANDOM_DIRECTIONS = 30
_MAX_REPAIRS = 10


def select_geometry_point(surrogate: Surrogate, origin: lem.Floats, radius: float) -> lem.Points:
    """Return a new point at `radius` from `origin` as an array of one row, or of none.

    Its direction is the one in which the largest fraction of the prior variance remains.
    """
    search, model, dimension = surrogate.search, surrogate.model, len(surrogate.columns)
    identity = np.eye(dimension)
    directions = np.vstack([identity, -identity, search.rng.standard_normal((_RANDOM_DIRECTIONS, dimension))])
    steps = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    steps *= np.maximum(radius, surrogate.step_sizes)
    points = surrogate.move_point(origin, steps)
    prior_variances = np.square(steps * model.kernel.sensitivities[:dimension]).sum(axis=1)
    fractions = model.predict_variances(surrogate.to_offsets(points)) / prior_variances
    for index in np.argsort(-fractions)[:_MAX_REPAIRS]:
        point = search.admit(points[[index]])
        if search.is_new(point)[0] and search.region.contains(point)[0]:
            return point
    return points[:0]
