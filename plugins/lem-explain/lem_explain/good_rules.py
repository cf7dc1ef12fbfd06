"""Rules that describe the best designs."""

from collections.abc import Mapping

import attrs
import numpy as np

from lem_explain.covering import construct_attributes, learn_rule_set
from lem_explain.front import compute_front_distances
from lem_explain.good_designs import list_thresholds
from lem_explain.importance import Response
from lem_explain.observations import Observations
from lem_explain.refinement import merge_conditions
from lem_explain.sampling import count_cell_occupancy
from lem_explain.scoring import RuleScorer
from lem_framework import Floats, FrontRule, GoodRule, Mask, Search
from lem_framework.language import Either, Rule, Variable

_MAX_RULES = 3
_SUFFICIENT_RECALL = 0.7
_MIN_RELATIVE_IMPORTANCE = 0.005
_SYNTHETIC_COUNT, _SYNTHETIC_WEIGHT = 300, 0.4
_TERM_COST = 4.0  # In nats. Sums and products fit a smooth model easily, and are harder to read than ranges.
_MAX_COARSE_LEVELS = 30
_MIN_PRECISION = 0.5
_MIN_GAIN = 2.0  # In nats, on the evaluated designs alone.


def learn_good_rules(
    search: Search, observations: Observations, estimates: Floats, importance: Mapping[str, float], response: Response
) -> tuple[list[GoodRule], Mask]:
    """Return the rules and the good rows, for the strictest threshold on `estimates` that rules describe well.

    Use only important variables: the best designs agree on the others merely through common ancestors.
    """
    points, problem, feasible = search.history.points, search.problem, observations.feasible
    if not importance or not len(observations.recommended):
        return [], np.zeros_like(feasible)
    is_front = problem.objective_count > 1
    values = compute_front_distances(estimates, observations.recommended) if is_front else estimates[:, 0]
    min_share = _MIN_RELATIVE_IMPORTANCE * max(importance.values())
    variables = [search.space.by_name[name] for name, share in importance.items() if share >= min_share]
    weights = feasible / np.sqrt(count_cell_occupancy(search, np.array([variable.column for variable in variables])))
    attempts = []
    for threshold in list_thresholds(search, values, feasible):
        good = feasible & (values <= threshold)
        good[observations.recommended] = True
        scorer = RuleScorer(points, good, weights, np.zeros_like(good), len(variables))
        augmented = scorer if is_front else _add_synthetic_rows(search, scorer, variables, response, threshold)
        rules = [rule for rule in _select_rule_set(search, augmented, variables) if _is_supported(rule, scorer)]
        recall = float(weights @ (good & Either(tuple(rules)).holds(points)) / (weights @ good))
        attempts.append((recall, threshold, scorer, rules))
        if recall >= _SUFFICIENT_RECALL:
            break
    if attempts and not any(recall for recall, *_ in attempts) and augmented is not scorer:
        # The model's good region may need more conditions than a rule has.
        attempts = [(0.0, threshold, scorer, _select_rule_set(search, scorer, variables))]
    if not attempts:
        return [], np.zeros_like(feasible)
    _, threshold, scorer, rules = max(attempts, key=lambda attempt: attempt[0])
    good, findings = scorer.positive, []
    finding_type, maximize = (FrontRule, False) if is_front else (GoodRule, problem.maximize)
    infeasible = ~feasible & (observations.has_value | ~search.history.usable(np.arange(len(points))))
    for rule in sorted(rules, key=lambda rule: values[rule.holds(points) & feasible].min()):
        hits, total, others = (int(np.sum(rule.holds(points) & mask)) for mask in (good, feasible, infeasible))
        user_threshold = -threshold + 0.0 if maximize else threshold
        findings.append(finding_type(merge_conditions(rule, scorer), hits, total, user_threshold, maximize, others))
    return findings, good


def _is_supported(rule: Rule, scorer: RuleScorer) -> bool:
    covered = rule.holds(scorer.points) & (scorer.weights > 0)
    return scorer.compute_gain(covered) > _MIN_GAIN and scorer.positive[covered].mean() >= _MIN_PRECISION


def _add_synthetic_rows(
    search: Search, scorer: RuleScorer, variables: list[Variable], response: Response, threshold: float
) -> RuleScorer:
    """Append variations of the designs, labeled by the model.

    A search varies few variables around its best designs, so any one of those would separate them from the rest.
    """
    if response.predict_values is None:
        return scorer
    space, rng, columns = search.space, search.rng, [variable.column for variable in variables]
    shares = scorer.weights / scorer.weights.sum() + scorer.positive * scorer.weights / (
        scorer.weights @ scorer.positive
    )
    unit = search.history.unit[rng.choice(len(shares), _SYNTHETIC_COUNT, p=shares / shares.sum())]
    for _ in range(2):
        cells = np.arange(len(unit)), rng.choice(columns, len(unit))
        # Steps of many sizes reach both sides of the boundary, however small the good region is.
        steps = np.where(space.levels[cells[1]] > _MAX_COARSE_LEVELS, 10 ** rng.uniform(-2.5, 0.5, len(unit)), 1).clip(
            max=1
        )
        unit[cells] += steps * (rng.random(len(unit)) - unit[cells])
    points = space.from_unit(unit)
    points = points[search.problem.allows(points) & search.is_unseen(points)]
    positive = response.predict_values(points) <= threshold
    # The model does not know which variations would violate a graded constraint.
    weights = _SYNTHETIC_WEIGHT * ~(positive & bool(search.history.constraints.shape[1]))
    examples = np.r_[scorer.points, points], np.r_[scorer.positive, positive], np.r_[scorer.weights, weights]
    protected = np.zeros(len(scorer.points) + len(points), dtype=bool)
    return RuleScorer(*examples, protected, scorer.variable_count, term_cost=_TERM_COST)


def _select_rule_set(search: Search, scorer: RuleScorer, variables: list[Variable]) -> list[Rule]:
    """Prefer constructed attributes: if `a + b` determines the value, ranges of `a` and `b` reflect sampling bias."""
    constructed = construct_attributes(search, scorer.select_rows(np.arange(len(search.history))), variables)
    rules = learn_rule_set(search, scorer, [*variables, *constructed], _MAX_RULES)
    if not constructed:
        return rules
    scorer = attrs.evolve(scorer, primitive_attributes=frozenset(constructed))
    unused = [variable for variable in variables if all(variable not in other.variables for other in constructed)]
    alternative = learn_rule_set(search, scorer, [*constructed, *unused], _MAX_RULES)
    return max(alternative, rules, key=lambda rules: scorer.score_rules(*rules))
