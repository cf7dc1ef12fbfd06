"""Forward selection of the variables that explain a regression target."""

import math

import numpy as np
from lem_models.regression import fit_linear
from lem_models.transforms import standardize

import lem_framework as lem

_MAX_ROUNDS = 12
_MIN_STATISTIC = 5.0  # Chi-squared, in addition to the multiple-testing threshold.
_RIDGE = 1e-10
_SAMPLES_PER_VARIABLE = 6


def select_features(inputs: lem.Floats, nominal: lem.Mask, target: lem.Floats) -> tuple[lem.Mask, float]:
    """Return the mask of the columns of `inputs` that explain `target`, and the unexplained fraction of its variance.

    Each variable is tested against the residuals of those already selected. A marginal test would also select
    irrelevant variables, which correlate with the target among designs that share parents.
    """
    residuals = target = _normalize_rows(target)
    linear = _normalize_rows(inputs.T)
    square = _normalize_rows(linear**2 - linear * (linear**3).sum(axis=1, keepdims=True))
    labels = {column: np.unique(inputs[:, column], return_inverse=True)[1] for column in np.flatnonzero(nominal)}
    selected, terms = np.zeros(inputs.shape[1], dtype=bool), []
    for _ in range(_MAX_ROUNDS):
        variance = (residuals @ residuals + _RIDGE) / (len(target) - 2 * selected.sum())
        for column, levels in labels.items():
            linear[column] = _normalize_rows((np.bincount(levels, residuals) / np.bincount(levels))[levels])
        statistics = ((linear @ residuals) ** 2 + (square @ residuals) ** 2 * ~nominal) / variance
        for column, levels in labels.items():
            statistics[column] -= 1.5 * (levels.max() - 1)  # Penalize the additional degrees of freedom.
        added = statistics >= max(_MIN_STATISTIC + 2 * math.log(len(selected)), statistics.max() / 2)
        if not added.any() or _SAMPLES_PER_VARIABLE * (selected | added).sum() > len(target):
            break
        selected |= added
        terms += [linear[added], square[added & ~nominal]]
        features = np.concatenate(terms).T
        residuals = target - features @ fit_linear(features, target, ridge=_RIDGE)
    return selected, float(residuals @ residuals)


def _normalize_rows(rows: lem.Floats) -> lem.Floats:
    """Return `rows` with mean 0 and norm 1. Constant rows become 0."""
    return standardize(rows) / math.sqrt(rows.shape[-1])
