"""The current mode, as a function of the generations without progress."""

import enum
import math

import attrs

import lem_framework as lem


class Mode(enum.Enum):
    LEARN = "learn"
    PROBE = "probe"
    """Any action but the other two."""
    RANDOMIZE = "randomize"

    @classmethod
    def from_action(cls, action: lem.Action) -> "Mode":
        return next((mode for mode in cls if mode.value == action.name), cls.PROBE)


@attrs.define
class Schedule:
    """A generation is as many designs as the population holds, whatever the size of the batches.

    Designs count when they fail or are dropped as duplicates too, so an exhausted action soon loses its turn.
    """

    learn_probe: int
    mutation_probe: int
    threshold: float
    mode: Mode = Mode.LEARN
    probe_count: int = 0
    """The number of turns in probing mode, whose actions alternate round-robin."""
    _epoch: int = -1
    _first_row: int = 0
    """The best row of the first population, or the first feasible best."""
    _progress_row: int = 0
    """The best row at the last progress."""
    _mode_start_row: int = 0
    """The length of the history at the last progress or switch."""
    _requested_count: int = 0
    """How many designs the actions have been asked for since."""
    _failed_probe_count: int = 0

    def update_mode(self, search: lem.Search) -> None:
        """Record progress, and switch if the mode has used its generations."""
        best = int(search.population[0])
        if (
            self._epoch != search.epoch
            or search.history.violations[self._first_row] > search.history.violations[best] == 0
        ):
            self._epoch, self._first_row, self._progress_row, self._failed_probe_count = search.epoch, best, best, 0
            self._switch_mode(Mode.LEARN, search)
        elif self._has_progressed(search.history, best):
            self._progress_row, self._failed_probe_count = best, 0
            if self.mode is Mode.LEARN:
                self._switch_mode(Mode.LEARN, search)
        generations = self.learn_probe if self.mode is Mode.LEARN else 1
        attempt_count = max(self._requested_count - len(search.proposals), len(search.history) - self._mode_start_row)
        # To the nearest whole generation, since the last designs of one may still be running.
        if attempt_count >= (generations - 0.5) * len(search.population):
            self._advance_mode(search)
        self._requested_count += search.generation

    def _advance_mode(self, search: lem.Search) -> None:
        if self.mode is not Mode.LEARN:
            self._switch_mode(Mode.LEARN, search)
        elif self._failed_probe_count < self.mutation_probe:
            self._failed_probe_count += 1
            self.probe_count += 1
            self._switch_mode(Mode.PROBE, search)
        else:
            self._failed_probe_count = 0
            self._switch_mode(Mode.RANDOMIZE, search)

    def _switch_mode(self, mode: Mode, search: lem.Search) -> None:
        self.mode, self._mode_start_row, self._requested_count = mode, len(search.history), 0

    def _has_progressed(self, history: lem.History, best: int) -> bool:
        metric = history.violations if history.violations[self._progress_row] else history.values
        first, previous, current = (float(metric[row]) for row in (self._first_row, self._progress_row, best))
        return current < previous and (
            math.isinf(first - current) or previous - current > self.threshold * (first - current)
        )
