import numpy as np
import pytest
from lem_local_models.coordinates import LocalCoordinates

import lem_framework as lem

SPACE = {
    "x": lem.Real(0, 4),
    "rate": lem.Real(1, 100, log=True),
    "wall": lem.Real(0, 2, step=0.25),
    "coat": lem.Nominal(["a", "b"]),
    "depth": lem.Real(0, 1, when="coat == 'a'"),
}
CENTER = {"x": 1.0, "rate": 10.0, "wall": 1.0, "coat": "b"}


@pytest.fixture
def local():
    designs = [CENTER, CENTER | {"x": 2.0}, CENTER | {"coat": "a", "depth": 0.5}, CENTER | {"x": 1.1}]
    problem = lem.Problem(SPACE, constraints=["x**2 + rate <= 20"])
    return LocalCoordinates(lem.Optimizer(problem, seed=1, initial=[(design, 1.0) for design in designs]).search, 0)


def test_points_keep_labels_and_round_to_steps_and_bounds(local):
    point = local.to_points(np.array([[0.75 - 1e-13, 0, 0.1]]))[0]
    assert local.search.space.decode(point) == CENTER | {"x": 4.0, "wall": 1.25}


def test_neighbors_share_labels_and_are_sorted_by_distance(local):
    assert local.select_neighbors(local.get_recent_rows(10)).tolist() == [0, 3, 1]


def test_neighbors_include_distant_rows_that_vary_a_stepped_variable():
    designs = [CENTER | {"x": x} for x in np.linspace(1, 1.1, 40)] + [CENTER | {"x": 3.0}, CENTER | {"wall": 2.0}]
    search = lem.Optimizer(lem.Problem(SPACE), seed=1, initial=[(design, 1.0) for design in designs]).search
    neighbors = LocalCoordinates(search, 0).select_neighbors(np.arange(42))
    assert neighbors[neighbors >= 39].tolist() == [41]


def test_linearized_constraint_matches_analytic_gradient(local):
    values, jacobian = local.linearize_constraints()
    assert jacobian[0] / -values[0] == pytest.approx(np.array([2 * 4, 10 * np.log(100), 0]) / 9, rel=1e-4)
