"""Trust-region steps with their merit function, and geometry steps."""

import numpy as np

import lem_framework as lem
from lem_local_models.coordinates import LocalCoordinates
from lem_local_models.trust_region.subproblem import Subproblem
from lem_local_models.trust_region.surrogate import LocalSurrogate

_MAX_BACKOFF = 0.3  # The fraction of its predicted reduction that a step may give up for constraint margins.


class TrustRegionStep:
    """The `offset` that solves the subproblem within `radius`, and its `predicted_reduction` in merit."""

    def __init__(
        self, local: LocalCoordinates, surrogate: LocalSurrogate, radius: float, *, continuous_only: bool
    ) -> None:
        problem = Subproblem(surrogate.intercepts, surrogate.gradients, surrogate.hessians, radius, surrogate.warp)
        self.center, self.radius, self.output_scales = local.center, radius, problem.output_scales
        self._history, self._surrogate, origin = local.search.history, surrogate, np.zeros(local.dimension)
        low, high = np.where(local.stepped & continuous_only, 0, local.compute_bounds(radius))
        offset = problem.solve(origin, low, high)
        penalty = problem.compute_penalty_parameter(offset, low, high)
        if local.stepped.any() and not continuous_only:
            candidates = np.array([origin, *self._round_relaxation(local, problem, offset, penalty)])
            offset, penalty = problem.select_step(candidates, penalty)
            low, high = np.where(local.stepped, offset, [low, high])
        reduction = problem.compute_merit(origin, penalty) - problem.compute_merit(offset, penalty)
        if self._history.constraints.shape[1] and reduction > 0:
            deviations = surrogate.predict_deviations(offset) / problem.output_scales
            margins = np.minimum(deviations, _MAX_BACKOFF * reduction / penalty)[1:]
            offset = problem.solve(offset, low, high, margins + 1e-11 / radius)
            reduction = problem.compute_merit(origin, penalty) - problem.compute_merit(offset, penalty)
        self.offset, self.length = offset, float(np.abs(offset).max())
        self._penalty, self.predicted_reduction = penalty, reduction

    def compute_merit(self, row: int) -> float:
        """Return the objective plus the penalized largest violation of a history row. Lower is better."""
        outputs = self._surrogate.get_outputs(row)
        outputs /= self.output_scales[: len(outputs)]
        return float(outputs[0] + self._penalty * outputs[1:].max(initial=0))

    def is_too_infeasible(self, row: int) -> bool:
        """Return whether the violation of `row` exceeds both the center's and what a short step can remove."""
        constraints = self._history.constraints[[row, self.center]]
        scaled = constraints / self.output_scales[1 : 1 + constraints.shape[1]]
        return bool(scaled[0].max(initial=0) > scaled[1].max(initial=0.5))

    def _round_relaxation(
        self, local: LocalCoordinates, problem: Subproblem, relaxed: lem.Floats, penalty: float
    ) -> list[lem.Floats]:
        """Return a few randomized roundings of `relaxed`, each with its continuous variables reoptimized."""
        shifts = local.step_sizes * local.search.rng.uniform(-0.5, 0.5, (30, local.dimension))
        shifts[0] = 0
        roundings, bounds = local.round_offsets(relaxed + shifts), local.compute_bounds(self.radius)
        ranked = sorted(np.unique(roundings, axis=0), key=lambda offset: problem.compute_merit(offset, penalty))
        offsets = list(np.unique([roundings[0], *ranked[:3], np.where(local.stepped, 0, relaxed)], axis=0))
        if local.stepped.all():
            return offsets
        return [problem.solve(offset, *np.where(local.stepped, offset, bounds)) for offset in offsets]


def compute_geometry_step(
    local: LocalCoordinates, samples: lem.Floats, origin: lem.Floats, radius: float, *, holds_coarse: bool = False
) -> tuple[lem.Floats, float]:
    """Return the offset at `radius` from `origin` along the least singular vector of `samples`, and its value.

    With `holds_coarse`, variables whose step exceeds `radius` stay, and samples that differ in them do not count.
    """
    radii = np.maximum(radius, local.step_sizes)
    directions = (samples - origin) / radii
    norms = np.linalg.norm(directions, axis=1, keepdims=True) + 1e-100
    directions *= np.minimum(1, 3 / norms) / np.maximum(norms, 0.3)  # Distant samples count less.
    gram = directions.T @ directions
    if holds_coarse and not (is_coarse := local.step_sizes > radius).all():
        directions = directions[~directions[:, is_coarse].any(axis=1)]
        gram = directions.T @ directions + np.diag(is_coarse * 1e6)
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    axis = eigenvectors[:, 0] / (np.abs(eigenvectors[:, 0]).max() if local.stepped.any() else 1)
    ends = np.clip(origin + np.array([axis, -axis]) * radii, local.low, local.high)
    return ends[np.abs((ends - origin) @ axis).argmax()], float(np.sqrt(abs(eigenvalues[0])))
