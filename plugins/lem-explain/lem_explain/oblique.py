"""Constructs weighted sums of variables for oblique boundaries, by stepwise logistic regression."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from lem_models.classifiers.logistic import LogisticRegression

from lem_explain.rounding import DIGIT_COST
from lem_explain.scoring import RuleScorer
from lem_framework import Floats, Mask
from lem_framework.language import Call, Expression, Label, Sum, Variable
from lem_framework.language.domains import CategoricalDomain, Ordinal
from lem_framework.language.symbolic import has_numeric_labels

_MAX_TERMS = 6
_MAX_DIGITS = 4
_MIN_STATISTIC = 2.0  # Of the score test for a further term.


def generate_sums(
    scorer: RuleScorer, context: Mask, initial: Sequence[Variable], variables: Sequence[Variable]
) -> Iterator[Expression]:
    """Yield sums that separate the classes within `context`: of the `initial` variables, then of one more each time."""
    numeric = [term for variable in variables if (term := _build_term(variable)) is not None]
    columns, best_score = {term: term.evaluate(scorer.points) for term in numeric}, -np.inf
    for terms, slopes in generate_slopes(scorer, context, columns, list(map(_build_term, initial)), _MAX_TERMS):
        score, total = _round_sum(scorer, context, terms, slopes)
        yield total
        if score < best_score - 2 * DIGIT_COST:
            return
        best_score = max(best_score, score)


def generate_slopes(
    scorer: RuleScorer,
    context: Mask,
    columns: Mapping[Expression, Floats],
    initial: Sequence[Expression | None],
    max_count: int,
) -> Iterator[tuple[list[Expression], Floats]]:
    """Yield at least two keys of `columns` with their logistic slopes: the `initial` ones, then one more each time."""
    rows = np.flatnonzero(context & (scorer.weights > 0))
    positive, weights = scorer.positive[rows], scorer.weights[rows]
    if positive.all() or not positive.any():
        return
    terms = [term for term, column in columns.items() if np.ptp(column[rows]) > 0]  # Also drops columns with NaN.
    selected = [terms.index(term) for term in initial if term in terms]
    if len(terms) < 2 or not selected:
        return
    table = np.column_stack([columns[term][rows] for term in terms])
    ranges = np.ptp(table, axis=0)
    table = (table - np.median(table, axis=0)) / ranges
    coefficients = np.zeros(len(selected))
    while True:
        model = LogisticRegression(np.column_stack([np.ones(len(rows)), table[:, selected]]), positive, weights)
        coefficients = model.fit_coefficients(np.append(coefficients, 0))
        if len(slopes := coefficients[1:]) > 1:
            order = np.argsort(-np.abs(slopes), kind="stable")
            if slopes[order[0]] < 0 < slopes[order[1]]:  # `b - a > 1` is more readable than `a - b < -1`.
                order[:2] = order[1::-1]
            indices = np.array(selected)[order]
            yield [terms[index] for index in indices], slopes[order] / ranges[indices]
        statistics = model.compute_score_statistics(coefficients, table)
        statistics[selected] = -1
        if len(selected) >= min(max_count, len(terms)) or (len(selected) > 1 and statistics.max() < _MIN_STATISTIC):
            return
        selected.append(int(statistics.argmax()))


def get_quantity(variable: Variable) -> Expression | None:
    """Return the number that `variable` stands for, or None if it is nominal or its labels are not numbers."""
    if isinstance(variable.domain, CategoricalDomain):
        return Label(variable) if isinstance(variable.domain, Ordinal) and has_numeric_labels(variable) else None
    return variable


def _build_term(variable: Variable) -> Expression | None:
    return Call("log", (variable,)) if variable.domain.log else get_quantity(variable)


def _round_sum(scorer: RuleScorer, context: Mask, terms: list[Expression], slopes: Floats) -> tuple[float, Expression]:
    """Return the best score and its sum, with a leading weight of 1 and a cost for each significant digit."""
    ratios, candidates = slopes / (slopes[0] or 1.0), []
    for digits in range(1, _MAX_DIGITS + 1):
        total = Sum(tuple(terms), tuple(float(f"{ratio:.{digits}g}") for ratio in ratios))
        candidates.append((scorer.find_best_condition(total, context)[0] - digits * DIGIT_COST, total))
    return max(candidates, key=lambda candidate: candidate[0])
