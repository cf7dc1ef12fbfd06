"""Scores of rules on labeled designs, in nats, and the best condition on an attribute.

A rule's gain is the log Bayes factor of separate positive rates inside and outside it, against a single rate. That is
valid under adaptive sampling. Its score is the gain minus its description length, which corrects for multiple testing.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import attrs
import numpy as np
from scipy.special import betaln

from lem_explain.rounding import DIGIT_COST, find_shortest_decimal, list_roundings
from lem_framework import Floats, Mask, Points, Rows
from lem_framework.language import Among, Call, Condition, Constant, Either, Expression, Range, Rule, Sum, Variable
from lem_framework.language.domains import Nominal, Real

_THRESHOLD_COST = 2.5
_CONSTRUCTION_COST = 1.5
_FACTOR_COST = 1.0
_DIGIT_COST_PER_FALSE_POSITIVE = 0.02  # A noisy boundary needs few digits.
_LENGTH_DISCOUNT = 0.97  # Per variable, so that each must contribute a fraction of the gain at any sample size.


@attrs.frozen(eq=False, slots=False)
class RuleScorer:
    """Weighted positive and negative examples. A weight of 0 excludes a row."""

    points: Points
    positive: Mask
    weights: Floats
    protected: Mask
    """The rows that no rule may cover."""
    variable_count: int
    primitive_attributes: frozenset[Expression] = frozenset()
    """Constructed attributes whose description length is that of one variable."""
    term_cost: float = 0.0
    """An additional cost for each variable of a sum or a product."""
    is_symmetric: bool = False
    """Whether the gain assumes one error rate inside and outside a rule, so that it ranks rules by their errors."""
    _unique_cache: dict[Variable, tuple[Floats, Rows]] = attrs.field(factory=dict)

    def select_rows(self, rows: Rows) -> "RuleScorer":
        columns = {name: getattr(self, name)[rows] for name in ("points", "positive", "weights", "protected")}
        return attrs.evolve(self, **columns, unique_cache={})

    def exclude_rows(self, excluded: Mask) -> Self:
        return attrs.evolve(self, weights=self.weights * ~excluded)

    def exclude_covered(self, rules: Sequence[Rule]) -> Self:
        return self.exclude_rows(Either(tuple(rules)).holds(self.points))

    def score_rules(self, *rules: Rule) -> float:
        conditions = [condition for rule in rules for condition in rule.conditions]
        discount = _LENGTH_DISCOUNT ** sum(map(self._count_variables, conditions))
        return self.compute_gain(Either(rules).holds(self.points)) * discount - sum(map(self._compute_cost, conditions))

    def compute_gain(self, covered: Mask) -> float:
        return float(self._compute_gains(self._counts @ covered))

    def compute_precision(self, condition: Condition) -> float:
        positives, negatives, _ = self._counts @ condition.holds(self.points)
        return float(positives / (positives + negatives)) if positives else 0.0

    def find_best_condition(self, attribute: Expression, context: Mask) -> tuple[float, Condition | None]:
        """Return the gain minus the cost of the best further condition on the rows of `context`, and that condition."""
        values, inverse = self._find_unique_values(attribute)
        rows = np.flatnonzero(context & (self.weights > 0))
        counts = np.array([np.bincount(inverse[rows], count[rows], len(values)) for count in self._counts], dtype=float)
        observed = np.flatnonzero((counts[0] + counts[1] > 0) & ~np.isnan(values))
        if len(observed) < 2:
            return -math.inf, None
        if isinstance(attribute, Variable) and isinstance(attribute.domain, Nominal):
            return self._find_best_labels(attribute, values[observed], counts[:, observed])
        return self._find_best_threshold(attribute, values[observed], counts[:, observed])

    def _find_best_labels(self, variable: Variable, levels: Floats, counts: Floats) -> tuple[float, Condition]:
        positives, negatives, protected = counts
        order = np.argsort(protected - (positives + 0.1) / (positives + negatives + 1), kind="stable")[:-1]
        costs = _compute_log_binomial(variable.domain.high + 1, np.arange(1.0, len(levels)))
        scores = self._compute_gains(counts[:, order].cumsum(axis=1)) - costs
        selected = frozenset(levels[order[: scores.argmax() + 1]].astype(int).tolist())
        return scores.max() - math.log(self.variable_count), Among(variable, selected)

    def _find_best_threshold(self, attribute: Expression, values: Floats, counts: Floats) -> tuple[float, Range | None]:
        # An optimal threshold never lies between two values of the same class.
        has_positive, has_negative = counts[:2] > 0
        cuts = np.flatnonzero((has_positive[1:] | has_positive[:-1]) & (has_negative[1:] | has_negative[:-1]))
        if not len(cuts):
            return -math.inf, None
        cumulative = counts.cumsum(axis=1)
        sides = cumulative, cumulative[:, -1:] - cumulative
        gains = self._compute_gains(np.concatenate([side[:, cuts] for side in sides], axis=1))
        is_above, cut = divmod(int(gains.argmax()), len(cuts))
        interval = values[cuts[cut] : cuts[cut] + 2].tolist()
        scale, log = (values[-1] - values[0]) / 4, False
        if isinstance(attribute, Variable):
            domain = attribute.domain
            scale, log = max((domain.high - domain.low) / 4, 0 if isinstance(domain, Real) else 1), domain.log
        threshold, gain = find_shortest_decimal(*interval[:: 1 if is_above else -1], scale=scale, log=log), gains.max()
        if len(roundings := list_roundings(threshold, threshold if log else scale)) > 2:
            # A search that converges on a boundary leaves arbitrarily narrow intervals, so each digit has a cost.
            last = np.searchsorted(values, roundings, "right" if is_above else "left") - 1
            gains = np.where(last < 0, -math.inf, self._compute_gains(sides[is_above][:, last]))
            cost = DIGIT_COST + _DIGIT_COST_PER_FALSE_POSITIVE * sides[is_above][1, cuts[cut]]
            best = np.argmax(gains - cost * (np.arange(len(roundings)) // 2))
            threshold, gain = roundings[best], gains[best]
        ranges = Range(attribute, high=threshold, high_open=True), Range(attribute, low=threshold, low_open=True)
        return gain - self._compute_cost(ranges[is_above]), ranges[is_above]

    def _compute_cost(self, condition: Condition) -> float:
        variable_cost, length = math.log(self.variable_count), self._count_variables(condition)
        if isinstance(condition, Among):
            level_count = condition.attribute.domain.high + 1
            return variable_cost + float(_compute_log_binomial(level_count, np.array(len(condition.levels))))
        if isinstance(condition, Range) and isinstance(condition.attribute, Variable):
            domain = condition.attribute.domain
            threshold_count = 2 * (domain.high - domain.low) / domain.step if domain.step else math.inf
            return variable_cost + min(_THRESHOLD_COST, math.log(max(threshold_count, 1)))
        if length == 1:
            return variable_cost + _THRESHOLD_COST
        cost = length * (variable_cost + self.term_cost)
        if isinstance(condition, Range) and _is_product(condition.attribute):
            return cost + length * _FACTOR_COST + (1 + _count_constants(condition.attribute)) * _THRESHOLD_COST
        return cost + length * _THRESHOLD_COST + _CONSTRUCTION_COST

    def _count_variables(self, condition: Condition) -> int:
        is_primitive = isinstance(condition, Range) and condition.attribute in self.primitive_attributes
        return 1 if is_primitive else len(condition.variables)

    def _compute_gains(self, counts: Floats) -> Floats:
        """Use Jeffreys priors. The gain is -inf for a cover that has a protected row or a below-average precision."""
        (positives, negatives, protected), (all_positives, all_negatives, _) = counts, self._totals
        if self.is_symmetric:
            errors, total = all_positives - positives + negatives, all_positives + all_negatives
            gains = betaln(np.minimum(errors, total / 2) + 0.5, np.maximum(total - errors, total / 2) + 0.5)
        else:
            gains = betaln(positives + 0.5, negatives + 0.5) - math.log(math.pi)
            gains += betaln(all_positives - positives + 0.5, all_negatives - negatives + 0.5)
        gains -= betaln(all_positives + 0.5, all_negatives + 0.5)
        return np.where((positives * all_negatives > negatives * all_positives) & (protected == 0), gains, -math.inf)

    @cached_property
    def _counts(self) -> Floats:
        return np.array([self.weights * self.positive, self.weights * ~self.positive, self.protected])

    @cached_property
    def _totals(self) -> Floats:
        totals: Floats = self._counts.sum(axis=1)
        return totals

    def _find_unique_values(self, attribute: Expression) -> tuple[Floats, Rows]:
        if not isinstance(attribute, Variable):
            return np.unique(attribute.evaluate(self.points), return_inverse=True)
        if attribute not in self._unique_cache:
            self._unique_cache[attribute] = np.unique(attribute.evaluate(self.points), return_inverse=True)
        return self._unique_cache[attribute]


def _is_product(attribute: Expression) -> bool:
    return isinstance(attribute, Call) and attribute.function in ("*", "/")


def _count_constants(attribute: Expression) -> int:
    if isinstance(attribute, Call | Sum):
        return sum(map(_count_constants, attribute.arguments if isinstance(attribute, Call) else attribute.terms))
    return isinstance(attribute, Constant)


def _compute_log_binomial(total: float, chosen: Floats) -> Floats:
    log_binomial: Floats = -betaln(chosen + 1, total - chosen + 1) - math.log(total + 1)
    return log_binomial
