"""Acquisition functions for Gaussian predictions, as logarithms. Objectives are minimized."""

import math

import numpy as np
from scipy.special import log_ndtr, ndtr

from lem_models.arrays import Floats

_MIN_Z_SCORE = -20


def compute_log_expected_improvement(means: Floats, deviations: Floats, incumbent: float) -> Floats:
    """Return log E[max(incumbent - value, 0)]. Below a z-score of -20, near underflow, it is continued linearly."""
    z = (incumbent - means) / deviations
    clipped = np.maximum(z, _MIN_Z_SCORE)
    improvement = deviations * (np.exp(-(clipped**2) / 2) / math.sqrt(2 * math.pi) + clipped * ndtr(clipped))
    log_improvement: Floats = np.log(improvement + 1e-300) + z - clipped
    return log_improvement


def compute_log_feasibility(means: Floats, deviations: Floats) -> Floats:
    """Return the log probability that all independent constraints (columns) are at most 0, for each row."""
    log_probabilities: Floats = log_ndtr(-means / deviations).sum(axis=1)
    return log_probabilities
