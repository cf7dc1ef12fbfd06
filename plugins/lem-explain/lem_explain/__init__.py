"""Explains a history: rules for good and for failing designs, the variables that matter, limits and progress."""

from collections import defaultdict
from typing import ClassVar

import attrs
import numpy as np

import lem_framework as lem
from lem_explain.failure_rules import learn_failure_rules
from lem_explain.front import describe_front
from lem_explain.good_rules import learn_good_rules
from lem_explain.importance import fit_response
from lem_explain.observations import pool_observations
from lem_explain.progress import assess_progress
from lem_explain.sensitivity import compute_sensitivities
from lem_framework.language import Either

__all__ = ["Explain"]

_PRUNED_REASON = "pruned"


@attrs.frozen(eq=False)
class Explain:
    """Learns the rules and the variable importance of a result. It is loaded when those are read."""

    name: ClassVar[str] = "explain"

    @lem.hookimpl
    def lem_explain(self, search: lem.Search) -> lem.Explanation:
        history, observations = search.history, pool_observations(search)
        responses = [fit_response(search, column) for column in observations.objectives.T]
        rankings = [response.importance for response in responses]
        estimates, rows = observations.objectives.copy(), np.flatnonzero(observations.has_value)
        for index, response in enumerate(responses):
            if observations.is_noisy and response.predict_values:
                estimates[rows, index] = response.predict_values(history.points[rows])
        importance = _average_rankings(rankings)
        pruned = np.array([outcome.reason == _PRUNED_REASON for outcome in history.outcomes], dtype=bool)
        failed = np.array([outcome.status is not lem.Status.OK for outcome in history.outcomes], dtype=bool) & ~pruned
        good_rules, good = learn_good_rules(search, observations, estimates, importance, responses[0])
        failure_rules = learn_failure_rules(search, failed, pruned)
        uncovered = failed & ~Either(tuple(finding.rule for finding in failure_rules)).holds(history.points)
        values = [outcome.values for outcome in history.outcomes if outcome.values]
        explanation = lem.Explanation(
            tuple(good_rules),
            tuple(failure_rules),
            importance,
            failures=int(failed.sum()),
            unexplained=int(uncovered.sum()),
            is_constant=len(values) > len(set(values)) == 1,
            good_rows=tuple(np.flatnonzero(good).tolist()),
            pruned=int(pruned.sum()),
            progress=assess_progress(search, observations, estimates),
        )
        if search.problem.objective_count == 1:
            return attrs.evolve(explanation, sensitivities=compute_sensitivities(search, observations))
        shared, trends = describe_front(search, estimates, observations.recommended, importance)
        by_objective = dict(zip(search.problem.specification.objective_texts, rankings, strict=True))
        return attrs.evolve(explanation, shared_conditions=shared, trends=trends, importance_by_objective=by_objective)


def _average_rankings(rankings: list[dict[str, float]]) -> dict[str, float]:
    means = defaultdict[str, float](float)
    for name, share in (item for ranking in rankings for item in ranking.items()):
        means[name] += share / sum(map(bool, rankings))
    return dict(sorted(means.items(), key=lambda item: -item[1]))
