"""The hard constraints as rows `residual <= 0`, and a tree that specifies which rows must hold."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lem_framework.arrays import Floats, Mask, Points
from lem_framework.errors import ProblemError
from lem_framework.language import (
    Absent,
    Boxes,
    Call,
    Condition,
    Constant,
    Count,
    Either,
    Expression,
    Range,
    Rule,
    Unequal,
    Variable,
)
from lem_framework.language.tolerance import compute_magnitude
from lem_framework.problem.region.batching import batch_expressions
from lem_framework.problem.region.calculus import add_gradient, is_smooth, iterate_linear_terms
from lem_framework.problem.space import Space

if TYPE_CHECKING:
    from lem_framework.problem.region.sparse import SparsePattern

MAX_MATRIX_SIZE = 10_000_000
"""The limit on the number of comparisons times the number of variables."""

_MAX_DENSE_SIZE = 64  # Up to this many rows or variables, dense linear algebra is faster.
_MAX_SPARSE_DENSITY = 0.1
_EPSILON = float(np.finfo(float).eps)
_LABEL_DISTANCE = 0.3  # The distance to another label, where the range of a real variable is 1.
_DISEQUALITY_MARGIN = 1e-6  # The separation of the operands of a real `!=`, in the same units.


class Inequality(NamedTuple):
    """One bound of a range, `sign * (attribute - bound) <= 0`, or a condition on a set of levels."""

    condition: Condition
    sign: float = 1.0
    bound: float = 0.0
    strict: bool = False
    is_disequality: bool = False

    @property
    def attribute(self) -> Expression | None:
        """What is bounded, or None for a set of levels."""
        return self.condition.attribute if isinstance(self.condition, Range) else None


class CardinalityNode(NamedTuple):
    """Holds if at least `min_count` of its `rows` and `children` hold."""

    min_count: int
    rows: list[int]
    children: list["CardinalityNode"]


class ConstraintSystem:
    """Evaluates the rows. Points must have a value for every variable, including inactive conditional ones."""

    def __init__(self, space: Space, rule: Rule) -> None:
        self.space = space
        self.inequalities: list[Inequality] = []
        self.conditions = tuple(map(_expand_absolute_value, rule.conditions))
        self.tree = self._build_conjunction(self.conditions)
        shape = (len(self.inequalities), len(space))
        self.is_nonzero = np.zeros(shape, dtype=bool)
        """The sparsity structure: which variables occur in each row."""
        self.matrix, self._absolute_matrix = np.zeros(shape), np.zeros(shape)
        self.offset, self._absolute_offset = np.zeros(len(self.inequalities)), np.zeros(len(self.inequalities))
        self.is_linear: Mask = np.array(
            [self._extract_linear_row(row, inequality) for row, inequality in enumerate(self.inequalities)], dtype=bool
        )
        conditions = [inequality.condition for inequality in self.inequalities]
        attributes = [inequality.attribute for inequality in self.inequalities]
        self.is_equation = np.array([isinstance(item, Range) and item.low == item.high for item in conditions], bool)
        self.is_smooth = self.is_linear | np.array([item is not None and is_smooth(item) for item in attributes], bool)
        self.is_strict = np.array([inequality.strict for inequality in self.inequalities], dtype=bool)
        self.is_required = np.isin(np.arange(len(self.inequalities)), self.tree.rows)
        """The rows that are not part of a disjunction."""
        self.nonlinear_rows = [(int(row), self.inequalities[row]) for row in np.flatnonzero(~self.is_linear)]
        self._relative_error = _EPSILON * (4 + self.is_nonzero.sum(axis=1))
        self._signs, self._bounds = (
            np.array([(inequality.sign, inequality.bound) for inequality in self.inequalities]).reshape(-1, 2).T
        )
        self._batches = batch_expressions({row: item.attribute for row, item in self.nonlinear_rows if item.attribute})
        self.entries = np.nonzero(self.is_nonzero)
        """The row and the column of each structurally nonzero entry of the Jacobian."""
        self.is_sparse = min(shape) > _MAX_DENSE_SIZE and self.is_nonzero.mean() <= _MAX_SPARSE_DENSITY
        self._operators = self._compress_matrix(self.matrix), self._compress_matrix(self._absolute_matrix)
        self.incidence = self._compress_matrix(self.is_nonzero)
        """`is_nonzero`, in the format that is fastest to multiply."""

    def _compress_matrix(self, matrix: Any) -> Any:
        if not self.is_sparse:
            return matrix
        from scipy.sparse import csr_array

        return csr_array((matrix[self.entries], self.entries), shape=matrix.shape)

    @cached_property
    def pattern(self) -> "SparsePattern":
        from lem_framework.problem.region.sparse import SparsePattern  # Imports SciPy.

        return SparsePattern(self.is_nonzero)

    @cached_property
    def rounding_margin(self) -> Floats:
        """The typical change of each linear row when its variables are rounded to their steps."""
        margin: Floats = np.hypot.reduce(self.matrix * self.space.step, axis=1) / 2
        return margin

    def _build_conjunction(self, conditions: tuple[Condition, ...]) -> CardinalityNode:
        rows, children = [], []
        for node in map(self._build_node, conditions):
            is_whole = node.min_count == len(node.rows) + len(node.children)
            rows += node.rows * is_whole
            children += node.children if is_whole else [node]
        return CardinalityNode(len(rows) + len(children), rows, children)

    def _build_threshold(self, min_count: float, conditions: tuple[Condition, ...]) -> CardinalityNode:
        return _combine_nodes(int(np.clip(min_count, 0, len(conditions) + 1)), list(map(self._build_node, conditions)))

    def _build_node(self, condition: Condition) -> CardinalityNode:
        match condition:
            case Rule(conditions):
                return self._build_conjunction(conditions)
            case Either(rules):
                return self._build_threshold(1, rules)
            case Absent(cause=cause):
                return self._build_node(cause)
            case Range(Count(operands), low, high, low_open, high_open):
                minimum = np.floor(low) + 1 if low_open else np.ceil(low)
                maximum = np.ceil(high) - 1 if high_open else np.floor(high)
                bounds = [
                    (minimum, operands),
                    (len(operands) - maximum, tuple(operand.negated() for operand in operands)),
                ]
                children = [
                    self._build_threshold(min_count, conditions) for min_count, conditions in bounds if min_count > 0
                ]
                return _combine_nodes(len(children), children)
            case Unequal(Range(attribute, value)):
                inequalities = [
                    Inequality(Range(attribute), sign, value, strict=True, is_disequality=True) for sign in (1, -1)
                ]
                return self._append_rows(1, inequalities)
            case Range(_, low, high, low_open, high_open):
                inequalities = [Inequality(condition, -1, low, low_open)] * (low > -math.inf)
                inequalities += [Inequality(condition, 1, high, high_open)] * (high < math.inf)
                return self._append_rows(len(inequalities), inequalities)
        return self._append_rows(1, [Inequality(condition)])

    def _append_rows(self, min_count: int, inequalities: list[Inequality]) -> CardinalityNode:
        self.inequalities += inequalities
        if len(self.inequalities) * len(self.space) > MAX_MATRIX_SIZE:
            raise ProblemError(
                f"the constraints hold more than {MAX_MATRIX_SIZE // len(self.space):,} comparisons, "
                f"which is the limit for {len(self.space):,} variables"
            )
        return CardinalityNode(
            min_count, list(range(len(self.inequalities) - len(inequalities), len(self.inequalities))), []
        )

    def _extract_linear_row(self, row: int, inequality: Inequality) -> bool:
        """Store the structure of `row` and, if it is linear, its coefficients. Return whether it is linear."""
        self.is_nonzero[row, [variable.column for variable in inequality.condition.variables]] = True
        attribute, sign = inequality.attribute, inequality.sign
        if attribute is None:
            return False
        terms = [*iterate_linear_terms(attribute, sign), (Constant(inequality.bound), -sign)]
        coefficients = [weight * getattr(term, "value", 1.0) for term, weight in terms]
        is_affine = all(isinstance(term, Variable | Constant) for term, _ in terms)
        if not is_affine or not all(abs(coefficient) < 1e150 for coefficient in coefficients):
            return False
        for (term, _), coefficient in zip(terms, coefficients, strict=True):
            if isinstance(term, Variable):
                self.matrix[row, term.column] += coefficient
                self._absolute_matrix[row, term.column] += abs(coefficient)
            else:
                self.offset[row] += coefficient
                self._absolute_offset[row] += abs(coefficient)
        return True

    def compute_linear_residuals(self, points: Points) -> tuple[Floats, Floats]:
        """Return the residuals of the linear rows, and bounds on their rounding error. Both are 0 for other rows."""
        matrix, absolute_matrix = self._operators
        return points @ matrix.T + self.offset, (
            np.abs(points) @ absolute_matrix.T + self._absolute_offset
        ) * self._relative_error

    def compute_residuals(self, points: Points) -> tuple[Floats, Floats]:
        """Return the residuals, one column per row, and bounds on their rounding error. NaN means undefined."""
        residuals, error = self.compute_linear_residuals(points)
        for row, inequality in self.nonlinear_rows:
            if inequality.attribute is None:
                residuals[:, row] = np.where(inequality.condition.holds(points), -_LABEL_DISTANCE, _LABEL_DISTANCE)
        for batch in self._batches:
            rows, arguments, shape = batch.rows, batch.gather_arguments(points), (len(points), len(batch.rows))
            with np.errstate(all="ignore"):
                values, magnitudes = batch.template.evaluate(arguments), compute_magnitude(batch.template, arguments)
                residuals[:, rows] = self._signs[rows] * (values.reshape(shape) - self._bounds[rows])
                error[:, rows] = 4 * self._relative_error[rows] * magnitudes.reshape(shape) * self.is_smooth[rows]
        return residuals, error

    def compute_jacobians(self, points: Points) -> Floats:
        """Return the `entries` of the Jacobian, with one row per point."""
        gradients = np.tile(self.matrix[self.entries], (len(points), 1))
        keys = np.ravel_multi_index(self.entries, self.is_nonzero.shape)
        for batch in self._batches:
            arguments = batch.gather_arguments(points)
            partials = np.zeros(arguments.shape)
            add_gradient(batch.template, arguments, np.tile(self._signs[batch.rows], len(points)), partials)
            is_variable = batch.columns >= 0
            entries = keys.searchsorted((batch.rows[:, None] * len(self.space) + batch.columns)[is_variable])
            gradients[:, entries] = partials.reshape(len(points), *is_variable.shape)[:, is_variable]
        return gradients

    @cached_property
    def scale(self) -> Floats:
        """An estimate of each row's variation over the box."""
        scale = np.hypot.reduce(self.matrix * (self.space.high - self.space.low), axis=1)
        points = self.space.on_grid(self.space.filled(self.space.sample(32, np.random.default_rng(0))))
        for row, inequality in self.nonlinear_rows:
            values = inequality.attribute.evaluate(points) if inequality.attribute else np.empty(0)
            if len(values := values[~np.isnan(values)]):
                scale[row] = 2 * np.ptp(np.quantile(values, [0.25, 0.75])) or np.ptp(values)
        return np.where(scale > 0, scale, 1.0)

    @cached_property
    def strict_margin(self) -> Floats:
        """The margin by which to satisfy each strict inequality: one step, if all its variables are stepped."""
        increments = np.abs(self.matrix) * self.space.step
        step = np.where(increments > 0, increments, increments.max(axis=1, keepdims=True)).min(axis=1)
        is_whole = (
            self.is_linear
            & ~(self.is_nonzero & self.space.continuous).any(axis=1)
            & (self.offset % np.fmax(step, 1e-300) == 0)
        )
        is_disequality = np.array([inequality.is_disequality for inequality in self.inequalities]) | ~self.is_smooth
        gap: Floats = self.is_strict * np.where(
            is_whole, step, self.scale * np.where(is_disequality, _DISEQUALITY_MARGIN, _EPSILON)
        )
        return gap

    @cached_property
    def variable_bounds(self) -> dict[int, tuple[int, float, float]]:
        """The column, minimum and maximum for each row that is a bound on one variable."""
        space, limits = self.space, {}
        for row, (condition, sign, bound, strict, _) in enumerate(self.inequalities):
            if isinstance(condition, Range) and isinstance(variable := condition.attribute, Variable):
                endpoint = bound - sign * self.strict_margin[row] * space.continuous[variable.column]
                box = Boxes(space, space.low[None], space.high[None])
                low, high = (-math.inf, endpoint) if sign > 0 else (endpoint, math.inf)
                box.narrow(Range(variable, low, high, strict, strict))
                limits[row] = variable.column, box.low[0, variable.column], box.high[0, variable.column]
        return limits

    def compute_distances(self, points: Points) -> Floats:
        """Return the residuals divided by `scale`. An undefined residual counts as a large violation."""
        distances: Floats = np.nan_to_num(
            (self.compute_residuals(points)[0] + self.strict_margin) / self.scale, nan=10.0
        ).clip(-1e100, 1e100)
        return distances


def _expand_absolute_value(condition: Condition) -> Condition:
    """Rewrite `abs(a) <= b` as the equivalent `-b <= a <= b`, which is linear if `a` is."""
    match condition:
        case Range(Call("abs", (argument,)), low, high, _, high_open) if low < 0 < high:
            return Range(argument, -high, high, high_open, high_open)
    return condition


def _combine_nodes(min_count: int, children: list[CardinalityNode]) -> CardinalityNode:
    leaf_flags = [node.min_count == len(node.rows) == 1 and not node.children for node in children]
    rows = [node.rows[0] for node, is_leaf in zip(children, leaf_flags, strict=True) if is_leaf]
    return CardinalityNode(
        min_count, rows, [node for node, is_leaf in zip(children, leaf_flags, strict=True) if not is_leaf]
    )


def compute_operand_distances(node: CardinalityNode, distances: Floats) -> Floats:
    """Return one column of distances for each row and each child of `node`."""
    return np.column_stack(
        [distances[:, node.rows], *(compute_node_distance(child, distances) for child in node.children)]
    )


def compute_node_distance(node: CardinalityNode, distances: Floats) -> Floats:
    """Return the smallest total violation of `node`, or its negated slack where it holds."""
    if not 0 < node.min_count <= len(node.rows) + len(node.children):
        return np.full(len(distances), 1.0 if node.min_count else -1.0)
    nearest = np.sort(compute_operand_distances(node, distances), axis=1)[:, : node.min_count]
    return np.where(nearest[:, -1] > 0, np.maximum(nearest, 0).sum(axis=1), nearest[:, -1])
