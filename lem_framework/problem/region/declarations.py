"""Validates declared constraints and parses them into rules."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real as Number
from typing import TypeAlias

import attrs

from lem_framework.errors import ProblemError, prefix_errors
from lem_framework.language import (
    Absent,
    Among,
    Condition,
    Either,
    Range,
    Rule,
    Variable,
    all_of,
    any_of,
    parse_constraint,
)
from lem_framework.language.symbolic import get_labels
from lem_framework.problem.space import Space

MAX_CONSTRAINTS = 10_000


@attrs.frozen
class Soft:
    """A constraint that may be violated, at a cost of `weight` times the degree of violation.

    The degree is the distance between the two sides of a comparison, and 1 for a condition on labels. `and` sums the
    degrees, and `or` takes their minimum.
    """

    text: str
    weight: float = attrs.field(default=1.0)

    @weight.validator
    def _check_weight(self, _: object, weight: float) -> None:
        if isinstance(weight, bool) or not isinstance(weight, Number) or not 0 <= weight < math.inf:
            raise ProblemError(f"a soft constraint's weight must be a number from 0 up, not {weight!r}")


Constraints: TypeAlias = Sequence[str | Soft] | Mapping[str, str | Soft]


def truncate_name(name: str) -> str:
    return repr(name if len(name) <= 80 else f"{name[:79]}…")


def parse_constraints(
    space: Space, constraints: Constraints, tolerance: float
) -> tuple[dict[str, Rule], dict[str, tuple[Rule, float]]]:
    """Return the hard constraints, and the soft constraints with their weights, both keyed by name."""
    hard, soft = {}, {}
    absences = _build_absence_conditions(space)
    for name, constraint, rule in parse_named_constraints(constraints, space.by_name):
        if isinstance(constraint, Soft):
            soft[name] = _exempt_absences(rule, absences), float(constraint.weight)
        else:
            hard[name] = _exempt_absences(_relax_condition(rule, tolerance) if tolerance else rule, absences)
    return hard, soft


def parse_named_constraints(
    constraints: Constraints, variables: Mapping[str, Variable]
) -> Iterator[tuple[str, str | Soft, Rule]]:
    for name, constraint in iterate_named_constraints(constraints):
        with prefix_errors(f"constraint {truncate_name(name)}"):
            rule = parse_constraint(constraint.text if isinstance(constraint, Soft) else constraint, variables)
        yield name, constraint, rule


def build_exclusion_rules(space: Space, levels: Mapping[str, Iterable[int]]) -> dict[str, Rule]:
    """Return a named hard constraint for each variable, which excludes its `levels`."""
    absences = _build_absence_conditions(space)
    remaining = {name: Among(space.by_name[name], frozenset(excluded)).negated() for name, excluded in levels.items()}
    return {f"listed labels of {name}": _exempt_absences(condition, absences) for name, condition in remaining.items()}


def build_fixing_rules(space: Space, values: Iterable[tuple[int, float]]) -> dict[str, Rule]:
    """Return a named hard constraint for each pair of a column and its value."""
    rules = {}
    for column, value in values:
        variable = space.variables[column]
        condition = Among(variable, frozenset({int(value)})) if space.nominal[column] else Range(variable, value, value)
        rules[f"fixed {variable.name}"] = Rule((condition,))
    return rules


def iterate_named_constraints(constraints: Constraints | None) -> Iterator[tuple[str, str | Soft]]:
    if constraints is None or isinstance(constraints, str | Soft):
        constraints = [] if constraints is None else [constraints]
    if not isinstance(constraints, Iterable):
        raise ProblemError(f"constraints must be a list of texts, or a dict of name: text, not {constraints!r}")
    pairs = (
        constraints.items() if isinstance(constraints, Mapping) else ((None, constraint) for constraint in constraints)
    )
    for number, (name, constraint) in enumerate(pairs, 1):
        if number > MAX_CONSTRAINTS:
            raise ProblemError(f"there are more than {MAX_CONSTRAINTS:,} constraints, which is the limit")
        text = constraint.text if isinstance(constraint, Soft) else constraint
        if not isinstance(text, str):
            hint = ". Give a function as `feasible`, or return its value with the objective's" * callable(text)
            location = number if name is None else repr(name)
            raise ProblemError(
                f"constraint {location} must be text such as 'x + y <= 10', not {type(text).__name__}{hint}"
            )
        yield text if name is None else str(name), constraint


def _exempt_absences(condition: Condition, absences: Mapping[Variable, Absent]) -> Rule:
    exemptions = [absences[variable] for variable in condition.variables if variable in absences]
    return all_of([any_of([*exemptions, condition])])


def _build_absence_conditions(space: Space) -> dict[Variable, Absent]:
    absences: dict[Variable, Absent] = {}
    for variable, when in space.conditions.items():
        absences[variable] = Absent(variable, _build_complement(when, absences))
    return absences


def _build_complement(when: Condition, absences: Mapping[Variable, Absent]) -> Condition:
    """Return the complement of `when`. Unlike the negation, it also holds where a variable of `when` is absent."""
    match when:
        case Rule(conditions):
            return any_of(_build_complement(condition, absences) for condition in conditions)
        case Either(rules):
            return all_of(_build_complement(rule, absences) for rule in rules)
    return any_of([when.negated(), *(absences[variable].cause for variable in when.variables if variable in absences)])


def _relax_condition(condition: Condition, tolerance: float) -> Condition:
    """Widen non-strict bounds by `tolerance`. Strict bounds are kept, or `a < b` would allow equal integers."""
    match condition:
        case Rule(conditions):
            return all_of(_relax_condition(operand, tolerance) for operand in conditions)
        case Either(rules):
            return any_of(_relax_condition(rule, tolerance) for rule in rules)
        case Range(attribute, low, high, low_open, high_open) if low < high:
            if not (isinstance(attribute, Variable) and get_labels(attribute)):
                return attrs.evolve(
                    condition, low=low - tolerance * (not low_open), high=high + tolerance * (not high_open)
                )
    return condition
