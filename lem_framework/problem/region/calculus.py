"""Linear forms and gradients of expressions."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lem_framework.arrays import Floats, Points
from lem_framework.language import FUNCTIONS, Call, Choice, Constant, Expression, Label, Sum, Variable

_DERIVATIVES: dict[str, Callable[[Any], Any]] = {
    "abs": lambda x: np.where(x < 0, -1.0, 1.0),
    "sqrt": lambda x: 0.5 / np.sqrt(np.maximum(x, 1e-30)),
    "exp": np.exp,
    "log": lambda x: 1 / x,
    "log2": lambda x: 1 / x / math.log(2),
    "log10": lambda x: 1 / x / math.log(10),
    "sin": np.cos,
    "cos": lambda x: -np.sin(x),
    "tan": lambda x: np.cos(x) ** -2,
    "asin": lambda x: (1 - x * x) ** -0.5,
    "acos": lambda x: -((1 - x * x) ** -0.5),
    "atan": lambda x: 1 / (1 + x * x),
    "sinh": np.cosh,
    "cosh": np.sinh,
    "tanh": lambda x: np.cosh(x) ** -2,
}
_CONTINUOUS_FUNCTIONS = (*_DERIVATIVES, "*", "/", "**", "min", "max", "average")


def iterate_linear_terms(expression: Expression, weight: float = 1.0) -> Iterator[tuple[Expression, float]]:
    """Yield the weighted terms of `expression`. It is linear if every term is a variable or a constant."""
    match expression:
        case Sum(terms, weights):
            for term, factor in zip(terms, weights, strict=True):
                yield from iterate_linear_terms(term, weight * factor)
        case Call("average", terms):
            for term in terms:
                yield from iterate_linear_terms(term, weight / len(terms))
        case Call("/", (term, Constant(divisor))) if divisor:
            yield from iterate_linear_terms(term, weight / divisor)
        case Call("*", factors) if len(nonconstant := [f for f in factors if not isinstance(f, Constant)]) == 1:
            yield from iterate_linear_terms(
                nonconstant[0], weight * math.prod(f.value for f in factors if isinstance(f, Constant))
            )
        case Label(variable) if len(steps := set(np.diff(expression.values).tolist())) == 1:
            yield from ((variable, weight * steps.pop()), (Constant(expression.values[0]), weight))
        case _:
            yield expression, weight


def is_smooth(expression: Expression) -> bool:
    """Return whether `expression` is piecewise differentiable without jumps, so that Newton steps apply."""
    match expression:
        case Sum(terms):
            return all(map(is_smooth, terms))
        case Call(function, arguments):
            return function in _CONTINUOUS_FUNCTIONS and all(map(is_smooth, arguments))
    return isinstance(expression, Variable | Constant)


def add_gradient(expression: Expression, points: Points, factor: Floats, gradient: Floats) -> None:
    """Add `factor` times the gradient at each point to `gradient`. Discontinuous functions contribute zero."""
    match expression:
        case Variable(column=column):
            gradient[:, column] += factor
        case Sum(terms, weights):
            for term, weight in zip(terms, weights, strict=True):
                add_gradient(term, points, factor * weight, gradient)
        case Call(function, arguments) if function in _CONTINUOUS_FUNCTIONS:
            values = np.array([argument.compute(points) for argument in arguments])
            for argument, partial in zip(arguments, _compute_partials(function, values), strict=True):
                add_gradient(argument, points, factor * partial, gradient)
        case Choice(premise, then, otherwise):
            holds = premise.holds(points)
            add_gradient(then, points, factor * holds, gradient)
            add_gradient(otherwise, points, factor * ~holds, gradient)


def _compute_partials(function: str, values: Floats) -> Any:
    """Return the partial derivative of `function` with respect to each argument, at `values`."""
    match function:
        case "*":
            ones = np.ones_like(values[:1])
            prefixes, suffixes = np.cumprod([*ones, *values[:-1]], axis=0), np.cumprod([*ones, *values[:0:-1]], axis=0)
            return prefixes * suffixes[::-1]
        case "/":
            return 1 / values[1], -values[0] / values[1] ** 2
        case "**":
            base, power = np.where(values[0] == 0, 1e-30, values[0]), values[1]
            return power * base ** (power - 1), base**power * np.log(base)
        case "min" | "max":
            return values == FUNCTIONS[function](*values)
        case "average":
            return np.full_like(values, 1 / len(values))
    return _DERIVATIVES[function](values)
