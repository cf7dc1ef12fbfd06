"""The state of a run as plugins see it, and the typed facade through which they call each other."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

import attrs
import numpy as np

from lem_framework.arrays import Mask, Points, Rows, make_read_only
from lem_framework.engine.history import History, hash_point
from lem_framework.engine.learning import Examples, Groups, Representation
from lem_framework.engine.replicates import Recommendation
from lem_framework.engine.requests import Request, is_distant
from lem_framework.engine.trials import Trial
from lem_framework.language import Hypothesis
from lem_framework.problem.features import Features
from lem_framework.problem.problem import Problem

_State = TypeVar("_State")

# Minimum distances in the unit cube between the experiments of a batch, and under noise from earlier experiments.
_PENDING_DISTANCE = 0.01
_EVALUATED_DISTANCE = 0.002
_EVALUATED_WINDOW = 1000


class Capabilities(NamedTuple):
    """When an action may run. The engine lets it rest in every situation that it does not support."""

    noise: bool = True
    batches: bool = True
    """Whether its designs are worth evaluating as experiments of a batch, which finite differences are not."""
    multiple_objectives: bool = False
    fixed_variables: bool = False
    """Whether it makes its points through `search.space`, which then holds those variables."""
    replicates: bool = False
    """Whether it proposes evaluated designs on purpose. The engine accepts them, unless `noisy` is False."""


class Action(Protocol):
    """A generator of designs. It may also have `underway`, `claim` and `capabilities`, as `Procedure` does."""

    @property
    def name(self) -> str:
        """The name that the history records for its designs."""

    def propose(self, search: Search, count: int) -> Points:
        """Return about `count` points, or none if it has no candidate now. The population is never empty here.

        The engine snaps them, repairs or drops those that violate a declared constraint, and drops duplicates.
        """


class HookDispatcher(Protocol):
    """The engine's interface to the plugin manager. Both methods validate what a plugin returns."""

    def call_hook(self, hook: str, /, **arguments: Any) -> Any:
        """Call the implementations of `hook`, and combine their results as its specification says."""

    def run_action(self, action: Action, search: Search, count: int) -> Points:
        """Call `action.propose`."""


@attrs.frozen(eq=False)
class Event:
    """An event of a run. `kind` is `selected`, `adjusted`, `learned`, `proposed`, `told` or `restarted`."""

    kind: str
    facts: Mapping[str, Any]


class Search:
    """The problem, the history and the random generator of one run, and typed calls of the hooks."""

    def __init__(
        self, problem: Problem, hooks: HookDispatcher, rng: np.random.Generator, history: History | None = None
    ) -> None:
        self.problem = problem
        self.space = problem.space
        self.region = problem.region
        self.hooks = hooks
        self.rng = rng
        self.history = History(problem) if history is None else history
        self.budget: int | None = None
        """The number of evaluations that the whole run may spend, if known."""
        self.target: float | None = None
        """The value at which the run stops, in the user's direction, if any."""
        self.generation = 1
        """The number of designs requested from an action at a time."""
        self.epoch = 0
        """The first row of the history since the last restart."""
        self.proposals: dict[bytes, Trial] = OrderedDict()  # A dict is slow to iterate after deletions at its front.
        """The queued and running trials by the hash of their points, oldest first. Only the engine changes this."""
        self.request = Request()
        """The conditions of the current ask. While it fixes variables, `space` and `region` hold them."""
        self.cancelled: set[bytes] = set()
        """The hashes of the points that were withdrawn since the last outcome. They do not count as new."""
        self._original_representation = Representation.original(self.space)
        self._population: Rows = np.empty(0, dtype=np.intp)
        self._state_before_restart = 0, self._population
        self._first_new_row = 0
        self._plugin_states: dict[Hashable, Any] = {}

    @property
    def population(self) -> Rows:
        """The surviving rows since the last restart, best first. Each has a value, and is eligible."""
        if self._first_new_row < len(self.history):
            newcomers = np.arange(self._first_new_row, len(self.history))
            newcomers = newcomers[self.history.is_eligible[newcomers]]  # Actions start from these rows.
            self._first_new_row = len(self.history)
            survivors, newcomers = (rows[self.history.usable(rows)] for rows in (self._population, newcomers))
            if len(newcomers):
                survivors = self.hooks.call_hook("lem_survive", search=self, population=survivors, newcomers=newcomers)
            self._population = make_read_only(self.rank(survivors))
        return self._population

    @property
    def is_noisy(self) -> bool:
        """Whether the problem is declared as noisy or, if that is left open, the history shows noise."""
        return self.history.has_noise if self.problem.noisy is None else self.problem.noisy

    @property
    def pending(self) -> Points:
        """The points that were proposed and have no outcome yet."""
        return np.array([trial.point for trial in self.proposals.values()]).reshape(-1, len(self.space))

    @cached_property
    def features(self) -> Features:
        """The constructed inputs that the plugins offer to the models."""
        results = self.hooks.call_hook("lem_construct_features", search=self)
        return Features.from_expressions(self.problem.space, (feature for result in results for feature in result))

    def state(self, key: Hashable, factory: Callable[[], _State]) -> _State:
        """Return a plugin's state in this run, created by `factory` on first use. The plugin itself is a good key."""
        if key not in self._plugin_states:
            self._plugin_states[key] = factory()
        state: _State = self._plugin_states[key]
        return state

    def restart(self) -> None:
        """Empty the population, so that the search starts again from an initial design. The history is kept."""
        self._state_before_restart = self.epoch, self.population
        self.epoch = self._first_new_row = len(self.history)
        self._population = self._population[:0]
        self.announce("restarted", row=self.epoch)

    def undo_restart(self) -> None:
        """Restore the population that the last restart discarded. Only the engine calls this."""
        self.epoch, self._population = self._state_before_restart

    def admit(self, points: Points) -> Points:
        """Return `points` as they would be evaluated: snapped, and repaired into the region where possible."""
        return self.region.repair(self.space.snap(points), self.rng)

    def is_new(self, points: Points) -> Mask:
        """Return which valid `points` are neither in the history nor pending, nor too near to those in a batch."""
        is_new = self.is_unseen(points)
        if self.request.is_spaced:
            is_new &= self.is_spaced(points, self.pending)
            if self.is_noisy:
                is_new &= is_distant(self.space, points, self.history.points[-_EVALUATED_WINDOW:], _EVALUATED_DISTANCE)
        return is_new

    def is_unseen(self, points: Points) -> Mask:
        """Return which valid `points` are exactly equal to no evaluated, pending or just cancelled one."""
        keys = [hash_point(point) if self.history.find(point) is None else None for point in points]
        return np.array(
            [not (key is None or key in self.proposals or key in self.cancelled) for key in keys], dtype=bool
        )

    def is_spaced(self, points: Points, others: Points) -> Mask:
        """Return which `points` are far enough from `others` to be worth an experiment in the same batch."""
        # Counting queued trials too would admit points to the queue that are too near to be asked for.
        asked_count = sum(trial.id > 0 for trial in self.proposals.values())
        return is_distant(self.space, points, others, min(_PENDING_DISTANCE, 0.2 / max(asked_count, 1)))

    def rank(self, rows: Rows) -> Rows:
        """Sort usable `rows`, best first: by value, by estimated value under noise, or by Pareto rank."""
        ranked: Rows = self.hooks.call_hook("lem_rank", search=self, rows=rows)
        return ranked

    def recommend(self) -> Recommendation:
        """Return the answer that the history supports so far."""
        recommendation: Recommendation = self.hooks.call_hook("lem_recommend", search=self)
        return recommendation

    def select(self) -> Groups:
        """Select the H-group and the L-group from the population."""
        groups: Groups = self.hooks.call_hook("lem_select", search=self, population=self.population)
        self.announce("selected", groups=groups)
        return groups

    def adjust(self, groups: Groups) -> Representation:
        """Adjust the representation to `groups`, starting from the user's variables."""
        representation: Representation = self.hooks.call_hook(
            "lem_adjust_representation", search=self, groups=groups, representation=self._original_representation
        )
        self.announce("adjusted", representation=representation)
        return representation

    def learn(self, examples: Examples) -> Hypothesis:
        """Learn rules that cover the positive `examples` and not the negative ones."""
        hypothesis: Hypothesis = self.hooks.call_hook("lem_learn", search=self, examples=examples)
        return hypothesis

    def hypothesize(self, groups: Groups) -> Hypothesis:
        """Adjust the representation, learn rules that separate `groups`, and apply constraint handling."""
        points = self.history.points
        examples = Examples(points[groups.high], points[groups.low], self.adjust(groups))
        examples = self.hooks.call_hook("lem_constrain_examples", search=self, examples=examples)
        hypothesis: Hypothesis = self.hooks.call_hook(
            "lem_constrain_hypothesis", search=self, hypothesis=self.learn(examples), examples=examples
        )
        self.announce("learned", hypothesis=hypothesis)
        return hypothesis

    def instantiate(self, hypothesis: Hypothesis, parents: Points, count: int) -> Points:
        """Generate up to `count` points that satisfy `hypothesis`, and apply candidate adjustment."""
        arguments = {"search": self, "hypothesis": hypothesis, "parents": make_read_only(parents)}
        candidates = self.hooks.call_hook("lem_instantiate", count=count, **arguments)
        points: Points = self.hooks.call_hook("lem_adjust_candidates", candidates=candidates, **arguments)
        return points

    def screen(self, hypothesis: Hypothesis, draw: Callable[[int], Points], count: int) -> Points:
        """Choose `count` points to evaluate, among the candidates that `draw` generates."""
        points: Points = self.hooks.call_hook("lem_screen", search=self, hypothesis=hypothesis, draw=draw, count=count)
        return points

    def announce(self, kind: str, /, **facts: Any) -> None:
        """Send an event to the log and to the observing plugins."""
        self.hooks.call_hook("lem_observe", search=self, event=Event(kind, facts))
