"""LEM as a method of `scipy.optimize.minimize`."""

from __future__ import annotations

import functools
import inspect
import math
import reprlib
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from lem_framework.api.minimize import (
    VectorResult,
    build_vector_space,
    convert_to_vector,
    optimize_vector_problem,
    parse_bounds,
    wrap_vector_function,
)
from lem_framework.arrays import Floats
from lem_framework.engine.stopping import StopReason
from lem_framework.errors import ProblemError
from lem_framework.problem.problem import Problem
from lem_framework.result import Evaluation
from lem_framework.result.summary import get_displayed_row

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

_EVALUATIONS_PER_VARIABLE = 100
_FORWARDED_OPTIONS = {
    "seed", "plugins", "options", "target", "workers", "executor", "timeout", "catch", "max_checks", "max_time",
    "journal", "resume", "retry_failed", "progress",
}  # fmt: skip
_IGNORED_OPTIONS = {"jac", "hess", "hessp", "tol"}
_NORMAL_STOP_REASONS = {StopReason.BUDGET, StopReason.TARGET, StopReason.EXHAUSTED, StopReason.NO_NEW_DESIGN}
# From Python 3.14, `inspect.signature` evaluates annotations unless it is given `annotationlib.Format.FORWARDREF`.
_SIGNATURE_OPTIONS: dict[str, Any] = {"annotation_format": 3} if sys.version_info >= (3, 14) else {}


def scipy_method(
    fun: Callable[..., Any],
    x0: Any,
    args: tuple[Any, ...] = (),
    *,
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
    maxfev: int | None = None,
    maxiter: int | None = None,
    budget: int | None = None,
    integrality: Any = False,
    equality_tolerance: float = 1e-4,
    disp: bool = False,
    **options: Any,
) -> Any:  # An OptimizeResult, but SciPy's stubs accept only a private subclass here.
    """The `method` for `scipy.optimize.minimize`. `bounds` must be finite.

    The arguments from `maxfev` on, and `optimize`'s settings, are given in SciPy's `options`. `budget`, `maxfev` and
    `maxiter` all limit the evaluations, by default to 100 per variable. `lem_result` is LEM's own result.
    """
    from scipy.optimize import OptimizeWarning

    # Later SciPy releases may pass further arguments, which are None unless the user sets them.
    unknown_options = options.keys() - _FORWARDED_OPTIONS - _IGNORED_OPTIONS
    if unknown_keys := sorted(key for key in unknown_options if options[key] is not None):
        warnings.warn(f"Unknown solver options: {', '.join(unknown_keys)}", OptimizeWarning, stacklevel=3)
    settings = {"progress": disp} if disp else {}
    settings |= {key: value for key, value in options.items() if key in _FORWARDED_OPTIONS}

    if np.size(integrality) not in (1, len(x0)):
        raise ProblemError(f"x0 has {len(x0)} variables, but integrality has {np.size(integrality)}")
    space = build_vector_space(_broadcast_bounds(x0, bounds), np.flatnonzero(np.broadcast_to(integrality, len(x0))), ())
    declared, graded, prechecked = _partition_constraints(constraints, list(space), equality_tolerance)
    # For `jac=True` SciPy wraps `fun` in a cache, which is not thread-safe and hides the function from the journal.
    has_gradient = type(fun).__name__ == "MemoizeJac"
    fun, args = vars(fun)["fun"] if has_gradient else fun, args if isinstance(args, tuple) else (args,)
    evaluate = functools.partial(_evaluate_with_constraints, fun, args, has_gradient, graded)
    feasible = wrap_vector_function(functools.partial(_satisfies_constraints, prechecked)) if prechecked else None
    problem = Problem(space, wrap_vector_function(evaluate, wrapped=fun), constraints=declared, feasible=feasible)

    start_points = problem.space.snap(np.asarray(x0, dtype=float)[None])
    initial = [problem.space.decode(point) for point in start_points[problem.region.contains(start_points)]]
    limits = [limit for limit in (budget, maxfev, maxiter) if limit is not None]
    budget = int(min(limits, default=_EVALUATIONS_PER_VARIABLE * len(x0)))
    callback = callback and _CallbackAdapter(callback)
    result = optimize_vector_problem(problem, budget, initial=initial, callback=callback, **settings)
    return _convert_to_scipy_result(result)


@attrs.frozen
class _NonlinearConstraint:
    """`low <= function(x, *args) <= high`."""

    function: Callable[..., Any]
    args: Sequence[Any]
    low: Any
    high: Any
    equality_tolerance: float

    def compute_violations(self, x: Floats) -> Floats:
        """Return a column for each finite limit: its violation beyond `equality_tolerance`, and its raw violation."""
        values, low, high = np.broadcast_arrays(np.ravel(self.function(x.copy(), *self.args)), self.low, self.high)
        slack = np.where(low == high, self.equality_tolerance, 0.0) * [[1], [0]]
        has_low, has_high = np.isfinite(low), np.isfinite(high)
        return np.hstack([(low - slack)[:, has_low] - values[has_low], values[has_high] - (high + slack)[:, has_high]])


def _evaluate_with_constraints(
    fun: Callable[..., Any], args: tuple[Any, ...], has_gradient: bool, graded: list[_NonlinearConstraint], x: Floats
) -> Any:
    value = fun(x.copy(), *args)[0] if has_gradient else fun(x.copy(), *args)
    if not graded:
        return value
    violations, raw_violations = np.hstack([constraint.compute_violations(x) for constraint in graded])
    return {"value": value, "constraints": violations, "maxcv": float(raw_violations.max(initial=0.0))}


def _satisfies_constraints(prechecked: list[_NonlinearConstraint], x: Floats) -> bool:
    return all((constraint.compute_violations(x) <= 0).all() for constraint in prechecked)


def _broadcast_bounds(x0: Floats, bounds: Any) -> list[Any]:
    pairs = parse_bounds(bounds)
    if len(pairs) not in (1, len(x0)):
        raise ProblemError(f"x0 has {len(x0)} variables, but bounds has {len(pairs)}")
    return pairs * (len(x0) // len(pairs))


def _partition_constraints(
    constraints: Any, names: list[str], tolerance: float
) -> tuple[dict[str, str], list[_NonlinearConstraint], list[_NonlinearConstraint]]:
    """Return the linear constraints as text, the graded constraints, and those to check before calling `fun`."""
    from scipy.optimize import LinearConstraint, NonlinearConstraint

    declared: dict[str, str] = {}
    graded: list[_NonlinearConstraint] = []
    prechecked: list[_NonlinearConstraint] = []
    constraint_list = constraints if isinstance(constraints, Sequence) else [] if constraints is None else [constraints]
    for index, constraint in enumerate(constraint_list):
        location = f"constraints[{index}]"
        if isinstance(constraint, LinearConstraint):
            declared |= _format_linear_constraint(constraint, names, location)
        elif isinstance(constraint, NonlinearConstraint):
            # `keep_feasible` applies to each component, and has no effect on an equality.
            is_prechecked = np.logical_and(constraint.keep_feasible, np.not_equal(constraint.lb, constraint.ub))
            for partition, mask in ((prechecked, is_prechecked), (graded, ~is_prechecked)):
                if mask.any():
                    limits = np.where(mask, constraint.lb, -math.inf), np.where(mask, constraint.ub, math.inf)
                    partition.append(_NonlinearConstraint(constraint.fun, (), *limits, tolerance))
        elif (
            isinstance(constraint, dict)
            and str(constraint.get("type")).lower() in ("eq", "ineq")
            and "fun" in constraint
        ):
            high = 0.0 if constraint["type"].lower() == "eq" else math.inf
            graded.append(_NonlinearConstraint(constraint["fun"], constraint.get("args", ()), 0.0, high, tolerance))
        else:
            raise ProblemError(
                f"{location} must be a LinearConstraint, a NonlinearConstraint, or a dict with a 'fun' and a 'type' of "
                f"'eq' or 'ineq', not {reprlib.repr(constraint)}"
            )
    return declared, graded, prechecked


def _format_linear_constraint(constraint: Any, names: list[str], location: str) -> Iterator[tuple[str, str]]:
    matrix = constraint.A.toarray() if hasattr(constraint.A, "toarray") else np.asarray(constraint.A)
    if matrix.shape[1] != len(names):
        raise ProblemError(f"{location} has {matrix.shape[1]} columns, but x0 has {len(names)} variables")
    for row, (weights, low, high) in enumerate(zip(matrix, constraint.lb, constraint.ub, strict=True)):
        terms = [f"{float(weights[index])!r} * {names[index]}" for index in np.flatnonzero(weights)]
        total = " + ".join(terms) or f"0 * {names[0]}"
        limits = {"==": low} if low == high else {">=": low, "<=": high}
        if relations := [f"{total} {sign} {float(limit)!r}" for sign, limit in limits.items() if not np.isinf(limit)]:
            yield f"{location}, row {row}", " and ".join(relations)


class _CallbackAdapter:
    """Calls a SciPy callback of either signature with the incumbent, after each evaluation."""

    def __init__(self, callback: Callable[..., Any]) -> None:
        self._callback = callback
        parameters = inspect.signature(callback, **_SIGNATURE_OPTIONS).parameters
        self._takes_result = set(parameters) == {"intermediate_result"}
        self._best: tuple[tuple[float, float], Evaluation] | None = None

    def __call__(self, evaluation: Evaluation) -> bool:
        total_violation = sum(max(violation, 0) for violation in evaluation.constraints)
        rank = (math.inf, math.inf) if evaluation.value is None else (total_violation, evaluation.value)
        if self._best is None or rank < self._best[0]:
            self._best = rank, evaluation
        (_, value), x = self._best[0], convert_to_vector(self._best[1].design)
        try:
            if self._takes_result:
                self._callback(intermediate_result=_create_optimize_result(x=x, fun=value))
            else:
                self._callback(x)
        except StopIteration:
            return True
        return False


def _create_optimize_result(**fields: Any) -> OptimizeResult:
    from scipy.optimize import OptimizeResult

    result = OptimizeResult()
    result.update(fields)
    return result


def _convert_to_scipy_result(result: VectorResult) -> OptimizeResult:
    fun: float | None
    x, fun, maxcv = np.full(len(result.problem.space), math.nan), math.nan, math.nan
    if (row := get_displayed_row(result)) is not None:
        best = result.evaluation(row)
        x, fun = convert_to_vector(best.design), best.value if result.value is None else result.value
        maxcv = best.outputs.get("maxcv", max((0.0, *best.constraints)))  # Earlier releases stored no `maxcv`.
    status = 1 if result.x is None else 0 if result.stop_reason in _NORMAL_STOP_REASONS else 2
    if result.stop_reason is StopReason.CALLBACK:
        status = 99  # SciPy's status for a callback that raised StopIteration.
    evaluation_count = len(result.evaluations)
    return _create_optimize_result(
        x=x, fun=fun, success=not status, status=status, message=str(result.stop_reason), nfev=evaluation_count,
        nit=evaluation_count, maxcv=maxcv, lem_result=result,
    )  # fmt: skip
