"""The constant to add to an output so that its logarithm is linear, as for a power law minus a limit."""

import numpy as np

from lem_models.arrays import Floats

_MIN_DEGREES_OF_FREEDOM = 2
_LOG_GAPS = np.linspace(-9, 3, 7)  # Between the pole and the nearest output, relative to a typical output's distance.
_REFINEMENTS = 7


@np.errstate(all="ignore")
def fit_log_warp_rates(offsets: Floats, outputs: Floats) -> Floats:
    """Return each output's rate for `apply_log_warp` of highest profile likelihood under a locally weighted plane.

    `offsets` are measured from the center of interest. A rate is 0 if there are too few rows, or no valid one.
    """
    count, width = outputs.shape
    if count < offsets.shape[1] + 1 + _MIN_DEGREES_OF_FREEDOM:
        return np.zeros(width)
    distances = np.square(offsets).sum(axis=1)
    weights = 1 / (distances + np.median(distances) + 1e-100)
    basis = np.linalg.qr(np.column_stack([np.ones(count), offsets]) * weights[:, None])[0]
    signed = np.vstack([outputs.T, -outputs.T])  # The pole may lie on either side.
    floors = np.minimum(signed.min(axis=1), 0)
    excess = signed - floors[:, None]
    typical, indices = np.median(excess, axis=1), np.arange(2 * width)
    log_gaps, spacing = np.tile(_LOG_GAPS, (2 * width, 1)), _LOG_GAPS[1] - _LOG_GAPS[0]
    for _ in range(_REFINEMENTS):
        logarithms = np.log(excess[:, None] + (typical[:, None] * np.exp(log_gaps))[..., None])
        residuals = (weighted := logarithms * weights) - weighted @ basis @ basis.T
        losses = count / 2 * np.log(np.square(residuals).sum(axis=-1) + 1e-300) + logarithms.sum(axis=-1)
        losses[~np.isfinite(losses)] = np.inf
        best, spacing = losses.argmin(axis=1), spacing / 2
        best_gaps = log_gaps[indices, best]
        log_gaps = best_gaps[:, None] + spacing * np.array([0, -1, 1])
    rates = np.repeat([1, -1], width) / (typical * np.exp(best_gaps) - floors)
    losses = losses[indices, best].reshape(2, width)
    is_valid = np.isfinite(losses.min(axis=0)) & (np.ptp(outputs, axis=0) > 0)
    return np.where(is_valid, np.choose(losses.argmin(axis=0), rates.reshape(2, width)), 0)
