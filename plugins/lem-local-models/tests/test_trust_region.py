import itertools
import math

import numpy as np
import pytest
from lem_local_models.coordinates import LocalCoordinates
from lem_local_models.trust_region.steps import TrustRegionStep, compute_geometry_step
from lem_local_models.trust_region.subproblem import Subproblem
from lem_local_models.trust_region.surrogate import LocalSurrogate
from lem_local_models.trust_region.transforms import OutputTransforms
from scipy.optimize import minimize

import lem_framework as lem

PLUGINS = "dci-features,trust-region,recent-gain"
CUBE = {name: lem.Real(-2, 3) for name in "xyz"}


def evaluate_ball(design):
    x = np.array([design[name] for name in "xyz"])
    return 10 + x @ [1, 2, 3], [x @ x - 1]


def create_coordinates(problem, designs):
    """Return coordinates around the first of the evaluated `designs`."""
    initial = [(design, problem.objective(design)) for design in designs]
    return LocalCoordinates(lem.Optimizer(problem, seed=1, initial=initial, plugins=PLUGINS).search, 0)


def compute_step_design(problem, axes):
    """Return the end point of a step from the first node of the grid that `axes` span."""
    designs = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    local = create_coordinates(problem, designs)
    step = TrustRegionStep(local, LocalSurrogate(local, np.arange(len(designs))), 0.5, continuous_only=False)
    return problem.space.decode(local.to_proposal(step.offset)[0])


@pytest.mark.parametrize("seed", range(4))
def test_subproblem_matches_slsqp_without_scaling_or_slack(seed):
    rng, bound = np.random.default_rng(seed), np.full(4, 0.3)
    intercepts, gradients, factors = np.array([5, -0.05, -0.1]), rng.normal(size=(3, 4)), rng.normal(size=(3, 4, 4))
    hessians = factors @ factors.transpose(0, 2, 1) + np.eye(4)

    def evaluate_models(x):
        return intercepts + gradients @ x + hessians @ x @ x / 2

    constraints = {"type": "ineq", "fun": lambda x: np.append(-evaluate_models(x)[1:], 0.45**2 - x @ x)}
    settings = {"bounds": [(-0.3, 0.3)] * 4, "constraints": constraints, "method": "SLSQP", "tol": 1e-12}
    reference = minimize(lambda x: evaluate_models(x)[0], np.zeros(4), **settings)
    step = Subproblem(intercepts, gradients, hessians, 0.3).solve(np.zeros(4), -bound, bound)
    assert step == pytest.approx(reference.x, abs=1e-3)


def test_subproblem_step_on_plane_follows_gradient_to_surface_of_ball():
    gradient, bound = np.linspace(1, 2, 9), np.full(9, 0.2)
    step = Subproblem(np.zeros(1), gradient[None], np.zeros((1, 9, 9)), 0.2).solve(np.zeros(9), -bound, bound)
    assert step == pytest.approx(-0.3 * gradient / np.linalg.norm(gradient), abs=1e-4)


@pytest.mark.parametrize(("intercept", "expected_step", "expected_penalty"), [(-1, -0.5, 2), (4, 1, 1000)])
def test_subproblem_penalty_is_twice_multiplier_or_maximal_if_infeasible(intercept, expected_step, expected_penalty):
    problem, bound = Subproblem(np.array([0, intercept]), np.array([[3.0], [-2]]), np.zeros((2, 1, 1)), 1), np.ones(1)
    step = problem.solve(np.zeros(1), -bound, bound)
    assert step == pytest.approx(expected_step, abs=1e-6)
    assert problem.compute_penalty_parameter(step, -bound, bound) == pytest.approx(expected_penalty)


@pytest.mark.parametrize("maximize", [False, True])
def test_step_reaches_optimum_on_quadratic_constraint(maximize):
    design = compute_step_design(
        lem.Problem(CUBE, evaluate_ball, maximize=maximize), dict.fromkeys("xyz", (0, 0.5, -0.5))
    )
    expected = np.array([1, 2, 3]) / math.sqrt(14) * (1 if maximize else -1)
    assert list(design.values()) == pytest.approx(expected, abs=0.01)


def test_step_rounds_to_feasible_side():
    space = {"wall": lem.Real(0.25, 5, step=0.25), "radius": lem.Real(1, 50)}
    problem = lem.Problem(
        space, lambda d: (9 * d["wall"] + d["radius"], [d["radius"] / 10 - d["wall"], 11 - d["radius"]])
    )
    design = compute_step_design(problem, {"wall": (2, 1.5, 2.5), "radius": (14, 12, 16)})
    assert design == {"wall": 1.25, "radius": pytest.approx(11, abs=0.01)}


def test_geometry_step_is_orthogonal_to_coplanar_samples():
    local = create_coordinates(lem.Problem(CUBE, evaluate_ball), [dict.fromkeys("xyz", 0.5)])
    offset, poisedness = compute_geometry_step(local, np.array([[0.1, 0, 0], [0.1, 0.1, 0]]), np.zeros(3), 0.2)
    assert [*np.abs(offset), poisedness] == pytest.approx([0, 0, 0.2, 0], abs=1e-7)


def test_action_continues_while_its_designs_are_pending():
    designs = [dict(zip("xyz", values, strict=True)) for values in itertools.product([-0.1, 0.5], repeat=3)]
    initial = [(design, evaluate_ball(design)) for design in designs]
    optimizer = lem.Optimizer(lem.Problem(CUBE), seed=1, plugins=PLUGINS, initial=initial)
    for _ in range(8):
        optimizer.ask()
    assert [trial.action for trial in optimizer.search.proposals.values()].count("trust-region") > 1


@pytest.mark.parametrize(
    "objective",
    [
        lambda d: (1.0, [0.0]),
        lambda d: (d["x"], [1.0, -math.inf]),
        lambda d: (1e300 * math.tanh(d["x"]), [1e-300 * d["y"], 1e300 if d["z"] > 1 else -1.0]),
        lambda d: (round(d["x"]), [round(d["y"])]),
    ],
    ids=["constant", "never feasible", "extreme", "piecewise constant"],
)
def test_action_proposes_valid_distinct_designs_for_non_quadratic_outputs(objective):
    history = lem.optimize(lem.Problem(CUBE, objective), 30, seed=1, plugins=PLUGINS).history
    proposed = history.points[np.array(history.actions) == "trust-region"]
    assert len(np.unique(proposed, axis=0)) == len(proposed) > 3
    assert ((proposed >= -2) & (proposed <= 3)).all()


@pytest.mark.parametrize(("dimension", "constraints"), [(200, [-1.0]), (3, [])])
def test_action_is_inactive_with_many_variables_or_no_constraint(dimension, constraints):
    space = {f"x{index}": lem.Real(0, 1) for index in range(dimension)}
    problem = lem.Problem(space, lambda design: (sum(design.values()), constraints))
    assert "trust-region" not in lem.optimize(problem, 20, seed=1, plugins=PLUGINS).history.actions


def test_step_solves_power_laws_exactly():
    def evaluate_beam(design):
        width, height = design["width"], design["height"]
        return width * height, [8 / (width * height**2) - 1, height - 8 * width]

    problem = lem.Problem({"width": lem.Real(0.1, 6), "height": lem.Real(0.1, 6)}, evaluate_beam)
    design = compute_step_design(problem, {"width": [2, 1, 3], "height": [3, 2, 5]})
    assert design == pytest.approx({"width": 0.5, "height": 4}, rel=1e-3)


def test_logarithmic_offsets_match_a_declared_log_scale():
    def create_offsets(*, log):
        problem = lem.Problem({"x": lem.Real(0.01, 100, log=log), "y": lem.Real(-1, 1)}, lambda design: 0.0)
        search = create_coordinates(problem, [{"x": 2, "y": 0}]).search
        local, points = LocalCoordinates(search, 0, is_logarithmic=True), np.array([[0.05, 0.5], [100, -1]])
        assert local.to_points(local.to_offsets(points)) == pytest.approx(points)
        return local.to_offsets(points)

    assert create_offsets(log=False) == pytest.approx(create_offsets(log=True))


def test_asinh_scale_stays_positive_for_an_active_constraint():
    outputs = np.array([[0.0], [0], [0], [0], [-8], [4], [6]])
    transformed = OutputTransforms(outputs, 0.0, 2, np.eye(7, 2)).apply(outputs)[1]
    assert transformed[-1, 0] > 1
