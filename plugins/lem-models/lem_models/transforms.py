"""Output transforms, which keep a few extreme values from dominating a fit."""

import numpy as np

from lem_models.arrays import Floats, compute_squared_norms

_MIN_LOG_ARGUMENT = 1e-10


def standardize(values: Floats) -> Floats:
    """Return `values` with mean 0 and variance 1 along the last axis. NaNs and constant rows become 0."""
    present = ~np.isnan(values)
    values = np.where(present, values, 0.0)
    values /= np.abs(values).max(axis=-1, keepdims=True) + 1e-300  # Keeps the squares finite.
    values -= values.sum(axis=-1, keepdims=True) / np.maximum(present.sum(axis=-1, keepdims=True), 1)
    values *= present
    deviations = np.sqrt(compute_squared_norms(values) / values.shape[-1])
    return values / np.where(deviations > 1e-13, deviations, np.inf)[..., None]


def compute_half_excess(values: Floats) -> Floats:
    """Return `(values - values.min()) / 2`, which cannot overflow."""
    excess: Floats = values / 2 - values.min() / 2
    return excess


def compute_relative_error_weights(excess: Floats, scale: float) -> Floats:
    """Return regression weights that measure errors relative to `scale + excess`, so that the lowest values dominate.

    A `scale` of 0 is replaced by the largest excess, or by 1 if that is 0 too.
    """
    scale = scale or excess.max() or 1.0
    return scale / (scale + excess)


def apply_asinh_transform(values: Floats, scale: Floats | float) -> Floats:
    """Return `scale * asinh(values / scale)`: sign-preserving, linear below `scale` and logarithmic above it."""
    return scale * np.arcsinh(values / scale)


def compute_asinh_log_jacobian(values: Floats, scale: Floats | float) -> Floats:
    """Return the log of the derivative of `apply_asinh_transform`, which makes likelihoods comparable across scales."""
    return -np.log(np.hypot(1, values / scale))


def compute_normal_scores(values: Floats) -> Floats:
    """Return the standard normal quantile of each value's mid-rank. Ties get equal scores."""
    from scipy.special import ndtri  # Deferred: SciPy is slow to import.

    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    scores: Floats = ndtri((counts.cumsum() - counts / 2)[inverse] / len(values))
    return scores


def apply_log_warp(values: Floats, rates: Floats) -> Floats:
    """Return `log(1 + rates * values) / rates`, which has slope 1 at 0, and is `values` where a rate is 0.

    Near the pole and beyond it, the function continues along its tangent.
    """
    products = rates * values
    clipped = np.maximum(products, _MIN_LOG_ARGUMENT - 1)
    logarithms = np.log1p(clipped) + (products - clipped) / _MIN_LOG_ARGUMENT
    return np.where(rates == 0, values, logarithms / np.where(rates == 0, 1, rates))


def compute_log_warp_slopes(values: Floats, rates: Floats) -> Floats:
    """Return the derivative of `apply_log_warp`."""
    return 1 / np.maximum(1 + rates * values, _MIN_LOG_ARGUMENT)


def apply_exp_warp(values: Floats, rates: Floats) -> Floats:
    """Invert `apply_log_warp`."""
    return np.where(rates == 0, values, np.expm1(np.minimum(rates * values, 100)) / np.where(rates == 0, 1, rates))
