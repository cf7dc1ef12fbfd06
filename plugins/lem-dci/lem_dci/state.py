"""The state of `dci` between steps: the constructed attributes, and the success rate of the surrogate rule."""

import attrs
import numpy as np

import lem_framework as lem
from lem_dci.construction import AttributeConstructor
from lem_dci.fit import FitMeasure
from lem_dci.quality import QualityMeasure
from lem_dci.separation import SeparationMeasure
from lem_framework.language import Expression

_MIN_SAMPLE_SIZE = 12
_REFIT_FRACTION = 0.1  # The fraction of the sample that must be new before the attributes are revised.
_MAX_BACKOFF = 4  # The largest multiplier of `_REFIT_FRACTION`.
_SUCCESS_RATE_LIMITS = (0.03, 0.9)
_SUCCESS_RATE_WINDOW = 12  # The weight of the previous estimate, in designs.


@attrs.define
class AttributeCache:
    """The constructed attributes for one target. Revisions back off linearly while they find none."""

    measure_type: type[QualityMeasure]
    attributes: list[Expression] = attrs.field(factory=list)
    _history_length: int = 0
    _rows_key: bytes = b""
    _backoff: int = 1

    def refresh_attributes(
        self,
        search: lem.Search,
        constructor: AttributeConstructor,
        variables: list[Expression],
        rows: lem.Rows,
        target: lem.Floats,
    ) -> list[Expression]:
        new_count = len(search.history) - self._history_length
        # An explanation passes different `rows` for the same history.
        is_due = (
            new_count >= _REFIT_FRACTION * len(rows) * self._backoff if new_count else rows.tobytes() != self._rows_key
        )
        if is_due and len(rows) >= _MIN_SAMPLE_SIZE and target.min() < target.max():
            points = search.history.points[rows]
            self.attributes = constructor.revise_attributes(
                self.attributes, variables, points, target, self.measure_type
            )
            self._history_length, self._rows_key = len(search.history), rows.tobytes()
            self._backoff = 1 if self.attributes else min(self._backoff + 1, _MAX_BACKOFF)
        return self.attributes


@attrs.define
class SurrogateRuleTracker:
    """A moving average of how often the surrogate rule's designs are better than the worst of the H-group."""

    success_rate: float = 0.7
    _rule: lem.Rule | None = None
    _reference_row: int = 0
    _history_length: int = 0

    def replace_rule(self, rule: lem.Rule | None, history: lem.History, groups: lem.Groups) -> None:
        self._update_success_rate(history)
        self._rule, self._reference_row, self._history_length = rule, int(groups.high[-1]), len(history)

    def _update_success_rate(self, history: lem.History) -> None:
        rows = np.arange(self._history_length, len(history))
        rows = rows[[history.actions[row] == "learn" for row in rows]]
        if self._rule is None or not len(rows):
            return
        covered_rows = rows[self._rule.holds(history.points[rows])]
        success_count = sum(history.better(row, self._reference_row) for row in covered_rows)
        trial_count = len(covered_rows) or self.success_rate * len(rows)  # A rule without designs counts as failing.
        average = (self.success_rate * _SUCCESS_RATE_WINDOW + success_count) / (_SUCCESS_RATE_WINDOW + trial_count)
        self.success_rate = float(np.clip(average, *_SUCCESS_RATE_LIMITS))


@attrs.define
class RunState:
    constructor: AttributeConstructor
    value_cache: AttributeCache = attrs.field(factory=lambda: AttributeCache(FitMeasure))
    group_cache: AttributeCache = attrs.field(factory=lambda: AttributeCache(SeparationMeasure))
    failure_cache: AttributeCache = attrs.field(factory=lambda: AttributeCache(SeparationMeasure))
    rule_tracker: SurrogateRuleTracker = attrs.field(factory=SurrogateRuleTracker)
    training_data: tuple[lem.Groups, lem.Rows] | None = None
    """This step's groups and sampled history rows, if `value_cache` has attributes."""
