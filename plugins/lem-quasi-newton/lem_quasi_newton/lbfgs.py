"""The limited-memory BFGS approximation of the inverse Hessian."""

import math
from collections import deque

from lem_framework import Floats

_MEMORY_SIZE = 100
_INITIAL_STEP = 0.1  # Root mean square per variable, in the unit cube.


class InverseHessian:
    def __init__(self) -> None:
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY_SIZE)

    def add_pair(self, step: Floats, gradient_change: Floats) -> None:
        """Store a correction pair if it satisfies the curvature condition."""
        curvature = float(step @ gradient_change)
        if curvature > 1e-10 * math.sqrt((step @ step) * (gradient_change @ gradient_change)):
            self._pairs.append((step, gradient_change, curvature))

    def compute_direction(self, gradient: Floats) -> Floats:
        """Return the quasi-Newton step, by the two-loop recursion."""
        if not self._pairs:
            return -gradient * _INITIAL_STEP * math.sqrt(len(gradient) / (gradient @ gradient))
        direction, alphas = -gradient, []
        for step, gradient_change, curvature in reversed(self._pairs):
            alphas.append(step @ direction / curvature)
            direction -= alphas[-1] * gradient_change
        direction *= self._compute_initial_scale(len(gradient))
        for (step, gradient_change, curvature), alpha in zip(self._pairs, reversed(alphas), strict=True):
            direction += (alpha - gradient_change @ direction / curvature) * step
        return direction

    def _compute_initial_scale(self, dimension: int) -> float:
        """Return the inverse curvature assumed for directions that the stored steps do not span."""
        if len(self._pairs) < 0.8 * dimension:
            _, gradient_change, curvature = self._pairs[-1]
            return float(curvature / (gradient_change @ gradient_change))
        # High-curvature directions are explored first, so the remaining ones are flatter than any observed.
        return 10 * max(float(step @ step / curvature) for step, _, curvature in self._pairs)
