"""Feature selection: exclude irrelevant variables from the rules, and re-evaluate them periodically."""

from typing import ClassVar

import attrs
import numpy as np
from attrs.validators import ge, instance_of

import lem_framework as lem
from lem_framework.language import Range
from lem_relevance.selection import select_features

__all__ = ["Relevance"]

_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 20, 600
_REFIT_FRACTION = 0.1  # The fraction of the sample that must be new before the selection is repeated.
_RETAINED_FRACTION = 0.9  # The worst values may be outliers by orders of magnitude, and are trimmed.
_MAX_UNEXPLAINED_VARIANCE = 0.4
_RANGE_RADII = (1, 3)  # In RMS deviations of the H-group. The wider range prevents premature convergence.


@attrs.define
class _RunState:
    ignored_columns: frozenset[int] = frozenset()
    history_length: int = 0
    """The length of the history at the last selection."""
    step_count: int = 0


@attrs.frozen(eq=False)
class Relevance:
    """Keeps variables out of the rules while they explain neither the recent values nor the recent failures."""

    name: ClassVar[str] = "relevance"
    requires: ClassVar[tuple[str, ...]] = ("lem_learn",)

    review: int = attrs.field(default=8, validator=[instance_of(int), ge(2)])
    """The interval, in learning steps, at which one step uses all variables."""
    focus: bool = True
    """Whether half of the designs vary all relevant variables around the best design, while others are ignored."""

    @lem.hookimpl
    def lem_adjust_representation(
        self, search: lem.Search, representation: lem.Representation
    ) -> lem.Representation | None:
        state, history = search.state((self, search.epoch), _RunState), search.history
        recent_rows = np.arange(max(search.epoch, len(history) - _MAX_SAMPLE_SIZE), len(history))
        if len(history) - state.history_length >= _REFIT_FRACTION * len(recent_rows):
            state.ignored_columns, state.history_length = _find_irrelevant_columns(search, recent_rows), len(history)
        state.step_count += 1
        if not state.ignored_columns or state.step_count % self.review == 0:
            return None
        retained = dict.fromkeys(
            attribute
            for attribute in representation.attributes
            if not all(variable.column in state.ignored_columns for variable in attribute.variables)
        )
        cuts = {attribute: cuts for attribute, cuts in representation.cuts.items() if attribute in retained}
        return lem.Representation(tuple(retained), cuts) if retained else None

    @lem.hookimpl
    def lem_constrain_hypothesis(
        self, search: lem.Search, hypothesis: lem.Hypothesis, examples: lem.Examples
    ) -> lem.Hypothesis | None:
        """Add rules that vary all relevant variables, since a learned rule samples only those that it names."""
        ignored_columns, space = search.state((self, search.epoch), _RunState).ignored_columns, search.space
        relevant = [
            variable
            for variable in space.variables
            if variable.column not in ignored_columns and isinstance(variable.domain, lem.Real | lem.Integer)
        ]
        if not self.focus or not ignored_columns or not relevant or len(examples.positive) < 2:
            return None
        values = examples.positive[:, [variable.column for variable in relevant]]
        deviations = np.sqrt(np.mean((values - values[0]) ** 2, axis=0))
        varying = [(relevant[i], values[0, i], deviations[i]) for i in np.flatnonzero(deviations > 0)]  # Excludes NaN.
        coverage = max(1, sum(rule.coverage for rule in hypothesis.rules) // len(_RANGE_RADII))
        focus_rules = [
            lem.Rule(
                tuple(
                    Range(variable, centre - radius * deviation, centre + radius * deviation)
                    for variable, centre, deviation in varying
                ),
                coverage,
            )
            for radius in _RANGE_RADII
        ]
        return attrs.evolve(hypothesis, rules=(*focus_rules, *hypothesis.rules)) if varying else None


def _find_irrelevant_columns(search: lem.Search, rows: lem.Rows) -> frozenset[int]:
    """Return the irrelevant columns if at most half of the variables explain most of each objective, else none."""
    history, nominal = search.history, search.space.nominal
    feasible = history.violations[rows] == 0
    if (sample_size := round(_RETAINED_FRACTION * feasible.sum())) < _MIN_SAMPLE_SIZE:
        return frozenset()
    relevant = np.zeros(len(nominal), dtype=bool)
    for values in history.objectives.T:
        sample_rows = rows[feasible][values[rows[feasible]].argsort(kind="stable")[:sample_size]]
        selected, unexplained = select_features(history.unit[sample_rows], nominal, values[sample_rows])
        if not selected.any() or unexplained > _MAX_UNEXPLAINED_VARIANCE:
            return frozenset()
        relevant |= selected
    if not feasible.all():
        relevant |= select_features(history.unit[rows], nominal, 1.0 * feasible)[0]
    is_sparse = 2 * relevant.sum() <= search.space.free.sum()
    return frozenset(np.flatnonzero(~relevant & is_sparse).tolist())
