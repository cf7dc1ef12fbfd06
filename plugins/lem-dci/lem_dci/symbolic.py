"""Count and equality attributes, for variables that have labels in common."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from lem_models.transforms import standardize

import lem_framework as lem
from lem_dci.attributes import AttributeTable
from lem_framework.language import Among, Count, Equal, Expression, Variable

_MAX_LABELS = 32
_MAX_PAIRS = 16
_MIN_Z_SCORE = 2.5

Indicators = list[tuple[Variable, int, lem.Mask]]
"""For one label: each variable that has it, its level in that variable, and the designs that take it."""


def generate_symbolic_candidates(
    table: AttributeTable, target: lem.Floats, residuals: lem.Floats, groups: Sequence[frozenset[int]]
) -> list[Expression]:
    """Return counts of each shared label, and the equalities most correlated with `residuals`."""
    by_label: dict[str, Indicators] = defaultdict(list)
    for attribute, values in zip(table.attributes, table.values, strict=True):
        if isinstance(attribute, Variable) and isinstance(attribute.domain, lem.Nominal | lem.Ordinal):
            for level in np.unique(values[~np.isnan(values)]).astype(int).tolist():
                by_label[repr(attribute.domain.values[level])].append((attribute, level, values == level))
    shared = sorted((entry for entry in by_label.values() if len(entry) > 1), key=len, reverse=True)[:_MAX_LABELS]
    counts = [count for indicators in shared for count in _generate_counts(indicators, target, groups)]
    return list(dict.fromkeys([*_generate_equalities(shared, residuals), *counts])) if shared else []


def _generate_counts(indicators: Indicators, target: lem.Floats, groups: Sequence[frozenset[int]]) -> list[Expression]:
    """Count one label over all variables, those positively or negatively correlated with `target`, and each group."""
    conditions = [Among(variable, frozenset({level})) for variable, level, _ in indicators]
    z_scores = standardize(np.array([mask for *_, mask in indicators], dtype=float)) @ standardize(target)
    z_scores /= np.sqrt(len(target))
    advised = [np.array([variable.column in group for variable, *_ in indicators]) for group in groups]
    subsets = [np.ones(len(indicators), dtype=bool), z_scores > _MIN_Z_SCORE, z_scores < -_MIN_Z_SCORE, *advised]
    return [Count(tuple(conditions[i] for i in np.flatnonzero(subset))) for subset in subsets if subset.sum() > 1]


def _generate_equalities(shared: list[Indicators], residuals: lem.Floats) -> list[Expression]:
    variables = sorted({variable for entry in shared for variable, *_ in entry}, key=lambda variable: variable.column)
    indices = {variable: index for index, variable in enumerate(variables)}
    residual_sums, match_counts = np.zeros((2, len(variables), len(variables)))
    for indicators in shared:
        rows = [indices[variable] for variable, *_ in indicators]
        masks = np.array([mask for *_, mask in indicators], dtype=float)
        residual_sums[np.ix_(rows, rows)] += (masks * residuals) @ masks.T
        match_counts[np.ix_(rows, rows)] += masks @ masks.T
    variances = match_counts * (len(residuals) - match_counts)
    scores = np.triu(residual_sums**2 / np.where(variances, variances, np.inf), 1)
    left, right = np.unravel_index(np.argsort(-scores, axis=None, kind="stable")[:_MAX_PAIRS], scores.shape)
    return [Equal((variables[i], variables[j])) for i, j in zip(left, right, strict=True) if scores[i, j]]
