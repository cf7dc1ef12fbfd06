"""One L-BFGS descent with finite-difference gradients and a line search."""

import math
from collections.abc import Generator

import numpy as np
from lem_models.finite_differences import build_stencil, compute_central_differences, compute_forward_differences

import lem_framework as lem
from lem_framework import Floats
from lem_quasi_newton.lbfgs import InverseHessian

_DIFFERENCE_STEPS = (1e-10, 1e-7, 1e-4, 2e-3)  # In the unit cube.
_MAX_LINE_SEARCH_FAILURES = 3
_MAX_LINE_SEARCH_STEPS = 10
_MAX_EXTRAPOLATION = 4.0


class Descent:
    def __init__(self, search: lem.Search, row: int) -> None:
        self._search, self.row = search, row
        self._inverse_hessian, self._difference_step, self._failure_count = InverseHessian(), 0.0, 0
        self._previous: tuple[Floats, Floats] | None = None
        self.gains: list[float] = []

    def take_step(self) -> Generator[lem.Points, lem.Rows, bool]:
        """Run one iteration, and return whether the descent should continue."""
        history = self._search.history
        columns = np.flatnonzero(self._search.space.continuous & ~np.isnan(history.points[self.row]))
        subspace, value = lem.Slice(self._search, self.row, columns), float(history.values[self.row])
        if not self._difference_step and len(columns):
            self._difference_step = yield from _select_difference_step(subspace, value, self._search.rng)
        if not self._difference_step:
            return False
        x, gradient = subspace.origin, (yield from self._estimate_gradient(subspace, value))
        at_bound = ((x <= 0) & (gradient > 0)) | ((x >= 1) & (gradient < 0))
        if not (np.abs(gradient) < 1e100).all() or not (np.abs(gradient[~at_bound]) > 1e-100).any():
            return False
        if self._previous:
            self._inverse_hessian.add_pair(x - self._previous[0], np.where(at_bound, 0, gradient - self._previous[1]))
        direction = np.where(at_bound, 0, self._inverse_hessian.compute_direction(np.where(at_bound, 0, gradient)))
        if (row := (yield from _search_line(subspace, value, direction, float(gradient @ direction)))) is not None:
            self._previous, self.row = (x, gradient), row
            self.gains.append(value - float(history.values[row]))
            return True
        # After the first failure lengthen the difference step. After further ones also reset the Hessian.
        self._failure_count += 1
        self._previous, self._difference_step = None, min(100 * self._difference_step, 1e-2)
        if self._failure_count > 1:
            self._inverse_hessian = InverseHessian()
        return self._failure_count <= _MAX_LINE_SEARCH_FAILURES

    def _estimate_gradient(self, subspace: lem.Slice, value: float) -> Generator[lem.Points, lem.Rows, Floats]:
        """Use forward differences, or central ones after a failed line search. All points form one batch."""
        x, signs = subspace.origin, [1, -1] if self._failure_count else [1]
        steps = np.where(x + self._difference_step > 1, -self._difference_step, self._difference_step)
        _, values = yield from subspace.evaluate(np.vstack([build_stencil(x, sign * steps)[1:] for sign in signs]))
        forward, backward = np.append(value, values[: len(x)]), np.append(value, values[len(x) :])
        with np.errstate(all="ignore"):
            gradient = compute_forward_differences(forward, steps)
            if not self._failure_count:
                return gradient
            return np.where(
                np.abs(x - steps - 0.5) <= 0.5, compute_central_differences(forward, backward, steps), gradient
            )


def _select_difference_step(
    subspace: lem.Slice, value: float, rng: np.random.Generator
) -> Generator[lem.Points, lem.Rows, float]:
    """Return the shortest step over which the objective is linear, so above noise and rounding; 0 if there is none."""
    inward = np.where(subspace.origin > 0.5, -1, 1) * rng.uniform(0.3, 1, len(subspace.origin))
    for step in _DIFFERENCE_STEPS:
        # An irrational ratio, so that rounded values are not collinear by chance.
        _, values = yield from subspace.evaluate(subspace.origin + np.outer([1, math.e], step * inward))
        near, far = (shifted_value - value for shifted_value in values.tolist())
        if not math.isfinite(near + far):
            break
        if abs(far - math.e * near) < 0.03 * abs(near):
            return step
    return 0.0


def _search_line(
    subspace: lem.Slice, value: float, direction: Floats, slope: float
) -> Generator[lem.Points, lem.Rows, int | None]:
    """Return the row of a better design along `direction`, by quadratic interpolation from `value` and `slope`."""
    step, upper_bound, best_row, best_value = 1 / max(1.0, float(np.abs(direction).max())), math.inf, None, value
    tolerance = 5 / (len(direction) + 5)  # The costlier a gradient, the more an exact line search pays.
    for _ in range(_MAX_LINE_SEARCH_STEPS):
        rows, values = yield from subspace.evaluate((subspace.origin + step * direction)[None])
        trial_value = float(values[0])
        quadratic_term = trial_value - value - slope * step
        vertex = -slope * step / (2 * quadratic_term) * step if quadratic_term > 0 else math.inf
        if trial_value < best_value:
            best_row, best_value = int(rows[0]), trial_value
            next_step = min(vertex, _MAX_EXTRAPOLATION * step, (step + upper_bound) / 2)
            if abs(next_step / step - 1) < tolerance:
                break
            step = next_step
        elif best_row is None:
            upper_bound, step = step, max(min(vertex, 0.5 * step), 0.1 * step)
        else:
            break
    return best_row
