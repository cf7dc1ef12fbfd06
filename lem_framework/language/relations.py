"""Builds conditions from comparisons. The order of operations is preserved, so rounding matches the user's code."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import attrs

from lem_framework.errors import ProblemError, format_suggestion, prefix_errors
from lem_framework.language.domains import CategoricalDomain, Integer, Ordinal, encode_value
from lem_framework.language.expressions import Call, Constant, Expression, Sum, Variable, format_number
from lem_framework.language.rules import Among, Condition, Range, all_of, any_of
from lem_framework.language.symbolic import Equal, get_labels, has_numeric_labels

MIRRORED_OPERATORS = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}
_COMPARATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}


def apply_sign(sign: str, expression: Expression) -> Expression:
    if sign == "+":
        return expression
    return Constant(-expression.value) if isinstance(expression, Constant) else Sum((expression,), (-1.0,))


def build_sum(terms: Sequence[Expression], signs: Sequence[str]) -> Sum:
    weighted = [_split_coefficient(term) for term in terms]
    weights = (-weight if sign == "-" else weight for (_, weight), sign in zip(weighted, signs, strict=True))
    return Sum(tuple(term for term, _ in weighted), tuple(weights))


def _split_coefficient(term: Expression) -> tuple[Expression, float]:
    match term:
        case Call("*", (Constant(weight), factor)) | Sum((factor,), (weight,)):
            return factor, weight
    return term, 1.0


def _build_range(attribute: Expression, sign: str, bound: float) -> Range:
    low, high = (-math.inf if "<" in sign else bound), (math.inf if ">" in sign else bound)
    return Range(attribute, low, high, low_open=sign == ">", high_open=sign == "<")


def compare_numbers(left: Expression, sign: str, right: Expression) -> Condition:
    if isinstance(right, Constant):
        if isinstance(left, Constant):
            return all_of([]) if _COMPARATORS[sign](left.value, right.value) else any_of([])
        return _build_range(left, sign, right.value)
    if isinstance(left, Constant):
        return _build_range(right, MIRRORED_OPERATORS[sign], left.value)
    return _build_range(Sum((left, right), (1.0, -1.0)), sign, 0.0)


def compare_with_label(variable: Variable, sign: str, label: Any) -> Condition:
    with prefix_errors(variable):
        level = int(encode_value(variable.domain, label))
    if sign == "==":
        return Among(variable, frozenset({level}))
    _require_order(variable)
    return _build_range(variable, sign, level)


def compare_label_values(variable: Variable, sign: str, value: float, *, by_order: bool) -> Condition:
    """Compare numeric labels with `value`: by ordinal level if `by_order`, as in printed rules, else numerically."""
    labels = get_labels(variable)
    if by_order and sign != "==" and isinstance(variable.domain, Ordinal) and value in labels:
        return compare_with_label(variable, sign, value)
    if sign == "==" and value not in labels:
        text = format_number(value)
        raise ProblemError(f"{variable}: {text} is not one of its labels. {format_suggestion(text, map(repr, labels))}")
    return Among(variable, frozenset(level for level, label in enumerate(labels) if _COMPARATORS[sign](label, value)))


def compare_variables(left: Variable, sign: str, right: Variable) -> Condition:
    left_labels, right_labels = (list(map(repr, get_labels(variable))) for variable in (left, right))
    if sign == "==":
        if set(left_labels).isdisjoint(right_labels):
            raise ProblemError(f"{left} and {right} have no label in common")
        return Range(Equal((left, right)), 1, 1)
    _require_order(left)
    _require_order(right)
    if left_labels != right_labels:
        raise ProblemError(f"{left} and {right} have different labels, so neither is less than the other")
    return compare_numbers(left, sign, right)


def _require_order(variable: Variable) -> None:
    if not isinstance(variable.domain, Ordinal):
        raise ProblemError(f"the labels of {variable} have no order. Use ==, != or in, or declare it ordinal")


def build_truth_condition(variable: Variable) -> Condition | None:
    """Return the condition that a Boolean `variable` is true, or None if it is not Boolean."""
    if has_numeric_labels(variable) and set(get_labels(variable)) <= {0, 1}:
        return compare_label_values(variable, ">", 0, by_order=False)
    if isinstance(variable.domain, Integer) and (variable.domain.low, variable.domain.high) == (0, 1):
        return Range(variable, 1, 1)
    return None


def merge_comparisons(comparisons: Sequence[Condition]) -> Condition:
    """Return the conjunction. A lower and an upper bound on one attribute are merged into one `Range`."""
    match comparisons:
        case [comparison]:
            return comparison
        case [Range() as first, Range() as second] if first.attribute == second.attribute:
            for lower, upper in ((first, second), (second, first)):
                if lower.high == math.inf and upper.low == -math.inf:
                    return attrs.evolve(lower, high=upper.high, high_open=upper.high_open)
    return all_of(comparisons)


def merge_alternatives(alternatives: Sequence[Condition]) -> Condition:
    """Return the disjunction. Labels or integer values of one variable are merged into one `Among`."""
    levels: set[int] = set()
    for alternative in alternatives:
        match alternative:
            case Among():
                levels |= alternative.levels
            case Range(Variable(domain=Integer() | CategoricalDomain()), low, high) if low == high and low % 1 == 0:
                levels.add(int(low))
            case _:
                return any_of(alternatives)
    variables = all_of(alternatives).variables
    return Among(variables[0], frozenset(levels)) if len(variables) == 1 else any_of(alternatives)
