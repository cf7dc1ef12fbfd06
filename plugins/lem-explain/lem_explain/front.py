"""What the designs of a Pareto front share, and which variables move a design along it."""

from collections.abc import Iterable

import numpy as np
from lem_models.transforms import compute_normal_scores, standardize
from scipy.special import fdtrc

from lem_explain.rounding import find_shortest_decimal, round_to_scale
from lem_framework import Floats, Rows, Search, SharedCondition, Trend
from lem_framework.language import Among, Condition, Range, Variable
from lem_framework.language.domains import CategoricalDomain, Nominal
from lem_framework.language.formatting import format_value

_MIN_FRONT_SIZE = 4
_MAX_REFERENCE_POINTS = 300
_SHARED_FRACTION = 0.85
_MAX_SHARED_WIDTH = 0.15  # In the unit cube.
_MIN_EXPLAINED_VARIANCE = 0.3
_SIGNIFICANCE_LEVEL = 0.02


def compute_front_distances(objectives: Floats, front: Rows) -> Floats:
    """Return each row's Chebyshev distance from the nearest row of `front`, as a fraction of the front's extent."""
    objectives = objectives / 4  # Prevents overflow.
    extents = np.ptp(objectives[front], axis=0)
    full_extents = np.ptp(objectives[np.isfinite(objectives[:, 0])], axis=0)
    extents = np.where(extents > 0, extents, np.where(full_extents > 0, full_extents, 1.0))
    distances = np.full(len(objectives), np.inf)
    with np.errstate(over="ignore"):
        for reference in objectives[front[:: -(-len(front) // _MAX_REFERENCE_POINTS)]]:
            distances = np.minimum(distances, ((objectives - reference) / extents).max(axis=1).clip(0))
    distances[front] = 0
    return distances


def describe_front(
    search: Search, objectives: Floats, front: Rows, names: Iterable[str]
) -> tuple[tuple[SharedCondition, ...], tuple[Trend, ...]]:
    """Classify the variables `names`, which must matter: designs share the others merely through common ancestors."""
    shared, trends = [], []
    for variable in (search.space.by_name[name] for name in names if len(front) >= _MIN_FRONT_SIZE):
        if (condition := _find_shared_condition(search, variable, front)) is not None:
            hits = int(condition.holds(search.history.points[front]).sum())
            shared.append(SharedCondition(variable.name, condition, hits, len(front)))
        elif trend := _find_trend(search, variable, objectives, front):
            trends.append(trend)
    return tuple(shared), tuple(trends)


def _find_shared_condition(search: Search, variable: Variable, front: Rows) -> Condition | None:
    """Return the shortest interval that has `_SHARED_FRACTION` of the front, if it is narrow."""
    history, count = search.history, int(np.ceil(_SHARED_FRACTION * len(front)))
    rows = front[~np.isnan(history.points[front, variable.column])]
    if len(rows) < count:
        return None
    values, unit = np.sort(history.points[rows, variable.column]), np.sort(history.unit[rows, variable.column])
    widths = unit[count - 1 :] - unit[: len(rows) - count + 1]
    low, high = values[[widths.argmin(), widths.argmin() + count - 1]].tolist()
    domain = variable.domain
    if low == high and isinstance(domain, CategoricalDomain):
        return Among(variable, frozenset([int(low)]))
    if isinstance(domain, Nominal) or widths.min() > _MAX_SHARED_WIDTH:
        return None
    if not domain.step:
        scale = high if domain.log else domain.high - domain.low
        slack = max(high - low, (low if domain.log else scale) / 100) / 4
        low = max(
            find_shortest_decimal(low, low - min(slack, low / 2 if domain.log else slack), scale=scale), domain.low
        )
        high = min(find_shortest_decimal(high, high + slack, scale=scale), domain.high)
    return Range(variable, low, high)


def _find_trend(search: Search, variable: Variable, objectives: Floats, front: Rows) -> Trend | None:
    """Regress the ranks of each objective on the variable's ranks or labels, and apply an F-test to the best fit."""
    rows = front[~np.isnan(search.history.points[front, variable.column])]
    values, specification = search.history.points[rows, variable.column], search.problem.specification
    labels, is_nominal = np.unique(values), isinstance(variable.domain, Nominal)
    term_count = len(labels) - 1 if is_nominal else 1
    if len(labels) < 2 or len(rows) < term_count + 2:
        return None
    features = standardize((values == labels[1:, None]) * 1.0 if is_nominal else compute_normal_scores(values)[None]).T
    targets = standardize(np.array([compute_normal_scores(column) for column in objectives[rows].T])).T
    explained = np.mean((features @ np.linalg.lstsq(features, targets)[0]) ** 2, axis=0).clip(max=1 - 1e-9)
    index, degrees_of_freedom = int(explained.round(6).argmax()), len(rows) - term_count - 1
    statistic = explained[index] / (1 - explained[index]) * degrees_of_freedom / term_count
    if (
        explained[index] < _MIN_EXPLAINED_VARIANCE
        or fdtrc(term_count, degrees_of_freedom, statistic) > _SIGNIFICANCE_LEVEL
    ):
        return None
    ordered = values[np.argsort(specification.signs[index] * objectives[rows, index], kind="stable")]
    tail_count = 1 + 2 * (len(rows) // 20)  # Odd, so that a median is an observed value.
    ends = [float(np.median(tail)) for tail in (ordered[:tail_count], ordered[-tail_count:])]
    if ends[0] == ends[1]:
        return None
    if not variable.domain.step:
        ends = [round_to_scale(end, end if variable.domain.log else abs(ends[1] - ends[0])) for end in ends]
    start, end = (format_value(variable, end) for end in np.clip(ends, variable.domain.low, variable.domain.high))
    return Trend(variable.name, specification.objective_texts[index], start, end)
