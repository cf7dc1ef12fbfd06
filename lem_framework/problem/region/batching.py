"""Vectorized evaluation: expressions or conditions that differ only in their operands share one template."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import attrs
import numpy as np

from lem_framework.arrays import Floats, Points, Rows
from lem_framework.language import Call, Condition, Constant, Expression, Sum, Variable
from lem_framework.language.domains import Real

_Node = TypeVar("_Node", Expression, Condition)

_MAX_EXPANDED_TERMS = 8  # A longer sum keeps its weights in the template, because it is already vectorized.
_CONSTANT_DOMAIN = Real(0, 1)


@attrs.frozen(eq=False)
class ExpressionBatch(Generic[_Node]):
    """Expressions with one template, whose variables are parameters. The arrays have one row per expression."""

    template: _Node
    rows: Rows
    columns: Rows
    """The column of the points that each parameter reads, or -1 for a constant."""
    constants: Floats

    def gather_arguments(self, points: Points) -> Points:
        """Return the template's arguments, with one row per pair of point and expression."""
        return np.where(self.columns < 0, self.constants, points[:, self.columns]).reshape(-1, self.columns.shape[1])


def batch_expressions(expressions: Mapping[int, _Node]) -> list[ExpressionBatch[_Node]]:
    """Group `expressions`, which are keyed by row, by template."""
    groups = defaultdict(list)
    for row, expression in expressions.items():
        arguments: dict[tuple[int, float, int], int] = {}
        template = _extract_template(expression, arguments, is_arithmetic=True)
        groups[template].append((row, [key[0] for key in arguments] or [-1], [key[1] for key in arguments] or [0.0]))
    return [ExpressionBatch(template, *map(np.array, zip(*group, strict=True))) for template, group in groups.items()]


def _extract_template(node: Any, arguments: dict[tuple[int, float, int], int], *, is_arithmetic: bool) -> Any:
    """Return `node` with parameters for its variables and constants, and add these to `arguments`."""
    is_arithmetic &= isinstance(node, Variable | Constant | Sum | Call | tuple)
    match node:
        case Variable(column=column, domain=domain):
            # Labels and equation tolerances depend on the domain, so there it must be part of the template's identity.
            index = arguments.setdefault((column, 0.0, 0), len(arguments))
            return Variable("" if is_arithmetic else repr(domain), index, domain)
        case Constant(value) if is_arithmetic:
            return Variable("", arguments.setdefault((-1, value, len(arguments)), len(arguments)), _CONSTANT_DOMAIN)
        case Sum(terms, weights) if is_arithmetic and len(terms) <= _MAX_EXPANDED_TERMS and set(weights) - {1, -1}:
            products = tuple(Call("*", (Constant(weight), term)) for term, weight in zip(terms, weights, strict=True))
            return _extract_template(Sum(products, (1.0,) * len(terms)), arguments, is_arithmetic=True)
        case tuple():
            return tuple(_extract_template(child, arguments, is_arithmetic=is_arithmetic) for child in node)
        case _ if attrs.has(type(node)):
            fields = attrs.astuple(node, recurse=False)
            return type(node)(*_extract_template(fields, arguments, is_arithmetic=is_arithmetic))
    return node
