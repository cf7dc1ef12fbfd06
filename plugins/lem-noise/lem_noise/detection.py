"""Tests that decide which design to evaluate again, while the objective is taken as deterministic."""

import math

import numpy as np
from lem_models.gaussian_process.isotropic import IsotropicModel

import lem_framework as lem

ACTION_NAME = "replicate"

_MAX_REPEATS = 2
_WINDOW_SIZE, _NEIGHBOR_COUNT = 200, 40
_MIN_ROWS, _MIN_SCATTER_ROWS = 8, 12
_CHECKPOINT_GROWTH = 1.25
_LAST_CHECKPOINT_MARGIN = 4  # Evaluations that remain for replicates.
_MIN_DISTANCE = 1e-4  # In the unit cube. Nearer designs, such as finite differences, count as one.
_RIVAL_COUNT = 4
_MIN_FAILURES = 5
_NOISY_Z_SCORE = 4.0
_EXACT_Z_SCORES = (10.0, 30.0)  # For the first and for the second repeat.
_MIN_LOG_LIKELIHOOD_RATIO, _EARLY_LOG_LIKELIHOOD_RATIO = 2.0, 0.1
_GROSS_RATIO = 100
_MIN_DISCRETE_ROWS = 24
_MAX_UNEXPLAINED_FRACTION = 0.5  # Of the standard deviation.


class NoiseDetector:
    """Runs its tests on each new best design, and at checkpoints whose distance grows with the history."""

    def __init__(self) -> None:
        self._checkpoint, self._has_seen_near_pair = _MIN_SCATTER_ROWS, False
        self._tested_row: int | None = None
        self._retry_count = 0

    def choose_row(self, search: lem.Search) -> int | None:
        """Return the row to evaluate again, if the data gives cause."""
        history, best = search.history, search.history.best
        if best is None:
            return None
        is_checkpoint, is_new_best, self._tested_row = self._advance_checkpoint(search), best != self._tested_row, best
        if not search.is_noisy:
            if is_checkpoint or reaches_target(search, history.values[best]):
                if is_suspect(search, best):
                    return best
            elif is_new_best and is_too_good(search, best):
                return best
        if not is_checkpoint or history.has_random_failures or self._retry_count >= _MAX_REPEATS:
            return None
        row = _find_isolated_failure(search) if _may_repeat(search) else None
        self._retry_count += row is not None
        return row

    def _advance_checkpoint(self, search: lem.Search) -> bool:
        """Return whether the history has reached a checkpoint."""
        history = search.history
        is_checkpoint = len(history) >= self._checkpoint
        if not self._has_seen_near_pair and len(history) > _MIN_ROWS:
            # Finite differences reveal noise at once, and are wasted on it.
            self._has_seen_near_pair = bool(np.abs(np.diff(history.unit[-2:], axis=0)).max() < _MIN_DISTANCE**2)
            is_checkpoint |= self._has_seen_near_pair
        if is_checkpoint:
            self._checkpoint = math.ceil(_CHECKPOINT_GROWTH * len(history))
            if search.budget and len(history) < search.budget - _LAST_CHECKPOINT_MARGIN:
                self._checkpoint = min(self._checkpoint, search.budget - _LAST_CHECKPOINT_MARGIN)
        return is_checkpoint


def reaches_target(search: lem.Search, value: float) -> bool:
    """Return whether the minimized `value` reaches the run's target."""
    return search.target is not None and bool(value <= search.problem.sign * search.target)


def is_suspect(search: lem.Search, best: int) -> bool:
    """Return whether any test casts doubt on the single reading `best`, and it may be evaluated again."""
    if not _may_repeat(search) or len(search.history.list_replicates(best)) > 1:
        return False
    return is_too_good(search, best, is_thorough=True) or (not _count_repeats(search) and _has_scatter(search, best))


def is_too_good(search: lem.Search, row: int, *, is_thorough: bool = False) -> bool:
    """Return whether `row` is a single reading far below what its neighbors predict, and may be evaluated again.

    Unless `is_thorough`, the model is only fitted if the lead of `row` exceeds the range of its nearest rivals.
    """
    history = search.history
    if search.problem.objective_count > 1 or history.violations[row] or len(history.list_replicates(row)) > 1:
        return False
    rows = _list_recent_rows(history)
    if history.has_noise:
        rows = np.setdiff1d(rows, lem.pool_replicates(history, history.list_designs()).outliers)
    if len(rows := rows[rows != row]) < _RIVAL_COUNT:
        return False
    rivals = np.sort(history.values[rows[history.violations[rows] == 0]])[:_RIVAL_COUNT] / 2
    if len(rivals) and not is_thorough and rivals[0] - history.values[row] / 2 <= rivals[-1] - rivals[0]:
        return False
    if not _may_repeat(search):
        return False
    rows = _thin_rows(history, history.nearest(rows, history.points[[row]], _NEIGHBOR_COUNT))
    if len(rows) < _RIVAL_COUNT or (not search.is_noisy and _has_plateaus(history.values[rows, None])[0]):
        return False
    value, values = np.clip(history.values[row], -1e100, 1e100), np.clip(history.values[rows], -1e100, 1e100)
    model = IsotropicModel(history.unit[rows], search.space.nominal, values[:, None])
    mean, deviation = (float(array[0, 0]) for array in model.predict(history.unit[[row]]))
    deviation = math.hypot(deviation, model.noise_deviations[0], 1e-9 * value)
    z_score = _NOISY_Z_SCORE if search.is_noisy else _EXACT_Z_SCORES[_count_repeats(search)]
    z_score *= max(_MIN_ROWS / len(rows), 1) ** 4  # From few rows, `deviation` itself is uncertain.
    if _is_early_stop(search, row) and abs(value) * _GROSS_RATIO < np.abs(values).min():
        z_score = 0.5
    return bool(min(mean, values.min()) - value > z_score * deviation)


def _is_early_stop(search: lem.Search, row: int) -> bool:
    """Return whether `row` would end the run before the tests have power, so that less evidence must suffice."""
    return len(search.history) < _MIN_DISCRETE_ROWS and reaches_target(search, search.history.values[row])


def _may_repeat(search: lem.Search) -> bool:
    problem = search.problem
    if problem.noisy is False or problem.is_closed_form:
        return False
    can_exhaust = search.budget is not None and np.log(search.space.levels).sum() <= math.log(search.budget + 0.5)
    return search.is_noisy or (not can_exhaust and _count_repeats(search) < _MAX_REPEATS)


def _count_repeats(search: lem.Search) -> int:
    pending_count = sum(trial.action == ACTION_NAME for trial in search.proposals.values())
    return search.history.actions.count(ACTION_NAME) + pending_count


def _list_recent_rows(history: lem.History) -> lem.Rows:
    rows = np.arange(max(len(history) - _WINDOW_SIZE, 0), len(history))
    return rows[history.usable(rows)]


def _thin_rows(history: lem.History, rows: lem.Rows) -> lem.Rows:
    """Drop each row that nearly equals an earlier one of `rows`."""
    unit = history.unit[rows]
    squares = np.square(unit - unit[0]).sum(axis=1)
    distances = squares[:, None] + squares - 2 * (unit - unit[0]) @ (unit - unit[0]).T
    return np.asarray(rows[~np.tril(distances < _MIN_DISTANCE**2, -1).any(axis=1)])


def _has_plateaus(outputs: lem.Floats) -> lem.Mask:
    """Return which columns consist mostly of repeated values, as those of a step function do."""
    return np.asarray((np.diff(np.sort(outputs, axis=0), axis=0) == 0).mean(axis=0) > 0.5)


def _has_scatter(search: lem.Search, best: int) -> bool:
    """Return whether an output near `best` is far more likely with noise than as exact values."""
    history = search.history
    rows = history.nearest(_list_recent_rows(history), history.points[[best]], _NEIGHBOR_COUNT)
    if len(rows) < _MIN_ROWS:
        return False
    outputs = np.clip(np.hstack([history.objectives[rows], history.constraints[rows]]), -1e100, 1e100)
    excess = outputs - outputs.min(axis=0)
    scales = np.quantile(excess, 0.5, axis=0) + 1e-8 * excess.max(axis=0) + 1e-100
    logarithms = np.log1p(excess / scales)
    model = IsotropicModel(history.unit[rows], search.space.nominal, np.hstack([excess, scales * logarithms]))
    jacobians = np.stack([np.zeros(len(scales)), logarithms.sum(axis=0)])
    exact, noisy = ((losses.reshape(2, -1) + jacobians).min(axis=0) for losses in (model.exact_losses, model.losses))
    has_scatter = exact - noisy > (
        _EARLY_LOG_LIKELIHOOD_RATIO if _is_early_stop(search, best) else _MIN_LOG_LIKELIHOOD_RATIO
    )
    if not search.space.continuous.any() and len(rows) >= _MIN_DISCRETE_ROWS:
        # No two discrete designs are near enough to tell noise from roughness, so either is cause for a repeat.
        deviations = np.hstack([excess, scales * logarithms]).std(axis=0) + 1e-300
        independent = (len(rows) * np.log(deviations).reshape(2, -1) + jacobians).min(axis=0)
        has_scatter |= (noisy - independent) / len(rows) > math.log(_MAX_UNEXPLAINED_FRACTION)
    return bool((has_scatter & ~_has_plateaus(outputs)).any())


def _find_isolated_failure(search: lem.Search) -> int | None:
    """If the failures are no more clustered than by chance, return the one with the fewest failed neighbors."""
    history = search.history
    rows = np.arange(max(len(history) - _WINDOW_SIZE, 0), len(history))
    is_failed = np.array([history.outcomes[row].status is lem.Status.FAILED for row in rows.tolist()])
    failed, rows = rows[is_failed][-_NEIGHBOR_COUNT:], rows[is_failed | history.usable(rows)]
    if len(failed) < _MIN_FAILURES or len(rows) < 2 * _MIN_ROWS:
        return None
    fractions = np.array([
        1 - history.usable(history.nearest(rows[rows != row], history.points[[row]], _RIVAL_COUNT)).mean()
        for row in failed.tolist()
    ])  # fmt: skip
    is_isolated = (fractions == 0) & history.is_eligible[failed]
    rate = is_failed.sum() / len(rows)
    if is_isolated.sum() < 3 or fractions.mean() > rate + math.sqrt(rate * (1 - rate) / len(failed)):
        return None
    row = int(failed[is_isolated][-1])
    return row if history.find(history.points[row]) == row else None
