"""Trimmed rules cover the same positive examples, within a margin."""

import numpy as np
import pytest

import lem_framework as lem
from lem_framework.language import Among, Either, Range, Sum

SPACE = {"x": lem.Real(0, 10), "y": lem.Real(0, 10), "colour": lem.Nominal(["red", "green", "blue"])}
X, Y, COLOUR = lem.Problem(SPACE).space.variables
POSITIVES = np.array([[2.0, 1, 0], [3.5, 4, 2], [9, 2, 1]])


def trim_conditions(*conditions, cuts=None, margin=0, **options):
    options["margin"] = margin
    search = lem.Optimizer(lem.Problem(SPACE), plugins="aq,trimming", options={"trimming": options}).search
    examples = lem.Examples(POSITIVES, POSITIVES[:0], lem.Representation((X, Y, COLOUR), cuts or {}))
    hypothesis = lem.Hypothesis((lem.Rule(conditions, coverage=2),))
    return search.hooks.plugins["trimming"].lem_constrain_hypothesis(hypothesis, examples)


def test_conditions_shrink_to_covered_designs():
    (rule,) = trim_conditions(
        Range(X, high=6), Among(COLOUR, frozenset({0, 1, 2})), Range(Sum((X, Y), (1, 1)), low=0)
    ).rules
    assert str(rule) == "[x = 2..3.5] & [colour = red v blue] & [x + y = 3..7.5]"
    assert rule.coverage == 2


def test_discretized_range_aligns_to_cuts():
    cuts = {X: np.array([1.5, 2.5, 4.5, 6.5])}
    assert str(trim_conditions(Range(X, high=6.5), cuts=cuts).rules[0]) == "[x = 1.5..4.5]"
    assert str(trim_conditions(Range(X, high=4, high_open=True), cuts=cuts).rules[0]) == "[1.5 <= x < 4]"
    assert str(trim_conditions(Range(X, low=3), cuts=cuts).rules[0]) == "[x = 3..10]"


def test_margin_is_clipped_and_aligned_to_cuts():
    assert str(trim_conditions(Range(X, high=6), margin=0.5).rules[0]) == "[x = 1.25..4.25]"
    assert str(trim_conditions(Range(X, high=4), margin=0.5).rules[0]) == "[x = 1.25..4]"
    assert (
        str(trim_conditions(Range(X, high=8), cuts={X: np.arange(0.25, 10)}, margin=0.1).rules[0]) == "[x = 0.25..5.25]"
    )


@pytest.mark.parametrize(
    ("domain", "positives", "rule"),
    [
        (lem.Real(1e-3, 1e6, log=True), [1, 16], "[v = 0.5..32]"),
        (lem.Integer(0, 99), [1, 10], "[v = 0..12]"),
        (lem.Ordinal(list("abcdefgh")), [3, 7], "[v = c..h]"),
    ],
)
def test_margin_follows_scale_and_step(domain, positives, rule):
    search = lem.Optimizer(lem.Problem({"v": domain}), plugins="aq,trimming").search
    points = np.array(positives, dtype=float)[:, None]
    examples = lem.Examples(points, points[:0], lem.Representation.original(search.space))
    hypothesis = lem.Hypothesis((lem.Rule((Range(search.space.variables[0], low=0),)),))
    assert str(search.hooks.plugins["trimming"].lem_constrain_hypothesis(hypothesis, examples).rules[0]) == rule


@pytest.mark.parametrize("condition", [Range(X, high=1), Either((lem.Rule((Range(X, high=5),)),))])
def test_untrimmable_condition_is_unchanged(condition):
    assert trim_conditions(condition).rules == (lem.Rule((condition,)),)


def test_flexibility_is_set():
    assert trim_conditions(Range(X, high=6)).flexibility == 0.05
    assert trim_conditions(Range(X, high=6), flexibility=0.2).flexibility == 0.2


def test_learner_is_required():
    with pytest.raises(lem.PluginError, match="default,trimming"):
        lem.Optimizer(lem.Problem(SPACE), plugins="trimming")
