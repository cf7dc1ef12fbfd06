"""The action `replicate`: when a design is evaluated again, and which."""

import math

import numpy as np

import lem_framework as lem
from lem_noise.detection import ACTION_NAME, NoiseDetector, is_too_good, reaches_target
from lem_noise.estimation import CONSTRAINT_Z_SCORE, RISK_AVERSION, Estimates, Estimator, is_contradicted

_LEADER_COUNT = 10
_DOMINANT_NOISE = 1e-3  # Relative to the range of the leaders' values.
_SHARE_WINDOW = 100
# Fractions of the evaluations. Among discrete designs, no near neighbor can stand in for a replicate.
_CONTINUOUS_SHARE, _DISCRETE_SHARE, _MINOR_NOISE_SHARE = 0.035, 0.12, 0.02
_MIN_FINAL_COUNT, _MAX_FINAL_COUNT = 3, 40
_MAX_TARGET_READINGS = 6  # If these leave it open, a better design is the faster way.
_OPTIMISM = 1.5  # In standard errors.


class ReplicateAction:
    name = ACTION_NAME
    capabilities = lem.Capabilities(multiple_objectives=True, fixed_variables=True, replicates=True)
    underway = True  # Once it has declined in a step, a scheduler must not choose it again.

    def __init__(self) -> None:
        self.is_forced = False
        """Whether a replicate is due in any case, since new designs have run out."""
        self._detector = NoiseDetector()
        self._estimator: Estimator | None = None
        self._estimates: tuple[int, Estimates] | None = None
        self._checked_row_count = 0

    def propose(self, search: lem.Search, count: int) -> lem.Points:
        row = self._detector.choose_row(search)
        rows = [row] if row is not None else self._rank_due_rows(search) if search.is_noisy else []
        points = search.history.points[rows]
        if not len(points):
            return points
        is_pending = (search.space.to_unit(points)[:, None] == search.space.to_unit(search.pending)).all(axis=2)
        return np.asarray(points[search.request.is_satisfied(points) & ~is_pending.any(axis=1)][:1])

    def _rank_due_rows(self, search: lem.Search) -> list[int]:
        """Return the rows that are worth a replicate now, most valuable first."""
        history, pending_actions = search.history, [trial.action for trial in search.proposals.values()]
        if self._checked_row_count < len(history):
            self._checked_row_count = len(history)
            if (row := _find_doubtful_row(search)) is not None:
                return [row]
            if (row := _find_target_row(search)) is not None:
                return [row]
        remaining_count, is_dominant = _count_remaining(search), is_noise_dominant(search)
        share = _CONTINUOUS_SHARE if search.space.continuous.any() else _DISCRETE_SHARE
        final_count = min(share * (search.budget or 0), _MAX_FINAL_COUNT)
        if not is_dominant:
            share, final_count = _MINOR_NOISE_SHARE, 0
        is_final = remaining_count <= min(max(final_count, _MIN_FINAL_COUNT), (search.budget or 0) / 5)
        actions = history.actions[-_SHARE_WINDOW:] + pending_actions
        if not (self.is_forced or is_final or actions.count(self.name) + 1 <= share * len(actions)):
            return []
        if search.problem.objective_count > 1:
            rows = search.recommend().rows.tolist() or search.population[:1].tolist()
            return sorted(rows, key=lambda row: len(history.list_replicates(row)))
        return self._rank_contenders(search, is_last=remaining_count < _MIN_FINAL_COUNT)

    def _rank_contenders(self, search: lem.Search, *, is_last: bool) -> list[int]:
        """Sort by an optimistic bound, or for the last evaluations as the recommendation does."""
        history = search.history
        if not self._estimates or self._estimates[0] != len(history):
            self._estimator = self._estimator or Estimator(search.problem.space)
            self._estimates = len(history), self._estimator.estimate_designs(search, 3)
        estimates = self._estimates[1]
        bounds = estimates.compute_bounds(RISK_AVERSION if is_last else -_OPTIMISM)[:, 0]
        if self.is_forced:  # The model may be overconfident about a design with few readings.
            bounds = bounds - _OPTIMISM * np.sqrt(np.nan_to_num(estimates.reading_variances))
        is_feasible = estimates.is_feasible(CONSTRAINT_Z_SCORE if is_last else CONSTRAINT_Z_SCORE / 2)
        rows = estimates.pooled.rows
        is_useful = history.is_eligible[rows] & (is_feasible | estimates.is_feasible(0) | self.is_forced)
        if not self.is_forced:  # Equal readings need no further one.
            is_useful &= (estimates.pooled.counts < 2) | estimates.errors.any(axis=1)
            is_useful &= bounds <= estimates.compute_bounds(_OPTIMISM)[is_feasible, 0].min(initial=math.inf)
        order = np.lexsort((bounds, ~is_feasible))
        return list(rows[order[is_useful[order]]].tolist())


def is_noise_dominant(search: lem.Search) -> bool:
    """Return whether the noise of a single objective or a constraint is unknown, or confuses the leading designs."""
    if search.problem.objective_count > 1:
        return False
    history, leaders = search.history, search.population[:_LEADER_COUNT]
    pooled = _pool_with_replicated(history, leaders)
    is_leader = np.isin(pooled.rows, [history.list_replicates(row)[0] for row in leaders.tolist()])
    deviations = (pooled.standard_errors * np.sqrt(pooled.counts)[:, None])[is_leader].max(axis=0)
    return not (deviations <= _DOMINANT_NOISE * np.ptp(pooled.means[is_leader], axis=0)).all()


def _find_doubtful_row(search: lem.Search) -> int | None:
    """Return a design whose two readings contradict each other, or a leader whose only reading is too good."""
    leader = int(search.population[0])
    pooled = _pool_with_replicated(search.history, search.population[:1])
    for row in (*pooled.outliers.tolist(), *pooled.rows[is_contradicted(pooled)].tolist()):
        if len(search.history.list_replicates(row)) == 2 and search.history.is_eligible[row]:
            return int(row)
    return leader if is_too_good(search, leader) else None


def _find_target_row(search: lem.Search) -> int | None:
    """Return the recommended design if its estimate reaches the target. The run goes on, so it is not yet certain."""
    history = search.history
    if not reaches_target(search, history.values[search.population[0]]):
        return None
    recommendation = search.recommend()
    if not len(recommendation.rows) or not reaches_target(search, search.problem.sign * recommendation.values[0, 0]):
        return None
    row = int(recommendation.rows[0])
    return row if len(history.list_replicates(row)) < _MAX_TARGET_READINGS else None


def _pool_with_replicated(history: lem.History, rows: lem.Rows) -> lem.PooledDesigns:
    """Pool `rows` together with the recently replicated designs, which show the size of the noise."""
    recent = range(max(len(history) - _SHARE_WINDOW, 0), len(history))
    groups = [group for group in map(history.list_replicates, recent) if len(group) > 1]
    return lem.pool_replicates(
        history, np.unique([group[0] for group in (*groups, *map(history.list_replicates, rows.tolist()))])
    )


def _count_remaining(search: lem.Search) -> float:
    if search.budget is None:
        return math.inf
    history = search.history
    if len(history) + len(search.proposals) + _MAX_FINAL_COUNT < search.budget:
        return math.inf
    pairs = zip(history.outcomes, history.actions, strict=True)
    spent_count = sum(outcome.status is not lem.Status.REJECTED and action != "earlier" for outcome, action in pairs)
    return search.budget - spent_count - len(search.proposals)
