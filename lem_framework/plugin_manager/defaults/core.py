"""The options and hook implementations of the plugin `core`."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar, Literal

import attrs
import numpy as np
from attrs.validators import ge, gt, in_, le, optional

from lem_framework.arrays import Points, Rows
from lem_framework.engine.actions import ActionPriority
from lem_framework.engine.learning import Groups
from lem_framework.engine.replicates import Recommendation
from lem_framework.engine.search import Action, Event, Search
from lem_framework.engine.stopping import RestartDecision
from lem_framework.hookspecs import hookimpl
from lem_framework.language import Hypothesis
from lem_framework.plugin_manager.defaults.event_log import log_event
from lem_framework.plugin_manager.defaults.initial_design import sample_initial_design
from lem_framework.plugin_manager.defaults.ranking import compute_pareto_levels, rank_rows, recommend_rows

_SAMPLES_PER_DESIGN = 50
_DUPLICATE_DISTANCE = 1e-7  # In the unit cube.
_INITIAL_DESIGNS_BEFORE_UNDO = 3


@attrs.frozen(eq=False)
class Core:
    """The default initial design, restart policy, selection, instantiation and survival."""

    name: ClassVar[str] = "core"

    population: int = attrs.field(default=50, validator=ge(2))
    """How many of the best designs survive."""
    generation: int = attrs.field(default=1, validator=ge(1))
    """How many designs an action is asked for at a time."""
    first_designs: int | None = attrs.field(default=None, validator=optional(ge(1)))
    """The size of the initial design. By default 3 without a continuous variable, else 4 to 10 by dimension."""
    centred: bool = False
    """Whether the initial design is shrunk towards its centroid, which is on average nearer to an unknown optimum."""
    selection: Literal["population", "fitness"] = attrs.field(
        default="population", validator=in_(("population", "fitness"))
    )
    """Whether `high` and `low` are fractions of the population, or of its range of values."""
    high: float = attrs.field(default=0.3, validator=[gt(0), le(1)])
    """The fraction that forms the H-group."""
    low: float = attrs.field(default=0.3, validator=[ge(0), le(1)])
    """The fraction that forms the L-group."""

    @hookimpl
    def lem_start(self, search: Search) -> None:
        search.generation = self.generation

    @hookimpl
    def lem_decide_restart(self, search: Search) -> RestartDecision:
        """Undo a restart that finds no usable design: where those are rare, the search would never recover."""
        row_count = len(search.history) - search.epoch
        has_timed_out = search.epoch and row_count >= _INITIAL_DESIGNS_BEFORE_UNDO * self._get_initial_size(search)
        return RestartDecision.UNDO if has_timed_out and not len(search.population) else RestartDecision.CONTINUE

    @hookimpl
    def lem_initial_design(self, search: Search) -> Points:
        """Complete the initial design, and extend it while no design has a value."""
        size = self._get_initial_size(search)
        missing_count = size - (len(search.history) - search.epoch) - len(search.proposals)
        if missing_count <= 0 and len(search.population):
            return np.empty((0, len(search.space)))
        # If the whole shrunk design fails, the feasible area may well lie near the bounds.
        shrink = self.centred and not search.epoch and len(search.history) < size
        count = missing_count if missing_count > 0 else self.generation
        if not len(search.population):  # A batch without data to learn from is one space-filling design.
            count = max(count, search.request.batch_size)
        return sample_initial_design(search, count, shrink=shrink)

    @hookimpl
    def lem_prioritize_actions(self, actions: Sequence[Action]) -> dict[str, ActionPriority]:
        """Read the two optional attributes of `Action`."""
        return {
            action.name: ActionPriority(getattr(action, "claim", 0.0), getattr(action, "underway", False))
            for action in actions
        }

    @hookimpl
    def lem_choose_action(self, search: Search, actions: Sequence[Action]) -> Action:
        return actions[int(search.rng.integers(len(actions)))]

    @hookimpl
    def lem_rank(self, search: Search, rows: Rows) -> Rows:
        return rank_rows(search, rows)

    @hookimpl
    def lem_recommend(self, search: Search) -> Recommendation:
        return recommend_rows(search)

    @hookimpl
    def lem_select(self, search: Search, population: Rows) -> Groups:
        high_count, low_count = math.ceil(self.high * len(population)), math.ceil(self.low * len(population))
        if search.problem.objective_count > 1:
            if front_size := np.count_nonzero(compute_pareto_levels(search, population) == 0):
                high_count = min(high_count, int(front_size))
        elif self.selection == "fitness":
            violations, values = search.history.violations[population], search.history.values[population]
            fitness = violations if violations[0] else np.where(violations, values[violations == 0].max(), values)
            best, worst = fitness[0], fitness.max()
            if worst > best:
                high_count = int(np.sum(fitness <= (1 - self.high) * best + self.high * worst))
                low_count = int(np.sum(fitness >= (1 - self.low) * worst + self.low * best))
        return Groups(population[:high_count], population[max(high_count, len(population) - low_count) :])

    @hookimpl
    def lem_learn(self) -> Hypothesis:
        return Hypothesis()

    @hookimpl
    def lem_instantiate(self, search: Search, hypothesis: Hypothesis, parents: Points, count: int) -> Points:
        """Apply blend crossover to random pairs of parents, and keep the offspring that `hypothesis` covers."""
        space, rng, sample_size = search.space, search.rng, count * _SAMPLES_PER_DESIGN
        first, second = space.to_unit(parents)[rng.integers(len(parents), size=(2, sample_size))]
        blends = np.where(space.nominal, second, first + rng.uniform(-0.5, 1.5, first.shape) * (second - first))
        points = space.from_unit(np.where(rng.random(first.shape) < 0.5, first, blends))
        accepted: Points = points[hypothesis.holds(points) | (rng.random(sample_size) < hypothesis.flexibility)]
        return accepted[:count]

    @hookimpl
    def lem_screen(self, draw: Callable[[int], Points], count: int) -> Points:
        return draw(count)

    @hookimpl
    def lem_survive(self, search: Search, population: Rows, newcomers: Rows) -> Rows:
        """Apply truncation selection, without near-duplicates, which would leave the groups nothing to learn."""
        history = search.history
        rows = search.rank(np.concatenate([population, newcomers]))
        is_duplicate = np.zeros(len(rows), dtype=bool)
        unit = history.unit[rows]
        for index in np.flatnonzero(rows[: self.population] >= newcomers[0]):
            neighbors = np.flatnonzero(np.abs(unit - unit[index]).max(axis=1) < _DUPLICATE_DISTANCE)
            is_duplicate[neighbors[1:]] = True
        rows = rows[~is_duplicate]
        if search.problem.objective_count > 1 and len(rows) > self.population:
            # The most crowded designs of a large front give way to dominated ones, which the L-group needs.
            front_size = int(np.count_nonzero(compute_pareto_levels(search, rows) == 0))
            kept_count = max(math.ceil((1 - self.low) * self.population), self.population - (len(rows) - front_size), 1)
            rows = np.delete(rows, np.arange(kept_count, front_size))
        return rows[: self.population]

    @hookimpl
    def lem_observe(self, event: Event) -> None:
        log_event(event)

    def _get_initial_size(self, search: Search) -> int:
        """Local models need a design for each variable. A surrogate of a discrete space beats random designs sooner."""
        size = min(10, max(4, int(np.count_nonzero(search.space.free)) + 2)) if search.space.continuous.any() else 3
        return self.first_designs or size
