"""Expected hypervolume improvement for independent objectives, each Gaussian after a monotonic warping.

It is the integral of `prod_j P(objective_j <= z_j)` over the points `z` that the front does not dominate. That region
is split into disjoint boxes, in each of which the integral is a product of one-dimensional ones.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import ndtr

from lem_models.arrays import Floats

_MIN_Z_STEP = 1e-5


def decompose_nondominated_region(
    front: Floats, ideal: Floats, reference: Floats, max_boxes: int
) -> tuple[Floats, Floats, int]:
    """Split the part of the box from `ideal` to `reference` that `front` does not dominate into disjoint boxes.

    Return their lower and upper corners, and how many leading points of `front` were used up to `max_boxes`.
    """
    lower, upper, is_earlier = ideal[None], reference[None], np.tri(len(ideal), k=-1, dtype=bool)[:, None]
    is_current = np.eye(len(ideal), dtype=bool)[:, None]
    for index, point in enumerate(front):
        if len(lower) >= max_boxes:
            return lower, upper, index
        is_cut = (point < upper).all(axis=1)
        # Part j of a box is below `point` in objective j, and not below it in any earlier objective.
        cut_lower, cut_upper = lower[is_cut], upper[is_cut]
        is_nonempty = (cut_lower < point).T
        lower = np.vstack([lower[~is_cut], np.where(is_earlier, np.maximum(cut_lower, point), cut_lower)[is_nonempty]])
        upper = np.vstack([upper[~is_cut], np.where(is_current, point, cut_upper)[is_nonempty]])
    return lower, upper, len(front)


class HypervolumeImprovement:
    """The improvement within the boxes from `lower` to `upper`. Objective `j` is Gaussian after `warpings[j]`.

    A warping is taken as linear between consecutive values of `knots` and of the corners.
    """

    def __init__(
        self, lower: Floats, upper: Floats, warpings: Sequence[Callable[[Floats], Floats]], knots: Floats
    ) -> None:
        self._box_count, self._axes = len(lower), []
        for corners, warp_values in zip(np.stack([lower, upper]).transpose(2, 0, 1), warpings, strict=True):
            nodes = np.union1d(corners, knots.clip(corners.min(), corners.max()))
            self._axes.append((np.diff(nodes)[:, None], warp_values(nodes)[:, None], nodes.searchsorted(corners)))

    def compute_expectation(self, means: Floats, deviations: Floats) -> Floats:
        """Return the expected improvement for each row of warped `means` and `deviations` (points x objectives)."""
        volumes = np.ones((self._box_count, len(means)))
        for (widths, warped_nodes, (lower, upper)), mean, deviation in zip(
            self._axes, means.T, deviations.T, strict=True
        ):
            z = (warped_nodes - mean) / deviation
            probabilities, z_steps = ndtr(z), np.diff(z, axis=0)
            antiderivatives = z * probabilities + np.exp(-0.5 * np.clip(z, -37, 37) ** 2) / math.sqrt(2 * math.pi)
            averages = np.diff(antiderivatives, axis=0) / np.maximum(z_steps, _MIN_Z_STEP)
            integrals = np.zeros_like(z)
            np.cumsum(widths * averages.clip(probabilities[:-1], probabilities[1:]), axis=0, out=integrals[1:])
            volumes *= integrals[upper] - integrals[lower]
        expectations: Floats = volumes.sum(axis=0)
        return expectations
