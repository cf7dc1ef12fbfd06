"""The trust-region subproblem: the surrogate's least sum of squares under its constraints, within an ellipsoid."""

import functools
from typing import Any

import numpy as np
from lem_models.finite_differences import build_stencil, compute_forward_differences
from scipy.optimize import minimize

import lem_framework as lem
from lem_gauss_newton.surrogate import Surrogate

_DIFFERENCE_STEP = 1e-7
_MAX_ITERATIONS = 10
_DISCRETE_SAMPLES = 40
_DISCRETE_STARTS = 3
_DAMPINGS = np.geomspace(1e-4, 1e4, 60)
_TOLERANCE = 1e-8
_MIN_MARGIN = 1e-9
_FAILURE_FRACTION = 0.5  # Of the distance to a failed design, that a step may cover.


class Subproblem:
    """`failures` are designs without a value, each of which cuts off a half-space."""

    def __init__(self, surrogate: Surrogate, radius: float, failures: lem.Points) -> None:
        self._surrogate, self._search = surrogate, surrogate.search
        self._failures, self._stepped = surrogate.to_offsets(failures), surrogate.step_sizes > 0
        self._radii = np.maximum(radius, surrogate.step_sizes)
        """The semi-axes of the trust region, which spans at least one step of each stepped variable."""

    def solve(self) -> lem.Points:
        """Return the best new point that was found, as an array of one row, or of none."""
        surrogate, search = self._surrogate, self._search
        points = self._optimize_point(surrogate.point, np.zeros_like(self._stepped))
        if self._stepped.any() or search.space.nominal.any():
            starts = self._sort_points(self._sample_neighbors(points[0]))[:_DISCRETE_STARTS]
            starts = np.vstack([points, surrogate.point, starts])
            points = np.vstack([self._optimize_point(start, self._stepped) for start in starts])
        points = search.admit(points)
        points = points[search.region.contains(points)]
        return self._sort_points(points[[search.history.find(point) is None for point in points]])[:1]

    def _sort_points(self, points: lem.Points) -> lem.Points:
        return points[np.lexsort(self._surrogate.predict_merits(points))] if len(points) > 1 else points

    def _sample_neighbors(self, point: lem.Floats) -> lem.Points:
        """Return distinct points that differ from `point` by a step or a label in a few variables."""
        space, rng = self._search.space, self._search.rng
        shape, is_discrete = (_DISCRETE_SAMPLES, len(space)), space.stepped | space.nominal
        changes = np.where(space.nominal, space.sample(shape[0], rng), point + space.step * rng.choice([-1, 1], shape))
        points = np.where(is_discrete & (rng.random(shape) < 1.5 / is_discrete.sum()), changes, point)
        return space.snap(np.unique(space.filled(points), axis=0))

    def _optimize_point(self, point: lem.Floats, is_fixed: lem.Mask) -> lem.Points:
        """Optimize the ordered variables of `point` that are present and not `is_fixed`, and round the result."""
        surrogate = self._surrogate
        free = np.flatnonzero(~is_fixed & ~np.isnan(point[surrogate.columns]))
        if not len(free):
            return point[None]
        start = surrogate.to_offsets(point[None])[0]
        normals, limits = self._build_linear_constraints(point, start, free)
        margins = np.zeros(self._search.history.constraints.shape[1])
        offset = self._minimize_model(start, free, normals, limits, margins)
        if len(margins):
            # Keep one standard deviation inside the graded constraints, since only a feasible design is accepted.
            variances = surrogate.model.predict_variances(offset[None]) * surrogate.model.signal_variance
            offset = self._minimize_model(start, free, normals, limits, np.sqrt(variances[surrogate.residual_count :]))
        return surrogate.move_point(point, (offset - start)[None, : len(surrogate.columns)])

    def _minimize_model(
        self, start: lem.Floats, free: lem.Rows, normals: lem.Floats, limits: lem.Floats, margins: lem.Floats
    ) -> lem.Floats:
        """Return the best offset with `normals @ offset <= limits` that satisfies the graded constraints by `margins`.

        SLSQP's first Hessian estimate is the identity, so it runs in coordinates where the damped Gauss-Newton one is.
        """
        model, count, radii = self._surrogate.model, self._surrogate.residual_count, self._radii[free]
        outputs, jacobian = model.linearize(start)
        scale = np.linalg.norm(outputs[:count]) + 1e-100
        scaled_jacobian = jacobian[:count, free] * radii / scale
        eigenvalues, eigenvectors = np.linalg.eigh(scaled_jacobian.T @ scaled_jacobian)
        # The Levenberg-Marquardt parameter is the smallest whose step is inside the trust region.
        gradient = outputs[:count] / scale @ scaled_jacobian @ eigenvectors
        step_lengths = np.linalg.norm(gradient / (np.abs(eigenvalues) + _DAMPINGS[:, None]), axis=1)
        damping = _DAMPINGS[np.count_nonzero(step_lengths[:-1] > 1)]
        ball_basis, basis = eigenvectors / np.sqrt(np.abs(eigenvalues) + damping), np.zeros((len(start), len(free)))
        basis[free], ball_start = radii[:, None] * ball_basis, start[free] / radii
        scales = np.append(np.full(count, scale), np.linalg.norm(jacobian[count:] @ basis, axis=1) + 1e-100)
        norms = np.linalg.norm(normals @ basis, axis=1) + 1e-100
        slacks, normals = (limits - normals @ start) / norms, normals @ basis / norms[:, None]
        margins = margins / scales[count:] + _MIN_MARGIN

        @functools.lru_cache(1)
        def evaluate_model(coordinates: bytes) -> tuple[lem.Floats, lem.Floats]:
            outputs, jacobian = model.linearize(start + basis @ np.frombuffer(coordinates))
            return outputs / scales, jacobian @ basis / scales[:, None]

        def compute_objective(x: lem.Floats) -> tuple[float, lem.Floats]:
            outputs, jacobian = evaluate_model(x.tobytes())
            return float(outputs[:count] @ outputs[:count] / 2), outputs[:count] @ jacobian[:count]

        def compute_slacks(x: lem.Floats) -> lem.Floats:
            position, constraints = ball_start + ball_basis @ x, evaluate_model(x.tobytes())[0][count:]
            return np.concatenate([slacks - normals @ x, -constraints - margins, [1 - position @ position]])

        def compute_slack_jacobian(x: lem.Floats) -> lem.Floats:
            position = ball_start + ball_basis @ x
            return -np.vstack([normals, evaluate_model(x.tobytes())[1][count:], 2 * position @ ball_basis])

        constraints: Any = {"type": "ineq", "fun": compute_slacks, "jac": compute_slack_jacobian}
        solution = minimize(
            compute_objective,
            np.zeros(len(free)),
            jac=True,
            constraints=constraints,
            method="SLSQP",
            options={"maxiter": _MAX_ITERATIONS * (2 if len(margins) else 1), "ftol": _TOLERANCE},
        )
        # At the iteration limit, the solution may lie outside the trust region.
        position = ball_start + ball_basis @ np.nan_to_num(solution.x)
        offset = start.copy()
        offset[free] = radii * position / max(1, float(np.linalg.norm(position)))
        return offset

    def _build_linear_constraints(
        self, point: lem.Floats, start: lem.Floats, free: lem.Rows
    ) -> tuple[lem.Floats, lem.Floats]:
        """Return `normals @ offset <= limits` for the bounds, the failures and the declared constraints.

        A constraint that cannot be active in the trust region is omitted.
        """
        surrogate, identity = self._surrogate, np.eye(len(start))[free]
        normals = np.vstack([identity, -identity, self._failures])
        failure_limits = _FAILURE_FRACTION * np.square(self._failures).sum(axis=1)
        limits = np.concatenate([surrogate.high[free], -surrogate.low[free], failure_limits])
        if self._search.region.hard:
            values, jacobian = self._linearize_declared(point)
            jacobian = np.pad(jacobian, [(0, 0), (0, len(start) - jacobian.shape[1])])
            normals, limits = np.vstack([normals, jacobian]), np.append(limits, jacobian @ start - values)
        ranges = np.linalg.norm(normals[:, free] * self._radii[free], axis=1)
        is_reachable = (ranges > 0) & (normals @ start - normals[:, free] @ start[free] + ranges > limits)
        return normals[is_reachable], limits[is_reachable]

    def _linearize_declared(self, point: lem.Floats) -> tuple[lem.Floats, lem.Floats]:
        """Return the values of the declared constraints at `point`, and their Jacobian by the ordered variables."""
        space, region, columns = self._search.space, self._search.region, self._surrogate.columns
        point = space.filled(point[None])[0]
        steps = _DIFFERENCE_STEP * np.where(space.log, point, space.high - space.low)[columns]
        margins = region.margins(stencil := build_stencil(point, steps, columns))
        margins, offsets = margins[:, np.isfinite(margins).all(axis=0)], self._surrogate.to_offsets(stencil)
        return margins[0], compute_forward_differences(margins, np.diag(offsets[1:] - offsets[0]))
