"""Quadratic regressions that estimate the shape of the objective's level sets.

The covariance of an H-group of 30 designs is singular in 50 variables, and reflects its parents more than the
objective. So the axes come from the Hessian of a quadratic that is fitted to many designs, good and bad.
"""

import numpy as np
from lem_models.regression import DiagonalQuadratic, fit_diagonal_quadratic, fit_full_quadratic
from lem_models.transforms import compute_half_excess, compute_relative_error_weights

import lem_framework as lem

_VALIDATION_STRIDE = 8  # One design in this many is held out for validation.
_RIDGES = (1e-10, 0.01)  # For an objective that is exactly quadratic, and for one that is approximately so.


class RegressionSample:
    """Weighted designs as offsets from the best design, which must come first."""

    def __init__(self, coordinates: lem.Floats, values: lem.Floats) -> None:
        self._offsets, excess = coordinates - coordinates[0], compute_half_excess(values)
        scale = float(np.median(excess) or excess.max() or 1.0)
        self._targets = np.minimum(excess, 1e30 * scale) / scale  # The cap prevents overflow.
        self._weights = compute_relative_error_weights(self._targets, 1.0)
        self._is_training = np.arange(len(values)) % _VALIDATION_STRIDE != _VALIDATION_STRIDE - 1

    def estimate_principal_axes(self) -> list[lem.Floats]:
        """Return the Hessian's eigenvectors for each of `_RIDGES`, as rows in order of descending curvature."""
        offsets, targets, weights = (
            array[self._is_training] for array in (self._offsets, self._targets, self._weights)
        )
        variances, axes = np.linalg.eigh((offsets.T * weights) @ offsets / len(offsets))
        whitening = axes / np.sqrt(len(axes) * np.maximum(variances, 1e-10 * variances[-1] + 1e-300))
        forms = (fit_full_quadratic(offsets @ whitening, targets, weights, ridge)[:-1, :-1] for ridge in _RIDGES)
        return [np.linalg.eigh(whitening @ form @ whitening.T)[1].T[::-1] for form in forms]

    def compute_validation_error(self, axes: lem.Floats) -> float:
        """Return the weighted mean absolute error, on the held-out designs, of a quadratic diagonal in `axes`."""
        inputs, _ = self._scale_inputs(self._offsets @ axes.T)
        errors = (self._fit_diagonal(inputs, self._is_training).predict(inputs) - self._targets) * self._weights
        return float(np.abs(errors[~self._is_training]).mean())

    def compute_newton_step(self) -> lem.Floats:
        """Return the offset from the best design to the minimum of a diagonal quadratic, within three `scales`."""
        inputs, scales = self._scale_inputs(self._offsets)
        model = self._fit_diagonal(inputs, slice(None))
        step: lem.Floats = -scales * model.linear / (2 * np.maximum(model.quadratic, np.abs(model.linear) / 6 + 1e-300))
        return step

    def _fit_diagonal(self, inputs: lem.Floats, rows: lem.Mask | slice) -> DiagonalQuadratic:
        return fit_diagonal_quadratic(inputs[rows], self._targets[rows], self._weights[rows])

    def _scale_inputs(self, inputs: lem.Floats) -> tuple[lem.Floats, lem.Floats]:
        """Return `inputs` divided by the weighted mean magnitude of each column, and those scales."""
        scales = np.maximum(self._weights @ np.abs(inputs) / self._weights.sum(), 1e-300)
        return inputs / scales, scales
