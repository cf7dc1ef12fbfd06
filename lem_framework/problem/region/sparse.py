"""A primal-dual interior-point method for sparse systems `A @ x <= upper`, used for projection and for sampling."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg.lapack import dpbtrf, dpbtrs
from scipy.sparse import csc_array, csr_array, eye_array, vstack
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from lem_framework.arrays import Floats, Mask

_REGULARIZATION = 1e-12  # Bounds the condition number of the normal matrix.
_MAX_SHORT_ROW_LENGTH = 64
_MAX_ITERATIONS = 50
_MIN_INITIAL_SLACK = 0.3
_INITIAL_COMPLEMENTARITY = 30.0  # A low value stalls where the multipliers of a long chain add up.
_FINAL_COMPLEMENTARITY = 1e-10
_MAX_SLACK = 1e6
_THICKNESS = 1e-6  # Added to every face, so that equations have an interior too.
_LEVERAGE_ITERATIONS = 6
_LEVERAGE_PROBE_COUNT = 32
_MIN_WEIGHT = 1e-3

_NewtonSolver: TypeAlias = Callable[[Floats, Floats], tuple[Floats, Floats]]


def _factorize_lu(matrix: Any, ordering: Any) -> Any:
    """Return the LU factors of a positive definite matrix, which needs no pivoting."""
    return splu(matrix, ordering, diag_pivot_thresh=0, relax=1, panel_size=1, options={"SymmetricMode": True})


class SparsePattern:
    """The symbolic analysis of A, whose rows are the constraints, the upper bounds and the lower bounds.

    Only short rows enter the normal matrix `I + A.T @ D @ A`. A long row would make it dense, so long rows are
    handled by their Schur complement.
    """

    def __init__(self, is_nonzero: Mask) -> None:
        self._size = size = is_nonzero.shape[1]
        self._structure = structure = vstack([csr_array(is_nonzero), eye_array(size), eye_array(size)], format="csr")
        lengths = np.diff(structure.indptr)
        self._long_rows = np.flatnonzero(lengths > _MAX_SHORT_ROW_LENGTH)
        rows = np.arange(len(lengths)).repeat(lengths)
        entries = np.flatnonzero(lengths[rows] <= _MAX_SHORT_ROW_LENGTH)
        membership = csr_array((np.ones(len(entries)), (entries, rows[entries])))
        # Each pair of entries in one row contributes one term to the normal matrix.
        first, second = (membership @ membership.T).nonzero()
        i, j = structure.indices[first], structure.indices[second]
        normal = csc_array((np.where(i == j, len(i), 1.0), (i, j)))
        factors = _factorize_lu(normal, "MMD_AT_PLUS_A")
        positions = np.argsort(reverse_cuthill_mckee(normal, symmetric_mode=True))
        band_height = int((positions[i] - positions[j]).max()) + 1
        self._is_banded = size * band_height <= 4 * factors.nnz  # LAPACK's band solver is several times faster.
        self._positions = positions = positions if self._is_banded else factors.perm_c.astype(np.intp)
        self._order, i, j = np.argsort(positions), positions[i], positions[j]
        if self._is_banded:
            first, second, slots = first[i >= j], second[i >= j], (j * band_height + i - j)[i >= j]
            self._slot_count, self._diagonal = size * band_height, np.arange(size) * band_height
        else:
            keys, slots = np.unique(j * size + i, return_inverse=True)
            self._slot_count, self._diagonal = len(keys), keys.searchsorted(np.arange(size) * (size + 1))
            self._normal = csc_array((np.ones(len(keys)), (keys % size, keys // size)))
        self._terms = first, second, slots, rows[first]

    def prepare_solver(self, values: Floats) -> tuple[Any, Callable[[Floats], _NewtonSolver]]:
        """Return A with `values` as the entries of its constraint rows, and a function that factorizes.

        Given `damping`, that function returns a solver that maps `(p, q)` to the `(x, z)` with `x + A.T @ z = p` and
        `A @ x - damping * z = q`.
        """
        first, second, slots, rows = self._terms
        values = np.append(values, np.repeat([1.0, -1.0], self._size))
        matrix = csr_array((values, self._structure.indices, self._structure.indptr))
        assembly = csr_array((values[first] * values[second], (slots, rows)), (self._slot_count, matrix.shape[0]))
        transposed, long_rows = matrix.T.tocsr(), self._long_rows
        long_matrix = matrix[long_rows].toarray()

        def factorize(damping: Floats) -> _NewtonSolver:
            weights = 1 / (damping + _REGULARIZATION)
            solve_normal = self._factorize_normal(np.asarray(assembly @ weights))
            if len(long_rows):
                coupling = solve_normal(long_matrix.T)
                schur = long_matrix @ coupling + np.diag(1 / weights[long_rows])
                weights[long_rows] = 0

            def solve(p: Floats, q: Floats) -> tuple[Floats, Floats]:
                x = solve_normal(p + transposed @ (weights * q))
                long_z: Any = 0
                if len(long_rows):
                    long_z = np.linalg.solve(schur, long_matrix @ x - q[long_rows])
                    x -= coupling @ long_z
                z = weights * (matrix @ x - q)
                z[long_rows] = long_z
                return x, z

            return solve

        return matrix, factorize

    def _factorize_normal(self, entries: Floats) -> Callable[[Floats], Floats]:
        entries[self._diagonal] += 1
        if self._is_banded:
            band = dpbtrf(entries.reshape(self._size, -1).T, lower=1, overwrite_ab=1)[0]
            return lambda vector: dpbtrs(band, vector[self._order], lower=1)[0][self._positions]
        factors = _factorize_lu(csc_array((entries, self._normal.indices, self._normal.indptr)), "NATURAL")
        return lambda vector: factors.solve(vector[self._order])[self._positions]


def solve_barrier(
    pattern: SparsePattern, values: Floats, upper: Floats, weights: Floats | None = None
) -> tuple[Floats, Floats, bool]:
    """Minimize `|x|**2 / 2 - weights @ log(slack)`, where `slack = upper - A @ x`, by Mehrotra's predictor-corrector.

    Without `weights` the barrier is driven to zero, which gives the shortest feasible x. The rows must have unit norm,
    and x should be of order 1. Return x, each row's ratio of slack to multiplier, and whether x is feasible.
    """
    matrix, factorize = pattern.prepare_solver(values)
    transposed, upper = matrix.T, np.minimum(upper, _MAX_SLACK)
    x, slack = np.zeros(matrix.shape[1]), np.maximum(upper, _MIN_INITIAL_SLACK)
    multipliers, length = _INITIAL_COMPLEMENTARITY / slack, 0.0
    for _ in range(_MAX_ITERATIONS):
        primal_residual, damping = upper - matrix @ x, slack / multipliers
        complementarity = slack @ multipliers / len(slack)
        if weights is None:
            converged = complementarity < _FINAL_COMPLEMENTARITY and primal_residual.min() > -1e-14
        else:
            converged = length == 1 and np.abs(slack * multipliers / weights - 1).max() < 0.1
        if converged or not 1e-16 < complementarity < 1e12:  # The multipliers of an inconsistent system diverge.
            break
        solve, dual_residual = factorize(damping), -x - transposed @ multipliers
        target = weights
        if target is None:
            # The affine-scaling step sets the centring parameter and the second-order correction.
            dual_step = solve(dual_residual, primal_residual)[1]
            slack_step = -slack - damping * dual_step
            length = _compute_step_length(slack_step / slack, dual_step / multipliers)
            predicted = (slack + length * slack_step) @ (multipliers + length * dual_step) / len(slack)
            target = predicted**3 / complementarity**2 - slack_step * dual_step
        centring = target / multipliers
        step, dual_step = solve(dual_residual, primal_residual - centring)
        slack_step = centring - slack - damping * dual_step
        length = _compute_step_length(slack_step / slack, dual_step / multipliers)
        x, slack, multipliers = x + length * step, slack + length * slack_step, multipliers + length * dual_step
    return x, slack / multipliers, bool((upper - matrix @ x).min() > -1e-4)


def _compute_step_length(*relative_steps: Floats) -> float:
    """Return the longest step, up to 1, that keeps 1% of each positive quantity."""
    return 0.99 / max(0.99, *(-float(step.min()) for step in relative_steps))


class SparsePolytope:
    """Samples `{x in the unit cube: normals @ x <= upper}` by analytic centres with random weights.

    With independent exponential weights, the weighted centre of a simplex or a box is uniformly distributed. Each
    weight is scaled by its face's leverage score, so that redundant faces do not push the samples inwards.
    """

    def __init__(self, normals: Floats, upper: Floats) -> None:
        size, rng = normals.shape[1], np.random.default_rng(0)
        self._pattern, self._values = SparsePattern(normals != 0), normals[normals != 0]
        self._upper = np.append(upper + _THICKNESS - normals.sum(axis=1) / 2, np.full(2 * size, 0.5))
        self._weights = np.ones_like(self._upper)
        factorize = self._pattern.prepare_solver(self._values)[1]
        for _ in range(_LEVERAGE_ITERATIONS):
            damping = solve_barrier(self._pattern, self._values, self._upper, self._weights)[1]
            solve, deviation = factorize(damping), np.sqrt(damping)
            # Estimate the diagonal of the hat matrix from its products with random vectors.
            probes = rng.standard_normal((_LEVERAGE_PROBE_COUNT, len(damping)))
            fitted = [probe + deviation * solve(np.zeros(size), deviation * probe)[1] for probe in probes]
            self._weights = np.maximum(np.sqrt(self._weights * np.mean(np.square(fitted), axis=0)), _MIN_WEIGHT / 10)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        weights = self._weights * (rng.exponential(size=(count, len(self._upper))) + _MIN_WEIGHT)
        return 0.5 + np.array([solve_barrier(self._pattern, self._values, self._upper, row)[0] for row in weights])
