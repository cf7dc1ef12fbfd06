"""When the last significant gain of a run came, and how large it was."""

import numpy as np

from lem_explain.good_designs import measure_gap
from lem_explain.observations import Observations
from lem_explain.rounding import round_to_scale
from lem_framework import Floats, Progress, Search, Status
from lem_framework.engine.hypervolume import compute_hypervolumes

_MIN_EVALUATIONS = 10
_RELATIVE_TOLERANCE = 1e-3
_MIN_SCALE = 1e-4  # Of the gap between the best and a typical value. It replaces a best value near 0.
_HYPERVOLUME_TOLERANCE = 0.005
_RECENT_FRACTION = 0.2


def assess_progress(search: Search, observations: Observations, estimates: Floats) -> Progress | None:
    """`estimates` are the denoised `observations.objectives`. Under noise, a gain must exceed the noise."""
    history, feasible, is_front = search.history, observations.feasible, search.problem.objective_count > 1
    numbers = np.cumsum([outcome.status is not Status.REJECTED for outcome in history.outcomes])
    if not feasible.any() or numbers[-1] < _MIN_EVALUATIONS:
        return None
    values = np.clip(estimates[feasible, 0], -1e150, 1e150)
    if observations.is_noisy and (is_front or (estimates == observations.objectives).all()):
        return None  # Without estimates, a lucky reading would pass as a gain.
    if is_front:
        volumes = compute_hypervolumes(history)
        values, tolerance = -volumes[feasible] / (volumes[-1] or 1), _HYPERVOLUME_TOLERANCE
    else:
        gap, noise = measure_gap(search, values, feasible), np.abs(values - observations.objectives[feasible, 0])
        tolerance = _RELATIVE_TOLERANCE * float(np.clip(abs(values.min()), _MIN_SCALE * gap, gap))
        # The noise may grow with the value, so it is measured among the better half.
        tolerance += observations.is_noisy * 1.5 * float(np.median(noise[values <= np.median(values)]))
    index, gain = _find_last_gain(values, tolerance)
    count, last = int(numbers[-1]), int(numbers[feasible][index])
    is_improving = gain > 0 and count - last < max(_RECENT_FRACTION * count, _MIN_EVALUATIONS)
    return Progress(count, last, round_to_scale(gain), is_improving, is_front)


def _find_last_gain(values: Floats, tolerance: float) -> tuple[int, float]:
    """Return the index and the size of the last fall by more than `tolerance`. Smaller falls accumulate."""
    last, gain = 0, 0.0
    for index in np.flatnonzero(values == np.minimum.accumulate(values)).tolist():
        if values[last] - values[index] > tolerance:
            last, gain = index, float(values[last] - values[index])
    return last, gain
