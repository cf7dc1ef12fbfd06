"""Orthogonalized terms for stepwise weighted regression. Each term is a row, with a column for each design."""

import numpy as np
from lem_models.transforms import compute_half_excess, compute_relative_error_weights, standardize

import lem_framework as lem
from lem_dci.quality import TINY

_COLLINEARITY_TOLERANCE = 1e-6  # A standardized term with a smaller residual variance is treated as zero.
_MIN_SCALE_RATIO = 0.1  # Of the 85th percentile, so that a cluster of near-duplicates does not get all the weight.


def compute_sample_weights(values: lem.Floats) -> lem.Floats:
    """Return relative-error weights with a root mean square of 1, so that high `values` do not dominate the fit."""
    excess = compute_half_excess(values)
    median, upper_quantile = np.quantile(excess, [0.5, 0.85])
    weights = np.maximum(compute_relative_error_weights(excess, max(median, _MIN_SCALE_RATIO * upper_quantile)), 1e-30)
    normalized: lem.Floats = weights / np.sqrt(np.mean(weights**2))
    return normalized


def build_weighted_target(values: lem.Floats, weights: lem.Floats) -> lem.Floats:
    excess = compute_half_excess(values) * weights
    target = weight_and_centre(excess / (excess.max() or 1.0) / weights, weights)
    return target / (target.std() or 1.0)


def weight_and_centre(rows: lem.Floats, weights: lem.Floats) -> lem.Floats:
    """Return `rows * weights`, orthogonalized against the weighted intercept."""
    rows = rows * weights
    rows -= (rows @ weights / len(weights))[..., None] * weights
    return rows


def build_quadratic_terms(values: lem.Floats, weights: lem.Floats) -> lem.Floats:
    """Return the weighted linear and quadratic term of each row, orthogonal and with variance 1."""
    linear = weight_and_centre(standardize(values), weights)
    linear /= np.sqrt(np.vecdot(linear, linear) / len(weights) + TINY)[:, None]
    square = weight_and_centre((linear / weights) ** 2, weights)
    square -= (np.vecdot(square, linear) / len(weights))[:, None] * linear
    return np.array([linear, normalize_rows(square) * np.sqrt(len(weights))])


def orthonormalize_terms(terms: lem.Floats) -> lem.Floats:
    """Apply Gram-Schmidt to each attribute's linear and quadratic term."""
    linear = normalize_rows(terms[0])
    return np.array([linear, normalize_rows(terms[1] - np.vecdot(terms[1], linear)[:, None] * linear)])


def normalize_rows(rows: lem.Floats) -> lem.Floats:
    """Return `rows` with norm 1, or zeros where the variance is below `_COLLINEARITY_TOLERANCE`."""
    squares = np.vecdot(rows, rows)
    return rows / np.sqrt(np.where(squares > _COLLINEARITY_TOLERANCE * rows.shape[1], squares, np.inf))[:, None]
