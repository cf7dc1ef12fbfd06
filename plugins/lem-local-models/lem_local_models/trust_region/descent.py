"""One trust-region descent, from a start to a local optimum."""

import numpy as np

import lem_framework as lem
from lem_local_models.coordinates import LocalCoordinates
from lem_local_models.trials import pop_completed
from lem_local_models.trust_region.steps import TrustRegionStep, compute_geometry_step
from lem_local_models.trust_region.surrogate import LocalSurrogate

_INITIAL_RADIUS, _MIN_RADIUS = 0.3, 1e-8
_MIN_RELATIVE_REDUCTION = 0.01  # Of the center's gap to the best design.
_MIN_POISEDNESS = 0.1
_FREEZE_GROWTH = 3
_MAX_NULL_STEPS = 3  # Steps that predict no useful reduction.


class Descent:
    """The center is chosen by a penalty merit function, so it may violate graded constraints slightly."""

    def __init__(self, center: int, variable_count: int, radius: float = _INITIAL_RADIUS) -> None:
        self.center, self.radius = center, min(radius, _INITIAL_RADIUS)
        self._metric = np.eye(variable_count)
        self._trials: list[tuple[lem.Points, tuple[TrustRegionStep, bool]]] = []
        """Each pending point, its step, and whether it is the step's end point rather than a geometry point."""
        self._rejected_length: float | None = None
        """The length of an unsuccessful step, until the geometry or the radius has been updated for it."""
        self._frozen_step_count = self._jump_failure_count = 0
        """After a step fails in which a stepped variable exceeded the radius, ever more steps hold those variables."""
        self._null_step_count = 0
        self._is_logarithmic = False

    def process_outcomes(self, search: lem.Search) -> list[bool]:
        """Update the center and the radius from the completed trials, and return whether each has a value."""
        history, have_values = search.history, []
        for row, (step, is_end_point) in pop_completed(search, self._trials):
            have_values.append(bool(np.isfinite(history.violations[row])))
            if not have_values[-1]:
                self.radius = min(self.radius, step.length / 2)
                continue
            merit = step.compute_merit(row)
            if is_accepted := merit < step.compute_merit(self.center) and not step.is_too_infeasible(row):
                self.center = row
            if is_end_point:
                ratio = (step.compute_merit(step.center) - merit) / step.predicted_reduction
                if ratio > 0.6 and (is_accepted or self.center != step.center):
                    self.radius = min(max(0.7 * self.radius, 2 * step.length), 1)
                    if step.length > 0.5 * step.radius:
                        self._null_step_count = 0
                elif (ratio < 0.1 or not is_accepted) and step.radius <= self.radius:
                    is_jump = step.length > 1.001 * step.radius and bool(search.space.continuous.any())
                    self._rejected_length = None if is_jump else step.length
                    if is_jump:
                        self._frozen_step_count = _FREEZE_GROWTH**self._jump_failure_count
                        self._jump_failure_count += 1
        return have_values

    def propose_point(self, search: lem.Search) -> lem.Points | None:
        """Return the next point, or None after convergence."""
        local = LocalCoordinates(search, self.center, is_logarithmic=self._is_logarithmic)
        if not local.dimension:
            return None
        rows, surrogate = local.select_neighbors(local.get_recent_rows(60 * local.dimension)), None
        samples = np.vstack([local.get_offsets(rows), local.to_offsets(search.pending)])
        for _ in range(8):
            if len(rows) == 1 and self._rejected_length is None:
                self._rejected_length = self.radius
            if self._rejected_length is not None and (point := self._improve_geometry(local, samples)) is not None:
                return point
            if self.radius < _MIN_RADIUS or self._null_step_count >= _MAX_NULL_STEPS or len(rows) == 1:
                break
            if not surrogate:
                block = np.ix_(local.columns, local.columns)
                surrogate = LocalSurrogate(local, rows, self._metric[block])
                self._metric = np.eye(len(self._metric))
                self._metric[block] = surrogate.compute_next_metric()
            self._is_logarithmic = local.is_logarithmic != surrogate.prefers_other_scale
            continuous_only = self._frozen_step_count > 0
            self._frozen_step_count -= continuous_only
            step = TrustRegionStep(local, surrogate, self.radius, continuous_only=continuous_only)
            point = local.to_proposal(step.offset)
            pending = [local.to_offsets(other)[0] for other, (_, is_end_point) in self._trials if is_end_point]
            if any(np.abs(offset - step.offset).max() <= 0.2 * step.length for offset in pending):
                # That step is already pending, so improve the geometry around its end point.
                offset, _ = compute_geometry_step(
                    local, samples, step.offset, 0.3 * max(step.length, 0.01 * self.radius)
                )
                self._trials.append((point := local.to_proposal(offset), (step, False)))
                return point
            if self._is_significant(search, step) and search.is_new(point)[0]:
                self._trials.append((point, (step, True)))
                return point
            self._null_step_count, self._rejected_length = self._null_step_count + (not continuous_only), step.length
            self._frozen_step_count = 0
        return None

    def _improve_geometry(self, local: LocalCoordinates, samples: lem.Floats) -> lem.Points | None:
        """After an unsuccessful step, return a geometry point if `samples` are badly poised. Else shrink the radius."""
        reduced_radius = max(min(self.radius / 2, self._rejected_length or 0), self.radius / 10)
        offset, poisedness = compute_geometry_step(
            local, samples, np.zeros(local.dimension), self.radius, holds_coarse=self._jump_failure_count > 0
        )
        point, self._rejected_length = local.to_proposal(offset), None
        if poisedness < _MIN_POISEDNESS and local.search.is_new(point)[0]:
            self.radius *= 0.5 ** (1 / max(3, local.dimension))
            return point
        self.radius = reduced_radius
        return None

    def _is_significant(self, search: lem.Search, step: TrustRegionStep) -> bool:
        """Return whether the predicted reduction exceeds rounding error and a fraction of the gap to the best value."""
        values, violations, best = search.history.values, search.history.violations, search.population[0]
        threshold = 1e-9 * abs(values[self.center])
        if not violations[best]:
            threshold = max(threshold, _MIN_RELATIVE_REDUCTION * (values[self.center] - values[best]))
        if violations[self.center] and (violations[best] or values[self.center] < values[best] - threshold):
            return step.predicted_reduction > 1e-9
        return bool(step.predicted_reduction * step.output_scales[0] > threshold)
