"""Derives the value and the graded constraints of an outcome from its named outputs."""

import math
import reprlib
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from lem_framework.arrays import Floats, make_read_only
from lem_framework.errors import ProblemError, format_suggestion
from lem_framework.language import Expression, Rule
from lem_framework.language.outputs import Scope
from lem_framework.problem.outcome import Outcome, Status, convert_to_floats, read_constraints, validate_keys
from lem_framework.problem.problem import Problem
from lem_framework.problem.residuals import create_residual_function

_MAX_COMPONENTS = 32  # A longer vector is modelled by the maxima of this many consecutive groups.


def read_return_value(problem: Problem, return_value: object) -> Outcome:
    """Convert what an objective returned to an outcome that is not derived yet."""
    specification = problem.specification
    if not specification.is_named or isinstance(return_value, Outcome):
        return Outcome.read(return_value)
    if isinstance(return_value, Mapping):
        validate_keys(return_value, specification.sources, needs_value="value" in specification.used_outputs)
        # An objective may reuse its arrays.
        outputs = {key: value.copy() if isinstance(value, np.ndarray) else value for key, value in return_value.items()}
        return Outcome(Status.OK, outputs=outputs)
    if "value" not in specification.used_outputs:
        if len(specification.sources) == 1 and convert_to_floats(return_value) is not None:
            return read_return_value(problem, dict.fromkeys(specification.sources, return_value))
        if not (isinstance(return_value, float | np.floating) and not math.isfinite(return_value)):
            raise ProblemError(
                f"the objective must return a dict of the outputs {reprlib.repr(list(specification.sources))}; "
                f"it returned {reprlib.repr(return_value)}"
            )
    return Outcome.read(return_value)


def compute_constraint_sides(rule: Rule, scope: Scope, tolerance: float) -> list[Floats]:
    """Return `scope.compute_sides`, with minus infinity if the design lacks a conditional variable of `rule`."""
    sides = scope.compute_sides(rule, tolerance)
    return [np.full_like(side, -math.inf) for side in sides] if _is_exempt(rule, scope) else sides


def compute_soft_violations(problem: Problem, scope: Scope) -> dict[str, float]:
    """Return the degree of violation of each soft constraint that names an output."""
    soft = problem.specification.soft
    return {name: 0.0 if _is_exempt(rule, scope) else scope.compute_violation(rule) for name, (rule, _) in soft.items()}


def _compute_objective(objective: Expression, scope: Scope) -> float:
    if len(values := scope.compute_values(objective)) != 1:
        raise ProblemError(
            f"the objective {objective} has {len(values)} components. "
            "Reduce it with sum_of_squares, sum, average, max or min"
        )
    return float(values[0])


def _is_exempt(rule: Rule, scope: Scope) -> bool:
    return any(variable.column >= 0 and math.isnan(scope.points[0, variable.column]) for variable in rule.variables)


class OutcomeDeriver:
    """One for each run: the first complete outcome fixes the number of residuals, and of constraint columns."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._specification = problem, problem.specification
        self._widths: dict[int, int] = {}
        self._compute_residuals = create_residual_function(problem)
        self._residual_count = 0

    def derive_outcome(self, point: Floats, outcome: Outcome, *, is_new: bool) -> Outcome:
        """Return `outcome` under the current specification, whichever it was derived under before.

        If it `is_new`, a missing output is a failure. Otherwise the design may be sound, and merely has no value.
        """
        if not outcome.is_derived and (outcome.status is not Status.OK or not self._specification.is_named):
            return outcome
        outputs = dict(outcome.outputs)
        if not outcome.is_derived:
            outputs |= {} if outcome.value is None else {"value": outcome.value}
            outputs |= {"constraints": list(outcome.constraints)} if outcome.constraints else {}
        failure = self._convert_outputs(outputs, is_strict=is_new or outcome.status is not Status.OK)
        empty = Outcome(Status.OK, outputs=outputs, folder=outcome.folder, is_derived=True)
        if failure and outcome.status is Status.FAILED:
            return attrs.evolve(outcome, outputs=outputs)
        if failure:
            detail = f"{failure.detail}\n{outcome.detail}".strip()
            return attrs.evolve(empty, status=Status.FAILED, reason=failure.reason, detail=detail)
        if not all(isinstance(outputs.get(name), float | np.ndarray) for name in self._specification.used_outputs):
            return empty
        if not self._specification.is_named:
            return attrs.evolve(Outcome.read(outputs), folder=outcome.folder)
        return self._compute_outcome(Scope(point[None], outputs), empty)

    def _convert_outputs(self, outputs: dict[str, Any], *, is_strict: bool) -> Outcome | None:
        """Convert the declared `outputs` to floats and vectors in place, and return the first failure."""
        specification, failures = self._specification, []
        for name in dict.fromkeys([*specification.sources, *specification.used_outputs]):
            array = None if outputs.get(name) is None else convert_to_floats(outputs[name])
            if array is not None and array.size:
                outputs[name] = make_read_only(array.ravel()) if array.ndim else float(array)
                if not (is_finite := np.isfinite(array)).all() and (is_strict or name in specification.used_outputs):
                    failures.append(Outcome.failed(f"returned {array[~is_finite].flat[0]} for {name}"))
            elif is_strict and name in outputs:
                failures.append(Outcome.failed(f"unreadable output {name}", f"it is {reprlib.repr(outputs[name])}"))
            elif is_strict and name == "value" and not specification.objective_texts and not failures:
                example = f"minimize={next(iter(specification.sources), 'mass')!r}"
                raise ProblemError(f"the objective gave no 'value'. Name what to optimize, as in {example}")
            elif is_strict:
                others = [str(key) for key in outputs if key not in specification.sources]
                failures.append(
                    Outcome.failed(f"missing output {name}", format_suggestion(name, others) if others else "")
                )
        return failures[0] if failures else None

    def _compute_outcome(self, scope: Scope, empty: Outcome) -> Outcome:
        specification, tolerance = self._specification, self._problem.tolerance
        values = [_compute_objective(objective, scope) for objective in specification.objectives]
        returned = read_constraints(scope.outputs.get("constraints", ()))
        if any(map(math.isnan, values)) or not (returned < math.inf).all():
            return attrs.evolve(empty, status=Status.FAILED, reason="returned outputs that leave a formula undefined")
        if self._compute_residuals:  # A truncated vector would have a smaller sum of squares.
            count = len(self._compute_residuals(scope.points[0], empty))
            self._residual_count = self._residual_count or count
            if count != self._residual_count:
                detail = f"the objective has {count} residuals, but had {self._residual_count} in the first evaluation"
                return attrs.evolve(empty, status=Status.FAILED, reason="another number of residuals", detail=detail)
        sides = [
            side for rule in specification.hard.values() for side in compute_constraint_sides(rule, scope, tolerance)
        ]
        columns = np.concatenate([returned, *(self._fit_width(index, side) for index, side in enumerate(sides))])
        degrees = compute_soft_violations(self._problem, scope)
        return attrs.evolve(
            empty,
            value=values[0],
            objectives=tuple(values) if len(values) > 1 else (),
            constraints=tuple(np.nan_to_num(columns, posinf=2 * tolerance + 1, neginf=-1.0).tolist()),
            penalty=sum((specification.soft[name][1] * degree for name, degree in degrees.items()), 0.0),
        )

    def _fit_width(self, index: int, side: Floats) -> Floats:
        """Return as many components as this side first had, with the same maximum. A vector's length may vary."""
        width = self._widths.setdefault(index, min(len(side), _MAX_COMPONENTS))
        return np.maximum.reduceat(side, np.arange(width) * len(side) // width)
