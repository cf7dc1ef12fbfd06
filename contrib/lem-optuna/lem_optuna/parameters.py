"""Inference of the search space, which an Optuna objective defines incrementally, trial by trial."""

from collections.abc import Iterable, Sequence
from typing import Any

import attrs
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState

import lem_framework as lem
from lem_framework.language import Among, Condition, Range, Variable
from lem_optuna.distributions import Domain, convert_distribution, merge_distributions, snap_to_distribution

_STABLE_TRIAL_COUNT = 5
"""A range that changes after this many trials counts as edited. One that changes sooner depends on the trial."""


@attrs.define
class Parameter:
    name: str
    distribution: BaseDistribution
    """The distribution that LEM searches."""
    latest_distribution: BaseDistribution
    unchanged_trial_count: int = 0
    is_dynamic: bool = False
    when: Condition | None = None
    is_unpredictable: bool = False
    """Whether no condition on one earlier parameter predicts its presence, so that every design includes it."""

    @property
    def domain(self) -> Domain:
        return convert_distribution(self.name, self.distribution, str(self.when) if self.when else None)

    @property
    def placeholder(self) -> Any:
        """The value to tell for a trial that did not suggest this parameter, and so did not depend on it."""
        distribution: Any = self.distribution
        return distribution.choices[0] if isinstance(distribution, CategoricalDistribution) else distribution.low

    def format_equality(self, value: Any) -> str:
        """Return the declared constraint that fixes this parameter at `value`."""
        variable = Variable(self.name, 0, domain := self.domain)
        if isinstance(domain, lem.Nominal):
            return str(Among(variable, frozenset([domain.level(value)])))
        value = snap_to_distribution(self.name, self.distribution, value)
        return str(Range(variable, low=value, high=value))

    def update_distribution(self, distribution: BaseDistribution) -> None:
        if distribution != self.latest_distribution:
            self.is_dynamic |= self.unchanged_trial_count < _STABLE_TRIAL_COUNT
            self.distribution = (
                merge_distributions(self.distribution, distribution) if self.is_dynamic else distribution
            )
            self.latest_distribution, self.unchanged_trial_count = distribution, 0
        self.unchanged_trial_count += 1

    def predicts_presence(self, params: lem.Design) -> bool:
        return self.is_unpredictable or (self.name in params) == (self.when is None or self.when.covers(params))


class InferredSearchSpace:
    """Every parameter that a finished trial has suggested, in the order of their first appearance."""

    def __init__(self) -> None:
        self.parameters: dict[str, Parameter] = {}
        self._trials: list[FrozenTrial] = []

    def update(self, trials: Sequence[FrozenTrial]) -> bool:
        """Add newly finished `trials`, and return whether the search space has changed."""
        previous_signature = self._get_signature()
        for trial in trials:
            for name, distribution in trial.distributions.items():
                if name not in self.parameters:
                    self.parameters[name] = Parameter(name, distribution, distribution)
                self.parameters[name].update_distribution(distribution)
        self._trials += trials
        for index, parameter in enumerate(parameters := list(self.parameters.values())):
            unchecked_trials = trials if index < len(previous_signature) else self._trials
            if not all(map(parameter.predicts_presence, _select_conclusive_params(unchecked_trials, parameter.name))):
                parameter.when = self._infer_condition(parameter.name, parameters[:index])
                parameter.is_unpredictable = parameter.when is None
        return self._get_signature() != previous_signature

    def compute_range_margins(self, trial: FrozenTrial) -> list[float]:
        """Return graded constraints for the bounds that depend on the trial, so that the search can model them."""
        margins: list[float] = []
        for name, parameter in self.parameters.items():
            if parameter.is_dynamic and not isinstance(parameter.distribution, CategoricalDistribution):
                bounds: Any = trial.distributions.get(name)
                value = trial.params.get(name)
                margins += [min(bounds.low - value, 0), min(value - bounds.high, 0)] if bounds else [0.0, 0.0]
        return margins

    def _get_signature(self) -> list[tuple[BaseDistribution, Condition | None, bool]]:
        return [(each.distribution, each.when, each.is_dynamic) for each in self.parameters.values()]

    def _infer_condition(self, name: str, candidate_parents: list[Parameter]) -> Condition | None:
        conclusive_params = list(_select_conclusive_params(self._trials, name))
        present = [params for params in conclusive_params if name in params]
        absent = [params for params in conclusive_params if name not in params]
        # Many conditions fit a few trials. Objectives branch mostly on categorical parameters, then on integers.
        for parent in sorted(candidate_parents, key=_rank_parent):
            if all(parent.name in params for params in present):
                values = ([row[parent.name] for row in rows if parent.name in row] for rows in (present, absent))
                if condition := _find_separating_condition(Variable(parent.name, 0, parent.domain), *values):
                    return condition
        return None


def _select_conclusive_params(trials: Iterable[FrozenTrial], name: str) -> Iterable[lem.Design]:
    """Skip failed and pruned trials that lack `name`, since they may have ended before suggesting it."""
    return (trial.params for trial in trials if trial.state is TrialState.COMPLETE or name in trial.params)


def _rank_parent(parent: Parameter) -> tuple[bool, bool]:
    distribution_type = type(parent.distribution)
    return distribution_type is not CategoricalDistribution, distribution_type is FloatDistribution


def _find_separating_condition(
    parent: Variable, present_values: list[Any], absent_values: list[Any]
) -> Condition | None:
    """Return the most general condition that separates the two groups, so that an untried branch gets a value."""
    if isinstance(domain := parent.domain, lem.Nominal):
        present_values, absent_values = (
            [domain.level(label) for label in group if label in domain.values]
            for group in (present_values, absent_values)
        )
        levels = frozenset(range(len(domain.values))).difference(absent_values)
        return Among(parent, levels) if levels and levels.issuperset(present_values) else None
    if not absent_values:
        return None
    if max(absent_values) < min(present_values):
        return Range(parent, low=max(absent_values), low_open=True)
    return Range(parent, high=min(absent_values), high_open=True) if min(absent_values) > max(present_values) else None
