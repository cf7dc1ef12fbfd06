"""Integer encoding of an attribute for the tree, and decoding of splits into a condition."""

import math

import numpy as np

import lem_framework as lem
from lem_framework.language import Among, Condition, Expression, Range, Variable


class EncodedColumn:
    """`codes` are small integers, which the tree's 32-bit floats represent exactly. An absent value is -1."""

    def __init__(self, attribute: Expression, values: lem.Floats, positive: lem.Mask, cuts: lem.Floats | None) -> None:
        self._attribute, self._values, self._cuts = attribute, values, cuts
        self._domain = attribute.domain if isinstance(attribute, Variable) else None
        codes = np.unique(values, return_inverse=True)[1]
        if isinstance(self._domain, lem.Nominal):
            # With labels sorted by their fraction of positive examples, the optimal split is a threshold.
            codes = (np.bincount(codes, positive) / np.bincount(codes)).argsort(kind="stable").argsort()[codes]
        elif cuts is not None:
            codes = cuts.searchsorted(values, "left") + cuts.searchsorted(values, "right")
        self.codes = np.where(np.isnan(values), -1, codes)

    def build_condition(self, included_rows: lem.Rows, excluded_rows: lem.Rows, generality: float) -> Condition:
        """Return a condition that covers `included_rows` and none of `excluded_rows`, which splits have separated."""
        included, excluded = self._values[included_rows], self._values[excluded_rows]
        if isinstance(self._domain, lem.Nominal):
            return Among(self._attribute.variables[0], frozenset(included.astype(int).tolist()))
        low, high = float(included.min()), float(included.max())
        below, above = excluded[excluded < low].max(initial=-math.inf), excluded[excluded > high].min(initial=math.inf)
        if generality == 0 or (math.isinf(below) and math.isinf(above)):
            return Range(self._attribute, low, high)
        (low, low_open), (high, high_open) = (
            self._compute_bound(low, below, generality),
            self._compute_bound(high, above, generality),
        )
        return Range(self._attribute, low, high, low_open, high_open)

    def _compute_bound(self, last_included: float, first_excluded: float, generality: float) -> tuple[float, bool]:
        """Return the bound of a range between `last_included` and `first_excluded`, and whether it is open."""
        if math.isinf(first_excluded):
            return float(first_excluded), False
        bound = last_included + generality * (first_excluded - last_included)
        if self._cuts is not None:
            cuts = self._cuts[
                (min(last_included, first_excluded) <= self._cuts) & (self._cuts <= max(last_included, first_excluded))
            ]
            bound = cuts[np.abs(cuts - bound).argmin()]
        elif self._domain and (step := self._domain.step):
            bound = last_included + math.trunc((bound - last_included) / step) * step
        bound = min(max(bound, min(last_included, first_excluded)), max(last_included, first_excluded))
        return float(bound), bool(bound == first_excluded)
