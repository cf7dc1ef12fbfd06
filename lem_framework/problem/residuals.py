"""Recognizes an objective that is an increasing function of a sum of squares, for plugins that model residuals."""

import math
from collections.abc import Callable

import numpy as np

from lem_framework.arrays import Floats
from lem_framework.language import Call, Constant, Expression, Sum
from lem_framework.language.outputs import Reduction, Scope
from lem_framework.problem.outcome import Outcome
from lem_framework.problem.problem import Problem

_Terms = list[tuple[Expression, float, bool]]
"""Each residual expression with the weight of its square, and whether that is divided by its length."""


def create_residual_function(problem: Problem) -> Callable[[Floats, Outcome], Floats] | None:
    """Return a function of a point and its outcome that gives the weighted residuals, or None if there are none.

    A design with a smaller sum of squared residuals has a better value.
    """
    objective = problem.specification.objectives[0]
    while isinstance(objective, Call) and objective.function in ("sqrt", "log", "log2", "log10") and problem.sign > 0:
        objective = objective.arguments[0]
    if problem.objective_count > 1 or not (terms := _find_squares(objective, problem.sign)):
        return None

    def compute_residuals(point: Floats, outcome: Outcome) -> Floats:
        scope, blocks = Scope(point[None], outcome.outputs), []
        for expression, weight, is_mean in terms:
            values = scope.compute_values(expression)
            blocks.append(values * math.sqrt(weight / len(values) if is_mean else weight))
        return np.concatenate(blocks)

    return compute_residuals


def _find_squares(expression: Expression, weight: float) -> _Terms | None:
    match expression:
        case Constant():
            return []
        case Reduction("sum_of_squares", arguments) if weight > 0:
            return [(argument, weight, False) for argument in arguments]
        case Call("**", (base, Constant(2))) if weight > 0:
            return [(base, weight, False)]
        case Reduction("sum" | "average" as function, (Call("**", (base, Constant(2))),)) if weight > 0:
            return [(base, weight, function == "average")]
        case Call("*", (Constant(factor), operand)) | Call("*", (operand, Constant(factor))):
            return _find_squares(operand, weight * factor)
        case Call("/", (operand, Constant(divisor))) if divisor:
            return _find_squares(operand, weight / divisor)
        case Sum(operands, factors):
            parts = [_find_squares(operand, weight * factor) for operand, factor in zip(operands, factors, strict=True)]
            return None if None in parts else [term for part in parts for term in part or ()]
    return None
