"""`minimize`: optimization of a function of a NumPy vector."""

import functools
import math
import os
import reprlib
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any

import attrs
import numpy as np

from lem_framework.api.optimize import optimize
from lem_framework.arrays import Design, Floats
from lem_framework.errors import ProblemError, prefix_errors
from lem_framework.language.domains import MAX_LABELS, Domain, Integer, Nominal, Real
from lem_framework.problem.outcome import Outcome, convert_to_floats
from lem_framework.problem.problem import Problem
from lem_framework.problem.region import Constraints
from lem_framework.problem.specification import MAX_OBJECTIVES
from lem_framework.result import Result

ResultConverter = Callable[[Any, str], Any]
"""Converts a function's result to a return value of an objective. Its errors name the location in the string."""


class VectorResult(Result):
    """A `Result` with SciPy's attributes `x` and `fun`."""

    @property
    def x(self) -> Floats | None:
        """The best feasible vector, or None if there is none."""
        return None if (best := self.best) is None else convert_to_vector(best)

    @property
    def fun(self) -> float | None:
        """The function's value at `x`."""
        return self.value


def minimize(
    function: Callable[[Floats], Any],
    bounds: Any,
    *,
    budget: int | None = None,
    objective_count: int = 1,
    integer: Iterable[int] = (),
    nominal: Iterable[int] = (),
    constraints: Constraints = (),
    feasible: Callable[[Floats], Any] | None = None,
    noisy: bool | None = None,
    tolerance: float = 0.0,
    initial: Any = None,
    **settings: Any,
) -> VectorResult:
    """Minimize a function of a vector, whose variables are named x0, x1 and so on.

    `bounds` contains a `(low, high)` pair for each variable, or is SciPy's `Bounds`. `integer` and `nominal` contain
    variable indices; a nominal variable is a level number from `low` to `high`. `feasible` receives a vector too.
    `initial` contains vectors to evaluate first and known `(vector, value)` pairs, or is the path of a table. `noisy`
    is that of `Problem`. Other settings are passed to `optimize`.

    With an `objective_count` above 1, `function` returns that many values, or `(values, constraints)`. They are the
    outputs f0, f1 and so on, and the answer is `result.pareto_front`.
    """
    if isinstance(objective_count, bool) or objective_count not in range(1, MAX_OBJECTIVES + 1):
        raise ProblemError(f"objective_count must be an integer from 1 to {MAX_OBJECTIVES}, not {objective_count!r}")
    space = build_vector_space(bounds, integer, nominal)
    names = [f"f{index}" for index in range(int(objective_count)) if objective_count > 1]
    convert = functools.partial(_name_objectives, names) if names else _keep_result
    problem = Problem(
        space,
        wrap_vector_function(function, convert),
        constraints=constraints,
        feasible=wrap_vector_function(feasible),
        outputs=names,
        minimize=names or None,
        noisy=noisy,
        tolerance=tolerance,
    )
    return optimize_vector_problem(problem, budget, initial=parse_initial(initial, list(space), convert), **settings)


def optimize_vector_problem(problem: Problem, budget: int | None, **settings: Any) -> VectorResult:
    """Call `optimize`, and convert its result, or the `lem_result` of its exception, to a `VectorResult`."""
    try:
        return _convert_result(optimize(problem, budget, **settings))
    except BaseException as error:
        if (result := getattr(error, "lem_result", None)) is not None:
            error.lem_result = _convert_result(result)  # type: ignore[attr-defined]
        raise


def convert_to_vector(design: Design) -> Floats:
    return np.fromiter(design.values(), float, len(design))


def _keep_result(result: Any, location: str) -> Any:
    return result


def wrap_vector_function(function: Any, convert: ResultConverter = _keep_result, wrapped: Any = None) -> Any:
    """Adapt a function of a vector to take a design. A non-callable is returned for `Problem` to validate."""
    if not callable(function):
        return function
    adapter = functools.partial(_call_with_vector, function, convert)
    # The journal identifies the user's function by its name.
    return functools.update_wrapper(adapter, wrapped or function, updated=())


def build_vector_space(bounds: Any, integer: Iterable[int], nominal: Iterable[int]) -> dict[str, Domain]:
    pairs = parse_bounds(bounds)
    integer_indices = _validate_indices("integer", integer, len(pairs))
    nominal_indices = _validate_indices("nominal", nominal, len(pairs))
    space: dict[str, Domain] = {}
    for index, pair in enumerate(pairs):
        with prefix_errors(f"bounds[{index}]"):
            space[f"x{index}"] = _build_domain(
                pair, is_integer=index in integer_indices, is_nominal=index in nominal_indices
            )
    return space


def parse_bounds(bounds: Any) -> list[Any]:
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):
        return list(np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub)).tolist())
    if not _is_sequence(bounds) or not (pairs := list(bounds)):
        raise ProblemError(f"bounds must contain a (low, high) pair for each variable, not {reprlib.repr(bounds)}")
    return pairs


def _call_with_vector(function: Callable[[Floats], Any], convert: ResultConverter, design: Design) -> Any:
    return convert(function(convert_to_vector(design)), "the function's result")


def _name_objectives(names: list[str], result: Any, location: str) -> Any:
    """Convert `values`, `(values, constraints)` or a dict whose `value` is a vector to the outputs `names`."""
    values, outputs = result, {}
    if isinstance(result, Mapping) and "value" in result:
        outputs = dict(result)
        values = outputs.pop("value")
    elif isinstance(result, Mapping | Outcome):
        return result
    elif isinstance(result, tuple | list) and len(result) == 2 and any(map(np.iterable, result)):
        values, constraints = result
        outputs = {"constraints": constraints if np.iterable(constraints) else [constraints]}
    array = convert_to_floats(values)
    if array is not None and array.size == 1 and not np.isfinite(array).all():
        return Outcome.read(array.item())
    if array is None or array.size != len(names):
        raise ProblemError(
            f"{location} must be {len(names)} numbers (objective_count), or (values, constraints), "
            f"not {reprlib.repr(result)}"
        )
    return outputs | dict(zip(names, array.ravel().tolist(), strict=True))


def _convert_result(result: Result) -> VectorResult:
    return VectorResult(**attrs.asdict(result, recurse=False))


def _is_sequence(value: object) -> bool:
    return np.iterable(value) and not isinstance(value, str | bytes | Mapping)


def _validate_indices(name: str, argument: Iterable[int], variable_count: int) -> set[int]:
    for index in (indices := list(argument) if _is_sequence(argument) else [argument]):
        if isinstance(index, bool) or not isinstance(index, Integral) or not 0 <= int(index) < variable_count:
            raise ProblemError(f"{name} must contain variable indices from 0 to {variable_count - 1}, not {index!r}")
    return set(indices)  # type: ignore[arg-type]


def _build_domain(pair: Any, *, is_integer: bool, is_nominal: bool) -> Domain:
    if not _is_sequence(pair) or len(pair := tuple(pair)) != 2:
        raise ProblemError(f"expected a (low, high) pair, not {reprlib.repr(pair)}")
    if not is_nominal:
        real = Real(*pair)
        if is_integer and math.ceil(real.low) > real.high:
            raise ProblemError(f"there is no integer between low ({real.low}) and high ({real.high})")
        return Integer(math.ceil(real.low), math.floor(real.high)) if is_integer else real
    levels = Integer(*pair)
    if levels.high - levels.low >= MAX_LABELS:
        raise ProblemError(f"a nominal variable has at most {MAX_LABELS:,} levels")
    return Nominal(range(levels.low, levels.high + 1))


def parse_initial(initial: Any, names: list[str], convert: ResultConverter) -> Any:
    if initial is None or isinstance(initial, str | os.PathLike) or hasattr(initial, "columns"):
        return initial
    if not _is_sequence(initial):
        raise ProblemError(f"initial must be a list of vectors or the path of a table, not {reprlib.repr(initial)}")
    entries = list(initial)
    if entries and all(map(np.isscalar, entries)):
        entries = [entries]
    return [_parse_initial_entry(entry, names, convert, f"initial[{index}]") for index, entry in enumerate(entries)]


def _parse_initial_entry(entry: Any, names: list[str], convert: ResultConverter, location: str) -> Any:
    if isinstance(entry, Mapping):
        return entry
    if isinstance(entry, tuple | list) and len(entry) == 2 and np.iterable(entry[0]):
        return _parse_initial_entry(entry[0], names, convert, location), convert(entry[1], location)
    if not _is_sequence(entry) or len(values := list(entry)) != len(names):
        raise ProblemError(f"{location} must be a vector of {len(names)} numbers, not {reprlib.repr(entry)}")
    return dict(zip(names, values, strict=True))
