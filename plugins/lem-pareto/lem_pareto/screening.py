"""One step of screening: choose a part of the front, fit the models there, and maximize the acquisition function."""

from collections.abc import Callable

import moocore
import numpy as np

import lem_framework as lem
from lem_pareto.acquisition import AcquisitionFunction
from lem_pareto.surrogates import MAX_VALUE, Surrogates
from lem_pareto.variation import filter_candidates, vary_points

_HISTORY_WINDOW = 1000  # Older evaluations are used only while they are on the front.
_NEAREST_FRACTION = 0.7
_END_MARGIN = 0.1
_END_STEP_PROBABILITY = 0.25
_HYPOTHESIS_SAMPLES = 30
_PARENT_COUNT = 8
_MAX_PENDING = 64


class FrontScreening:
    """The state of one run. The arguments are the plugin's options."""

    def __init__(self, search: lem.Search, candidate_count: int, round_count: int, max_rows: int) -> None:
        self._search, self._surrogates = search, Surrogates(search, search.rng)
        self._candidate_count, self._round_count, self._max_rows = candidate_count, round_count, max_rows

    def select_points(self, draw: Callable[[int], lem.Points], count: int) -> lem.Points:
        """Return up to `count` new points. Each is chosen as if those before it were pending."""
        search, space = self._search, self._search.space
        acquisition, elite = self._fit_acquisition()
        if search.proposals:
            acquisition.add_pending(search.pending[-_MAX_PENDING:])
        # Sampling beyond the unit cube puts many coordinates on their bounds.
        uniform = space.from_unit(search.rng.uniform(-0.3, 1.3, (self._candidate_count // 2, len(space))))
        steps = vary_points(search, elite, elite, 2 * self._candidate_count)
        points = filter_candidates(search, np.vstack([steps, draw(max(_HYPOTHESIS_SAMPLES, 2 * count)), uniform]))
        selected = points[:0]
        while len(points) and len(selected) < count:
            if len(selected):
                acquisition.add_pending(selected[-1:])
            acquisition.update_region(points)
            best = self._maximize_acquisition(acquisition, points, elite)
            selected, points = np.vstack([selected, best]), points[(space.filled(points) != space.filled(best)).any(1)]
        return selected

    def _fit_acquisition(self) -> tuple[AcquisitionFunction, lem.Points]:
        """Fit the models around a random anchor on the front. Also return the front's points in the training set."""
        search, history = self._search, self._search.history
        elite = history.front if len(history.front) else search.population[:_PARENT_COUNT]
        anchor_row = elite[_choose_anchor(history.objectives[elite], search.rng)]
        rows = _select_training_rows(search, elite, anchor_row, self._max_rows)
        self._surrogates.fit_models(rows)
        rows = rows[history.usable(rows)]
        front, anchor, observed = (
            history.objectives[index].clip(-MAX_VALUE, MAX_VALUE) for index in (history.front, anchor_row, rows)
        )
        if search.is_noisy:
            eligible = np.union1d(rows[history.is_eligible[rows]], history.front)
            is_feasible, estimates = self._surrogates.estimate_feasible_objectives(history.points[eligible])
            if len(estimates):
                is_optimal = moocore.is_nondominated(estimates)
                front, elite = estimates[is_optimal], np.append(eligible[is_feasible][is_optimal], anchor_row)
        extends_ends = search.rng.random() < _END_STEP_PROBABILITY
        acquisition = AcquisitionFunction(self._surrogates, front, anchor, observed, extends_ends=extends_ends)
        return acquisition, history.points[np.intersect1d(elite, rows)]

    def _maximize_acquisition(
        self, acquisition: AcquisitionFunction, points: lem.Points, elite: lem.Points
    ) -> lem.Points:
        search, scores = self._search, acquisition.compute_log_acquisition(points)
        for _ in range(self._round_count - 1):
            parents = points[np.argsort(-scores)[:_PARENT_COUNT]]
            batch = filter_candidates(search, vary_points(search, parents, elite, self._candidate_count))
            points, scores = np.vstack([points, batch]), np.append(scores, acquisition.compute_log_acquisition(batch))
        return points[[scores.argmax()]]


def _choose_anchor(objectives: lem.Floats, rng: np.random.Generator) -> int:
    """Return the index nearest to a random level of one objective, which favors the ends and the edges of gaps."""
    values = objectives[:, rng.integers(objectives.shape[1])] / 4
    return int(np.abs(values - values.min() - rng.uniform(-_END_MARGIN, 1) * np.ptp(values)).argmin())


def _select_training_rows(search: lem.Search, front: lem.Rows, anchor_row: int, max_rows: int) -> lem.Rows:
    """Return the rows nearest to the anchor, and a random sample of the others."""
    history = search.history
    recent = np.arange(max(0, len(history) - _HISTORY_WINDOW), len(history))
    rows = np.union1d(front, recent[history.usable(recent) | history.infeasible(recent)])
    if len(rows) <= max_rows:
        return rows
    nearest = np.union1d(
        history.nearest(rows, history.points[[anchor_row]], int(_NEAREST_FRACTION * max_rows)), anchor_row
    )
    return np.union1d(nearest, search.rng.choice(np.setdiff1d(rows, nearest), max_rows - len(nearest), replace=False))
