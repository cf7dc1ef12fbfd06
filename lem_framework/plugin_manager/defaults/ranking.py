"""The default order of designs and the default answer: by value, by pooled value under noise, or by Pareto rank."""

import numpy as np

from lem_framework.arrays import Floats, Rows
from lem_framework.engine.replicates import Recommendation, list_inliers, pool_replicates
from lem_framework.engine.search import Search

_CONFIDENCE_Z_SCORE = 1.645  # One-sided, 95%.


def rank_rows(search: Search, rows: Rows) -> Rows:
    history, objective_count = search.history, search.problem.objective_count
    if objective_count == 1 and not history.has_noise:
        return history.order(rows)
    objectives, violations = _estimate_rows(search, rows)
    if objective_count == 1:
        return rows[np.lexsort((objectives[:, 0], violations))]
    levels, crowding = compute_pareto_levels(search, rows), np.zeros(len(rows))
    for level in np.unique(levels):
        crowding[levels == level] = _compute_crowding_distances(objectives[levels == level])
    # The latest advance of the front leads, so that the first row shows the progress, as with one objective.
    return rows[np.lexsort((-crowding, rows != history.best, levels, violations))]


def compute_pareto_levels(search: Search, rows: Rows) -> Rows:
    """Return the nondominated sorting level of each row: 0 on the front, and the highest if it is infeasible."""
    import moocore

    objectives, violations = _estimate_rows(search, rows)
    levels = np.full(len(rows), len(rows), dtype=np.intp)
    if (is_feasible := violations == 0).any():
        levels[is_feasible] = moocore.pareto_rank(objectives[is_feasible])
    return levels


def recommend_rows(search: Search) -> Recommendation:
    """Under noise, each graded constraint must hold with 95% confidence, and a value counts with one standard error."""
    problem, history = search.problem, search.history
    if not search.is_noisy and not history.has_noise:
        rows = history.front
        values = [history.outcomes[row].values for row in rows.tolist()]
        return Recommendation(rows, np.reshape(values, (len(rows), problem.objective_count)))
    pooled, count = pool_replicates(history, history.list_designs()), problem.objective_count
    errors = np.nan_to_num(pooled.standard_errors)
    is_feasible = (pooled.means + _CONFIDENCE_Z_SCORE * errors)[:, count:].max(axis=1, initial=0) <= 0
    indices = np.flatnonzero(is_feasible & history.is_eligible[pooled.rows])
    if len(indices) and count == 1:
        indices = indices[[(pooled.means + errors)[indices, 0].argmin()]]
    elif len(indices):
        import moocore

        indices = indices[moocore.is_nondominated(pooled.means[indices, :count], keep_weakly=True)]
    groups = list_inliers(history, pooled.rows[indices])
    values = [np.mean([history.outcomes[row].values for row in group], axis=0) for group in groups]
    return Recommendation(
        pooled.rows[indices], np.reshape(values, (-1, count)), pooled.standard_errors[indices, :count]
    )


def _estimate_rows(search: Search, rows: Rows) -> tuple[Floats, Floats]:
    """Return the objectives and the violation of each row, pooled over its replicates."""
    history, count = search.history, search.problem.objective_count
    if not history.has_noise:
        return history.objectives[rows], history.violations[rows]
    means = pool_replicates(history, rows).means
    return means[:, :count], np.maximum(means[:, count:], 0).sum(axis=1) + ~history.is_eligible[rows]


def _compute_crowding_distances(objectives: Floats) -> Floats:
    """Return NSGA-II's crowding distances, which are infinite at the ends of each objective."""
    order = objectives.argsort(axis=0, kind="stable")
    values = np.take_along_axis(objectives / 4, order, axis=0)
    gaps, distances = np.full((2, *objectives.shape), np.inf)
    gaps[1:-1] = (values[2:] - values[:-2]) / (values[-1] - values[0] + 1e-300)
    np.put_along_axis(distances, order, gaps, axis=0)
    return np.asarray(distances.sum(axis=1))
