"""Rules that predict failed evaluations and rejected designs, for each failure reason."""

from collections import Counter

import attrs
import numpy as np

from lem_explain.covering import construct_attributes, learn_rule_set
from lem_explain.refinement import merge_conditions
from lem_explain.sampling import count_cell_occupancy
from lem_explain.scoring import RuleScorer
from lem_framework import FailureRule, Mask, Search, Status
from lem_framework.language import Rule

_MAX_RULES_PER_REASON = 6
_MAX_REASONS = 6  # Less frequent reasons are pooled.
_POOLED_REASON = "various reasons"
_SIGNIFICANT_GAIN = 3.0  # In nats.


def learn_failure_rules(search: Search, failed: Mask, pruned: Mask) -> list[FailureRule]:
    """`failed` marks the history rows that failed or were rejected. Whether the `pruned` would fail is unknown."""
    history, columns = search.history, np.flatnonzero(search.space.free)
    if not failed.any() or not len(columns):
        return []
    rejected = np.array([outcome.status is Status.REJECTED for outcome in history.outcomes])
    reasons = np.array([outcome.reason for outcome in history.outcomes], dtype=object)
    variables = [search.space.variables[column] for column in columns]
    weights, is_best = count_cell_occupancy(search, columns) ** -0.5, np.arange(len(history)) == history.best
    scorer = RuleScorer(history.points, failed, weights, is_best, len(variables)).exclude_rows(pruned)

    def explain_reason(reason: str, positive: Mask) -> list[FailureRule]:
        evaluated = uncensored = attrs.evolve(scorer, positive=positive)
        if not rejected[positive].all():
            # A design that was rejected, or failed for another reason first, is censored for this reason.
            evaluated = evaluated.exclude_rows(rejected)
            uncensored = evaluated.exclude_rows(failed & ~positive)
        attributes = [*variables, *construct_attributes(search, uncensored, variables)]
        rules, findings = learn_rule_set(search, uncensored, attributes, _MAX_RULES_PER_REASON), []
        for rule in rules:
            covered = rule.holds(history.points) & (evaluated.weights > 0)
            others = [other for other in rules if other is not rule]
            is_significant = evaluated.exclude_covered(others).compute_gain(covered) > _SIGNIFICANT_GAIN
            if is_significant and not _is_outage(rule, uncensored.exclude_covered(others)):
                hits, total, failures = (int(np.sum(covered & mask)) for mask in (positive, covered, failed))
                findings.append(FailureRule(merge_conditions(rule, uncensored), hits, total, reason, failures - hits))
        return sorted(findings, key=lambda finding: -finding.hits)

    findings = []
    for reason, _ in Counter(reasons[failed]).most_common(_MAX_REASONS):
        findings += explain_reason(reason, failed & (reasons == reason))
    uncovered = failed & ~rejected & (scorer.exclude_covered([finding.rule for finding in findings]).weights > 0)
    if len(set(reasons[uncovered])) > 1:
        findings += explain_reason(_POOLED_REASON, uncovered)
    return findings


def _is_outage(rule: Rule, scorer: RuleScorer) -> bool:
    """Return whether a time interval (the maximum subarray of rows) explains the failures better than `rule`."""
    cumulative = np.cumsum(np.r_[0, scorer.weights * np.where(scorer.positive, 1, -2)])
    end = int(np.argmax(cumulative - np.minimum.accumulate(cumulative)))
    interval = np.zeros(len(scorer.points), dtype=bool)
    interval[int(cumulative[: end + 1].argmin()) : end] = True
    interval_gain = attrs.evolve(scorer, protected=np.zeros_like(interval)).compute_gain(interval)
    return interval_gain > scorer.compute_gain(rule.holds(scorer.points)) + _SIGNIFICANT_GAIN
