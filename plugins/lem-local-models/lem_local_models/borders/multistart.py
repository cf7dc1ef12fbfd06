"""Successive local searches for one combination of labels, which share one boundary model."""

import numpy as np

import lem_framework as lem
from lem_local_models.borders.learner import BoundaryLearner
from lem_local_models.borders.local_search import BoundarySearch, Move
from lem_local_models.coordinates import LocalCoordinates

_CONVERGENCE_TOLERANCE, _FULL_PRIORITY_GAIN = 1e-7, 1e-4  # Relative to the improvement so far.
_MIN_RELATIVE_GAIN = 0.03  # Of the center's gap to the best design.
_MAX_STARTS = 50
_MAX_STALLS_PER_VARIABLE = 10
_MOVE_STALLS_PER_VARIABLE = 3  # Before a move is tried, and before it is abandoned.
_MOVE_THRESHOLD = 0.03  # A move is tried once the predicted gain is below this fraction of the largest step slope.
_MIN_MOVE_GAIN = 0.2  # Of the center's gap to the best design.


class MultiStartSearch:
    """Each value of a stepped variable has its own local optimum, so adjacent values are searched before a restart."""

    def __init__(self, local: LocalCoordinates) -> None:
        self._learner, self._current = BoundaryLearner(local.dimension), BoundarySearch(local.search, local.center)
        self._feasible_box = np.tile(local.search.history.unit[local.center], (2, 1))
        self._start_rows: lem.Rows = np.empty(0, dtype=np.intp)
        """The first feasible designs, which lie far apart."""
        self._visited_rows, self._best_row = [local.center], local.center
        self._tried_moves: set[tuple[bytes, Move]] = set()
        """Each move since the last restart, after the values of the stepped variables from which it started."""
        self._seen_count = self._stall_count = 0
        self.priority = 1.0
        """From 0, at convergence, to 1, while the models predict a significant improvement."""

    def propose_point(self, search: lem.Search, best: int) -> lem.Points:
        unit, center = search.history.unit, self._current.center
        self._current.process_outcomes(search)
        is_refinement = (unit[best] == unit[self._best_row])[search.space.stepped].all()
        if best == self._current.center and not self._current.needs_start:
            self._current.move = None
        if best not in (self._best_row, self._current.center) and not (self._current.move and is_refinement):
            if np.abs(unit[best] - unit[center]).max() > 0.2 or center != self._best_row or self._current.move:
                self._current = BoundarySearch(search, best)
            self._current.center = best
        self._best_row, self._stall_count = best, self._stall_count + 1 if center == self._current.center else 0
        new_rows = self._collect_new_rows(search)
        self.priority = self._compute_priority(search.history.values)
        # Scale by the extent of the feasible designs, which may be a small part of the search space.
        scale = np.ptp(self._feasible_box, axis=0) + 0.01 + len(self._start_rows) ** -2.0
        local = LocalCoordinates(search, self._current.center, scale)
        self._learner.update_model(local, new_rows)
        points = self._current.propose_point(local, self._learner.model, new_rows)
        move = self._select_move(search)
        if move or (self._current.move and not self.priority):
            self._current, self._stall_count = BoundarySearch(search, best, move), 0
        elif not self.priority:
            self._restart_search(search)
        return points

    def _select_move(self, search: lem.Search) -> Move | None:
        """Return the steepest untried descending move from the best design, once the current search gains little."""
        current, space, point = self._current, search.space, search.history.points[self._best_row]
        slopes = current.step_slopes
        is_slow = max(current.predicted_gains) < _MOVE_THRESHOLD * np.abs(slopes).max() or self._has_move_stalled()
        if self.priority and (current.move or current.center != self._best_row or not is_slow):
            return None
        is_movable = np.where(slopes > 0, point > space.low, (slopes < 0) & (point < space.high))
        for column in sorted(np.flatnonzero(is_movable), key=lambda column: -abs(slopes[column])):
            move = Move(int(column), -int(np.sign(slopes[column])))
            if (key := (point[space.stepped].tobytes(), move)) not in self._tried_moves:
                self._tried_moves.add(key)
                return move
        return None

    def _has_move_stalled(self) -> bool:
        return self._stall_count > _MOVE_STALLS_PER_VARIABLE * (self._learner.model.dimension + 3)

    def _collect_new_rows(self, search: lem.Search) -> lem.Rows:
        history = search.history
        rows = np.arange(max(self._seen_count, len(history) - self._learner.capacity), len(history))
        rows = rows if self._seen_count else np.union1d(rows, search.population)
        rows = LocalCoordinates(search, self._best_row).filter_compatible(rows)
        feasible, self._seen_count = rows[history.violations[rows] == 0], len(history)
        self._start_rows = np.append(self._start_rows, feasible)[:_MAX_STARTS]
        points = np.vstack([self._feasible_box, history.unit[feasible]])
        self._feasible_box = np.array([points.min(axis=0), points.max(axis=0)])
        return rows

    def _compute_priority(self, values: lem.Floats) -> float:
        improvement = float(np.median(values[self._start_rows[:10]]) - values[self._best_row]) + 1e-100
        gap, gain = values[self._current.center] - values[self._best_row], max(self._current.predicted_gains)
        if self._current.move:
            return float(gain >= _MIN_MOVE_GAIN * gap and not self._has_move_stalled())
        max_stalls = _MAX_STALLS_PER_VARIABLE * (self._learner.model.dimension + 3)
        if gain < max(_CONVERGENCE_TOLERANCE * improvement, _MIN_RELATIVE_GAIN * gap) or self._stall_count > max_stalls:
            return 0.0
        if gap or (len(self._visited_rows) > 1 and self._stall_count):
            return 0.3 / len(self._visited_rows)
        return min(1.0, gain / improvement / _FULL_PRIORITY_GAIN) / (1 + (3 * self._stall_count / max_stalls) ** 4)

    def _restart_search(self, search: lem.Search) -> None:
        """Alternate between the best design and the start that is farthest from all earlier starts and optima."""
        unit, start = search.history.unit, self._best_row
        self._tried_moves.clear()
        self._visited_rows = [*self._visited_rows[-_MAX_STARTS:], self._current.center]
        if self._current.center == self._best_row:
            distances = np.linalg.norm(unit[self._start_rows][:, None] - unit[self._visited_rows], axis=2).min(axis=1)
            self._visited_rows.append(start := int(self._start_rows[distances.argmax()]))
        self._current, self._stall_count = BoundarySearch(search, start), 0
