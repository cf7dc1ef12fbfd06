"""Attributes that convert labels and conditions to numbers."""

import math
from functools import cached_property
from numbers import Real as Number
from typing import Any

import attrs
import numpy as np

from lem_framework.arrays import Floats, Points
from lem_framework.language.domains import MAX_BOUND, CategoricalDomain
from lem_framework.language.expressions import Expression, Variable
from lem_framework.language.rules import Condition


def get_labels(variable: Variable) -> tuple[Any, ...]:
    """Return the labels of `variable`, or an empty tuple if it is numeric."""
    return variable.domain.values if isinstance(variable.domain, CategoricalDomain) else ()


def has_numeric_labels(variable: Variable) -> bool:
    labels = get_labels(variable)
    return bool(labels) and all(isinstance(label, Number) and abs(label) <= MAX_BOUND for label in labels)  # type: ignore[operator]


def _look_up_levels(table: Floats, levels: Floats) -> Floats:
    return np.where(np.isnan(levels), math.nan, table.take(np.fmax(levels + 0.5, 0).astype(int), mode="clip"))


@attrs.frozen(cache_hash=True, slots=False)
class Label(Expression):
    """The numeric label of a variable. The `Variable` itself evaluates to the label's index."""

    variable: Variable

    @cached_property
    def values(self) -> Floats:
        return np.array(get_labels(self.variable), dtype=float)

    def compute(self, points: Points) -> Floats:
        return _look_up_levels(self.values, self.variable.compute(points))

    def __str__(self) -> str:
        return str(self.variable)


@attrs.frozen(cache_hash=True, slots=False)
class Count(Expression):
    """`count([a = red], [b > 2])`: how many of the conditions hold."""

    conditions: tuple[Condition, ...]

    def compute(self, points: Points) -> Floats:
        total: Floats = np.sum([condition.holds(points) for condition in self.conditions], axis=0, dtype=float)
        return total

    def __str__(self) -> str:
        return f"count({', '.join(map(str, self.conditions))})"


@attrs.frozen(cache_hash=True, slots=False)
class Equal(Expression):
    """`equal(a, b)`: 1 where the variables have the same label, else 0."""

    arguments: tuple[Variable, ...]

    @cached_property
    def _codes(self) -> list[Floats]:
        codes: dict[str, int] = {}
        return [
            np.array([codes.setdefault(repr(label), len(codes)) for label in get_labels(variable)], dtype=float)
            for variable in self.arguments
        ]

    def compute(self, points: Points) -> Floats:
        columns = [
            _look_up_levels(codes, variable.compute(points)) if len(codes) else variable.compute(points)
            for variable, codes in zip(self.arguments, self._codes, strict=True)
        ]
        is_equal: Floats = 1 - np.sign(np.ptp(columns, axis=0))
        return is_equal

    def __str__(self) -> str:
        return f"equal({', '.join(map(str, self.arguments))})"


@attrs.frozen(cache_hash=True, slots=False)
class Choice(Expression):
    """`if colour == 'red' then 2 else 3`."""

    premise: Condition
    then: Expression
    otherwise: Expression

    def compute(self, points: Points) -> Floats:
        return np.where(self.premise.holds(points), self.then.compute(points), self.otherwise.compute(points))

    def __str__(self) -> str:
        return f"(if {self.premise} then {self.then} else {self.otherwise})"
