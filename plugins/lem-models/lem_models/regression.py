"""Weighted ridge regression with linear, diagonal quadratic and full quadratic terms.

Samples are rows. As in `numpy.polyfit`, `weights` multiply the residuals before they are squared.
"""

from typing import NamedTuple

import numpy as np

from lem_models.arrays import Floats


def fit_linear(features: Floats, targets: Floats, weights: Floats | None = None, ridge: float = 1e-12) -> Floats:
    """Return the coefficients of a ridge regression without intercept. `targets` may have a column per output.

    Each feature's penalty is `ridge * (1 + its squared norm)`, so an all-zero feature gets the coefficient 0.
    """
    if weights is not None:
        features, targets = features * weights[:, None], (targets.T * weights).T
    gram = features.T @ features
    return np.linalg.solve(gram + np.diag(ridge * (gram.diagonal() + 1)), features.T @ targets).astype(float)


class DiagonalQuadratic(NamedTuple):
    """The separable function `intercept + x @ linear + x**2 @ quadratic`."""

    intercept: float
    linear: Floats
    quadratic: Floats

    def predict(self, inputs: Floats) -> Floats:
        return self.intercept + inputs @ self.linear + inputs**2 @ self.quadratic


def fit_diagonal_quadratic(
    inputs: Floats, targets: Floats, weights: Floats | None = None, ridge: float = 1e-12
) -> DiagonalQuadratic:
    """Fit a quadratic without interaction terms."""
    coefficients = fit_linear(np.column_stack([inputs, inputs**2, np.ones(len(inputs))]), targets, weights, ridge)
    return DiagonalQuadratic(float(coefficients[-1]), *coefficients[:-1].reshape(2, -1))


def fit_full_quadratic(inputs: Floats, targets: Floats, weights: Floats | None = None, ridge: float = 1e-10) -> Floats:
    """Return the symmetric matrix `Q` of the quadratic `[x, 1] @ Q @ [x, 1]`, by kernel ridge regression.

    With fewer samples than coefficients, this is the interpolant of least Frobenius norm. `ridge` is relative to the
    mean diagonal entry of the kernel matrix.
    """
    from scipy.linalg import cho_factor, cho_solve  # Deferred: SciPy is slow to import.

    weights = np.ones(len(inputs)) if weights is None else weights
    homogeneous = np.column_stack([inputs, np.ones(len(inputs))]) * np.sqrt(weights)[:, None]
    kernel = homogeneous @ homogeneous.T
    kernel *= kernel
    kernel[np.diag_indices_from(kernel)] += ridge * kernel.diagonal().mean()
    factor = cho_factor(kernel.T, overwrite_a=True, check_finite=False)
    form: Floats = (homogeneous.T * cho_solve(factor, targets * weights, check_finite=False)) @ homogeneous
    return form


def interpolate_parabolas(x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the vertex's x and y, and the leading coefficient, of the parabola through each 3 consecutive points.

    The vertex of collinear points is not finite.
    """
    with np.errstate(all="ignore"):
        slopes = np.diff(y) / np.diff(x)
        leading = np.diff(slopes) / (x[2:] - x[:-2])
        shifts = -(slopes[:-1] + leading * (x[1:-1] - x[:-2])) / (2 * leading)
        return x[1:-1] + shifts, y[1:-1] - leading * shifts**2, leading
