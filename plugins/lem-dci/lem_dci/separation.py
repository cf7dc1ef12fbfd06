"""Quality by class separation: the information gain of one range on an attribute, beyond that of its operands."""

import numpy as np
from lem_models.transforms import standardize

import lem_framework as lem
from lem_dci.attributes import AttributeTable
from lem_dci.quality import TINY, compute_interaction_statistics


class SeparationMeasure:
    """The `QualityMeasure` for a binary `target`, which is 1 for the positive class and 0 for the negative."""

    def __init__(self, table: AttributeTable, target: lem.Floats) -> None:
        self.table, self.target, self.residuals = table, target, target - target.mean()
        self._values = table.encode_values(target)
        self._entropy = float(_compute_entropy(target.sum(), len(target)))
        self._gains = self._compute_information_gains(self._values)

    @staticmethod
    def compute_relevance(table: AttributeTable, target: lem.Floats) -> lem.Floats:
        return SeparationMeasure(table, target)._gains

    def score_pairs(self) -> lem.Floats:
        main_effects = 2 * (self._gains[:, None] + self._gains)
        return main_effects + compute_interaction_statistics(standardize(self._values), self.residuals)

    def score_candidates(self, candidates: AttributeTable) -> tuple[lem.Floats, lem.Floats]:
        gains = self._compute_information_gains(candidates.values)
        baselines = (self._find_nested_attributes(candidates) * self._gains).max(axis=1)
        return 2 * (gains - baselines), (gains - baselines) / np.maximum(self._entropy - baselines, TINY)

    def select_replacement(self, row: int, candidates: AttributeTable) -> int:
        return int(self._compute_information_gains(candidates.values).argmax())

    def compute_removal_statistics(self, first_row: int) -> lem.Floats:
        is_nested = self._find_nested_attributes(self.table) & ~np.eye(len(self.table), dtype=bool)
        statistics: lem.Floats = 2 * (self._gains - (is_nested * self._gains).max(axis=1))
        return statistics[first_row:]

    def _find_nested_attributes(self, candidates: AttributeTable) -> lem.Mask:
        """Return, for each candidate, the current attributes whose variables are a subset or superset of its own."""
        smaller_counts = np.minimum(candidates.variable_counts[:, None], self.table.variable_counts)
        is_nested: lem.Mask = candidates.count_shared_variables(self.table) == smaller_counts
        return is_nested

    def _compute_information_gains(self, values: lem.Floats) -> lem.Floats:
        """Return each row's gain, in nats summed over the sample, for the range that maximizes Kuiper's statistic."""
        count, positive_count = len(self.target), self.target.sum()
        order = values.argsort(axis=1)
        sorted_values = np.take_along_axis(values, order, axis=1)
        cumulative_positives = self.target[order].cumsum(axis=1)
        deviations = cumulative_positives - np.arange(1, count + 1) * positive_count / count
        # A range cannot end between tied values or at a missing value.
        deviations[:, :-1][(sorted_values[:, 1:] == sorted_values[:, :-1]) | np.isnan(sorted_values[:, :-1])] = np.nan
        endpoints = np.sort([np.nanargmin(deviations, axis=1), np.nanargmax(deviations, axis=1)], axis=0)
        inside_count = np.diff(endpoints, axis=0)[0]
        inside_positives = np.diff(cumulative_positives[np.arange(len(values)), endpoints], axis=0)[0]
        outside_entropy = _compute_entropy(positive_count - inside_positives, count - inside_count)
        return self._entropy - _compute_entropy(inside_positives, inside_count) - outside_entropy


def _compute_entropy(positive_count: lem.Floats | float, count: lem.Rows | int) -> lem.Floats:
    """Return the binary entropy in nats, multiplied by `count`."""
    total, positive, negative = (n * np.log(np.maximum(n, 1)) for n in (count, positive_count, count - positive_count))
    entropy: lem.Floats = total - positive - negative
    return entropy
