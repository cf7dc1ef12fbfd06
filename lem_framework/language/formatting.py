"""Formats values and ranges in the papers' notation, which the parser accepts."""

import math
from typing import Any

from lem_framework.language.domains import CategoricalDomain
from lem_framework.language.expressions import Expression, Sum, Variable, format_number
from lem_framework.language.tokens import is_identifier, quote_identifier


def _is_literal(label: Any) -> bool:
    if type(label) in (tuple, list):
        return all(map(_is_literal, label))
    return type(label) in (str, int, bool, type(None)) or (type(label) is float and math.isfinite(label))


def format_value(attribute: Expression, value: float) -> str:
    if isinstance(attribute, Variable) and isinstance(attribute.domain, CategoricalDomain):
        label = attribute.domain.values[int(value)]
        if isinstance(label, str) and is_identifier(label) and label.lower() not in ("true", "false", "none"):
            return label
        return repr(label) if _is_literal(label) else quote_identifier(repr(label))
    return format_number(value)


def format_range(attribute: Expression, low: float, high: float, *, low_open: bool, high_open: bool) -> str:
    upper_operator, lower_operator = "<" if high_open else "<=", ">" if low_open else ">="
    is_equality = low == high and not (low_open or high_open)
    if isinstance(attribute, Sum) and attribute.weights == (1, -1):
        left, right = attribute.terms
        if sign := {(-math.inf, 0): upper_operator, (0, math.inf): lower_operator, (0, 0): "=" * is_equality}.get(
            (low, high)
        ):
            return f"[{left} {sign} {right}]"
    if low == -math.inf:
        return f"[{attribute} {upper_operator} {format_value(attribute, high)}]"
    low_text = format_value(attribute, low)
    if high == math.inf:
        return f"[{attribute} {lower_operator} {low_text}]"
    if low_open or high_open:
        return f"[{low_text} {'<' if low_open else '<='} {attribute} {upper_operator} {format_value(attribute, high)}]"
    return (
        f"[{attribute} = {low_text}]" if is_equality else f"[{attribute} = {low_text}..{format_value(attribute, high)}]"
    )
