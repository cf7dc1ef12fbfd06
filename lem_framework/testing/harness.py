"""A search with a sampled history, in which one plugin's hooks are called in isolation."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lem_framework.api.optimizer import Optimizer
from lem_framework.arrays import Floats, Rows
from lem_framework.engine.learning import Examples, Groups, Representation
from lem_framework.hookspecs import CHAINED_ARGUMENTS, hookimpl
from lem_framework.language import Among, Condition, Expression, Hypothesis, Range, Rule, Variable, parse_expression
from lem_framework.language.domains import Nominal
from lem_framework.plugin_manager import load_plugins
from lem_framework.plugin_manager.dispatch import PluginManager
from lem_framework.problem.outcome import Outcome
from lem_framework.problem.problem import Problem

_HISTORY_SIZE = 40


class ContractViolation(Exception):
    """Its message is the requirement that a plugin does not meet."""


class BoxLearner:
    """Learns the bounding box of the positive examples, as input for the hooks after learning."""

    name = "box"

    @hookimpl
    def lem_learn(self, examples: Examples) -> Hypothesis:
        columns = {attribute: attribute.evaluate(examples.positive) for attribute in examples.representation.attributes}
        conditions = (
            _create_bounding_condition(key, values)
            for key, values in columns.items()
            if len(values) and np.isfinite(values).all()
        )
        return Hypothesis((Rule(tuple(conditions), max(len(examples.positive), 1)),))


def _create_bounding_condition(attribute: Expression, values: Floats) -> Condition:
    if isinstance(attribute, Variable) and isinstance(attribute.domain, Nominal):
        return Among(attribute, frozenset(values.astype(int).tolist()))
    return Range(attribute, float(values.min()), float(values.max()))


class PluginHarness:
    def __init__(self, plugin: object, companions: Sequence[object], problem: Problem) -> None:
        self.name, self.plugin = list(load_plugins([plugin]).items())[-1]
        self.plugins = [BoxLearner(), *companions, self.plugin]
        self.problem = problem
        self._hooks = PluginManager({self.name: self.plugin}, check_requirements=False)
        optimizer = Optimizer(problem, seed=0, budget=2 * _HISTORY_SIZE, plugins=self.plugins)
        self.search = search = optimizer.search
        for point in problem.region.sample(_HISTORY_SIZE, search.rng):
            if search.is_new(point[None])[0]:
                design = problem.space.decode(point)
                optimizer.tell(design, self.evaluate_design(design))

    def evaluate_design(self, design: dict[str, Any]) -> object:
        assert self.problem.objective
        is_rejected = self.problem.feasible and not self.problem.feasible(design)
        return Outcome.rejected() if is_rejected else self.problem.objective(design)

    def call_hook(self, hook: str, **arguments: Any) -> Any:
        """Call only the plugin under test. A chained hook that passes returns None."""
        result = self._hooks.call_hook(hook, search=self.search, **arguments)
        return None if result is arguments.get(CHAINED_ARGUMENTS.get(hook, "")) else result

    @contextlib.contextmanager
    def report_violations(self, hook: str) -> Iterator[None]:
        try:
            yield
        except ContractViolation as violation:
            raise AssertionError(f"plugin {self.name!r} broke the contract of {hook}: {violation}") from None

    def generate_populations(self) -> list[Rows]:
        return [self.search.population[:size] for size in (1, 2, None)]

    def generate_groups(self) -> list[Groups]:
        rows = self.search.population
        third = len(rows) // 3
        return [Groups(rows[:third], rows[-third:]), Groups(rows[:1], rows[-1:]), Groups(rows[:third], rows[:0])]

    def generate_representations(self) -> Iterator[Representation]:
        """Yield the original representation, and one with a constructed attribute."""
        space = self.search.space
        yield (original := Representation.original(space))
        if len(reals := [space.names[column] for column in np.flatnonzero(space.continuous)]) > 1:
            yield Representation((*original.attributes, parse_expression(f"{reals[0]} + {reals[1]}", space.by_name)))

    def generate_examples(self) -> Iterator[Examples]:
        points = self.search.history.points
        for representation in self.generate_representations():
            for groups in self.generate_groups():
                yield Examples(points[groups.high], points[groups.low], representation)
