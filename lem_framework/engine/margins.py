"""How far a design is from each constraint and bound, and which constraints the evaluations never satisfied."""

import math
from collections.abc import Mapping

import attrs
import numpy as np

from lem_framework.arrays import Floats, Mask, Points, Rows
from lem_framework.engine.history import History
from lem_framework.engine.replicates import list_inliers
from lem_framework.language import Rule
from lem_framework.language.outputs import Scope, is_elementwise, list_outputs
from lem_framework.problem.derivation import compute_constraint_sides
from lem_framework.problem.outcome import Outcome, read_constraints
from lem_framework.problem.problem import Problem
from lem_framework.problem.region import Region
from lem_framework.problem.space import Space
from lem_framework.problem.specification import Specification

_SAMPLE_SIZE = 20
_ACTIVE_FRACTION = 0.005
_BOUND_DISTANCE = 1e-6  # In the unit cube.


@attrs.frozen
class ConstraintMargin:
    """The state of one constraint at a design."""

    margin: float
    """The distance from its bound, in its own units: positive where it holds. Infinite if it has no degree."""
    is_active: bool
    """Whether it is violated, or its margin is below 0.5% of the typical difference from other designs."""
    is_soft: bool = False


def compute_margins(problem: Problem, history: History, row: int) -> dict[str, ConstraintMargin]:
    """Return the margin of every constraint at a `row` that has a value, by name, averaged over its replicates."""
    soft_names = problem.region.soft.keys() | problem.specification.soft.keys()
    points = np.vstack([history.points[row], problem.space.sample(_SAMPLE_SIZE, np.random.default_rng(0))])
    (replicates,) = list_inliers(history, np.array([row]))
    rows = np.append(replicates, _list_usable_rows(history)[:_SAMPLE_SIZE])
    graded = {
        name: np.append(margins[: len(replicates)].mean(), margins[len(replicates) :])
        for name, margins in _compute_graded_margins(problem, history, rows).items()
    }
    declared = {name: _compute_declared_margins(rule, points) for name, rule in get_rules(problem.region).items()}
    return {
        name: ConstraintMargin(float(margins[0]) + 0.0, is_active, name in soft_names)
        for samples in (declared, graded)
        if samples
        for (name, margins), is_active in zip(samples.items(), _find_active(list(samples.values())), strict=True)
    }


def compute_margin_columns(problem: Problem, history: History, max_declared: int) -> dict[str, Floats]:
    """Return each constraint's margin at every row. That of a graded one is NaN where the row has no value.

    Of more than `max_declared` declared constraints, those that are active at the best row take precedence.
    """
    rules, rows = get_rules(problem.region), _list_usable_rows(history)
    names = list(rules)
    if len(names) > max_declared and history.best is not None:
        names = [
            name for name in sort_constraint_names(compute_margins(problem, history, history.best)) if name in rules
        ]
    columns = {name: _compute_declared_margins(rules[name], history.points) for name in names[:max_declared]}
    for name, margins in _compute_graded_margins(problem, history, rows).items():
        columns[name] = np.full(len(history), math.nan)
        columns[name][rows] = margins
    return columns


def get_rules(part: Region | Specification) -> dict[str, Rule]:
    """Return the hard and the soft constraints by name: the declared ones of a region, or the graded ones."""
    return part.hard | {name: rule for name, (rule, _) in part.soft.items()}


def sort_constraint_names(margins: Mapping[str, ConstraintMargin]) -> list[str]:
    """Return the violated constraints, then the active ones, then the others."""
    return sorted(margins, key=lambda name: (margins[name].margin >= 0, not margins[name].is_active))


def get_returned_constraints(outcome: Outcome) -> list[float]:
    """Return the graded constraints that the objective itself returned, without the sides of named ones."""
    if not outcome.is_derived:
        return list(outcome.constraints)
    returned: list[float] = read_constraints(outcome.outputs.get("constraints", ())).tolist()
    return returned


def find_active_bounds(space: Space, point: Floats) -> dict[str, str]:
    """Return `lower` or `upper` for each ordered variable that is at a bound."""
    unit, active = space.to_unit(point), {}
    for column in np.flatnonzero(space.free & ~space.nominal & ~np.isnan(point)).tolist():
        for side, bound, corner in (("lower", space.low, 0), ("upper", space.high, 1)):
            if point[column] == bound[column] or (
                space.continuous[column] and abs(unit[column] - corner) < _BOUND_DISTANCE
            ):
                active[space.names[column]] = side
    return active


def find_conflicts(problem: Problem, history: History) -> tuple[list[str], list[str]]:
    """Return the graded constraints that no row satisfies, and a minimal set of others that none satisfies at once."""
    margins = _compute_graded_margins(problem, history, _list_usable_rows(history))
    holds: dict[str, Mask] = {name: row >= 0 for name, row in margins.items() if name not in problem.specification.soft}
    conflict = [name for name, mask in holds.items() if mask.any()]

    def is_conflict(names: list[str]) -> bool:
        return bool(names) and not np.logical_and.reduce([holds[name] for name in names]).any()

    conflict *= is_conflict(conflict)
    for name in sorted(conflict, key=lambda name: -holds[name].sum()):  # A deletion filter.
        if is_conflict(others := [other for other in conflict if other != name]):
            conflict = others
    return [name for name, mask in holds.items() if not mask.any()], conflict


def _list_usable_rows(history: History) -> Rows:
    return np.flatnonzero(np.isfinite(history.violations))


def _compute_declared_margins(rule: Rule, points: Points) -> Floats:
    margins = np.zeros(len(points)) - Scope(points, {}).compute_excess(rule)
    if (is_negative := margins < 0).any():  # An equality may hold within rounding.
        margins[is_negative & rule.holds(points)] = 0
    return margins


def _compute_graded_margins(problem: Problem, history: History, rows: Rows) -> dict[str, Floats]:
    """All `rows` must be usable, so that they have every used output and equally many returned constraints."""
    specification, outcomes = problem.specification, [history.outcomes[row] for row in rows.tolist()]
    returned = problem.tolerance - np.array(list(map(get_returned_constraints, outcomes)))
    margins = {f"constraint_{number}": column for number, column in enumerate(returned.T, 1)}
    rules = [(name, rule, problem.tolerance) for name, rule in specification.hard.items()]
    rules += [(name, rule, 0.0) for name, (rule, _) in specification.soft.items()]
    for name, rule, tolerance in rules if outcomes else ():
        margins[name] = tolerance - _compute_excess(rule, history.points[rows], outcomes, tolerance)
    return margins


def _compute_excess(rule: Rule, points: Points, outcomes: list[Outcome], tolerance: float) -> Floats:
    """Return the largest side of `rule` for each outcome. Scalar outputs are evaluated as one vector of all rows."""
    columns = {name: [outcome.outputs[name] for outcome in outcomes] for name in list_outputs(rule)}
    is_scalar = all(isinstance(value, float) for column in columns.values() for value in column)
    has_absent_variable = np.isnan(points[:, [item.column for item in rule.variables if item.column >= 0]]).any()
    if is_scalar and not has_absent_variable and is_elementwise(rule):
        return Scope(points, columns).compute_excess(rule, tolerance)
    scopes = (Scope(point[None], outcome.outputs) for point, outcome in zip(points, outcomes, strict=True))
    return np.array([np.concatenate(compute_constraint_sides(rule, scope, tolerance)).max() for scope in scopes])


@np.errstate(all="ignore")
def _find_active(samples: list[Floats]) -> list[bool]:
    """Each of `samples` has one constraint's margin at the design, and then its margins at other designs."""
    margins = np.array(samples)
    differences = np.abs(margins[:, 1:] / 2 - margins[:, :1] / 2)
    is_finite = np.isfinite(differences)
    upper_quartile_indices = np.ceil(0.75 * (is_finite.sum(axis=1) - 1)).astype(int)
    scales = np.sort(np.where(is_finite, differences, math.inf))[np.arange(len(margins)), upper_quartile_indices]
    is_active: list[bool] = (margins[:, 0] <= 2 * _ACTIVE_FRACTION * np.nan_to_num(scales, posinf=0)).tolist()
    return is_active
