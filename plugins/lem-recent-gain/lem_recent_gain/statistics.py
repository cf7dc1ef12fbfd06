"""The gains and the turns of each action since the last restart."""

import math
from collections import deque

import attrs

import lem_framework as lem

_MIN_RELATIVE_GAIN = 1e-7  # Refining the last digits of the value must not starve the other actions.


@attrs.define
class ActionStatistics:
    gains: deque[float]
    turn_start: float
    """The virtual time at which its last turn started."""
    turn_length: int = 0
    """The number of designs in that turn."""
    stall_count: int = 0
    """The number of its consecutive designs without gain."""
    mean_gain: float | None = None


@attrs.define
class SchedulerState:
    window_size: int
    """The number of an action's latest designs that `mean_gain` covers."""
    virtual_time: float = 0.0
    _statistics: dict[str, ActionStatistics] = attrs.field(factory=dict)
    _best_row: int | None = None

    def get_statistics(self, action: str) -> ActionStatistics:
        if action not in self._statistics:
            self._statistics[action] = ActionStatistics(deque(maxlen=self.window_size), self.virtual_time)
        return self._statistics[action]

    def reset_statistics(self) -> None:
        self._statistics, self._best_row = {}, None

    def record_gain(self, history: lem.History, row: int) -> None:
        gain, best = 0.0, self._best_row
        if best is None or history.better(row, best):
            if best is not None and history.violations[best] > history.violations[row] == 0:
                self.reset_statistics()  # Gains in violation are not comparable with the gains in value that follow.
            elif best is not None:
                metric = history.violations if history.violations[best] else history.values
                gain = float(metric[best]) - float(metric[row])
                gain *= gain > _MIN_RELATIVE_GAIN * abs(metric[row])
            self._best_row = row
        statistics = self.get_statistics(history.actions[row])
        statistics.gains.append(gain if math.isfinite(gain) else 0.0)
        statistics.stall_count = 0 if gain else statistics.stall_count + 1
        statistics.mean_gain = sum(statistics.gains) / len(statistics.gains)
