"""The start and termination criteria of descents."""

import math
from collections.abc import Generator

import numpy as np

import lem_framework as lem
from lem_quasi_newton.descent import Descent

_MAX_DIMENSION = 2000  # A gradient's stencil is held in memory at once.
_SAMPLES_PER_START = 8
_EXTRAPOLATION_STEPS = 15  # A descent ends if this many steps at its current rate would not reach the best value.
_RELATIVE_TOLERANCE = 1e-9


class MultiStartDescent(lem.Procedure):
    def __init__(self, name: str, max_claim: float) -> None:
        super().__init__(name, self._run_descents, capabilities=lem.Capabilities(batches=False))
        self._max_claim = max_claim

    def _run_descents(self, search: lem.Search) -> lem.Steps:
        history, self.claim = search.history, 0.0
        last_best, backoff, resume_row = math.inf, 0, 0
        while _is_applicable(search):
            if len(history) >= resume_row:
                if _has_improved(search, last_best):
                    gain = yield from _run_descent(search, Descent(search, int(search.population[0])), is_leading=True)
                else:
                    gain = yield from self._descend_from_random(search)
                last_best = history.values[search.population[0]]
                # No gain at all indicates noise, a plateau or a hidden constraint, all of which persist.
                backoff = 0 if gain else 2 * backoff + 5 * len(search.space)
                resume_row = len(history) + backoff
            yield history.points[:0]

    def _descend_from_random(self, search: lem.Search) -> Generator[lem.Points, lem.Rows, float]:
        """Return the gain, and set `claim` by its ratio to the remaining gap, which is low on a rugged objective."""
        history = search.history
        rows = yield search.region.sample(_SAMPLES_PER_START, search.rng)
        if not len(rows := rows[(rows >= 0) & history.usable(rows)]):
            return 0.0
        descent = Descent(search, int(history.order(rows)[0]))
        gain = yield from _run_descent(search, descent, is_leading=False)
        gap = float(history.values[descent.row] - history.values[search.population[0]])
        self.claim = self._max_claim * (1 if gain > gap else (gain / (gap or 1)) ** 4)
        return gain


def _is_applicable(search: lem.Search) -> bool:
    """Require mostly continuous variables, a budget of many gradients, no graded constraint and few recent failures."""
    history, dimension = search.history, int(search.space.continuous.sum())
    return bool(
        search.space.free.sum() <= 2 * dimension <= 2 * _MAX_DIMENSION
        and (search.budget is None or search.budget > max(20 * min(dimension, 20), 3 * dimension))
        and not history.constraints.shape[1]
        and np.isinf(history.violations[-50:]).mean() < 0.2
    )


def _has_improved(search: lem.Search, last_best: float) -> bool:
    """Return whether another action has improved significantly on `last_best`."""
    best, worst = search.history.values[search.population[[0, -1]]].tolist()
    return bool(last_best == math.inf or last_best - best > 0.02 * (worst - last_best + abs(last_best) * 1e-3))


def _run_descent(search: lem.Search, descent: Descent, *, is_leading: bool) -> Generator[lem.Points, lem.Rows, float]:
    """Return the total gain. A leading descent moves to other actions' better designs; any other may end early."""
    history, gains = search.history, descent.gains
    while (yield from descent.take_step()):
        yield history.points[:0]
        best, value = int(search.population[0]), float(history.values[descent.row])
        gap = value - float(history.values[best])
        if len(gains) >= 4 and sum(gains[-4:]) < _RELATIVE_TOLERANCE * abs(value):
            break
        if not is_leading and len(gains) >= 3 and sum(gains[-3:]) / 3 * _EXTRAPOLATION_STEPS < gap:
            break
        is_leading = is_leading or gap <= 1e-3 * sum(gains)
        if is_leading and gap > 0.1 * sum(gains[-1:]):
            if (np.isnan(history.points[best]) != np.isnan(history.points[descent.row])).any():
                break
            descent.row = best
    return sum(gains)
