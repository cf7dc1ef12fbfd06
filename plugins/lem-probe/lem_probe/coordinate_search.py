"""Coordinate search, for objectives that pass a test of additive separability."""

import math
from collections.abc import Generator

import numpy as np

import lem_framework as lem
from lem_probe.line_search import LineSearch

_LABELS_PER_SWEEP = 8
_MIN_BUDGET_PER_VARIABLE = 20  # A surrogate model uses a smaller budget better.
_SEPARABLE_INTERACTION = 1e-3
_WEAK_INTERACTION = 0.1  # Below it, a single sweep is still worth its cost.
_MAX_SWEEPS = 100
_WEIGHT, _CONSTRAINED_WEIGHT = 100.0, 8.0  # A constraint couples variables even if the objective is separable.
_STALLED_SWEEPS_BEFORE_DECAY = 15


class CoordinateSearch(lem.Procedure):
    """If the objective is separable, the samples along one variable stay valid when the others change."""

    def __init__(self) -> None:
        super().__init__(
            "one-at-a-time", self._generate_steps, capabilities=lem.Capabilities(noise=False, batches=False)
        )
        self._base_row = 0

    def _generate_steps(self, search: lem.Search) -> lem.Steps:
        history, space = search.history, search.space
        self.claim = 0.0
        if history.violations[search.population[0]] or history.constraints.shape[1]:
            return
        if search.budget is not None and search.budget <= _MIN_BUDGET_PER_VARIABLE * min(space.free.sum(), 20):
            return
        if (interaction := (yield from _estimate_interaction(search))) < _WEAK_INTERACTION:
            yield from self._run_sweeps(search, _MAX_SWEEPS if interaction < _SEPARABLE_INTERACTION else 1)
        self.claim = 0.0
        backoff_end_row = len(history) + 3 * (len(history) - search.epoch) + 100 * len(space)
        while len(history) < backoff_end_row:
            yield history.points[:0]

    def _run_sweeps(self, search: lem.Search, sweep_count: int) -> lem.Steps:
        history, space = search.history, search.space
        lines = {
            int(column): LineSearch(space.levels[column]) for column in np.flatnonzero(space.free & ~space.nominal)
        }
        self._base_row, stall_count = int(search.population[0]), 0
        for sweep_index in range(sweep_count):
            weight = _CONSTRAINED_WEIGHT if search.region.hard or history.violations[-50:].any() else _WEIGHT
            self.claim, previous_row = weight / (1 + (stall_count / _STALLED_SWEEPS_BEFORE_DECAY) ** 4), self._base_row
            for column in search.rng.permutation(np.flatnonzero(space.free)).tolist():
                if math.isnan(history.points[self._base_row, column]):
                    continue
                if not space.nominal[column]:
                    yield from self._step_line_search(search, column, lines[column])
                elif sweep_index * _LABELS_PER_SWEEP < 2 * space.levels[column]:
                    levels = search.rng.permutation(int(space.levels[column]))[:_LABELS_PER_SWEEP]
                    yield from self._evaluate_positions(search, column, (levels + 0.5) / space.levels[column])
            if sweep_index == 0:
                yield from self._evaluate_joint_vertex(search, lines)
            stall_count = stall_count + 1 if self._base_row == previous_row else 0
            yield history.points[:0]

    def _step_line_search(self, search: lem.Search, column: int, line: LineSearch) -> lem.Steps:
        origin = float(search.history.unit[self._base_row, column])
        if origin not in line.values:
            line.values = {origin: 0.0}
            line.values.update((yield from self._evaluate_positions(search, column, np.array([0.0, 1.0]))))
        elif (position := line.propose_position()) is not None:
            deltas = yield from self._evaluate_positions(search, column, np.array([position]))
            line.values.update({reached: line.values[origin] + delta for reached, delta in deltas.items()})

    def _evaluate_positions(
        self, search: lem.Search, column: int, positions: lem.Floats
    ) -> Generator[lem.Points, lem.Rows, dict[float, float]]:
        """Vary `column` of the base design, accept the best move, and return the scaled change at each position."""
        history, axis = search.history, lem.Slice(search, self._base_row, np.array([column]))
        rows, values = yield from axis.evaluate(positions[:, None])
        reached = np.where(rows < 0, positions, history.unit[rows, column])
        deltas = values / 4 - history.values[self._base_row] / 4  # The scaling prevents overflow.
        if deltas.min() < 0:
            self._base_row = int(rows[deltas.argmin()])
        has_moved = reached != axis.origin
        return dict(zip(reached[has_moved].tolist(), deltas[has_moved].tolist(), strict=True))

    def _evaluate_joint_vertex(self, search: lem.Search, lines: dict[int, LineSearch]) -> lem.Steps:
        """Move every variable to its parabola's vertex at once, which is the optimum of a separable quadratic."""
        vertices = {column: vertex for column, line in lines.items() if (vertex := line.find_vertex()) is not None}
        if vertices:
            yield lem.Slice(search, self._base_row, np.array(list(vertices))).points(
                np.array([list(vertices.values())])
            )


def _estimate_interaction(search: lem.Search) -> Generator[lem.Points, lem.Rows, float]:
    """Return the relative change in the sum of two designs' values when they swap variables: 0 if separable."""
    history, best, rng = search.history, search.population[0], search.rng
    early_rows = np.arange(search.epoch, min(len(history), search.epoch + 10))
    errors = []
    for other in rng.permutation(early_rows[(history.violations[early_rows] == 0) & (early_rows != best)])[:3]:
        parents = history.points[[best, other]]
        differing_columns = np.flatnonzero(history.unit[best] != history.unit[other])
        if len(differing_columns) < 2:
            continue
        is_kept = np.isin(np.arange(len(search.space)), rng.permutation(differing_columns)[::2])
        offspring = yield np.where(is_kept, parents, parents[::-1])
        if (offspring < 0).any() or history.violations[offspring].any():
            return math.inf
        deltas = history.values[[*offspring, other]] / 8 - history.values[best] / 8
        errors.append(abs(deltas[0] + deltas[1] - deltas[2]) / (np.abs(deltas).max() or 1))
        if errors[-1] >= _WEAK_INTERACTION:
            break
    return max(errors, default=math.inf)
