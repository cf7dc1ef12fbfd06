"""LEM3's choice of action: learn while that makes progress, then probe, and in the end randomize."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import attrs
from attrs.validators import ge, instance_of

import lem_framework as lem
from lem_switching.schedule import Mode, Schedule

__all__ = ["Switching"]


@attrs.frozen(eq=False)
class Switching:
    """Learns while that makes progress, then tries the other actions, and randomizes when all have failed."""

    name: ClassVar[str] = "switching"

    learn_probe: int = attrs.field(default=2, validator=[instance_of(int), ge(1)])
    """How many generations of learning may pass without progress before the other actions get one."""
    mutation_probe: int = attrs.field(default=10, validator=[instance_of(int), ge(1)])
    """How many times in a row the other actions may fail to bring progress before `randomize` is chosen."""
    threshold: float = attrs.field(default=0.0, validator=ge(0))
    """Progress is a gain in the best design of more than this share of all that was gained since the last restart."""

    @lem.hookimpl
    def lem_choose_action(
        self, search: lem.Search, actions: Sequence[lem.Action], priorities: Mapping[str, lem.ActionPriority]
    ) -> lem.Action:
        for action in actions:
            if priorities[action.name].is_in_progress:
                return action
        schedule = search.state(self, lambda: Schedule(self.learn_probe, self.mutation_probe, self.threshold))
        schedule.update_mode(search)
        modes = [Mode.from_action(action) for action in actions]
        # If no eligible action has this mode, fall back to the least disruptive mode that has one.
        available_mode = next(mode for mode in (schedule.mode, *Mode) if mode in modes)
        eligible = [action for action, mode in zip(actions, modes, strict=True) if mode is available_mode]
        return eligible[schedule.probe_count % len(eligible)]
