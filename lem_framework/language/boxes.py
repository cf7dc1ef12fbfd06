"""Interval constraint propagation: narrows each variable's range, given the ranges of the others."""

import copy
import math
from typing import Protocol

import numpy as np

from lem_framework.arrays import Floats, Mask, Points, Rows
from lem_framework.language.expressions import Call, Constant, Expression, Sum, Variable, collect_variables
from lem_framework.language.intervals import (
    RELATIVE_ROUNDING_ERROR,
    Interval,
    compute_image,
    compute_preimages,
    round_outward,
)
from lem_framework.language.rules import Absent, Among, Condition, Either, Range, Rule, Unequal
from lem_framework.language.symbolic import Count, Equal, Label, get_labels

_GRID_TOLERANCE = 1e-6


class Grid(Protocol):
    """The part of `Space` that `Boxes` uses."""

    step: Floats

    def on_grid(self, points: Points) -> Points: ...


class Boxes:
    """A batch of boxes: `low` and `high` have one row per box. An assigned variable has `low == high`.

    If all other variables are assigned, narrowing by a condition solves it to the form `[attr rel expr]`. Narrowing
    never removes a design that satisfies the condition, unless `rng` is given: then it selects one random branch of
    each `or`.
    """

    def __init__(self, space: Grid, low: Points, high: Points, rng: np.random.Generator | None = None) -> None:
        self.space = space
        self.low, self.high = np.array(low, order="F"), np.array(high, order="F")
        self.empty: Mask = np.zeros(len(low), dtype=bool)
        """The boxes that contain no satisfying design. Their endpoints remain valid values."""
        self._rng = rng

    @np.errstate(all="ignore")
    def narrow(self, condition: Condition) -> None:
        match condition:
            case Range(Variable(column=column), low, high, low_open, high_open):
                self._intersect_range(column, low, high, low_open=low_open, high_open=high_open)
            case Range(attribute, low, high):
                self._propagate_interval(
                    attribute, (np.full(len(self.low), float(low)), np.full(len(self.low), float(high)))
                )
            case Among(variable, levels):
                self._restrict_levels(variable.column, np.array(sorted(levels), dtype=float)[:, None], np.True_)
            case Rule(conditions):
                for operand in conditions:
                    self.narrow(operand)
            case Absent(cause=cause):
                self.narrow(cause)
            case Either(rules):
                self._narrow_disjunction(rules)
            case Unequal():
                self.empty |= self._is_assigned(condition) & ~condition.holds(self.space.on_grid(self.low))

    def _is_assigned(self, node: Condition | Expression) -> Mask:
        """Return the mask of the boxes in which all variables of `node` are assigned."""
        columns = [variable.column for variable in node.variables]
        is_assigned: Mask = (self.low[:, columns] == self.high[:, columns]).all(axis=1)
        return is_assigned

    def _narrow_disjunction(self, rules: tuple[Rule, ...]) -> None:
        columns = [variable.column for variable in collect_variables(rules)]
        low, high, empty = self.low[:, columns], self.high[:, columns], self.empty
        minimum, maximum, best_priority = high, low, np.zeros(len(low))
        for rule in rules:
            branch = copy.copy(self)
            branch.empty = empty.copy()
            branch.narrow(rule)
            priority = ~branch.empty * (1.0 if self._rng is None else 1 - self._rng.random(len(low)))
            start, end = self.low[:, columns], self.high[:, columns]
            if self._rng is None:
                is_selected, start, end = ~branch.empty, np.minimum(minimum, start), np.maximum(maximum, end)
            else:
                is_selected = priority > best_priority
            minimum, maximum = (
                np.where(is_selected[:, None], start, minimum),
                np.where(is_selected[:, None], end, maximum),
            )
            best_priority = np.maximum(best_priority, priority)
            self.low[:, columns], self.high[:, columns] = low, high
        self.empty = best_priority == 0
        self.low[:, columns], self.high[:, columns] = np.minimum(minimum, maximum), np.maximum(minimum, maximum)

    def _compute_bounds(self, attribute: Expression) -> Interval:
        match attribute:
            case Variable(column=column):
                return self.low[:, column], self.high[:, column]
            case Constant(value):
                return np.full(len(self.low), value), np.full(len(self.low), value)
            case Sum():
                lows, highs, error = self._compute_term_bounds(attribute)
                low, high = lows.sum(axis=0) - error, highs.sum(axis=0) + error
            case Call(function, arguments):
                low, high = round_outward(
                    compute_image(function, [self._compute_bounds(operand) for operand in arguments])
                )
            case _:
                low, high = self._compute_symbolic_bounds(attribute)
        return np.fmax(low, -math.inf), np.fmin(high, math.inf)

    def _compute_symbolic_bounds(self, attribute: Expression) -> Interval:
        is_assigned, value = self._is_assigned(attribute), attribute.compute(self.space.on_grid(self.low))
        match attribute:
            case Label():
                minimum, maximum = attribute.values.min(), attribute.values.max()
            case Count() | Equal():
                minimum, maximum = 0, len(attribute.conditions) if isinstance(attribute, Count) else 1
            case _:
                minimum, maximum = -math.inf, math.inf
        return np.where(is_assigned, value, minimum), np.where(is_assigned, value, maximum)

    def _compute_term_bounds(self, total: Sum) -> tuple[Floats, Floats, Floats]:
        """Return the lower and upper bounds of the weighted terms, and a bound on the rounding error of their sum."""
        columns, weights = total.arrays
        if len(columns):
            first, second = self.low.T[columns] * weights, self.high.T[columns] * weights
        else:
            first, second = np.array([self._compute_bounds(term) for term in total.terms]).swapaxes(0, 1) * weights
        magnitudes = np.maximum(np.abs(first), np.abs(second))
        error = magnitudes.sum(axis=0, where=magnitudes < math.inf) * (
            RELATIVE_ROUNDING_ERROR * math.sqrt(len(weights))
        )
        return np.minimum(first, second), np.maximum(first, second), error

    def _propagate_interval(self, attribute: Expression, target: Interval) -> None:
        low, high = target
        match attribute:
            case Variable(column=column):
                self._intersect_columns(np.array([column]), low[None], high[None])
                return
            case Sum():
                self._propagate_sum(attribute, target)
                return
            case Call("average", terms):
                self._propagate_sum(Sum(terms, (1 / len(terms),) * len(terms)), target)
                return
        minimum, maximum = self._compute_bounds(attribute)
        self.empty |= (minimum > high) | (maximum < low)
        low, high = np.fmax(low, minimum), np.fmin(high, maximum)
        match attribute:
            case Call(function, arguments):
                allowed = compute_preimages(
                    function, [self._compute_bounds(operand) for operand in arguments], (low, high)
                )
                for argument, interval in zip(arguments, allowed, strict=True):
                    if interval is not None and argument.variables:
                        self._propagate_interval(argument, round_outward(interval))
            case Label(variable):
                values = attribute.values[:, None]
                self._restrict_levels(
                    variable.column, np.arange(len(values), dtype=float)[:, None], (low <= values) & (values <= high)
                )
            case Equal(variables) if len({repr(get_labels(variable)) for variable in variables}) == 1:
                columns = np.array([variable.column for variable in variables])
                start, end = self.low[:, columns].max(axis=1), self.high[:, columns].min(axis=1)
                self._intersect_columns(columns, *np.where(low > 0, [start, end], math.nan)[:, None])

    def _propagate_sum(self, total: Sum, target: Interval) -> None:
        (low, high), (columns, weights) = target, total.arrays
        lows, highs, error = self._compute_term_bounds(total)
        minimum, maximum = lows.sum(axis=0) - error, highs.sum(axis=0) + error
        self.empty |= (minimum > high) | (maximum < low)
        first, second = (highs + (low - maximum)) / weights, (lows + (high - minimum)) / weights
        starts, ends = np.where(weights > 0, first, second), np.where(weights > 0, second, first)
        if len(columns) and len(total.variables) == len(columns) and weights.all():
            self._intersect_columns(columns, starts, ends)
            return
        for term, weight, start, end in zip(total.terms, total.weights, starts, ends, strict=True):
            if weight and term.variables:
                self._propagate_interval(term, (np.fmax(start, -math.inf), np.fmin(end, math.inf)))

    def _intersect_columns(self, columns: Rows, start: Floats, end: Floats) -> None:
        """Intersect the ranges of `columns` with `start..end`, which have one row per column."""
        low, high = self.low.T[columns], self.high.T[columns]
        start, end = np.fmax(start, low), np.fmin(end, high)
        if (step := self.space.step[columns, None]).any():
            start = np.where(step > 0, low + np.ceil((start - low) / step - _GRID_TOLERANCE) * step, start)
            end = np.where(step > 0, high - np.ceil((high - end) / step - _GRID_TOLERANCE) * step, end)
        self.empty |= (start > end + step / 2).any(axis=0)
        self.low.T[columns] = start = np.minimum(start, high)
        self.high.T[columns] = np.maximum(end, start)

    def _intersect_range(self, column: int, low: float, high: float, *, low_open: bool, high_open: bool) -> None:
        if step := 4 * _GRID_TOLERANCE * self.space.step[column]:
            low, high = low + step * low_open, high - step * high_open
        else:
            low, high = (
                math.nextafter(low, math.inf if low_open else low),
                math.nextafter(high, -math.inf if high_open else high),
            )
        self._intersect_columns(np.array([column]), np.array([[low]]), np.array([[high]]))

    def _restrict_levels(self, column: int, levels: Floats, allowed: Mask | np.bool_) -> None:
        """Restrict `column` to the `levels` (an ascending column vector) that `allowed` permits for each box."""
        allowed = allowed & (levels >= self.low[:, column]) & (levels <= self.high[:, column])
        has_level = allowed.any(axis=0)
        self.empty |= ~has_level
        if has_level.any():
            priorities = allowed if self._rng is None else allowed * (1 + self._rng.random(allowed.shape))
            self.low[has_level, column] = levels[priorities.argmax(axis=0), 0][has_level]
            self.high[has_level, column] = levels[::-1][priorities[::-1].argmax(axis=0), 0][has_level]
