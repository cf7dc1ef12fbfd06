"""Expressions and conditions that name outputs of the objective, and their evaluation.

An output is a number or a vector. Arithmetic and comparisons apply to each component, and a `Reduction` gives a number.
"""

import functools
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from lem_framework.arrays import Floats, Points
from lem_framework.errors import ProblemError
from lem_framework.language.domains import Domain, Real
from lem_framework.language.expressions import (
    FUNCTIONS,
    Call,
    Constant,
    Expression,
    Sum,
    Variable,
    list_operands,
)
from lem_framework.language.rules import Condition, Either, Range, Rule, Unequal
from lem_framework.language.symbolic import Choice, Count

REDUCTIONS: dict[str, Callable[[Floats], Any]] = {
    "sum_of_squares": lambda values: np.sum(values**2),
    "sum": np.sum,
    "average": np.mean,
    "max": np.max,
    "min": np.min,
}

_MAX_BRANCHES = 16
_EQUALITY_PRECISION = 1e-9


@attrs.frozen(cache_hash=True)
class Output(Variable):
    """A named output, or with `index` one component of it. It has no column in a point."""

    column: int = -1
    domain: Domain = attrs.field(default=Real(-1, 1), eq=False, repr=False)
    index: int | None = None

    def compute(self, points: Points) -> Floats:
        raise ProblemError(f"{self} is an output, and has a value only in an evaluation")

    def __str__(self) -> str:
        return Variable.__str__(self) + ("" if self.index is None else f"[{self.index}]")


@attrs.frozen(cache_hash=True)
class Reduction(Expression):
    """A function of `REDUCTIONS`, applied to all components of its arguments."""

    function: str
    arguments: tuple[Expression, ...]

    def compute(self, points: Points) -> Floats:
        raise ProblemError(f"{self} names an output, and has a value only in an evaluation")

    def __str__(self) -> str:
        return f"{self.function}({', '.join(map(str, self.arguments))})"


def list_outputs(node: Expression | Condition) -> list[str]:
    """Return the names of the outputs in `node`."""
    return list(dict.fromkeys(variable.name for variable in node.variables if isinstance(variable, Output)))


def is_elementwise(node: Expression | Condition) -> bool:
    """Return whether no part of the syntax tree `node` selects or combines the components of a vector."""
    if isinstance(node, Output):
        return node.index is None
    return not isinstance(node, Reduction | Count) and all(map(is_elementwise, list_operands(node)))


class Scope(NamedTuple):
    """The values of the names: one point with its outputs, or several points without outputs."""

    points: Points
    outputs: Mapping[str, Any]

    def compute_values(self, expression: Expression) -> Floats:
        """Return the components of `expression`, with NaN where it is undefined."""
        with np.errstate(all="ignore"):
            values = self._compute_unchecked(expression)
        return np.where(np.isfinite(values), values, math.nan)

    def compute_sides(self, condition: Condition, tolerance: float = 0.0) -> list[Floats]:
        """Return arrays that are all at most `tolerance` exactly if `condition` holds, each as smooth as possible.

        Their number depends only on `condition`. What has no degree, such as a condition on labels, gives infinities.
        """
        match condition:
            case Rule(conditions):
                sides = [side for operand in conditions for side in self.compute_sides(operand, tolerance)]
                return sides or [np.array([-math.inf])]
            case Either(rules) if rules:
                return [functools.reduce(np.minimum, (self.compute_excess(rule, tolerance) for rule in rules))]
            case Range():
                return [np.where(np.isnan(side), math.inf, side) for side in self._compute_bounds(condition, tolerance)]
            case Unequal(equality) if list_outputs(equality):
                excess = self.compute_excess(equality)
                return [np.where((excess > 0) & np.isfinite(excess), -math.inf, math.inf)]
        return [np.where(condition.holds(self.points), -math.inf, math.inf)]

    def compute_excess(self, condition: Condition, tolerance: float = 0.0) -> Floats:
        """Return the largest side of `condition`, for each component."""
        return functools.reduce(np.maximum, self.compute_sides(condition, tolerance))

    def compute_violation(self, condition: Condition) -> float:
        """Return the degree of violation, as `Condition.violation` does, summed over the components."""
        match condition:
            case Rule(conditions):
                return sum(map(self.compute_violation, conditions), 0.0)
            case Either(rules) if rules:
                return min(map(self.compute_violation, rules))
        return float(np.nan_to_num(np.maximum(self.compute_excess(condition), 0), posinf=1.0).sum())

    def _compute_bounds(self, condition: Range, tolerance: float) -> list[Floats]:
        attribute, slack = condition.attribute, np.zeros(1)
        if condition.low == condition.high:
            terms = attribute.terms if isinstance(attribute, Sum) else (attribute,)
            slack = _EQUALITY_PRECISION * sum((np.abs(self.compute_values(term)) for term in terms), slack)
        sides = []
        for sign, bound, is_open in ((-1, condition.low, condition.low_open), (1, condition.high, condition.high_open)):
            for branch in _expand_maximum(attribute, sign) if math.isfinite(bound) else ():
                side = sign * (self.compute_values(branch) - bound) - slack
                # A strict bound is not widened by the tolerance, and is violated at equality.
                violated = np.maximum(side + tolerance, math.nextafter(tolerance, math.inf))
                sides.append(np.where(side >= 0, violated, side + tolerance) if is_open else side)
        return sides or [self.compute_values(attribute) - math.inf]

    def _compute_unchecked(self, expression: Expression) -> Floats:
        match expression:
            case Output():
                values = np.atleast_1d(self.outputs[expression.name])
                if expression.index is not None and expression.index >= len(values):
                    raise ProblemError(f"{expression} does not exist: the output has {len(values)} components")
                return values if expression.index is None else values[[expression.index]]
            case _ if not list_outputs(expression):
                return expression.compute(self.points)
            case Reduction(function, arguments):
                return np.array([REDUCTIONS[function](np.concatenate(list(map(self.compute_values, arguments))))])
            case Sum(terms, weights):
                operands = zip(weights, self._compute_operands(expression, terms), strict=True)
                return functools.reduce(np.add, (weight * values for weight, values in operands))
            case Call(function, arguments):
                return np.asarray(FUNCTIONS[function](*self._compute_operands(expression, arguments)))
            case Choice(condition, then, otherwise):
                return np.where(self.compute_excess(condition) <= 0, *map(self.compute_values, (then, otherwise)))
        assert isinstance(expression, Count)
        return np.array([sum(np.sum(self.compute_excess(item) <= 0) for item in expression.conditions)], dtype=float)

    def _compute_operands(self, expression: Expression, operands: tuple[Expression, ...]) -> list[Floats]:
        values = list(map(self.compute_values, operands))
        if len(lengths := {len(operand) for operand in values} - {1}) > 1:
            raise ProblemError(
                f"{expression} combines vectors of the lengths {' and '.join(map(str, sorted(lengths)))}"
            )
        return values


@functools.lru_cache(maxsize=1024)
def _expand_maximum(expression: Expression, sign: float) -> tuple[Expression, ...]:
    """Return branches without `abs`, `max` or `min`, such that `sign * expression` is the largest `sign * branch`."""
    extremum = "max" if sign > 0 else "min"
    branches: list[Expression] = [expression]
    match expression:
        case Call("abs", (argument,)) if sign > 0:
            branches = [*_expand_maximum(argument, 1), *_expand_maximum(Sum((argument,), (-1.0,)), 1)]
        case Call(function, arguments) | Reduction(function, arguments) if function == extremum:
            branches = [branch for argument in arguments for branch in _expand_maximum(argument, sign)]
        case Call("*", (Constant(factor) as constant, argument)) | Call("*", (argument, Constant(factor) as constant)):
            branches = [Call("*", (constant, branch)) for branch in _expand_maximum(argument, sign * factor)]
        case Call("/", (argument, Constant(divisor) as constant)):
            branches = [Call("/", (branch, constant)) for branch in _expand_maximum(argument, sign * divisor)]
        case Sum(terms, weights):
            choices = [_expand_maximum(term, sign * weight) for term, weight in zip(terms, weights, strict=True)]
            # A vector that loses its reduction must not be combined with another one component by component.
            is_separable = sum(bool(list_outputs(term)) for term in terms) < 2 or not any(map(_has_reduction, terms))
            if is_separable and math.prod(map(len, choices)) <= _MAX_BRANCHES:
                branches = [Sum(choice, weights) for choice in itertools.product(*choices)]
    return tuple(branches) if len(branches) <= _MAX_BRANCHES else (expression,)


def _has_reduction(expression: Expression) -> bool:
    match expression:
        case Sum(operands) | Call(_, operands):
            return any(map(_has_reduction, operands))
    return isinstance(expression, Reduction) and expression.function in ("max", "min")
