"""A sparse additive model, fitted by forward selection, which prescreens the variables if there are many."""

import math

import numpy as np
from lem_models.arrays import compute_squared_norms
from lem_models.regression import fit_linear

from lem_framework import Floats, Mask, Rows

_MAX_TERMS = 250
_MAX_LABELS = 8
_MIN_SQUARED_NORM = 0.01  # A term that is nearly collinear with the selected ones has an arbitrary coefficient.


def fit_additive_model(unit: Floats, nominal: Mask, targets: Floats, min_count: int) -> tuple[Rows, Floats, Floats]:
    """Select the columns of `unit` that explain `targets`: at least `min_count`, if that many vary.

    Return them by decreasing importance, with their effects (points x columns) and the variances of those effects
    under a uniform distribution.
    """
    term_columns, terms, term_variances = _build_terms(unit, nominal)
    terms -= terms.mean(axis=1, keepdims=True)
    selected = _select_terms(terms, targets, term_columns, min_count)
    coefficients = fit_linear(terms[selected].T, targets)
    columns, inverse = np.unique(term_columns[selected], return_inverse=True)
    effects = terms[selected].T @ (coefficients[:, None] * (inverse[:, None] == np.arange(len(columns))))
    variances = np.bincount(inverse, coefficients**2 * term_variances[selected]).astype(float)
    order = np.argsort(-variances, kind="stable")
    return columns[order], effects[:, order], variances[order]


def _build_terms(unit: Floats, nominal: Mask) -> tuple[Rows, Floats, Floats]:
    """Return each term's column, values and variance: linear and square terms, or indicators of frequent labels."""
    terms = []
    for column, values in enumerate(np.ascontiguousarray(unit.T)):
        if nominal[column]:
            labels, counts = np.unique(values, return_counts=True)
            variance = (1 - 1 / len(labels)) / len(labels)
            terms += [(column, values == label, variance) for label in labels[np.argsort(-counts)[:_MAX_LABELS]]]
        else:
            terms += [(column, values, 1 / 12), (column, (values - 0.5) ** 2, 1 / 180)]
    columns, rows, variances = zip(*terms, strict=True)
    return np.array(columns), np.array(rows, dtype=float), np.array(variances)


def _select_terms(terms: Floats, targets: Floats, term_columns: Rows, min_count: int) -> list[int]:
    """Run orthogonal least squares. `norms` and `products` refer to the terms' parts orthogonal to `basis`."""
    count, residuals, selected, basis = len(targets), targets, list[int](), np.empty((0, len(targets)))
    norms, products = compute_squared_norms(terms), terms @ targets
    for _ in range(min(_MAX_TERMS, count // 3 + 1)):
        reductions = np.where(norms > _MIN_SQUARED_NORM, products**2 / np.maximum(norms, _MIN_SQUARED_NORM), 0)
        best, error = int(reductions.argmax()), residuals @ residuals
        is_significant = reductions[best] * count / 2 > (math.log(len(terms)) + 3) * error
        is_required = len(set(term_columns[selected])) < min_count
        if not reductions[best] or error < 1e-9 * count or not (is_significant or is_required):
            break
        direction = terms[best] - (basis @ terms[best]) @ basis
        direction /= np.linalg.norm(direction)
        projections, step = terms @ direction, direction @ residuals
        norms, products, residuals = norms - projections**2, products - step * projections, residuals - step * direction
        basis, selected = np.vstack([basis, direction]), [*selected, best]
    return selected
