"""Noise: its detection, replicates, and the design with the best estimated value."""

from collections.abc import Sequence
from typing import ClassVar

import attrs
import numpy as np

import lem_framework as lem
from lem_noise.detection import is_suspect, reaches_target
from lem_noise.estimation import recommend_design
from lem_noise.replication import ReplicateAction, is_noise_dominant

__all__ = ["Noise"]

_MAX_SURROGATE_EVALUATIONS = 300  # A longer run outgrows the surrogate's training set.


@attrs.frozen(eq=False)
class Noise:
    """Detects noise, replicates the leading designs, and recommends the one with the best estimated value."""

    name: ClassVar[str] = "noise"

    @lem.hookimpl
    def lem_actions(self, search: lem.Search) -> list[lem.Action]:
        problem = search.problem
        return [] if problem.noisy is False or problem.is_closed_form else [ReplicateAction()]

    @lem.hookimpl(tryfirst=True)
    def lem_choose_action(
        self, search: lem.Search, actions: Sequence[lem.Action], paused: Sequence[lem.Action]
    ) -> lem.Action | None:
        """Try `replicate` first in each step, then `learn` if noise makes the gains of actions meaningless."""
        for action in actions:
            if isinstance(action, ReplicateAction):
                action.is_forced = False
                return action
        if not search.is_noisy:
            return None
        if any(action.name == "learn" for action in paused) and not search.space.continuous.any():
            for action in paused:
                if isinstance(action, ReplicateAction):
                    action.is_forced = True
                    return action
        if len(search.history) < _MAX_SURROGATE_EVALUATIONS and is_noise_dominant(search):
            return next((action for action in actions if action.name == "learn"), None)
        return None

    @lem.hookimpl
    def lem_recommend(self, search: lem.Search) -> lem.Recommendation | None:
        history = search.history
        if search.problem.objective_count > 1 or history.best is None:
            return None
        if search.is_noisy or history.has_noise:
            # A run with a target asks several times per evaluation.
            cache = search.state(self, dict[int, lem.Recommendation])
            if len(history) not in cache:
                cache.clear()
                cache[len(history)] = recommend_design(search)
            return cache[len(history)]
        row = history.best_feasible
        if row is not None and reaches_target(search, history.values[row]) and is_suspect(search, row):
            return lem.Recommendation(history.front, np.array([history.outcomes[row].values]), is_provisional=True)
        return None
