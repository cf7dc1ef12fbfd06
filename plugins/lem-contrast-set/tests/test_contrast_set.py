"""Infeasible designs are added to the negative examples."""

import math

import numpy as np
import pytest

import lem_framework as lem

SPACE = {"x": lem.Real(0, 100), "colour": lem.Nominal(["red", "green", "blue"])}


def create_search(outcomes, **options):
    optimizer = lem.Optimizer(lem.Problem(SPACE), seed=1, plugins="aq,contrast-set", options={"contrast-set": options})
    for x, colour, outcome in outcomes:
        optimizer.tell({"x": x, "colour": colour}, outcome)
    return optimizer.search


def list_added_negatives(search):
    """Return the x of each design that is added to the L-group."""
    groups, points = search.select(), search.history.points
    original = lem.Examples(points[groups.high], points[groups.low], lem.Representation.original(search.space))
    constrained = search.hooks.plugins["contrast-set"].lem_constrain_examples(search, original) or original
    assert np.array_equal(constrained.positive, original.positive)
    assert np.array_equal(constrained.negative[: len(groups.low)], original.negative)
    return sorted(constrained.negative[len(groups.low) :, 0].tolist())


FEASIBLE = [(50, "red", 1), (10, "red", 2)]


def test_rules_exclude_failed_and_rejected_designs():
    search = create_search([*FEASIBLE, (70, "red", math.nan), (40, "red", lem.Outcome.rejected())])
    hypothesis = search.hypothesize(search.select())
    assert [str(rule) for rule in hypothesis.rules] == ["[x = 45..60]"]
    assert hypothesis.flexibility == 0.05


def test_nothing_is_added_without_infeasible_designs():
    assert list_added_negatives(create_search(FEASIBLE)) == []


def test_nearest_subset_counts_label_mismatch_as_distance():
    failures = [(x, "red", math.nan) for x in (1, 45, 58, 99)]
    assert list_added_negatives(create_search([*FEASIBLE, *failures, (51, "green", math.nan)], size=2)) == [45, 58]


def test_random_subset_is_resampled_each_step():
    search = create_search([*FEASIBLE, *((x, "blue", math.nan) for x in range(100))], size=10, subset="random")
    subsets = [list_added_negatives(search) for _ in range(20)]
    assert {len(set(subset)) for subset in subsets} == {10}
    assert len(set().union(*subsets)) > 50


def test_nearest_subset_includes_recent_failures():
    distant_failures = [(x / 100, "red", math.nan) for x in range(300)]
    assert list_added_negatives(
        create_search([*FEASIBLE, *distant_failures, (52, "red", math.nan), (49, "red", math.nan)], size=2)
    ) == [49, 52]


def test_population_members_are_not_added():
    assert list_added_negatives(create_search([(x, "red", (0, [x])) for x in range(1, 61)])) == list(range(51, 61))


@pytest.mark.parametrize("subset", ["nearest", "random"])
def test_run_recovers_from_infeasible_start(subset):
    problem = lem.Problem(SPACE, lambda design: design["x"], feasible=lambda design: 60 < design["x"] < 63)
    result = lem.optimize(
        problem,
        budget=40,
        seed=1,
        plugins="aq,backtracking,contrast-set",
        options={"contrast-set": {"subset": subset, "size": 20}},
        initial=[{"x": 5, "colour": "red"}],
    )
    assert len(result.evaluations) == 40
    assert all(60 < evaluation.design["x"] < 63 for evaluation in result.evaluations)
