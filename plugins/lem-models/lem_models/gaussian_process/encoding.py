"""Encoding of mixed variables in the unit cube as numeric features."""

import math

import numpy as np

from lem_models.arrays import Floats, Mask

CODE_SCALE = 0.3  # About the standard deviation of an ordered variable.
MAX_ONE_HOT_LEVELS = 16


class FeatureEncoder:
    """Keeps the ordered variables, and appends a code for each nominal one: one-hot, or random signs for many labels.

    `level_counts` is infinite for a continuous variable. Level `k` of `n` is the interval from `k / n` to
    `(k + 1) / n`. Variables with one level are dropped.
    """

    def __init__(self, level_counts: Floats, nominal: Mask, rng: np.random.Generator) -> None:
        self._ordered = np.flatnonzero((level_counts > 1) & ~nominal)
        self._codes = {column: _build_codes(int(level_counts[column]), rng) for column in np.flatnonzero(nominal)}
        self.ordered_count, self.variable_count = len(self._ordered), len(self._ordered) + len(self._codes)
        widths = np.array([1] * self.ordered_count + [codes.shape[1] for codes in self._codes.values()], dtype=int)
        self.feature_variables = np.repeat(np.arange(self.variable_count), widths)
        """The variable of each feature, numbering the ordered variables first."""
        self.code_offsets = np.cumsum(widths[self.ordered_count :]) - widths[self.ordered_count :]
        """The index of each nominal variable's first feature among the code features."""
        self._discrete = np.flatnonzero(~nominal & (level_counts > 2) & (level_counts <= MAX_ONE_HOT_LEVELS))
        self._level_counts = level_counts[self._discrete]
        self._level_offsets = np.cumsum(self._level_counts) - self._level_counts

    def encode(self, points: Floats) -> Floats:
        encoded = (codes[(points[:, column] * len(codes)).astype(int)] for column, codes in self._codes.items())
        return np.concatenate([points[:, self._ordered], *encoded], axis=1)

    def encode_levels(self, points: Floats) -> Floats:
        """Return the one-hot encoding of the ordered variables that have few levels."""
        one_hot = np.zeros((len(points), int(self._level_counts.sum())))
        columns = (points[:, self._discrete] * self._level_counts + self._level_offsets).astype(int)
        one_hot[np.arange(len(points))[:, None], columns] = 1
        return one_hot


def _build_codes(level_count: int, rng: np.random.Generator) -> Floats:
    if level_count <= MAX_ONE_HOT_LEVELS:
        return np.eye(level_count) * CODE_SCALE
    signs = np.where(rng.random((level_count, MAX_ONE_HOT_LEVELS)) < 0.5, -1, 1)
    return signs * CODE_SCALE / math.sqrt(MAX_ONE_HOT_LEVELS)
