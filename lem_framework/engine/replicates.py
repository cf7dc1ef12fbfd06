"""Pooled statistics of the replicates in a history, and the result of `lem_recommend`."""

import attrs
import numpy as np

from lem_framework.arrays import Floats, Mask, Rows
from lem_framework.engine.history import History

_OUTLIER_SIGNIFICANCE_LEVEL = 1e-4
_MIN_OUTLIER_Z_SCORE = 8.0
_MIN_OUTLIER_STEPS = 3
_READINGS_PER_OUTLIER = 4


@attrs.frozen(eq=False)
class Recommendation:
    """The answer of a run: one feasible design, a Pareto front, or nothing."""

    rows: Rows
    """One row of the history for each recommended design."""
    values: Floats
    """A row for each design and a column for each objective: the estimates, in the user's direction and units."""
    standard_errors: Floats | None = None
    """Of `values`. None if those are exact, and NaN where an error is unknown."""
    is_provisional: bool = False
    """Whether a replicate is due first, so that the run must not stop at its target yet."""


@attrs.frozen(eq=False)
class PooledDesigns:
    """One entry for each design. The columns are `History.objectives`, followed by `History.constraints`."""

    rows: Rows
    """The row that was passed for the design."""
    counts: Rows
    """The number of its replicates, without outliers."""
    means: Floats
    standard_errors: Floats
    """From the reported errors, or else from the variance pooled over these designs. NaN without any replicate."""
    sums_of_squares: Floats
    """Of the replicates' deviations from `means`."""
    reported_variances: Floats
    """The variance of the first column of `means`, if each replicate reports a standard error. Otherwise NaN."""
    outliers: Rows
    """The rows that were left out, of all designs."""


def pool_replicates(history: History, rows: Rows) -> PooledDesigns:
    """Pool the usable replicates of each of the usable `rows`, except those that the others contradict grossly."""
    groups = [history.list_replicates(row) for row in rows.tolist()]
    members = np.array([member for group in groups for member in group], dtype=np.intp)
    designs = np.repeat(np.arange(len(rows)), list(map(len, groups)))
    readings = np.clip(np.hstack([history.objectives[members], history.constraints[members]]), -1e150, 1e150)
    if not len(rows):
        return PooledDesigns(rows, rows, readings, readings, readings, np.empty(0), rows)
    is_outlier = _find_outliers(readings, designs)
    outliers, members, designs = members[is_outlier], members[~is_outlier], designs[~is_outlier]
    counts, means, sums_of_squares = _compute_moments(readings[~is_outlier], designs)
    degrees_of_freedom = len(members) - len(rows)
    variances = np.tile(sums_of_squares.sum(axis=0) / (degrees_of_freedom or np.nan), (len(members), 1))
    reported = np.full(len(members), np.nan)
    if history.objectives.shape[1] == 1:
        reported = np.array([history.outcomes[member].standard_error for member in members.tolist()], dtype=float) ** 2
        variances[:, 0] = np.where(np.isnan(reported), variances[:, 0], reported)
    standard_errors = np.sqrt(np.add.reduceat(variances, np.cumsum(counts) - counts)) / counts[:, None]
    reported_variances = np.bincount(designs, reported) / counts**2
    return PooledDesigns(rows, counts, means, standard_errors, sums_of_squares, reported_variances, outliers)


def list_inliers(history: History, rows: Rows) -> list[list[int]]:
    """Return the replicates of each of `rows` without the outliers. Without noise, each row stands for itself."""
    if not history.has_noise:
        return [[row] for row in rows.tolist()]
    outliers = set(pool_replicates(history, history.list_designs()).outliers.tolist())
    return [[other for other in history.list_replicates(row) if other not in outliers] for row in rows.tolist()]


def _compute_moments(readings: Floats, designs: Rows) -> tuple[Rows, Floats, Floats]:
    """Return the count, the means and the sums of squared deviations for each index in the sorted `designs`."""
    counts = np.bincount(designs)
    starts = np.cumsum(counts) - counts
    # Summing the differences from a design's first reading keeps the mean of equal readings exact.
    offsets = readings - readings[starts][designs]
    mean_offsets = np.add.reduceat(offsets, starts) / counts[:, None]
    return counts, readings[starts] + mean_offsets, np.add.reduceat((offsets - mean_offsets[designs]) ** 2, starts)


def _find_outliers(readings: Floats, designs: Rows) -> Mask:
    """Test the suspect readings of each column against the scatter of the other replicates, by Student's t."""
    counts, is_outlier = np.bincount(designs), np.zeros(len(designs), dtype=bool)
    if (counts - 1).sum() < 2:
        return is_outlier
    from scipy.special import stdtrit

    for column in readings.T:
        is_suspect = _find_suspects(column, designs)
        kept_counts, means, squares = _compute_moments(column[~is_suspect, None], designs[~is_suspect])
        degrees_of_freedom = (kept_counts - 1).sum()
        variances = np.maximum(squares.sum() / degrees_of_freedom, squares[:, 0] / np.maximum(kept_counts - 1, 1))
        z_score = max(-stdtrit(degrees_of_freedom, _OUTLIER_SIGNIFICANCE_LEVEL / 2), _MIN_OUTLIER_Z_SCORE)
        resolution = np.diff(np.unique(column)).min(initial=np.inf)  # Rounded readings often agree by chance.
        limits = np.maximum(z_score * np.sqrt(variances), _MIN_OUTLIER_STEPS * resolution)
        is_far = is_suspect & (np.abs(column - means[designs, 0]) > limits[designs])
        # The suspects of different columns may differ, and a design must keep a reading.
        is_outlier |= is_far & (np.bincount(designs, is_outlier | is_far) < counts)[designs]
    return is_outlier


def _find_suspects(readings: Floats, designs: Rows) -> Mask:
    """Return the readings farthest from the median of three or more, and the lower one of the most discordant pair."""
    counts = np.bincount(designs)
    starts, ascending = np.cumsum(counts) - counts, readings[np.lexsort((readings, designs))]
    medians = ascending[starts + counts // 2]
    suspect_counts = np.where(counts < 3, 0, np.maximum(counts // _READINGS_PER_OUTLIER, 1))
    if (pair_gaps := np.where(counts == 2, medians - ascending[starts], 0)).any():
        suspect_counts[pair_gaps.argmax()] = 1
    is_suspect = np.empty(len(designs), dtype=bool)
    order = np.lexsort((-np.abs(readings - medians[designs]), designs))
    is_suspect[order] = np.arange(len(designs)) - starts[designs] < suspect_counts[designs]
    return is_suspect
