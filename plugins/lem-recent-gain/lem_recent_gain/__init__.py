"""Stride scheduling of actions, with shares from their recent gain per design."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import attrs
from attrs.validators import gt, le

import lem_framework as lem
from lem_recent_gain.statistics import ActionStatistics, SchedulerState

__all__ = ["RecentGain"]

_WINDOW_PER_VARIABLE = 2


@attrs.frozen(eq=False)
class RecentGain:
    """Shares the evaluations among actions by how much each has recently improved the best design."""

    name: ClassVar[str] = "recent-gain"

    floor: float = attrs.field(default=0.1, validator=[gt(0), le(1)])
    """The minimum share of an action, relative to the one that gains most. It decays while the action has no gain."""

    @lem.hookimpl
    def lem_observe(self, search: lem.Search, event: lem.Event) -> None:
        if event.kind == "proposed":
            self._get_state(search).get_statistics(event.facts["action"]).turn_length += event.facts["count"]
        elif event.kind == "told":
            self._get_state(search).record_gain(search.history, event.facts["row"])
        elif event.kind == "restarted":
            self._get_state(search).reset_statistics()

    @lem.hookimpl
    def lem_choose_action(
        self,
        search: lem.Search,
        actions: Sequence[lem.Action],
        paused: Sequence[lem.Action],
        priorities: Mapping[str, lem.ActionPriority],
    ) -> lem.Action:
        """Choose the action that is due first: a turn of n designs at share s lasts n / s in virtual time."""
        state = self._get_state(search)
        # An action that has only ended a step may be due again first. One that awaits outcomes has nothing to add.
        candidates = [*actions, *(action for action in paused if not priorities[action.name].is_in_progress)]
        statistics = [state.get_statistics(action.name) for action in candidates]
        weights = [priorities[action.name].weight for action in candidates]
        for action, entry, weight in zip(candidates, statistics, weights, strict=True):
            is_preempted = entry.turn_length >= 2 * state.window_size or max(weights) > max(1, weight)
            if priorities[action.name].is_in_progress and not is_preempted:
                return action
        max_gain = max((entry.mean_gain or 0.0 for entry in statistics if entry.turn_length), default=0.0)
        due_times = [
            entry.turn_start
            + max(entry.turn_length, 1) / self._compute_share(entry, weight, max_gain, state.window_size)
            for entry, weight in zip(statistics, weights, strict=True)
        ]
        index = due_times.index(min(due_times))
        state.virtual_time = max(state.virtual_time, due_times[index])
        statistics[index].turn_start, statistics[index].turn_length = state.virtual_time, 0
        return candidates[index]

    def _compute_share(self, statistics: ActionStatistics, weight: float, max_gain: float, window_size: int) -> float:
        if statistics.mean_gain is None:
            # A weight below 1 means that no early gain is expected, so the others get a few steps first.
            return weight / 10 if 0 < weight < 1 else max(1.0, weight)
        floor = self.floor / (1 + statistics.stall_count / window_size) ** 2
        return max(weight, floor, min(1.0, statistics.mean_gain / max_gain) if max_gain else 0.0)

    def _get_state(self, search: lem.Search) -> SchedulerState:
        return search.state(self, lambda: SchedulerState(int(_WINDOW_PER_VARIABLE * (search.space.free.sum() + 5))))
