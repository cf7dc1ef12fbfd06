import itertools
import math

import numpy as np
import pytest
from lem_local_models.borders.acquisition import ConstrainedAcquisition
from lem_local_models.borders.learner import BoundaryLearner
from lem_local_models.borders.local_search import BoundarySearch, Move
from lem_local_models.borders.polytope import Polytope
from lem_local_models.coordinates import LocalCoordinates
from scipy.optimize import LinearConstraint, approx_fprime, minimize

import lem_framework as lem

PLUGINS = "borders,recent-gain"
CUBE = {name: lem.Real(0, 4) for name in "xyz"}
BOX = Polytope(np.full(2, -0.4), np.full(2, 0.4), np.empty(0), np.empty((0, 2)))


@pytest.mark.parametrize("seed", range(4))
def test_quadratic_program_matches_slsqp(seed):
    rng = np.random.default_rng(seed)
    factor, gradient, normals = rng.normal(size=(4, 4)), 5 * rng.normal(size=4), rng.normal(size=(5, 4))
    hessian, values, start = factor @ factor.T + np.eye(4), -rng.uniform(0.1, 0.5, 5), rng.uniform(-0.2, 0.2, 4)
    reference = minimize(
        lambda x: gradient @ (x - start) + (x - start) @ hessian @ (x - start) / 2,
        np.zeros(4),
        bounds=[(-0.5, 0.5)] * 4,
        constraints=LinearConstraint(normals, ub=-values),
        method="SLSQP",
        tol=1e-12,
    )
    polytope = Polytope(np.full(4, -0.5), np.full(4, 0.5), values[:2], normals[:2])
    cuts = values[2:] + normals[2:] @ start, normals[2:]
    step, multipliers = polytope.solve_quadratic_program(start, gradient, hessian, cuts)
    assert start + step == pytest.approx(reference.x, abs=1e-4)
    assert multipliers == pytest.approx(reference.multipliers[2:], abs=1e-2)


def test_infeasible_quadratic_program_gives_zero_step():
    step, multipliers = BOX.solve_quadratic_program(np.zeros(2), np.ones(2), np.eye(2), (np.ones(1), np.ones((1, 2))))
    assert [*step, *multipliers] == [0, 0, 0]


@pytest.fixture
def boundaries():
    """A model of the feasible region x <= 0.12, y <= 0.22, in offsets from the center of the unit square."""
    points = [(0, 0), *itertools.product(np.linspace(-0.45, 0.45, 10), repeat=2)]
    initial = [({"x": x, "y": y}, 1.0 if x <= 0.12 and y <= 0.22 else math.nan) for x, y in points]
    problem = lem.Problem(dict.fromkeys("xy", lem.Real(-0.5, 0.5)))
    local, learner = LocalCoordinates(lem.Optimizer(problem, seed=1, initial=initial).search, 0), BoundaryLearner(2)
    learner.capacity = len(points)
    for update in range(40):
        learner.update_model(local, np.arange(0 if update else len(points)))
    return learner.model


def test_learner_finds_both_boundaries_of_corner(boundaries):
    probabilities = np.exp(boundaries.predict_log_feasibility(np.array([[0, 0.1], [0.25, -0.2], [-0.2, 0.35]])))
    assert len(boundaries) == 2
    assert probabilities == pytest.approx([1, 0, 0], abs=0.05)


def test_acquisition_gradient_matches_finite_differences(boundaries):
    boundaries.interaction_scale *= 0
    acquisition = ConstrainedAcquisition(-np.ones(2), np.array([[1, 0.5], [0.5, -1]]), boundaries, 2, 0.01)

    def compute_loss(offset):
        return (
            -2 * np.log(acquisition.predict_gain(offset) + 0.01) - boundaries.predict_log_feasibility(offset[None])[0]
        )

    offset = np.array([0.1, 0.2])
    gradient, hessian = acquisition._compute_derivatives(offset, BOX)
    assert gradient == pytest.approx(approx_fprime(offset, compute_loss), rel=1e-3, abs=1e-3)
    assert np.linalg.eigvalsh(hessian).min() > 0


def test_exploitation_is_likely_feasible_and_exploration_has_even_odds(boundaries):
    acquisition = ConstrainedAcquisition(-np.ones(2), np.zeros((2, 2)), boundaries, 1, 0.01)
    exploitation = acquisition.maximize(np.zeros((1, 2)), BOX)
    exploration = acquisition.find_boundary_point(np.array([0.2, 0.3]), exploitation, BOX, np.random.default_rng(0))
    probabilities = np.exp(boundaries.predict_log_feasibility(np.array([exploitation, exploration])))
    assert exploitation == pytest.approx([0.12, 0.22], abs=0.1)
    assert probabilities[0] > 0.7
    assert probabilities[1] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("pending_count", [1, 8])
@pytest.mark.parametrize(
    "objective",
    [
        lambda d: 1.0 if d["x"] < 2 else math.nan,
        lambda d: 1e300 * math.tanh(d["y"] - 2) if d["x"] < 2 else math.nan,
        lambda d: -d["x"] if math.sin(1e6 * sum(d.values())) > 0 else math.nan,
    ],
    ids=["constant", "extreme", "pseudorandom failures"],
)
def test_action_proposes_valid_distinct_designs_when_models_do_not_fit(objective, pending_count):
    designs = [dict(zip("xyz", point, strict=True)) for point in itertools.product([1.0, 3.0], [0.7, 3.0], [1.5, 2.6])]
    initial = [(design, objective(design)) for design in designs]
    optimizer = lem.Optimizer(lem.Problem(CUBE), seed=1, initial=initial, plugins=PLUGINS)
    for _ in range(48 // pending_count):
        for design in [optimizer.ask() for _ in range(pending_count)]:
            optimizer.tell(design, objective(design))
    history = optimizer.search.history
    proposed = history.points[np.array(history.actions) == "borders"]
    assert len(np.unique(proposed, axis=0)) == len(proposed) > 0
    assert ((proposed >= 0) & (proposed <= 4)).all()


def test_search_with_move_accepts_worse_start_and_holds_moved_variable():
    space = {"wall": lem.Integer(1, 9), "x": lem.Real(0, 1)}
    optimizer = lem.Optimizer(lem.Problem(space), seed=1, initial=[({"wall": 5, "x": 0.5}, 5.5)], plugins=PLUGINS)
    search, boundaries = optimizer.search, BoundaryLearner(2).model
    boundary_search = BoundarySearch(search, 0, Move(column=0, direction=1))
    for _ in range(5):
        local = LocalCoordinates(search, boundary_search.center)
        point = boundary_search.propose_point(local, boundaries, np.arange(len(search.history)))[0]
        assert point[0] == 6
        if search.is_new(point[None])[0]:
            optimizer.tell(search.space.decode(point), point.sum())
        boundary_search.process_outcomes(search)
        assert search.history.points[boundary_search.center, 0] == 6


def test_action_is_inactive_without_failures():
    result = lem.optimize(lem.Problem(CUBE, lambda design: design["x"]), 20, seed=1, plugins=PLUGINS)
    assert "borders" not in result.history.actions
