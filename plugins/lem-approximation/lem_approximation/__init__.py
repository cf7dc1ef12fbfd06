"""A learned approximation of the feasible area: section 3.2.2 of Wojtusiak (2006)."""

from typing import ClassVar

import attrs
import numpy as np
from attrs.validators import ge, instance_of, le

import lem_framework as lem
from lem_approximation.area import FeasibleAreaModel

__all__ = ["Approximation"]

_OVERSAMPLING_FACTOR = 8


@attrs.define
class _RunState:
    area: FeasibleAreaModel
    high_group_key: bytes = b""
    cover_matrix: lem.Mask = attrs.field(factory=lambda: np.empty((0, 0), dtype=bool))
    """Which designs of the H-group each rule of the area covers, cached under `high_group_key`."""
    original_hypothesis: lem.Hypothesis | None = None
    """This step's hypothesis before the intersection, or None if there was no intersection."""


@attrs.frozen(eq=False)
class Approximation:
    """Learns rules for the feasible area from the feasible and infeasible designs, and keeps new designs inside."""

    name: ClassVar[str] = "approximation"
    requires: ClassVar[tuple[str, ...]] = ("lem_learn",)

    generality: float = attrs.field(default=1.0, validator=[ge(0), le(1)])
    """Where the area ends: 0 at the feasible designs, 1 at the infeasible ones."""
    checks: float = attrs.field(default=0.02, validator=[ge(0), le(1)])
    """The fraction of designs sampled outside the area, in case it is too small."""
    flexibility: float = attrs.field(default=0.05, validator=[ge(0), le(1)])
    """The fraction of designs instantiated outside the rules, with a density that decreases with distance."""
    examples: int = attrs.field(default=150, validator=[instance_of(int), ge(2)])
    """The maximum number of training examples per class. Half are the nearest to the H-group, and half are random."""
    lag: float = attrs.field(default=0.03, validator=ge(0))
    """After a misclassification, the area is relearned once the new designs number this fraction of its examples."""

    @lem.hookimpl
    def lem_constrain_hypothesis(
        self, search: lem.Search, hypothesis: lem.Hypothesis, examples: lem.Examples
    ) -> lem.Hypothesis | None:
        state, high_group = self._get_state(search), examples.positive
        state.original_hypothesis = None
        if was_relearned := state.area.update_rules(search, examples):
            search.announce("approximated", area=state.area.hypothesis)
        area_rules = state.area.hypothesis.rules
        if not any(rule.conditions for rule in area_rules):
            return None
        if was_relearned or state.high_group_key != high_group.tobytes():
            state.high_group_key = high_group.tobytes()
            state.cover_matrix = np.array([rule.holds(high_group) for rule in area_rules])
        state.original_hypothesis = hypothesis
        rules = tuple(
            intersection
            for rule in hypothesis.rules
            for intersection in _intersect_rule(rule, area_rules, state.cover_matrix, high_group)
        )
        return attrs.evolve(hypothesis, rules=rules, flexibility=max(hypothesis.flexibility, self.flexibility))

    @lem.hookimpl
    def lem_adjust_candidates(
        self, search: lem.Search, parents: lem.Points, candidates: lem.Points
    ) -> lem.Points | None:
        """Replace the fraction `checks` of the candidates by designs of the original hypothesis outside the area."""
        state = self._get_state(search)
        hypothesis = state.original_hypothesis
        if hypothesis is None or not (check_count := search.rng.binomial(len(candidates), self.checks)):
            return None
        state.original_hypothesis = None  # Prevents recursion: `instantiate` calls this hook.
        samples = search.instantiate(hypothesis, parents, _OVERSAMPLING_FACTOR * check_count)
        state.original_hypothesis = hypothesis
        outside = samples[~state.area.hypothesis.holds(samples)][:check_count]
        adjusted = candidates.astype(float)
        adjusted[search.rng.choice(len(candidates), len(outside), replace=False)] = outside
        return adjusted

    def _get_state(self, search: lem.Search) -> _RunState:
        return search.state(self, lambda: _RunState(FeasibleAreaModel(self.examples, self.generality, self.lag)))


def _intersect_rule(
    rule: lem.Rule, area_rules: tuple[lem.Rule, ...], cover_matrix: lem.Mask, high_group: lem.Points
) -> list[lem.Rule]:
    """Return the conjunctions of `rule` with each of `area_rules` that cover a design of `high_group`."""
    coverages = np.count_nonzero(cover_matrix & rule.holds(high_group), axis=1).tolist()
    sampled = frozenset(rule.variables) - rule.inherited
    # Variables that only the area constrains are inherited: resampling them would discard the H-group's progress.
    intersections = [
        lem.Rule((rule & other).conditions, coverage, inherited=frozenset(other.variables) - sampled | rule.inherited)
        for other, coverage in zip(area_rules, coverages, strict=True)
        if coverage
    ]
    return intersections or [rule]
