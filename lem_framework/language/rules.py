"""Conditions, rules and hypotheses: the representation of both learned rules and declared constraints."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from lem_framework.arrays import Floats, Mask, Points
from lem_framework.language.domains import CategoricalDomain, encode_value
from lem_framework.language.expressions import Expression, Sum, Variable, collect_variables, list_operands
from lem_framework.language.formatting import format_range, format_value
from lem_framework.language.tolerance import compute_magnitude, compute_precision


class Condition(ABC):
    """A predicate on designs. It is false where its attribute is undefined or absent."""

    @abstractmethod
    def holds(self, points: Points) -> Mask: ...

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return collect_variables(list_operands(self))

    @abstractmethod
    def negated(self) -> "Condition":
        """Return the negation. Like the condition itself, it is false where an attribute is undefined or absent."""

    def violation(self, points: Points) -> Floats:
        """Return the violation at each point, in the attribute's units: 0 where the condition holds."""
        return (~self.holds(points)).astype(np.float64)

    def covers(self, design: Mapping[str, Any]) -> bool:
        """Return whether the condition holds for `design`, given as the objective receives it."""
        point = np.full((1, 1 + max((variable.column for variable in self.variables), default=0)), math.nan)
        for variable in self.variables:
            if variable.name in design:
                point[0, variable.column] = encode_value(variable.domain, design[variable.name])
        return bool(self.holds(point)[0])


@attrs.frozen(slots=False)
class Range(Condition):
    """`[weight = 2..5]` or `[height < 3]`, on a numeric attribute or on the levels of an ordinal variable."""

    attribute: Expression
    low: float = -math.inf
    high: float = math.inf
    low_open: bool = False
    high_open: bool = False

    def holds(self, points: Points) -> Mask:
        values = self.attribute.evaluate(points)
        if self.is_equation:
            return np.abs(values - self.low) <= self._precision * self.magnitude(points)
        above = values > self.low if self.low_open else values >= self.low
        return above & (values < self.high if self.high_open else values <= self.high)

    @property
    def is_equation(self) -> bool:
        return self.low == self.high and not (self.low_open or self.high_open or isinstance(self.attribute, Variable))

    def magnitude(self, points: Points) -> Floats:
        """Return the magnitude of the attribute's terms, which scales rounding errors and equation tolerances."""
        with np.errstate(all="ignore"):
            return compute_magnitude(self.attribute, points)

    @cached_property
    def _precision(self) -> float:
        return compute_precision(self.attribute)

    def negated(self) -> Condition:
        if self.low == self.high and not (self.low_open or self.high_open):
            return Unequal(self)
        below = [Range(self.attribute, high=self.low, high_open=not self.low_open)] * (self.low > -math.inf)
        above = [Range(self.attribute, low=self.high, low_open=not self.high_open)] * (self.high < math.inf)
        return any_of(below + above)

    def violation(self, points: Points) -> Floats:
        values = self.attribute.evaluate(points)
        step = min((variable.domain.step or 0 for variable in self.variables), default=0)  # Added at open bounds.
        below, above = self.low - values + step * self.low_open, values - self.high + step * self.high_open
        distance = np.nan_to_num(np.maximum(below, above), nan=1.0)
        return np.where(self.holds(points), 0.0, np.maximum(distance, np.finfo(float).tiny))

    def __str__(self) -> str:
        return format_range(self.attribute, self.low, self.high, low_open=self.low_open, high_open=self.high_open)


@attrs.frozen
class Unequal(Condition):
    """`[ribs != 3]` or `[ribs != 3 v 5]`."""

    equality: "Range | Among"

    def holds(self, points: Points) -> Mask:
        return ~self.equality.holds(points) & ~np.isnan(self.equality.attribute.evaluate(points))

    def negated(self) -> Condition:
        return self.equality

    def __str__(self) -> str:
        attribute = self.equality.attribute
        if isinstance(self.equality, Among):
            return f"[{attribute} != {' v '.join(map(str, sorted(self.equality.levels)))}]"
        if isinstance(attribute, Sum) and attribute.weights == (1, -1) and self.equality.low == 0:
            return f"[{attribute.terms[0]} != {attribute.terms[1]}]"
        return f"[{attribute} != {format_value(attribute, self.equality.low)}]"


@attrs.frozen
class Among(Condition):
    """`[shape = rhombus v triangle]`: an internal disjunction of a variable's levels."""

    attribute: Variable
    levels: frozenset[int]

    def holds(self, points: Points) -> Mask:
        return np.isin(self.attribute.evaluate(points), list(self.levels))

    def negated(self) -> Condition:
        if isinstance(domain := self.attribute.domain, CategoricalDomain):
            return Among(self.attribute, frozenset(range(len(domain.values))) - self.levels)
        return Unequal(self) if self.levels else Range(self.attribute)

    def __str__(self) -> str:
        labels = " v ".join(format_value(self.attribute, level) for level in sorted(self.levels))
        return f"[{self.attribute} = {labels}]" if labels else "false"


@attrs.frozen
class Absent(Condition):
    """A conditional variable is inactive. This exempts a design from the constraints on that variable."""

    variable: Variable
    cause: Condition
    """A condition on the parent variables that holds wherever `variable` is absent."""

    def holds(self, points: Points) -> Mask:
        return np.isnan(self.variable.compute(points))

    def negated(self) -> Condition:
        return Range(self.variable)

    def __str__(self) -> str:
        return f"[{self.variable} is absent]"


@attrs.frozen
class Rule(Condition):
    """A conjunction of conditions. With none, it covers every design."""

    conditions: tuple[Condition, ...] = ()
    coverage: int = attrs.field(default=1, eq=False)
    """The number of positive examples covered. Designs are allocated to rules in proportion to it."""
    inherited: frozenset[Variable] = attrs.field(default=frozenset(), eq=False, repr=False)
    """Variables for which instantiation may keep a parent's value, if that value satisfies the rule."""

    def holds(self, points: Points) -> Mask:
        satisfied = np.ones(len(points), dtype=bool)
        for condition in self.conditions:
            satisfied &= condition.holds(points)
        return satisfied

    def negated(self) -> Condition:
        return any_of(condition.negated() for condition in self.conditions)

    def violation(self, points: Points) -> Floats:
        return sum((condition.violation(points) for condition in self.conditions), np.zeros(len(points)))

    def __and__(self, other: "Rule") -> "Rule":
        return Rule(self.conditions + other.conditions, self.coverage)

    def __str__(self) -> str:
        return " & ".join(map(str, self.conditions)) or "true"


@attrs.frozen
class Either(Condition):
    """A disjunction nested in a rule, so that a conjunction of disjunctions is never expanded to normal form."""

    rules: tuple[Rule, ...]

    def holds(self, points: Points) -> Mask:
        satisfied = np.zeros(len(points), dtype=bool)
        for rule in self.rules:
            satisfied |= rule.holds(points)
        return satisfied

    def negated(self) -> Condition:
        return all_of(rule.negated() for rule in self.rules)

    def violation(self, points: Points) -> Floats:
        if not self.rules:
            return np.ones(len(points))
        min_violation: Floats = np.min([rule.violation(points) for rule in self.rules], axis=0)
        return min_violation

    def __str__(self) -> str:
        return f"({' or '.join(map(str, self.rules))})" if self.rules else "false"


def all_of(conditions: Iterable[Condition]) -> Rule:
    """Return the flattened conjunction of `conditions`."""
    return Rule(
        tuple(
            operand
            for condition in conditions
            for operand in (condition.conditions if isinstance(condition, Rule) else (condition,))
        )
    )


def any_of(conditions: Iterable[Condition]) -> Condition:
    """Return the flattened disjunction of `conditions`."""
    rules: list[Rule] = []
    for rule in (all_of([condition]) for condition in conditions):
        match rule.conditions:
            case [Either(inner)]:
                rules += inner
            case _:
                rules.append(rule)
    return rules[0] if len(rules) == 1 else Either(tuple(rules))


@attrs.frozen
class Hypothesis:
    """A disjunction of rules that describes where good designs lie. By default it covers every design."""

    rules: tuple[Rule, ...] = (Rule(),)
    flexibility: float = 0.0
    """The fraction of designs instantiated outside the rules, with a density that decreases with distance."""

    def holds(self, points: Points) -> Mask:
        return Either(self.rules).holds(points)

    def __and__(self, other: Rule) -> "Hypothesis":
        return Hypothesis(tuple(rule & other for rule in self.rules), self.flexibility)

    def __str__(self) -> str:
        return "\n".join(f"[design = high-performing] <= {rule}" for rule in self.rules)
