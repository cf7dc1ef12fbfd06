"""Designs are round numbers first, and gain digits when the search stagnates."""

import numpy as np
import pytest

import lem_framework as lem

PLUGINS = "aq,backtracking,discretization"


def create_optimizer(space, count=40, constraints=(), plugins=PLUGINS):
    optimizer = lem.Optimizer(lem.Problem(space, constraints=constraints), seed=1, plugins=plugins)
    search = optimizer.search
    for point in search.region.sample(count, search.rng):
        optimizer.tell(search.space.decode(point), abs(search.space.to_unit(point)[0] - 0.43))
    return optimizer


def get_cuts(optimizer):
    representation = optimizer.search.adjust(optimizer.search.select())
    return {str(attribute): cuts for attribute, cuts in representation.cuts.items()}


def generate_candidates(optimizer):
    search = optimizer.search
    groups = search.select()
    hypothesis = search.hypothesize(groups)
    points = search.instantiate(hypothesis, search.history.points[groups.high], 200)
    assert hypothesis.holds(points).all()
    return points


def test_cuts_are_midpoints_of_anchors():
    cuts = get_cuts(create_optimizer({"x": lem.Real(0, 1), "y": lem.Real(-5.12, 5.12)}))
    assert cuts["x"].tolist() == [0.05, 0.15, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85, 0.95]
    assert cuts["y"].tolist() == np.arange(-4.5, 5).tolist()


def test_labels_and_short_ranges_are_not_discretized():
    space = {"n": lem.Integer(0, 5000), "ribs": lem.Integer(1, 8), "grade": lem.Ordinal(range(50)), "p": lem.Real(1, 1)}
    assert list(get_cuts(create_optimizer(space))) == ["n"]


@pytest.mark.parametrize(
    ("domain", "anchors"),
    [
        (lem.Real(0, 1), {0.3, 0.4, 0.5}),
        (lem.Real(1e-12, 2e-12), {1.3e-12, 1.4e-12, 1.5e-12}),
        (lem.Real(1e9, 1e9 + 1), {1000000000.3, 1000000000.4, 1000000000.5}),
        (lem.Real(1e-8, 1, log=True), {1e-5, 2e-5, 3e-5}),
        (lem.Integer(0, 10_000), {3000, 4000, 5000}),
    ],
)
def test_candidates_are_rounded_to_anchors(domain, anchors):
    values = set(generate_candidates(create_optimizer({"x": domain}))[:, 0].tolist())
    assert anchors & values
    assert len(values) < 50


def test_initial_step_follows_population_range():
    cuts = get_cuts(create_optimizer({"x": lem.Real(0, 1000)}, constraints=["x < 3"]))["x"]
    assert cuts[:3].tolist() == [0.5, 1.5, 2.5]


def test_rounding_preserves_constraints_and_missing_values():
    space = {"x": lem.Real(0, 1), "y": lem.Real(0, 1), "z": lem.Real(0, 1, when="y > 0.33")}
    x, y, z = generate_candidates(create_optimizer(space, constraints=["x + y <= 0.97"])).T
    assert (x + y <= 0.97).all()
    assert np.array_equal(np.isnan(z), y <= 0.33)
    assert np.mean(x == x.round(1)) > 0


def test_stagnation_refines_grid_and_restart_resets_it():
    optimizer = create_optimizer({"x": lem.Real(0, 100)}, count=49)
    optimizer.tell({"x": 43}, 0)
    coarse = get_cuts(optimizer)["x"]
    for x in np.linspace(90, 99, 400):
        assert np.array_equal(get_cuts(optimizer)["x"], coarse)
        optimizer.tell({"x": x}, 1)
    fine = get_cuts(optimizer)["x"]
    assert {42.5, 43.5, 85} <= set(fine)
    assert 84.5 not in fine

    optimizer.search.restart()
    for x in (10, 40, 80):
        optimizer.tell({"x": x}, x)
    assert np.array_equal(get_cuts(optimizer)["x"], coarse)
