"""The interface of the attribute quality measures, and the statistic that both use."""

from typing import Protocol

import lem_framework as lem
from lem_dci.attributes import AttributeTable

TINY = 1e-300


class QualityMeasure(Protocol):
    """A model of `target` in terms of the current attributes, `table`, which scores changes to them."""

    table: AttributeTable
    target: lem.Floats
    residuals: lem.Floats

    def __init__(self, table: AttributeTable, target: lem.Floats) -> None: ...

    @staticmethod
    def compute_relevance(table: AttributeTable, target: lem.Floats) -> lem.Floats:
        """Return a univariate score for each attribute."""

    def score_pairs(self) -> lem.Floats:
        """Return a matrix with a cheap estimate of the test statistic for combining each pair of current attributes."""

    def score_candidates(self, candidates: AttributeTable) -> tuple[lem.Floats, lem.Floats]:
        """Return each candidate's test statistic, about chi-squared under the null, and its quality from 0 to 1."""

    def select_replacement(self, row: int, candidates: AttributeTable) -> int:
        """Return the index of the best replacement for the attribute at `row`. Candidate 0 is that attribute."""

    def compute_removal_statistics(self, first_row: int) -> lem.Floats:
        """Return the test statistic of each current attribute from `first_row` on, given all the others."""


def compute_interaction_statistics(features: lem.Floats, residuals: lem.Floats) -> lem.Floats:
    """Return the score test statistic for the product of each pair of standardized rows, against `residuals`."""
    products = features * residuals
    statistics: lem.Floats = (products @ features.T) ** 2 / (products**2 @ (features**2).T + TINY)
    return statistics
