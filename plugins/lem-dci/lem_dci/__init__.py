"""Data-driven constructive induction: new attributes such as `width + length`."""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal

import attrs
import numpy as np
from attrs.validators import deep_iterable, ge, in_, instance_of, le

import lem_framework as lem
from lem_dci.advice import Advice
from lem_dci.attributes import OPERATORS, AttributeTable
from lem_dci.construction import AttributeConstructor
from lem_dci.fit import FitMeasure
from lem_dci.functions import parse_template
from lem_dci.state import RunState
from lem_dci.surrogate import build_surrogate_rule
from lem_framework.language import Expression

__all__ = ["DCI"]

_SAMPLES_PER_VARIABLE = 16
_SAMPLE_SIZE_LIMITS = (160, 1200)


def _convert_to_tuple(entries: Iterable[Any]) -> tuple[Any, ...]:
    return (entries,) if isinstance(entries, str) else tuple(entries)


def _collect_variables(representation: lem.Representation) -> list[Expression]:
    used = {variable for attribute in representation.attributes for variable in attribute.variables}
    variables = sorted(used, key=lambda variable: variable.column)
    return [*variables]


@attrs.frozen(eq=False)
class DCI:
    """Constructs attributes such as `width + length` where the variables alone describe good designs poorly."""

    name: ClassVar[str] = "dci"
    requires: ClassVar[tuple[str, ...]] = ("lem_learn",)

    advice: tuple[str | tuple[str, ...], ...] = attrs.field(default=(), converter=_convert_to_tuple)
    """Expressions, such as `"width * length"`, and lists of variables that may interact. They are tried first."""
    operators: tuple[str, ...] = attrs.field(
        default=tuple(OPERATORS), converter=_convert_to_tuple, validator=deep_iterable(in_(tuple(OPERATORS)))
    )
    """The binary operators that combine numeric attributes."""
    functions: tuple[str, ...] = attrs.field(
        default=(),
        converter=_convert_to_tuple,
        validator=deep_iterable([instance_of(str), lambda _, __, text: parse_template(text)]),
    )
    """The functions applied to numeric attributes: names, such as `"sqrt"`, or formulas in `x`: `"x ** 3"`."""
    quality: Literal["fit", "separation"] = attrs.field(default="fit", validator=in_(("fit", "separation")))
    """Whether an attribute must explain the objective's values, or only separate the H-group from the L-group."""
    threshold: float = attrs.field(default=0.02, validator=[ge(0), le(1)])
    """The minimum quality of a new attribute: 0 if it adds nothing to its operands, 1 if they add nothing to it."""
    depth: int = attrs.field(default=3, validator=[instance_of(int), ge(1), le(8)])
    """The maximum expression depth. At depth 1 an attribute combines two variables, at depth 2 up to four."""
    keep: int = attrs.field(default=64, validator=[instance_of(int), ge(1)])
    """The maximum number of constructed attributes."""
    aim: bool = True
    """Whether to add a rule around the attribute values at the minimum of the fitted model."""

    @lem.hookimpl
    def lem_start(self, search: lem.Search) -> None:
        """Parse `advice`, so that an error is raised before the first evaluation."""
        self._get_state(search)

    @lem.hookimpl
    def lem_construct_features(self, search: lem.Search) -> tuple[Expression, ...]:
        return self._get_state(search).constructor.advice.expressions

    @lem.hookimpl
    def lem_adjust_representation(
        self, search: lem.Search, groups: lem.Groups, representation: lem.Representation
    ) -> lem.Representation | None:
        history, state = search.history, self._get_state(search)
        variables, constructor = _collect_variables(representation), state.constructor
        group_rows = np.concatenate([groups.high, groups.low])
        sample_size = int(np.clip(_SAMPLES_PER_VARIABLE * len(variables), *_SAMPLE_SIZE_LIMITS))
        recent_rows = np.arange(max(search.epoch, len(history) - sample_size), len(history))
        state.training_data = None
        if not variables:
            return None
        has_one_value = search.problem.objective_count == 1 and not history.violations[group_rows].any()
        if self.quality == "separation" or not has_one_value:
            is_high = (np.arange(len(group_rows)) < len(groups.high)).astype(float)
            constructed = state.group_cache.refresh_attributes(search, constructor, variables, group_rows, is_high)
        else:
            feasible = history.violations[recent_rows] == 0
            rows = history.order(np.union1d(group_rows, recent_rows[feasible]))
            constructed = state.value_cache.refresh_attributes(
                search, constructor, variables, rows, history.values[rows]
            )
            state.training_data = (groups, rows) if constructed else None
            constructed = constructed + state.failure_cache.refresh_attributes(
                search, constructor, variables, recent_rows, 1.0 * feasible
            )
        attributes = dict.fromkeys([*representation.attributes, *constructed[: self.keep]])
        return attrs.evolve(representation, attributes=tuple(attributes)) if constructed else None

    @lem.hookimpl
    def lem_constrain_hypothesis(
        self, search: lem.Search, hypothesis: lem.Hypothesis, examples: lem.Examples
    ) -> lem.Hypothesis | None:
        history, state = search.history, self._get_state(search)
        if not self.aim or state.training_data is None:
            return None
        groups, rows = state.training_data
        points, values, constructed = history.points[rows], history.values[rows], state.value_cache.attributes
        variables = AttributeTable.from_points(_collect_variables(examples.representation), points)
        operands = state.constructor.select_operands(variables, constructed, values, FitMeasure)
        rule = build_surrogate_rule(search.space, [*operands.attributes, *constructed], points, values)
        state.rule_tracker.replace_rule(rule, history, groups)
        if rule is None:
            return None
        odds = state.rule_tracker.success_rate / (1 - state.rule_tracker.success_rate)
        coverage = max(1, round(odds * sum(rule.coverage for rule in hypothesis.rules)))
        return attrs.evolve(hypothesis, rules=(attrs.evolve(rule, coverage=coverage), *hypothesis.rules))

    def _get_state(self, search: lem.Search) -> RunState:
        def create_state() -> RunState:
            advice = Advice.from_entries(self.advice, search.space)
            limits = self.threshold, self.depth, self.keep
            return RunState(AttributeConstructor(self.operators, self.functions, *limits, advice, search.rng))

        return search.state(self, create_state)
