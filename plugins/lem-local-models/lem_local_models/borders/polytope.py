"""Small convex quadratic programs, for which SciPy's general solvers take ten times as long."""

from typing import Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from lem_framework import Floats, Mask
from lem_framework.problem.region import solve_least_distance


class Polytope:
    """The offsets `d` between `low` and `high` with `values + normals @ d <= 0`."""

    def __init__(self, low: Floats, high: Floats, values: Floats, normals: Floats) -> None:
        self.low, self.high, self._values, self._normals = low, high, values, normals
        self._all_values = np.concatenate([values, -high, low]) - 1e-11  # Or rounding could empty a flat polytope.
        self._all_normals = np.vstack([normals, identity := np.eye(len(low)), -identity])

    def fix_variables(self, fixed: Mask, offset: Floats) -> Self:
        low, high = np.where(fixed, offset, [self.low, self.high])
        return type(self)(low, high, self._values, self._normals)

    def clip(self, offsets: Floats) -> Floats:
        return np.minimum(np.maximum(offsets, self.low), self.high)

    def contains(self, offsets: Floats) -> Mask:
        """Test the linear constraints only: `offsets` must be within the bounds."""
        inside: Mask = (self._values + offsets @ self._normals.T).max(axis=1, initial=0) < 1e-9
        return inside

    def solve_quadratic_program(
        self, start: Floats, gradient: Floats, hessian: Floats, cuts: tuple[Floats, Floats] | None = None
    ) -> tuple[Floats, Floats]:
        """Return the optimal step from `start`, and the Lagrange multipliers of `cuts`; zeros if there is no solution.

        `cuts` holds the values at `start` and the normals of further linear constraints. In coordinates where
        `hessian` is the identity, this is a least-distance problem.
        """
        values, normals = cuts or (np.empty(0), np.empty((0, len(start))))
        zeros = np.zeros(len(start)), np.zeros(len(values))
        factor, error_code = dpotrf(hessian)
        if error_code:
            return zeros
        inverse_factor = dtrtri(factor)[0]
        unconstrained, normals = -gradient @ inverse_factor, np.vstack([normals, self._all_normals]) @ inverse_factor
        violations = np.concatenate([values, self._all_values + self._all_normals @ start]) + normals @ unconstrained
        norms = np.sqrt(np.einsum("ij,ij->i", normals, normals)) + 1e-100
        if (distance := (violations / norms).max()) <= 0:
            return inverse_factor @ unconstrained, zeros[1]
        if not (solution := solve_least_distance(normals / norms[:, None], -violations / norms / distance)):
            return zeros
        projection, multipliers = solution
        return inverse_factor @ (unconstrained + distance * projection), distance * (multipliers / norms)[: len(values)]
