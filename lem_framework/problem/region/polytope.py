"""Uniform sampling of a dense polytope: hit-and-run along the axes of its Dikin ellipsoid."""

from typing import Self

import attrs
import numpy as np

from lem_framework.arrays import Floats

_THICKNESS = 1e-11  # Added to every face, so that equations have an interior too.
_MAX_NEWTON_ITERATIONS = 80
_MIN_SWEEPS = 8
_MIN_STEPS = 200


@attrs.frozen(eq=False)
class DensePolytope:
    """The subset of the unit cube where `normals @ x <= limits`."""

    centre: Floats
    slack: Floats
    axes: Floats
    """The rows of the symmetric square root of the ellipsoid's matrix, which is closest to the coordinate axes."""
    face_rate: Floats
    """The rate at which a step along each axis reduces the slack of each face."""

    @classmethod
    def from_inequalities(cls, normals: Floats, limits: Floats) -> Self | None:
        """Find the analytic centre by primal-dual Newton iterations. Return None if they do not converge."""
        from scipy.linalg import qr, solve_triangular

        size = normals.shape[1]
        faces = np.concatenate([normals, np.eye(size), -np.eye(size)])
        limits = np.concatenate([limits + _THICKNESS, np.ones(size), np.zeros(size)])
        centre = np.full(size, 0.5)
        slack = np.maximum(limits - faces @ centre, 0.5)
        multipliers = 1 / slack
        for _ in range(_MAX_NEWTON_ITERATIONS):
            residual, weights = limits - faces @ centre - slack, np.sqrt(multipliers / slack)
            weighted_residual = weights * (residual - 1 / multipliers)
            # The two bounds of a variable are merged into one row, which halves the work.
            upper, lower = weights[len(normals) :].reshape(2, size)
            bound_weights = np.hypot(upper, lower)
            bound_terms = (weights * weighted_residual)[len(normals) :].reshape(2, size)
            target = np.concatenate(
                [weighted_residual[: len(normals)], (bound_terms[0] - bound_terms[1]) / bound_weights]
            )
            matrix = np.concatenate([normals * weights[: len(normals), None], np.diag(bound_weights)])
            if not np.isfinite(stacked := np.column_stack([matrix, target])).all():
                break
            triangular = qr(stacked, mode="r", check_finite=False)[0][:size]
            if (np.abs(residual) < 1e-3 * slack).all() and np.abs(multipliers * slack - 1).max() < 0.3:
                _, singular_values, rotation = np.linalg.svd(triangular[:, :-1])
                axes = (rotation.T / singular_values) @ rotation
                return cls(centre, slack + residual, axes, axes @ faces.T)
            step = solve_triangular(triangular[:, :-1], triangular[:, -1])
            slack_step = residual - faces @ step
            dual_step = (1 - multipliers * slack - multipliers * slack_step) / slack
            length = 0.95 / max(0.95, -(slack_step / slack).min())
            centre, slack = centre + length * step, slack + length * slack_step
            multipliers = multipliers + dual_step * 0.95 / max(0.95, -(dual_step / multipliers).min())
        return None

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        size = len(self.centre)
        slack, coordinates = np.tile(self.slack, (count, 1)), np.zeros((size, count))
        for sweep in range(max(_MIN_SWEEPS, _MIN_STEPS // size)):
            # Odd sweeps step along differences of two axes, which mixes faster under a constraint on a sum.
            order, is_pairwise = rng.permutation(size), sweep % 2 * (size > 1)
            steps = rng.uniform(1e-3, 1 - 1e-3, (size, count))
            face_rates = self.face_rate[order] - is_pairwise * self.face_rate[np.roll(order, 1)]
            for face_rate, step in zip(face_rates, steps, strict=True):
                relative_rates = face_rate / slack
                min_step, max_step = 1 / relative_rates.min(axis=1), 1 / relative_rates.max(axis=1)
                step[:] = min_step + step * (max_step - min_step)
                slack -= step[:, None] * face_rate
            coordinates[order] += steps
            coordinates[np.roll(order, 1)] -= is_pairwise * steps
        points: Floats = self.centre + coordinates.T @ self.axes
        return points
