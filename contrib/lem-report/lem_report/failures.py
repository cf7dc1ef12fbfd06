"""Why evaluations failed: the count and an example for each reason."""

from collections import Counter
from typing import NamedTuple

import numpy as np

import lem_framework as lem
from lem_framework.evaluation.error_lines import find_error_line
from lem_framework.problem.redaction import redact_secrets

MAX_REASONS = 6


class FailureExample(NamedTuple):
    """The latest failure of a group."""

    reason: str
    failure_count: int
    error_line: str
    detail: str
    working_directory: str


def summarize_failures(history: lem.History, mask: lem.Mask) -> list[FailureExample]:
    """Return an example for each of the commonest reasons among the failed rows of `mask`."""
    outcomes = [history.outcomes[row] for row in np.flatnonzero(mask)]
    outcomes = [outcome for outcome in outcomes if outcome.status is lem.Status.FAILED]
    latest, examples = {outcome.reason: outcome for outcome in outcomes}, []
    for reason, count in Counter(outcome.reason for outcome in outcomes).most_common(MAX_REASONS):
        detail = redact_secrets(latest[reason].detail)
        examples.append(FailureExample(reason, count, find_error_line(detail), detail, latest[reason].folder))
    return examples


def find_rule_example(history: lem.History, rule: lem.FailureRule) -> FailureExample | None:
    """Return a failure that `rule` covers, with the rule's reason if it has one."""
    has_reason = np.array([rule.reason in ("", outcome.reason) for outcome in history.outcomes], dtype=bool)
    return next(iter(summarize_failures(history, rule.rule.holds(history.points) & has_reason)), None)
