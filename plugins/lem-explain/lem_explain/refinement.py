"""Local search over a rule's conditions, towards the shortest rule that the data supports."""

import math
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from lem_explain.oblique import generate_sums
from lem_explain.products import generate_products
from lem_explain.scoring import RuleScorer
from lem_framework.language import Among, Condition, Expression, Range, Rule, Variable

_MAX_RULE_ATTRIBUTES = 4
_MAX_ITERATIONS = 12


def split_ranges(rule: Rule) -> Rule:
    """Return `rule` with one condition per finite bound, so that each bound can be refined separately."""
    conditions: list[Condition] = []
    for condition in rule.conditions:
        if isinstance(condition, Among):
            conditions.append(condition)
        elif isinstance(condition, Range):
            bounds = attrs.evolve(condition, high=math.inf), attrs.evolve(condition, low=-math.inf)
            conditions += [bound for bound in bounds if math.isfinite(bound.low) or math.isfinite(bound.high)]
    return Rule(tuple(conditions))


def merge_conditions(rule: Rule, scorer: RuleScorer) -> Rule:
    """Return `rule` with one condition per attribute, in order of decreasing precision."""
    merged: dict[Expression, Condition] = {}
    for condition in rule.conditions:
        previous = merged.get(get_attribute(condition))
        if isinstance(condition, Among) and isinstance(previous, Among):
            condition = Among(condition.attribute, condition.levels & previous.levels)
        elif isinstance(condition, Range) and isinstance(previous, Range):
            low, high = max(condition.low, previous.low), min(condition.high, previous.high)
            condition = Range(condition.attribute, low, high, low_open=True, high_open=True)
        merged[get_attribute(condition)] = condition
    return Rule(tuple(sorted(merged.values(), key=scorer.compute_precision, reverse=True)))


def prune_rule(rule: Rule, scorer: RuleScorer) -> Rule:
    """Drop conditions while the score does not fall, or while the rule has too many attributes."""
    while len(rule.conditions) > 1:
        pruned = max((_drop_conditions(rule, [condition]) for condition in rule.conditions), key=scorer.score_rules)
        if scorer.score_rules(pruned) < scorer.score_rules(rule) and _is_short(rule):
            break
        rule = pruned
    return rule


def refit_conditions(rule: Rule, scorer: RuleScorer) -> Rule:
    """Optimize each threshold or label set in turn, given the other conditions."""
    for condition in rule.conditions:
        others = _drop_conditions(rule, [condition])
        _, refitted = scorer.find_best_condition(get_attribute(condition), others.holds(scorer.points))
        rule = others if refitted is None else Rule((*others.conditions, refitted))
    return rule


def refine_rule(rule: Rule, scorer: RuleScorer, attributes: Sequence[Expression], *, oblique: bool) -> Rule:
    """Add, replace and drop conditions by hill climbing. With `oblique`, try sums and products at a local optimum."""
    neighborhoods = [_generate_neighbors, _generate_oblique_neighbors] if oblique else [_generate_neighbors]
    rule = refit_conditions(prune_rule(rule, scorer), scorer)
    for _ in range(_MAX_ITERATIONS):
        for generate in neighborhoods:
            best = max(filter(_is_short, generate(rule, scorer, attributes)), key=scorer.score_rules, default=rule)
            if scorer.score_rules(best) > scorer.score_rules(rule) + 1e-6:
                rule = refit_conditions(prune_rule(best, scorer), scorer)
                break
        else:
            break
    return rule


def _generate_neighbors(rule: Rule, scorer: RuleScorer, attributes: Sequence[Expression]) -> Iterator[Rule]:
    yield from specialize_rule(rule, scorer, attributes)
    for condition in rule.conditions:
        yield (generalized := _drop_conditions(rule, [condition]))
        yield from specialize_rule(generalized, scorer, attributes)


def _generate_oblique_neighbors(rule: Rule, scorer: RuleScorer, attributes: Sequence[Expression]) -> Iterator[Rule]:
    """Replace one range, or all of them, by a threshold on a weighted sum or on a product."""
    variables = [attribute for attribute in attributes if isinstance(attribute, Variable)]
    ranges: list[Condition] = [condition for condition in rule.conditions if isinstance(condition, Range)]
    for replaced in [[condition] for condition in ranges] + [ranges] * (len(ranges) > 1):
        others, initial = _drop_conditions(rule, replaced), Rule(tuple(replaced)).variables[:2]
        for generate in (generate_sums, generate_products):
            constructed = list(generate(scorer, others.holds(scorer.points), initial, variables))
            yield from specialize_rule(others, scorer, constructed)


def specialize_rule(rule: Rule, scorer: RuleScorer, attributes: Sequence[Expression]) -> Iterator[Rule]:
    """Yield `rule` with the best further condition on `attributes`, if there is one."""
    context = rule.holds(scorer.points)
    splits = [scorer.find_best_condition(attribute, context) for attribute in attributes]
    if splits and (condition := splits[np.argmax([score for score, _ in splits])][1]) is not None:
        yield Rule((*rule.conditions, condition))


def _drop_conditions(rule: Rule, conditions: Sequence[Condition]) -> Rule:
    return Rule(tuple(kept for kept in rule.conditions if not any(kept is dropped for dropped in conditions)))


def get_attribute(condition: Condition) -> Expression:
    assert isinstance(condition, Range | Among)
    return condition.attribute


def _is_short(rule: Rule) -> bool:
    return len({get_attribute(condition) for condition in rule.conditions}) <= _MAX_RULE_ATTRIBUTES
