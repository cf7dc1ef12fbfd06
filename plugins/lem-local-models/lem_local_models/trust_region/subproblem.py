"""The trust-region subproblem: a quadratic objective under elastic quadratic constraints, within a box and a ball."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize, nnls

from lem_framework import Floats

_MAX_PENALTY = 1e3  # Relative to the objective's range in the trust region.
_SLACK_SCALE = _MAX_PENALTY**0.5  # Balances the slack variable's coefficients in the objective and the constraints.
_MAX_NORM = 1.5  # In radii. The box's corners lie sqrt(dimension) radii away, far beyond the samples.

Warp = Callable[[Floats], tuple[Floats, Floats]]
"""Maps an offset to the argument of each output's quadratic, and its elementwise derivative (outputs x variables)."""


class Subproblem:
    """Output 0 is the objective, and the others are constraints `<= 0`. Each is scaled by its range within `radius`."""

    def __init__(
        self, intercepts: Floats, gradients: Floats, hessians: Floats, radius: float, warp: Warp | None = None
    ) -> None:
        self._radius, self._warp, gradients, hessians = radius, warp, gradients * radius, hessians * radius**2
        scales = np.linalg.norm(gradients, axis=1) + np.abs(hessians).max(axis=(1, 2)) / 2 + 1e-100
        self.output_scales: Floats = scales
        self._intercepts: Floats = np.append(0, np.clip(intercepts[1:] / scales[1:], -1e9, 1e9))
        self._gradients: Floats = gradients / scales[:, None]
        self._hessians: Floats = hessians / scales[:, None, None]
        self._cache_key: bytes | None = None

    def compute_merit(self, step: Floats, penalty: float) -> float:
        values = self._compute_values(step / self._radius)
        return float(values[0] + penalty * values[1:].max(initial=0))

    def solve(self, start: Floats, low: Floats, high: Floats, margins: Floats | float = 0.0) -> Floats:
        """Return the best step that satisfies the constraints by `margins`, or else the one of least violation."""
        low, high = low / self._radius, high / self._radius
        start = np.clip(start / self._radius, low, high)
        violation = (self._compute_values(start)[1:] + margins).max(initial=0)
        slack_column = np.full((len(self._intercepts) - 1, 1), 1 / _SLACK_SCALE)
        # A stepped variable that is fixed, or whose step exceeds the radius, is exempt from the ball.
        in_ball = np.append((low < high) & (np.maximum(-low, high) <= 1), 0)
        constraints: Any = [
            {
                "type": "ineq",
                "fun": lambda x: x[-1] / _SLACK_SCALE - self._compute_values(x[:-1])[1:] - margins,
                "jac": lambda x: np.hstack([-self._compute_jacobian(x[:-1])[1:], slack_column]),
            },
            {"type": "ineq", "fun": lambda x: _MAX_NORM**2 - in_ball @ x**2, "jac": lambda x: -2 * in_ball * x},
        ]

        def compute_objective(x: Floats) -> float:
            return float(self._compute_values(x[:-1])[0] + _SLACK_SCALE * x[-1])

        def compute_gradient(x: Floats) -> Floats:
            return np.append(self._compute_jacobian(x[:-1])[0], _SLACK_SCALE)

        solution = minimize(
            compute_objective,
            np.append(start, violation * _SLACK_SCALE),
            jac=compute_gradient,
            bounds=Bounds(np.append(low, 0), np.append(high, np.inf)),
            constraints=constraints,
            method="SLSQP",
            options={"maxiter": 40, "ftol": 1e-10},
        )
        return np.clip(np.nan_to_num(solution.x[:-1]), low, high) * self._radius

    def compute_penalty_parameter(self, step: Floats, low: Floats, high: Floats) -> float:
        """Return twice the sum of the Lagrange multipliers at `step`, which makes the penalty function exact."""
        values, jacobian = self._compute_values(step / self._radius)[1:], self._compute_jacobian(step / self._radius)
        if values.max(initial=0) > 1e-6:
            return _MAX_PENALTY
        if not len(active := jacobian[1:][values > -1e-6]):
            return 1.0
        identity, tolerance = np.eye(len(step)), 1e-7 * self._radius
        normals = np.vstack([active, identity[step > high - tolerance], -identity[step < low + tolerance]])
        if np.linalg.norm(step) > 0.999 * _MAX_NORM * self._radius:
            normals = np.vstack([normals, step / self._radius])
        multipliers = nnls(normals.T, -jacobian[0], maxiter=100 * len(normals))[0][: len(active)]
        return float(np.clip(2 * multipliers.sum(), 0.01, _MAX_PENALTY))

    def select_step(self, steps: Floats, penalty: float) -> tuple[Floats, float]:
        """Return the step that `solve` would prefer, and a penalty parameter under which it has the lowest merit.

        Multipliers measure the cost of an infinitesimal correction, and a whole discrete step may cost far more.
        """
        values = np.array([self._compute_values(step / self._radius) for step in steps])
        objectives, violations = values[:, 0], values[:, 1:].max(axis=1, initial=0)
        best = np.argmin(objectives + _MAX_PENALTY * violations)
        worse = violations > violations[best] + 1e-6
        break_even = (objectives[best] - objectives[worse]) / (violations[worse] - violations[best])
        return steps[best], float(np.clip(2 * break_even.max(initial=0), penalty, _MAX_PENALTY))

    def _compute_values(self, x: Floats) -> Floats:
        return self._evaluate_models(x.tobytes())[0]

    def _compute_jacobian(self, x: Floats) -> Floats:
        return self._evaluate_models(x.tobytes())[1]

    def _evaluate_models(self, key: bytes) -> tuple[Floats, Floats]:
        """Return the values and the Jacobian. SLSQP asks four times for each point, so the latest is cached."""
        if key != self._cache_key:
            inputs, slopes = np.frombuffer(key), np.ones(1)
            if self._warp:
                warped, slopes = self._warp(inputs * self._radius)
                inputs = warped / self._radius
            curvature = (self._hessians @ inputs[..., None])[..., 0]
            values = self._intercepts + ((self._gradients + curvature / 2) * inputs).sum(axis=1)
            self._cache_key, self._cache = key, (values, (self._gradients + curvature) * slopes)
        return self._cache
