"""The transforms among which each output's local model chooses."""

import numpy as np
from lem_models.power_law import fit_log_warp_rates
from lem_models.transforms import (
    apply_asinh_transform,
    apply_log_warp,
    compute_asinh_log_jacobian,
    compute_log_warp_slopes,
)

from lem_framework import Floats

_ASINH_SCALE_FACTOR = 3.0  # Times the magnitude of the nearest designs' outputs.
_MIN_RELATIVE_MAGNITUDE = 0.1  # Of the nonzero median. An active constraint is 0 nearby, which would win any scale.
_PENALTIES = np.array([0, 1, 1, 1, 3])  # Added to the negative log likelihood of each transform.


class OutputTransforms:
    """The identity, asinh, and three shifted logarithms of `outputs`, whose first row is the center.

    Two logarithms suit a positive objective and constraints of the forms `ratio - 1` and `1 - ratio`. The shift of
    the third is fitted. Column 0 is the objective minus `center_value`.
    """

    def __init__(self, outputs: Floats, center_value: float, dimension: int, log_offsets: Floats) -> None:
        sizes = np.abs(outputs)
        zero_counts = (sizes < 1e-10 * sizes.max(axis=0)).sum(axis=0)
        typical = np.sort(sizes, axis=0)[(zero_counts + len(sizes) - 1) // 2, np.arange(sizes.shape[1])]
        magnitudes = np.median(sizes[1 : dimension + 2], axis=0), sizes[0], _MIN_RELATIVE_MAGNITUDE * typical
        self._scales = _ASINH_SCALE_FACTOR * np.max(magnitudes, axis=0) + 1e-100
        rates = np.array([[1.0], [-1.0]]).repeat(outputs.shape[1], axis=1)
        rates[:, 0] = 1 / center_value if abs(center_value) > 1e-100 else 0, 0
        is_defined = (1 + rates[:, None] * outputs).min(axis=1) > 1e-10
        self._rates = np.vstack([rates * is_defined, fit_log_warp_rates(log_offsets, outputs)])

    def apply(self, outputs: Floats) -> list[Floats]:
        """Return `outputs` under each transform. All keep the sign, so a constraint still holds at or below 0."""
        logarithms = (apply_log_warp(outputs, rates) for rates in self._rates)
        return [outputs, apply_asinh_transform(outputs, self._scales), *logarithms]

    def compute_loss_offsets(self, outputs: Floats) -> Floats:
        """Return what makes the negative log likelihoods of `apply(outputs)` comparable (transforms x outputs)."""
        log_jacobians = [np.zeros_like(outputs), compute_asinh_log_jacobian(outputs, self._scales)]
        log_jacobians += [np.log(compute_log_warp_slopes(outputs, rates)) for rates in self._rates]
        offsets: Floats = _PENALTIES[:, None] - np.sum(log_jacobians, axis=1)
        return offsets
