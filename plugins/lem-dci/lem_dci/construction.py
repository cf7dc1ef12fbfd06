"""Greedy search for new attributes: Figure 2 of Wojtusiak (2008), with the highest-scoring operand pairs first."""

import itertools
import math
from collections.abc import Iterable, Sequence

import attrs
import numpy as np

import lem_framework as lem
from lem_dci.advice import Advice
from lem_dci.attributes import AttributeTable, compute_depth, generate_variants, get_columns, is_numeric
from lem_dci.functions import apply_function
from lem_dci.quality import QualityMeasure
from lem_dci.symbolic import generate_symbolic_candidates
from lem_framework.language import Expression

_MAX_OPERANDS = 128
_SAMPLES_PER_OPERAND = 4
_PAIRS_PER_ROUND = 32
_MAX_REFINED_ATTRIBUTES = 8
_MIN_PAIR_SCORE = 3.0
_MIN_RETENTION_STATISTIC = 8.0
_DEPTH_PENALTY = 5.0  # Chi-squared per level of depth, in addition to the multiple-testing threshold.


@attrs.frozen(eq=False)
class AttributeConstructor:
    operators: Sequence[str]
    functions: Sequence[str]
    min_quality: float
    max_depth: int
    max_attributes: int
    advice: Advice
    rng: np.random.Generator

    def revise_attributes(
        self,
        previous: Sequence[Expression],
        variables: Sequence[Expression],
        points: lem.Points,
        target: lem.Floats,
        measure_type: type[QualityMeasure],
    ) -> list[Expression]:
        """Return the attributes of `previous` that are still significant for `target`, and new ones, best first."""
        operands = self.select_operands(AttributeTable.from_points(variables, points), previous, target, measure_type)

        def fit_measure(attributes: Sequence[Expression]) -> QualityMeasure:
            return measure_type(operands + AttributeTable.from_points(attributes, points), target)

        def refine_and_fit(
            attributes: list[Expression], rows: Iterable[int]
        ) -> tuple[list[Expression], QualityMeasure]:
            measure = fit_measure(attributes)
            refined = self._refine_attributes(attributes, rows, measure, points)
            return refined, measure if refined == attributes else fit_measure(refined)

        current, measure = refine_and_fit(list(previous), self.rng.permutation(len(previous))[:_MAX_REFINED_ATTRIBUTES])
        # Round -1 tries only the advice. One extra round admits candidates that overlapped with an accepted one.
        for round_index in range(-1 if self.advice else 0, self.max_depth + 1):
            if round_index < 0:
                candidates = self._generate_advised_candidates(measure, points)
                test_count = len(candidates)
            else:
                candidates = self._generate_candidates(measure, points)
                test_count = len(candidates) + len(variables) ** 2 // 2
            if accepted := self._select_candidates(candidates, current, measure, test_count):
                nested_rows = [row for row, attribute in enumerate(current) if compute_depth(attribute) > 1]
                rows = [*nested_rows[-_MAX_REFINED_ATTRIBUTES:], *range(len(current), len(current + accepted))]
                current, measure = refine_and_fit(current + accepted, rows)
            elif round_index >= 0:
                break
        while True:  # Backward elimination.
            statistics = measure.compute_removal_statistics(len(operands))
            if len(retained := _remove_insignificant(current, statistics)) == len(current):
                return [current[row] for row in np.argsort(-statistics, kind="stable")[: self.max_attributes]]
            measure = fit_measure(current := retained)

    def select_operands(
        self,
        variables: AttributeTable,
        attributes: Sequence[Expression],
        target: lem.Floats,
        measure_type: type[QualityMeasure],
    ) -> AttributeTable:
        """Return as many variables as the sample size supports: those advised or in use, then the most relevant."""
        limit = min(_MAX_OPERANDS, max(len(target) // _SAMPLES_PER_OPERAND, 2))
        if len(variables) <= limit:
            return variables
        required_columns = self.advice.columns.union(*map(get_columns, attributes))
        is_required = np.array([columns <= required_columns for columns in variables.columns])
        order = np.lexsort((-measure_type.compute_relevance(variables, target), ~is_required))
        return variables.take_rows(np.sort(order[: max(is_required.sum() + 2, limit)]))

    def _generate_advised_candidates(self, measure: QualityMeasure, points: lem.Points) -> AttributeTable:
        table, candidates = measure.table, AttributeTable.from_points(self.advice.expressions, points)
        for group in self.advice.groups:
            rows = [row for row, columns in enumerate(table.columns) if columns <= group]
            pairs = (pair for pair in itertools.combinations(rows, 2) if self._can_combine(table, *pair))
            candidates += table.combine_pairs(list(itertools.islice(pairs, 2 * _PAIRS_PER_ROUND)), self.operators)
        return candidates

    def _generate_candidates(self, measure: QualityMeasure, points: lem.Points) -> AttributeTable:
        table, scores = measure.table, np.triu(measure.score_pairs(), 1)
        left_rows, right_rows = np.nonzero(scores >= _MIN_PAIR_SCORE)
        order = np.argsort(-scores[left_rows, right_rows], kind="stable")
        ranked_pairs = zip(left_rows[order].tolist(), right_rows[order].tolist(), strict=True)
        valid_pairs = (pair for pair in ranked_pairs if self._can_combine(table, *pair))
        combined = table.combine_pairs(list(itertools.islice(valid_pairs, _PAIRS_PER_ROUND)), self.operators)
        calls: list[Expression] = [
            apply_function(function, attribute)
            for attribute in table.attributes
            for function in self.functions
            if self._is_operand(attribute)
        ]
        symbolic = generate_symbolic_candidates(table, measure.target, measure.residuals, self.advice.groups)
        return combined + AttributeTable.from_points(calls + symbolic, points)

    def _refine_attributes(
        self, attributes: list[Expression], rows: Iterable[int], measure: QualityMeasure, points: lem.Points
    ) -> list[Expression]:
        """Return `attributes` with each of `rows` replaced by its best variant, given the other attributes."""
        refined, offset = list(attributes), len(measure.table) - len(attributes)
        for row in rows:
            if is_numeric(attribute := attributes[row]) and attribute not in self.advice.expressions:
                variants = generate_variants(attribute, self.operators, self.functions)
                allowed = (variant for variant in variants if compute_depth(variant) <= self.max_depth)
                candidates = AttributeTable.from_points([attribute, *allowed], points)
                refined[row] = candidates.attributes[measure.select_replacement(offset + row, candidates)]
        return list(dict.fromkeys(refined))

    def _is_operand(self, attribute: Expression) -> bool:
        return is_numeric(attribute) and compute_depth(attribute) < self.max_depth

    def _can_combine(self, table: AttributeTable, left: int, right: int) -> bool:
        """Require operands with disjoint variables, so that each variable can be solved for: the paper's form (3)."""
        disjoint = table.columns[left].isdisjoint(table.columns[right])
        return disjoint and self._is_operand(table.attributes[left]) and self._is_operand(table.attributes[right])

    def _select_candidates(
        self, candidates: AttributeTable, current: list[Expression], measure: QualityMeasure, test_count: int
    ) -> list[Expression]:
        """Return the best significant candidates with disjoint variables; overlapping ones may be confounded."""
        if not len(candidates):
            return []
        statistics, qualities = measure.score_candidates(candidates)
        statistics = statistics - _DEPTH_PENALTY * np.maximum([*map(compute_depth, candidates.attributes)], 1)
        passed = (statistics >= 2 * math.log(test_count)) & (qualities >= self.min_quality)
        accepted, used_columns = [], set[int]()
        for row in np.argsort(-statistics, kind="stable").tolist():
            attribute, columns = candidates.attributes[row], candidates.columns[row]
            if passed[row] and used_columns.isdisjoint(columns) and attribute not in current:
                accepted.append(attribute)
                used_columns |= columns
        return accepted


def _remove_insignificant(attributes: list[Expression], statistics: lem.Floats) -> list[Expression]:
    """Remove the insignificant attributes, but only one of any two that share a variable: they may be collinear."""
    removed_rows, removed_columns = set(), set[int]()
    insignificant_count = np.count_nonzero(statistics < _MIN_RETENTION_STATISTIC)
    for row in np.argsort(statistics, kind="stable")[:insignificant_count].tolist():
        if removed_columns.isdisjoint(columns := get_columns(attributes[row])):
            removed_rows.add(row)
            removed_columns |= columns
    return [attribute for row, attribute in enumerate(attributes) if row not in removed_rows]
