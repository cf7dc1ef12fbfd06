import math

import numpy as np
import pytest
from lem_pareto.acquisition import estimate_front_bounds

import lem_framework as lem

PLUGINS = "aq,backtracking,pareto"
OBJECTIVES = {"outputs": ["mass", "stiffness"], "minimize": "mass", "maximize": "stiffness"}
SQUARE = {"x": lem.Real(0, 1), "y": lem.Real(0, 1)}


def simulate(design, scale=1):
    """The front is `y == 0`."""
    return {"mass": scale * (1 + design["x"] + design["y"]), "stiffness": (1 + design["x"] - design["y"]) / scale}


def create_optimizer(positions, scale=1, **arguments):
    designs = [{"x": x, "y": y} for x in positions for y in (0, 0.5, 1)]
    initial = [(design, simulate(design, scale)) for design in designs]
    return lem.Optimizer(lem.Problem(SQUARE, **OBJECTIVES, **arguments), seed=1, initial=initial, plugins=PLUGINS)


@pytest.mark.parametrize("scale", [1, 1e-40, 1e40])
def test_gap_is_filled_at_any_scale(scale):
    design = create_optimizer([0, 0.1, 0.2, 0.8, 0.9, 1], scale).ask()
    assert design == pytest.approx({"x": 0.5, "y": 0}, abs=0.15)


def test_end_is_extended():
    assert create_optimizer(np.linspace(0, 0.3, 7)).ask()["x"] > 0.4


def test_constraint_on_objective_focuses_search():
    optimizer = create_optimizer([0, 0.1, 0.3, 0.35, 0.95, 1], constraints=["mass <= 1.35"])
    assert optimizer.ask()["x"] < 0.35


def test_batch_covers_both_gaps():
    positions = sorted(design["x"] for design in create_optimizer([0, 0.45, 0.5, 0.55, 1]).ask_batch(2))
    assert positions == pytest.approx([0.225, 0.775], abs=0.15)


def test_fixed_variable_is_held_by_screened_design():
    optimizer = create_optimizer([0, 0.3, 0.6, 1])
    design = optimizer.ask(fixed={"x": 0.8})
    optimizer.tell(design, simulate(design))
    assert design == {"x": 0.8, "y": pytest.approx(0, abs=0.05)}
    assert optimizer.result().evaluations[-1].action == "learn"


def test_large_front_is_refined_at_its_ends_or_gaps():
    optimizer = create_optimizer(np.linspace(0, 1, 130))
    assert optimizer.ask()["y"] < 0.01


def test_one_objective_is_unaffected():
    problem = lem.Problem(SQUARE, lambda design: simulate(design)["mass"])
    with_plugin, without_plugin = (lem.optimize(problem, 10, seed=1, plugins=names) for names in (["pareto"], []))
    assert with_plugin.evaluations == without_plugin.evaluations


def test_mixed_constrained_run_resumes_identically(tmp_path):
    def simulate_beam(design):
        if design["ribs"] == 3:
            return math.nan
        mass = design["depth"] * design["ribs"] + design.get("coating", 0)
        return {"mass": mass, "stiffness": design["depth"] ** 3, "stress": np.arange(12) / mass}

    space = {
        "depth": lem.Real(1, 10),
        "ribs": lem.Integer(1, 6),
        "wood": lem.Nominal(["oak", "ash"]),
        "coating": lem.Real(0.1, 1, log=True, when="wood == ash"),
    }
    problem = lem.Problem(
        space,
        simulate_beam,
        **OBJECTIVES | {"outputs": ["mass", "stiffness", "stress"]},
        constraints=["depth + ribs <= 12", "stress <= 8", lem.Soft("depth <= 8", weight=1)],
        feasible=lambda design: design["depth"] > 1.2,
    )
    journal = tmp_path / "run.db"
    settings = {"seed": 1, "plugins": PLUGINS, "options": {"core": {"generation": 2}, "pareto": {"rounds": 2}}}
    lem.optimize(problem, 10, journal=journal, **settings)
    resumed, expected = lem.optimize(problem, 14, journal=journal, resume=True), lem.optimize(problem, 14, **settings)
    assert [e.design for e in resumed.evaluations] == [e.design for e in expected.evaluations]
    assert resumed.evaluations[-1].action == "learn"


@pytest.mark.parametrize(
    "function",
    [lambda x: [1, 1], lambda x: [x[0], 0], lambda x: [1e308 * (2 * x[0] - 1), -1e-308 * x[1]], lambda x: (x, [1])],
    ids=["constant", "one constant", "extreme", "infeasible"],
)
def test_degenerate_objectives_are_screened(function):
    result = lem.minimize(function, [(0, 1)] * 2, objective_count=2, budget=8, seed=1, plugins=PLUGINS)
    assert result.evaluations[-1].action == "learn"


def test_nadir_ignores_negligible_gain_at_large_loss():
    ideal, nadir = estimate_front_bounds(np.array([[0, 1e6], [1e-9, 1], [0.5, 0.5], [1, 0]]))
    assert (ideal.tolist(), nadir[0]) == ([0, 0], 1)
    assert nadir[1] <= 1


@pytest.mark.parametrize("design_count", [40, 170])
def test_noisy_front_has_estimated_values(design_count):
    optimizer = lem.Optimizer(lem.Problem(SQUARE, **OBJECTIVES), plugins=PLUGINS)
    rng = np.random.default_rng(0)
    for x, y in np.repeat(rng.random((design_count, 2)), 2, axis=0):
        outputs = simulate(design := {"x": x, "y": y})
        optimizer.tell(design, outputs | {"stiffness": outputs["stiffness"] + 0.2 * rng.standard_normal()})
    front = optimizer.result().pareto_front
    errors = np.array([np.subtract(e.values, list(simulate(e.design).values())) for e in front])
    assert not errors[:, 0].any()
    assert np.sqrt(np.mean(errors[:, 1] ** 2)) < 0.12  # The mean of two readings has a standard error of 0.14.
    assert (np.diff([e.values for e in front], axis=0) > 0).all()
    assert optimizer.ask() not in [e.design for e in front]
