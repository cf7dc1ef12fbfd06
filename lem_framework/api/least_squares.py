"""`least_squares`: minimization of the sum of squares of a vector function."""

import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from lem_framework.api.minimize import (
    VectorResult,
    build_vector_space,
    optimize_vector_problem,
    parse_initial,
    wrap_vector_function,
)
from lem_framework.arrays import Floats
from lem_framework.errors import ProblemError
from lem_framework.problem.outcome import Outcome, convert_to_floats
from lem_framework.problem.problem import Problem
from lem_framework.problem.region import Constraints


def least_squares(
    function: Callable[[Floats], Any],
    bounds: Any,
    *,
    budget: int | None = None,
    integer: Iterable[int] = (),
    nominal: Iterable[int] = (),
    constraints: Constraints = (),
    feasible: Callable[[Floats], Any] | None = None,
    tolerance: float = 0.0,
    initial: Any = None,
    **settings: Any,
) -> VectorResult:
    """Minimize the sum of squares of the residuals that `function` returns for a vector.

    `function` returns an array of residuals, a tuple `(residuals, constraints)` with constraints that hold at or below
    0, or a dict with the key `residuals`. `initial` may contain known `(vector, residuals)` pairs. The other arguments
    are those of `minimize`. `result.fun` is the sum of squares, and `result.outputs["residuals"]` has its terms.
    """
    space = build_vector_space(bounds, integer, nominal)
    problem = Problem(
        space,
        wrap_vector_function(function, _convert_to_outputs),
        constraints=constraints,
        feasible=wrap_vector_function(feasible),
        outputs=["residuals"],
        minimize="sum_of_squares(residuals)",
        tolerance=tolerance,
    )
    initial = parse_initial(initial, list(space), _convert_to_outputs)
    return optimize_vector_problem(problem, budget, initial=initial, **settings)


def _convert_to_outputs(return_value: Any, location: str) -> Any:
    """A tuple of two numbers is two residuals; a tuple of two sequences is `(residuals, constraints)`."""
    if isinstance(return_value, Mapping | Outcome):
        return return_value
    if isinstance(return_value, tuple) and len(return_value) == 2 and any(map(np.iterable, return_value)):
        residuals, constraints = return_value
        return {"residuals": residuals, "constraints": constraints if np.iterable(constraints) else [constraints]}
    if convert_to_floats(return_value) is None:
        raise ProblemError(
            f"{location}: expected an array of real residuals, (residuals, constraints), or a dict with the key "
            f"'residuals', not {reprlib.repr(return_value)}"
        )
    return {"residuals": return_value}
