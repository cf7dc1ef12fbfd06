"""Distinguishes an outage, such as a licence server that is down, from a streak of failing designs."""

from collections import Counter, deque

import numpy as np

from lem_framework.arrays import Floats
from lem_framework.engine.history import History
from lem_framework.engine.trials import CONTROL, EARLIER
from lem_framework.problem.outcome import Status

_WINDOW_SIZE = 100  # Evaluations from which the failure rate is estimated.
_SIGNIFICANCE_LEVEL = 1e-4
_MIN_STREAK_NEW_REASON = 5
_MIN_STREAK_KNOWN_REASON = 15  # A search along a constraint boundary fails in streaks.
_MIN_STREAK_RETEST = 3
_RETEST_SIGNIFICANCE_LEVEL = 1e-3
_FAILURES_BEFORE_NOTICE = 3
_DELIBERATE_REASONS = ("Infeasible", "returned ")


class OutageDetector:
    """Its state is a function of the history, so a resume restores it."""

    def __init__(self, history: History, retested_reasons: frozenset[str] = frozenset()) -> None:
        self.suspect_rows: list[int] = []
        """The failures, and the rejections among them, after which no evaluation started that then succeeded."""
        self.retest_rows: list[int] = []
        """A finished streak of failures that may have been an outage. The first is due as a control."""
        self.retested_reasons = retested_reasons
        self._history = history
        self._failed_control_row = -1
        self._recent_failures: deque[bool] = deque(maxlen=_WINDOW_SIZE)
        self._known_reasons: set[str] = set()
        self._streak: Counter[str] = Counter()
        self._false_alarm_count = 0
        self._has_succeeded = False
        for row in range(len(history)):
            self.observe_row(row, start_row=row)

    def observe_row(self, row: int, start_row: int) -> None:
        """`start_row` is the length of the history when the evaluation started."""
        outcome, action = self._history.outcomes[row], self._history.actions[row]
        if action == EARLIER:
            return
        if action == CONTROL and self.is_retest(self._history.points[row]):
            self.retest_rows = []
        elif outcome.status is Status.OK:
            if self._streak:
                self._end_streak(may_retest=action != CONTROL)
            self._recent_failures.append(False)
            self._false_alarm_count += action == CONTROL
            self._has_succeeded = True
            self.suspect_rows = [suspect for suspect in self.suspect_rows if suspect >= start_row]
        elif outcome.status is Status.FAILED:
            self._streak[outcome.reason] += 1
            self._failed_control_row = row if action == CONTROL else self._failed_control_row
            self.suspect_rows.append(row)
        elif self.suspect_rows:
            self.suspect_rows.append(row)

    @property
    def has_failed_control(self) -> bool:
        """Whether a control is among the suspects. One can fail by chance, so it takes a second to stop the run."""
        return bool(self.suspect_rows) and self._failed_control_row >= self.suspect_rows[0]

    def is_retest(self, point: Floats) -> bool:
        """Return whether a control at `point` repeats a failure."""
        return bool(self.retest_rows) and self._history.points[self.retest_rows[0]].tobytes() == point.tobytes()

    def choose_control_row(self, *, is_last_evaluation: bool) -> int | None:
        """Return the row to evaluate again, if one is due: a failure to retest, or else the latest success."""
        if self.retest_rows:
            return self.retest_rows[0]
        if self._history.best is None:
            return None
        if not self.has_failed_control:
            is_new = is_last_evaluation or not self._known_reasons.issuperset(self._streak)
            min_length = (_MIN_STREAK_NEW_REASON if is_new else _MIN_STREAK_KNOWN_REASON) << self._false_alarm_count
            length = self._streak.total()
            if length < min_length or self._compute_streak_probability(length) >= _SIGNIFICANCE_LEVEL:
                return None
        rows = np.arange(len(self._history))
        return int(rows[self._history.usable(rows) & self._history.is_eligible][-1])

    def is_failure_notice_due(self, reason: str, budget: int | None) -> bool:
        """Return whether the latest failure, with `reason`, makes it likely that no evaluation can succeed."""
        return not self._has_succeeded and self._streak[reason] == min(_FAILURES_BEFORE_NOTICE, budget or np.inf)

    def _end_streak(self, *, may_retest: bool) -> None:
        reason, length = self._streak.most_common(1)[0]
        is_unlikely = (
            length >= _MIN_STREAK_RETEST and self._compute_streak_probability(length) < _RETEST_SIGNIFICANCE_LEVEL
        )
        is_eligible = may_retest and reason not in self.retested_reasons and not reason.startswith(_DELIBERATE_REASONS)
        if is_eligible and (is_unlikely or length >= _MIN_STREAK_NEW_REASON):
            history = self._history
            self.retested_reasons |= {reason}
            self.retest_rows = [
                row
                for row in self.suspect_rows
                if history.outcomes[row].reason == reason and history.actions[row] != CONTROL
            ]
        self._recent_failures.extend([True] * self._streak.total())
        self._known_reasons.update(self._streak)
        self._streak.clear()

    def _compute_streak_probability(self, length: int) -> float:
        return ((sum(self._recent_failures) + 1) / (len(self._recent_failures) + 2)) ** length
