"""Ordinal encoding of the training examples."""

import numpy as np

import lem_framework as lem
from lem_framework.language import Expression, Variable


class ExampleTable:
    """A row for each attribute and a column for each example, the positive ones first. NaN is a missing value.

    `codes` equals `values` except for two kinds of attribute. For a discretized one, code 2i + 1 is cut point i, and
    2i is the interval below it. For a nominal one, the code ranks the labels by their fraction of positive examples,
    so that one threshold represents an internal disjunction.
    """

    def __init__(self, examples: lem.Examples) -> None:
        representation = examples.representation
        self.attributes = representation.attributes
        self.positive_count = len(examples.positive)
        self.values = representation.table(np.concatenate([examples.positive, examples.negative])).T
        self.codes = self.values.copy()
        self.nominal_rows = {row for row, attribute in enumerate(self.attributes) if _is_nominal(attribute)}
        self.cuts: dict[int, lem.Floats] = {}
        for row in self.nominal_rows:
            self._encode_labels(row)
        for row, attribute in enumerate(self.attributes if representation.cuts else ()):
            if attribute in representation.cuts and row not in self.nominal_rows:
                self._encode_intervals(row, representation.cuts[attribute])

    def sort_rows_by_contrast(self) -> lem.Rows:
        """Return the rows by descending distance between the normalized class means, which breaks ties among rules."""
        low, high = np.fmin.reduce(self.codes, axis=1), np.fmax.reduce(self.codes, axis=1)
        with np.errstate(all="ignore"):
            normalized = (self.codes - low[:, None]) / (high - low)[:, None]
        normalized[np.isnan(normalized)] = 0.5
        weights = np.full(normalized.shape[1], -1 / max(normalized.shape[1] - self.positive_count, 1))
        weights[: self.positive_count] = 1 / self.positive_count
        return np.argsort(-np.abs(normalized @ weights), kind="stable")

    def _encode_labels(self, row: int) -> None:
        present = np.flatnonzero(~np.isnan(self.values[row]))
        levels = self.values[row, present].astype(np.intp)
        positive_rates = (np.bincount(levels, weights=present < self.positive_count) + 0.5) / (np.bincount(levels) + 1)
        self.codes[row, present] = positive_rates.argsort(kind="stable").argsort()[levels]

    def _encode_intervals(self, row: int, cuts: lem.Floats) -> None:
        values = self.values[row]
        codes = cuts.searchsorted(values, "left") + cuts.searchsorted(values, "right")
        self.codes[row] = np.where(np.isnan(values), np.nan, codes)
        self.cuts[row] = cuts


def _is_nominal(attribute: Expression) -> bool:
    return isinstance(attribute, Variable) and isinstance(attribute.domain, lem.Nominal)
