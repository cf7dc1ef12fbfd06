"""The Pareto front under noise: that of the models' estimates for the evaluated designs."""

import math

import moocore
import numpy as np

import lem_framework as lem
from lem_pareto.surrogates import Surrogates

_MIN_ROWS, _MAX_ROWS = 10, 300
_CONFIDENCE = 0.95


def estimate_front(search: lem.Search) -> lem.Recommendation | None:
    """Return None, which leaves the answer to the pooled replicates, if the data supports no confident estimate."""
    history = search.history
    rows = np.flatnonzero(np.isfinite(history.violations))
    if len(rows) < _MIN_ROWS or not len(history.front):
        return None
    if len(rows) > _MAX_ROWS:
        rows = _select_promising_rows(search, rows)
    surrogates = _fit_surrogates(search, rows)
    rows = rows[history.violations[rows] == 0]
    rows = rows[np.unique(search.space.filled(history.points[rows]), axis=0, return_index=True)[1]]
    rows = rows[
        surrogates.predict_log_feasibility(surrogates.encode_points(history.points[rows])) > math.log(_CONFIDENCE)
    ]
    if not len(rows):
        return None
    means, deviations = surrogates.predict_objectives(surrogates.encode_points(history.points[rows]))
    low, estimates, high = (surrogates.restore_objectives(means + z_score * deviations) for z_score in (-1, 0, 1))
    is_exact = _find_exact_objectives(history)
    estimates, errors = np.where(is_exact, history.objectives[rows], estimates), np.where(is_exact, 0, (high - low) / 2)
    # A soft constraint's penalty counts for dominance, but is no part of the reported values.
    readings = np.array([history.outcomes[row].values for row in rows.tolist()])
    values = readings + (estimates - history.objectives[rows]) * search.problem.specification.signs
    is_optimal = moocore.is_nondominated(estimates, keep_weakly=True)
    return lem.Recommendation(rows[is_optimal], values[is_optimal], errors[is_optimal])


def _fit_surrogates(search: lem.Search, rows: lem.Rows) -> Surrogates:
    surrogates = Surrogates(search, np.random.default_rng(0))  # Reading the answer must not change the run.
    surrogates.fit_models(rows)
    return surrogates


def _select_promising_rows(search: lem.Search, rows: lem.Rows) -> lem.Rows:
    """Rank `rows` by a model of a sample of them. Ranking them by their readings would select favorable noise."""
    rows = np.random.default_rng(0).permutation(rows)
    surrogates = _fit_surrogates(search, rows[:_MAX_ROWS])
    is_feasible, estimates = surrogates.estimate_feasible_objectives(search.history.points[rows])
    levels = np.full(len(rows), len(rows))
    if is_feasible.any():
        levels[is_feasible] = moocore.pareto_rank(estimates)
    return rows[np.lexsort((levels, ~search.history.is_eligible[rows]))[:_MAX_ROWS]]


def _find_exact_objectives(history: lem.History) -> lem.Mask:
    """Return which objectives have replicates that all agree, as a computed cost has."""
    groups = [rows for row in history.list_designs().tolist() if len(rows := history.list_replicates(row)) > 1]
    spreads = sum((np.ptp(history.objectives[rows], axis=0) for rows in groups), np.zeros(history.objectives.shape[1]))
    return np.asarray((spreads == 0) & bool(groups))
