"""Quality by regression: the variance of the objective that an attribute explains beyond the current attributes.

The model is additive, with a linear and a quadratic term for each attribute. A separable objective therefore leaves
no residual for `a + b` to explain, while a valley along `a + b = 3` leaves a large one.
"""

import numpy as np

import lem_framework as lem
from lem_dci.attributes import AttributeTable
from lem_dci.quality import TINY, compute_interaction_statistics
from lem_dci.terms import (
    build_quadratic_terms,
    build_weighted_target,
    compute_sample_weights,
    normalize_rows,
    orthonormalize_terms,
    weight_and_centre,
)

_RIDGE = 1e-9  # The linear term of a sum is collinear with those of its operands.
_RESCORED_PAIR_COUNT = 96
_TIE_RELATIVE_TOLERANCE = 0.05  # Two fits tie if they differ by this fraction of the residual sum of squares,
_TIE_CHI_SQUARED = 6.0  # plus this much chi-squared.
_NOISE_FLOOR = 1e-3  # Residuals below this fraction of the target's standard deviation may be ridge bias.


class FitMeasure:
    """The `QualityMeasure` of a weighted least-squares fit to the objective's values."""

    def __init__(self, table: AttributeTable, target: lem.Floats) -> None:
        self.table, self._sample_count = table, len(target)
        self._weights = compute_sample_weights(target)
        self.target = build_weighted_target(target, self._weights)
        self._terms = self._build_terms(table)
        self._basis = self._terms.reshape(-1, self._sample_count)
        gram = self._basis @ self._basis.T
        self._inverse_gram = np.linalg.inv(gram + _RIDGE * self._sample_count * np.eye(len(gram)))
        coefficients = self._inverse_gram @ (self._basis @ self.target)
        self._coefficients = coefficients.reshape(2, -1)
        self.residuals = self.target - coefficients @ self._basis
        self._effects = (self._terms * self._coefficients[:, :, None]).sum(axis=0)
        self._dual_basis = self._inverse_gram @ self._basis
        self._leverage_complements = 1 - np.vecdot(self._dual_basis.T, self._basis.T)
        self._degrees_of_freedom = max(self._leverage_complements.sum(), 1)

    @staticmethod
    def compute_relevance(table: AttributeTable, target: lem.Floats) -> lem.Floats:
        target = build_weighted_target(target, weights := compute_sample_weights(target))
        explained: lem.Floats = ((build_quadratic_terms(table.encode_values(target), weights) @ target) ** 2).sum(
            axis=0
        )
        return explained

    def score_pairs(self) -> lem.Floats:
        """Test the product of each pair for correlation with the residuals."""
        linear, weights = self._terms[0], self._weights
        scores = np.triu(compute_interaction_statistics(linear, self.residuals / weights), 1)
        # This underestimates a product that is nearly collinear with the basis, so the top pairs are rescored exactly.
        left, right = np.triu_indices(len(linear), 1)
        top = np.argsort(-scores[left, right], kind="stable")[:_RESCORED_PAIR_COUNT]
        left, right = left[top], right[top]
        products = weight_and_centre(linear[left] * linear[right] / weights**2, weights)
        products = normalize_rows(self._residualize_terms(products))
        scores[left, right] = (products @ self.residuals) ** 2 / (products**2 @ self.residuals**2 + TINY)
        return scores

    def score_candidates(self, candidates: AttributeTable) -> tuple[lem.Floats, lem.Floats]:
        linear, square = orthonormalize_terms(self._residualize_terms(self._build_terms(candidates)))
        slope, curvature = linear @ self.residuals, square @ self.residuals
        # Wald statistics with White's HC3 variance: the squared leave-one-out residuals after adding the candidate.
        residuals = self.residuals - slope[:, None] * linear - curvature[:, None] * square
        linear, square = linear**2, square**2
        variances = (residuals**2 + _NOISE_FLOOR**2) / np.maximum(
            self._leverage_complements - linear - square, 1e-3
        ) ** 2
        statistics = slope**2 / (np.vecdot(linear, variances) + TINY)
        statistics += curvature**2 / (np.vecdot(square, variances) + TINY)

        operand_effects = (candidates.count_shared_variables(self.table) == self.table.variable_counts) @ self._effects
        explained = slope**2 + curvature**2
        return statistics, explained / (explained + np.vecdot(operand_effects, operand_effects) + TINY)

    def select_replacement(self, row: int, candidates: AttributeTable) -> int:
        """Break ties in fit by the variance that a candidate explains alone, which prefers `a + b` to `a - b`."""
        terms = self._build_terms(candidates)
        # The attribute's terms orthogonal to all others: the inverse of a Schur complement is a block of the inverse.
        rows = [row, row + len(self.table)]
        partial = np.linalg.solve(self._inverse_gram[np.ix_(rows, rows)], self._dual_basis[rows])
        partial = orthonormalize_terms(partial[:, None])[:, 0]
        residuals = self.residuals + (partial @ self.target) @ partial
        new_terms = orthonormalize_terms(self._residualize_terms(terms) + (terms @ partial.T) @ partial)
        gains = ((new_terms @ residuals) ** 2).sum(axis=0)
        unexplained = residuals @ residuals - gains.max() + self._sample_count * _NOISE_FLOOR**2
        tolerance = unexplained * (_TIE_RELATIVE_TOLERANCE + _TIE_CHI_SQUARED / self._degrees_of_freedom)
        is_operand = candidates.count_shared_variables(self.table)[0] == self.table.variable_counts
        marginal_gains = ((terms @ (is_operand @ self._effects + self.residuals)) ** 2).sum(axis=0)
        return int(np.where(gains >= gains.max() - tolerance, marginal_gains, -1).argmax())

    def compute_removal_statistics(self, first_row: int) -> lem.Floats:
        rows = np.arange(first_row, len(self.table))[:, None] + np.array([0, len(self.table)])
        covariances = self._inverse_gram[rows[:, :, None], rows[:, None, :]]
        coefficients = self._coefficients.T[first_row:]
        explained = np.vecdot(coefficients, np.linalg.solve(covariances, coefficients[:, :, None])[:, :, 0])
        variance = self.residuals @ self.residuals / self._degrees_of_freedom + _NOISE_FLOOR**2
        statistics: lem.Floats = explained / variance
        return statistics

    def _build_terms(self, table: AttributeTable) -> lem.Floats:
        return build_quadratic_terms(table.encode_values(self.target), self._weights)

    def _residualize_terms(self, terms: lem.Floats) -> lem.Floats:
        """Subtract the projection of `terms` onto the current basis."""
        rows = terms.reshape(-1, self._sample_count)
        return terms - ((rows @ self._basis.T) @ self._dual_basis).reshape(terms.shape)
