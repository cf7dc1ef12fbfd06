"""The `advice` option: expressions, and groups of variables that may interact."""

from collections.abc import Sequence
from typing import Self

import attrs

import lem_framework as lem
from lem_dci.attributes import get_columns
from lem_framework.errors import format_suggestion
from lem_framework.language import Call, Expression, Sum, Variable, parse_expression


@attrs.frozen(eq=False)
class Advice:
    expressions: tuple[Expression, ...]
    groups: tuple[frozenset[int], ...]
    """The column indices of each group's variables."""

    @classmethod
    def from_entries(cls, entries: Sequence[str | Sequence[str]], space: lem.Space) -> Self:
        expressions, groups = [], []
        for entry in entries:
            try:
                if isinstance(entry, str):
                    expressions.append(_parse_expression(entry, space))
                else:
                    groups.append(_parse_group(entry, space))
            except lem.ProblemError as error:
                printable = entry if isinstance(entry, str) else list(entry)
                raise lem.PluginError(f"plugin 'dci': advice {printable!r}: {error}") from None
        return cls(tuple(dict.fromkeys(expressions)), tuple(groups))

    def __bool__(self) -> bool:
        return bool(self.expressions or self.groups)

    @property
    def columns(self) -> frozenset[int]:
        return frozenset[int]().union(*map(get_columns, self.expressions), *self.groups)


def _parse_expression(text: str, space: lem.Space) -> Expression:
    expression = parse_expression(text, space.by_name)
    if isinstance(expression, Variable):
        raise lem.ProblemError("a single variable is already an attribute. Write a group as a nested list of names")
    occurrences = _list_occurrences(expression)
    if not any(occurrences.count(variable) == 1 for variable in occurrences):
        raise lem.ProblemError("some variable must occur exactly once, so that a condition can be solved for it")
    return expression


def _list_occurrences(expression: Expression) -> list[Variable]:
    if isinstance(expression, Sum | Call):
        operands = expression.terms if isinstance(expression, Sum) else expression.arguments
        return [variable for operand in operands for variable in _list_occurrences(operand)]
    return list(expression.variables)


def _parse_group(names: Sequence[str], space: lem.Space) -> frozenset[int]:
    for name in names:
        if name not in space.by_name:
            raise lem.ProblemError(f"unknown variable {name!r}. {format_suggestion(str(name), space.names)}")
    if len(set(names)) < 2:
        raise lem.ProblemError(f"a group needs at least two distinct variables, got {len(set(names))}")
    return frozenset(space.by_name[name].column for name in names)
