"""Trimming of rules: section 3.2.1 of Wojtusiak (2006)."""

from typing import ClassVar

import attrs
from attrs.validators import ge, le

import lem_framework as lem
from lem_framework.language import Among, Condition, Range
from lem_trimming.ranges import trim_range

__all__ = ["Trimming"]


@attrs.frozen(eq=False)
class Trimming:
    """Shrinks each rule to the good designs that it covers, and lets a few new designs fall outside."""

    name: ClassVar[str] = "trimming"
    requires: ClassVar[tuple[str, ...]] = ("lem_learn",)

    margin: float = attrs.field(default=0.25, validator=[ge(0), le(1)])
    """How far a range may extend beyond the covered designs, on each side, as a fraction of their range."""
    flexibility: float = attrs.field(default=0.05, validator=[ge(0), le(1)])
    """The fraction of designs instantiated outside the rules, with a density that decreases with distance."""

    @lem.hookimpl
    def lem_constrain_hypothesis(self, hypothesis: lem.Hypothesis, examples: lem.Examples) -> lem.Hypothesis:
        rules = tuple(self._trim_rule(rule, examples) for rule in hypothesis.rules)
        return attrs.evolve(hypothesis, rules=rules, flexibility=max(hypothesis.flexibility, self.flexibility))

    def _trim_rule(self, rule: lem.Rule, examples: lem.Examples) -> lem.Rule:
        covered = examples.positive[rule.holds(examples.positive)]
        if not len(covered):
            return rule
        conditions = (
            self._trim_condition(condition, covered, examples.representation) for condition in rule.conditions
        )
        return attrs.evolve(rule, conditions=tuple(conditions))

    def _trim_condition(
        self, condition: Condition, covered: lem.Points, representation: lem.Representation
    ) -> Condition:
        if isinstance(condition, Among):
            return Among(condition.attribute, frozenset(map(int, condition.attribute.evaluate(covered).tolist())))
        if isinstance(condition, Range):
            return trim_range(condition, covered, representation.cuts.get(condition.attribute), self.margin)
        return condition
