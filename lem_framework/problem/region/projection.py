"""Projection onto constraint rows by Newton iterations, each of which solves a least-distance problem."""

import math

import numpy as np

from lem_framework.arrays import Floats, Mask, Points
from lem_framework.problem.region.system import ConstraintSystem

_MAX_ITERATIONS = 30
_MAX_BATCH_ELEMENTS = 1_000_000
_MAX_FULL_SIZE = 40  # Above this many variables or rows, a row enters the working set only once it is violated.
_MAX_WORKING_BOUNDS = 100
_ACTIVE_BOUND_SLACK = 1e-7  # Relative to the largest violation.
_OVERSHOOT_RANGE = (1e-13, 1e-7)  # In fractions of the variables' ranges.
_RELAXATION_WEIGHT = 1e-6  # The weight of the slack variables of inconsistent rows.
_RELATIVE_TOLERANCE = 1e-12  # Relative to the length of the step.


def project_points(
    system: ConstraintSystem, points: Points, enforced: Mask, bounds: tuple[Points, Points], margin: Floats
) -> Points:
    """Project each point onto its `enforced` rows within its `bounds`, satisfying each row by its `margin`.

    Distance is measured in fractions of each variable's range. All variables are treated as continuous.
    """
    space, points, movable = system.space, points.copy(), bounds[0] < bounds[1]
    is_relevant = (enforced.any(axis=0) @ system.incidence) & movable.any(axis=0)
    columns = np.flatnonzero(is_relevant | system.is_sparse)
    entry_rows, entry_columns = system.entries
    log_ratio = np.log(np.where(space.log, space.high, 1) / np.where(space.log, space.low, 1))
    batch_count = -(
        -len(points) * (10 * len(entry_rows) if system.is_sparse else system.matrix.size) // _MAX_BATCH_ELEMENTS
    )
    for rows in np.array_split(np.arange(len(points)), batch_count) if is_relevant.any() else ():
        for iteration in range(_MAX_ITERATIONS):
            residuals, error = system.compute_residuals(points[rows])
            # Target a slack above the rounding error, so that the user's own arithmetic agrees.
            slack = np.where(system.is_equation, error, -2 * error - margin) - residuals
            # A sparse solve is too expensive to repeat only to restore that margin.
            allowance = np.where(system.is_equation | (not (iteration and system.is_sparse)), 0.5, 2)
            is_violated = (enforced[rows] & (slack < -allowance * error)).any(axis=1)
            if not len(rows := rows[is_violated]):
                break
            scale = np.where(space.log, points[rows] * log_ratio, space.high - space.low) * movable[rows] * is_relevant
            normals = np.where(
                movable[rows][:, entry_columns], system.compute_jacobians(points[rows]) * scale[:, entry_columns], 0
            )
            norms = np.sqrt([np.bincount(entry_rows, squares, len(margin)) for squares in normals**2])
            slack = (slack[is_violated] - system.is_equation * error[is_violated] * 0.9) / norms
            usable = enforced[rows] & np.isfinite(slack) & np.isfinite(norms)
            normals = np.where(usable[:, entry_rows], normals / norms[:, entry_rows], 0)
            slack, scale = np.where(usable, slack, np.inf), scale[:, columns]
            current, low, high = (values[np.ix_(rows, columns)] for values in (points, *bounds))
            min_step, max_step = (np.where(scale > 0, (bound - current) / scale, 0) for bound in (low, high))
            if system.is_sparse:
                steps, is_consistent = _compute_sparse_steps(system, normals, slack, min_step, max_step)
            else:
                jacobians = np.zeros((len(rows), *system.matrix.shape))
                jacobians[:, entry_rows, entry_columns] = normals
                steps, is_consistent = _compute_dense_steps(jacobians[:, :, columns], slack, min_step, max_step)
            tolerance = _RELATIVE_TOLERANCE * np.abs(steps).max(axis=1, keepdims=True)
            updated = np.where(
                steps <= min_step + tolerance,
                low,
                np.where(steps >= max_step - tolerance, high, current + steps * scale),
            )
            points[np.ix_(rows, columns)] = updated = np.where(scale > 0, updated, current)
            is_nonlinear = (enforced[rows] & ~system.is_linear).any(axis=1) & (
                tolerance[:, 0] > _RELATIVE_TOLERANCE * 1e-3
            )
            rows = rows[(updated != current).any(axis=1) & (is_consistent | is_nonlinear)]
    return points


def _compute_sparse_steps(
    system: ConstraintSystem, normals: Floats, slack: Floats, min_step: Floats, max_step: Floats
) -> tuple[Floats, Mask]:
    """Return the shortest step with `normals @ step <= slack` for each point, and whether one exists."""
    from lem_framework.problem.region.sparse import solve_barrier  # Imports SciPy.

    steps, is_consistent = np.zeros_like(min_step), np.ones(len(slack), dtype=bool)
    bounds = np.where(np.tile(min_step < max_step, 2), np.hstack([max_step, -min_step]), np.inf)
    for index in np.flatnonzero((violation := -slack.min(axis=1)) > 0):
        # Newton's method approaches a convex constraint from outside, so aim slightly inside the nonlinear rows.
        overshoot = np.clip(1e-3 * violation[index], *_OVERSHOOT_RANGE) * ~(system.is_linear | system.is_equation)
        upper = np.append(slack[index] - overshoot, bounds[index]) / violation[index]
        step, _, is_consistent[index] = solve_barrier(system.pattern, normals[index], upper)
        steps[index] = np.nan_to_num(step) * violation[index]
    # An interior-point method only approaches the active bounds.
    threshold = _ACTIVE_BOUND_SLACK * violation[:, None]
    steps = np.where(steps < min_step + threshold, min_step, np.where(steps > max_step - threshold, max_step, steps))
    return steps, is_consistent


def _compute_dense_steps(normals: Floats, slack: Floats, min_step: Floats, max_step: Floats) -> tuple[Floats, Mask]:
    """Return the shortest step with `normals @ step <= slack` for each point, and whether one exists."""
    indices, worst_rows = np.arange(len(slack)), slack.argmin(axis=1)
    violation, direction = np.maximum(-slack[indices, worst_rows], 0), -normals[indices, worst_rows]
    direction[((direction < 0) & (min_step >= 0)) | ((direction > 0) & (max_step <= 0))] = 0
    # Fast path: the projection onto the most violated row often satisfies all rows.
    steps = direction * (violation / np.maximum(np.einsum("pv,pv->p", direction, direction), 1e-30))[:, None]
    new_slack = slack - np.einsum("prv,pv->pr", normals, steps)
    is_consistent = (new_slack.min(axis=1) >= -_RELATIVE_TOLERANCE * violation) & (
        (steps >= min_step) & (steps <= max_step)
    ).all(axis=1)
    for point in np.flatnonzero(~is_consistent & (violation > 0)):
        size, rows = violation[point], slack[point] < np.inf
        step, is_consistent[point] = _solve_working_set(
            normals[point, rows], slack[point, rows] / size, min_step[point] / size, max_step[point] / size
        )
        steps[point] = step * size
    return steps, is_consistent


def _solve_working_set(normals: Floats, slack: Floats, min_step: Floats, max_step: Floats) -> tuple[Floats, bool]:
    count, size = normals.shape
    slack = np.concatenate([slack, max_step, -min_step])
    working = slack < (1e6 if max(count, size) <= _MAX_FULL_SIZE else 0)
    step, is_fixed = np.zeros(size), np.zeros(size, dtype=bool)
    for _ in range(_MAX_ITERATIONS):
        rows, bounds = np.flatnonzero(working[:count]), np.flatnonzero(working[count:])
        bound_rows = np.zeros((len(bounds), size))
        bound_rows[np.arange(len(bounds)), bounds % size] = np.where(bounds < size, 1, -1)
        matrix = np.concatenate([normals[rows], bound_rows])
        step[~is_fixed], is_consistent = _solve_with_relaxation(
            matrix[:, ~is_fixed], slack[working] - matrix @ (step * is_fixed), len(rows)
        )
        violated = ~working & (np.concatenate([normals @ step, step, -step]) > slack + _RELATIVE_TOLERANCE)
        if not violated.any() or not is_consistent:
            break
        if len(bounds) + violated[count:].sum() > _MAX_WORKING_BOUNDS:  # Fixing them is faster, and nearly optimal.
            is_fixed |= violated[count:].reshape(2, size).any(axis=0)
            step, violated[count:] = step.clip(min_step, max_step), False
        working |= violated
    return step, is_consistent


def _solve_with_relaxation(matrix: Floats, slack: Floats, relaxable_count: int) -> tuple[Floats, bool]:
    """Solve the least-distance problem. If it is inconsistent, relax the first `relaxable_count` rows evenly."""
    slack = slack + _RELATIVE_TOLERANCE / 10
    if solution := solve_least_distance(matrix, slack):
        return solution[0], True
    solution = solve_least_distance(
        np.hstack([matrix, _RELAXATION_WEIGHT * np.eye(len(slack), relaxable_count)]), slack, math.inf
    )
    return solution[0][: matrix.shape[1]] if solution and relaxable_count else np.zeros(matrix.shape[1]), False


def solve_least_distance(matrix: Floats, upper: Floats, max_norm: float = 1e6) -> tuple[Floats, Floats] | None:
    """Return the shortest x with `matrix @ x <= upper` and its Lagrange multipliers, or None if `|x| >= max_norm`.

    This is Lawson and Hanson's reduction to non-negative least squares. It is accurate if the rows have unit norm and
    the largest violation at x = 0 is about 1. An inconsistent system, or a failure to converge, also gives None.
    """
    from scipy.optimize import nnls

    stacked = np.concatenate([matrix.T, upper[None]])
    target = np.append(np.zeros(matrix.shape[1]), -1)
    try:
        weights, residual = nnls(stacked, target, maxiter=10 * len(upper))
    except (RuntimeError, ValueError):
        return None
    return (-(stacked[:-1] @ weights) / residual**2, weights / residual**2) if residual > 1 / max_norm else None
