"""Sequential covering: the run's learner proposes rules, and refinement shortens them."""

from collections.abc import Sequence

import attrs
import numpy as np

from lem_explain.products import generate_shifted_products
from lem_explain.refinement import (
    get_attribute,
    prune_rule,
    refine_rule,
    refit_conditions,
    specialize_rule,
    split_ranges,
)
from lem_explain.sampling import sample_rows
from lem_explain.scoring import RuleScorer
from lem_framework import Examples, Groups, Points, Representation, Rows, Search
from lem_framework.language import Either, Expression, Rule, Variable

_MIN_SCORE = 1.0
_MIN_PRECISION = 0.5
_MAX_REFINEMENT_ROWS = 700  # Per class. The final thresholds are fitted to all rows.
_MAX_LEARNER_ROWS = 120  # Per class.
_MAX_ATTRIBUTES = 24
_PROPOSAL_COUNT = 2


def learn_rule_set(search: Search, scorer: RuleScorer, attributes: Sequence[Expression], max_count: int) -> list[Rule]:
    """Return at most `max_count` rules over `attributes` that cover the positive rows."""
    classes = _sample_classes(scorer, _MAX_REFINEMENT_ROWS, search.rng)
    if not all(map(len, classes)):
        return []
    sample = scorer.select_rows(np.sort(np.concatenate(classes)))

    def add_rules(rules: list[Rule], sample: RuleScorer, *, oblique: bool) -> list[Rule]:
        for _ in range(max_count - len(rules)):
            remaining = sample.exclude_covered(rules)
            shortlist = _select_attributes(remaining, attributes)
            proposals = _propose_rules(search, remaining, shortlist)
            refined = [refine_rule(rule, remaining, shortlist, oblique=oblique) for rule in proposals]
            if not refined or remaining.score_rules(best := max(refined, key=remaining.score_rules)) < _MIN_SCORE:
                break
            # The earlier rules were fitted while this rule's positives counted as noise.
            rules = _backfit_rules([*rules, best], sample, attributes, oblique=oblique) if rules else [best]
        return rules

    # Greedily, one sum may partly fit what two axis-parallel rules fit well, so those get a separate start.
    axis_parallel = add_rules([], sample, oblique=False)
    starts = [[], _backfit_rules(axis_parallel, sample, attributes, oblique=True)] if axis_parallel else [[]]
    rule_sets = [add_rules(start, sample, oblique=True) for start in starts]
    detected = max(rule_sets, key=lambda rules: sample.score_rules(*rules))
    rules = _validate_rules(detected, scorer)
    if not detected or not _count_errors(rules, scorer):
        return rules
    # Separate rates detect a rule best, but extend it to where only a minority is positive. One rate does not.
    sample, scorer = (attrs.evolve(item, is_symmetric=True) for item in (sample, scorer))
    polished = _backfit_rules(detected, sample, attributes, oblique=True)
    if any(not isinstance(get_attribute(condition), Variable) for condition in detected[0].conditions):
        products = list(generate_shifted_products(sample.points, detected[0].variables))
        alternatives = [[rule] for rule in specialize_rule(Rule(), sample, products)]
        polished = max([polished, *alternatives], key=lambda rules: sample.score_rules(*rules))
    polished = _validate_rules(add_rules(polished, sample, oblique=True), scorer)
    return max(filter(None, (rules, polished)), key=lambda rules: scorer.score_rules(*rules), default=[])


def _count_errors(rules: list[Rule], scorer: RuleScorer) -> float:
    return float(scorer.weights @ (Either(tuple(rules)).holds(scorer.points) != scorer.positive))


def construct_attributes(search: Search, scorer: RuleScorer, variables: Sequence[Variable]) -> list[Expression]:
    """Return the attributes that the run's plugins construct from `variables`."""
    classes = _sample_classes(scorer, _MAX_LEARNER_ROWS, search.rng)
    if search.history.best is None or not all(map(len, classes)):  # Plugins require a population and two groups.
        return []
    points = scorer.points[np.concatenate(classes)]
    return [
        attribute
        for attribute in search.adjust(Groups(*map(search.history.order, classes))).attributes
        if not isinstance(attribute, Variable)
        and set(variables).issuperset(attribute.variables)
        and _is_defined(attribute, points)
    ]


def _is_defined(attribute: Expression, points: Points) -> bool:
    """Where an attribute is NaN although its variables are present, neither a rule nor its negation would hold."""
    absent = np.isnan(Representation(attribute.variables).table(points)).any(axis=1)
    return not np.isnan(attribute.evaluate(points)[~absent]).any()


def _sample_classes(scorer: RuleScorer, max_count: int, rng: np.random.Generator) -> list[Rows]:
    """Return a sample of the positive rows and one of the negative rows, including the protected rows."""
    weights, classes = scorer.weights + 1e9 * scorer.protected, (scorer.positive, ~scorer.positive)
    return [sample_rows(np.flatnonzero((scorer.weights > 0) & mask), weights, max_count, rng) for mask in classes]


def _select_attributes(scorer: RuleScorer, attributes: Sequence[Expression]) -> Sequence[Expression]:
    """Return the attributes that score highest alone, and those that score highest given the best condition."""
    if len(attributes) <= _MAX_ATTRIBUTES:
        return attributes
    selected: dict[Expression, None] = {}
    context = np.ones(len(scorer.points), dtype=bool)
    for _ in range(2):
        splits = {attribute: scorer.find_best_condition(attribute, context) for attribute in attributes}
        ranked = sorted(attributes, key=lambda attribute: -splits[attribute][0])
        selected |= dict.fromkeys(ranked[: _MAX_ATTRIBUTES // 2])
        if (condition := splits[ranked[0]][1]) is not None:
            context = condition.holds(scorer.points)
    return list(selected)


def _propose_rules(search: Search, scorer: RuleScorer, attributes: Sequence[Expression]) -> list[Rule]:
    positive, negative = (scorer.points[rows] for rows in _sample_classes(scorer, _MAX_LEARNER_ROWS, search.rng))
    if not len(positive) or not len(negative):
        return []
    learned = search.learn(Examples(positive, negative, Representation(tuple(attributes)), generality=0.5)).rules
    ranked = sorted(map(split_ranges, learned), key=lambda rule: -scorer.compute_gain(rule.holds(scorer.points)))
    proposals = [refit_conditions(prune_rule(rule, scorer), scorer) for rule in [*ranked[:_PROPOSAL_COUNT], Rule()]]
    return list({frozenset(rule.conditions): rule for rule in proposals}.values())


def _backfit_rules(
    rules: list[Rule], scorer: RuleScorer, attributes: Sequence[Expression], *, oblique: bool
) -> list[Rule]:
    """Refine each rule on the rows that the others do not cover, and drop it if its score is then too low."""
    kept: list[Rule] = []
    for index, rule in enumerate(rules):
        remaining = scorer.exclude_covered(kept + rules[index + 1 :])
        refined = refine_rule(rule, remaining, _select_attributes(remaining, attributes), oblique=oblique)
        if remaining.score_rules(refined) >= _MIN_SCORE:
            kept.append(refined)
    return kept


def _validate_rules(rules: list[Rule], scorer: RuleScorer) -> list[Rule]:
    """Refit the thresholds on all rows, and keep the rules with sufficient score and precision."""
    kept: list[Rule] = []
    for index, rule in enumerate(rules):
        remaining = scorer.exclude_covered(kept + rules[index + 1 :])
        refitted = refit_conditions(rule, remaining)
        if remaining.score_rules(refitted) >= _MIN_SCORE and remaining.compute_precision(refitted) >= _MIN_PRECISION:
            kept.append(refitted)
    return kept
