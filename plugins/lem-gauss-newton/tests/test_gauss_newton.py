import numpy as np
import pytest
from scipy.optimize import lsq_linear

import lem_framework as lem
from lem_framework.plugin_manager.presets import PRESETS

MATRIX = np.array([[2.0, 1.0, 0.0], [0.0, 1.0, 1.0], [1.0, 0.0, 3.0], [1.0, 1.0, 1.0]])
BOUNDS = [(0, 1)] * 3


def run_fit(function, bounds=BOUNDS, budget=25, **settings):
    return lem.least_squares(function, bounds, budget=budget, seed=1, plugins="gauss-newton,recent-gain", **settings)


def test_linear_fit_with_active_bound_matches_scipy():
    observed = np.array([4.0, 1.0, 2.0, 1.0])
    result = run_fit(lambda x: MATRIX @ x - observed)
    assert result.fun == pytest.approx(2 * lsq_linear(MATRIX, observed, bounds=(0, 1)).cost, rel=1e-4)
    assert result.active_bounds["x0"] == "upper"


@pytest.mark.parametrize("is_declared", [True, False])
def test_solution_is_the_projection_onto_the_constraint(is_declared):
    if is_declared:
        result = run_fit(lambda x: x - 0.8, constraints=["x0 + x1 + x2 <= 1.2"])
    else:
        result = run_fit(lambda x: (x - 0.8, [x.sum() - 1.2]))
    assert result.x == pytest.approx([0.4] * 3, abs=1e-2)


def test_integer_is_rounded_and_reals_are_reoptimized():
    result = run_fit(lambda x: [x[0] - 3.3, 10 * x[1] - x[0]], [(0, 9), (0, 1)], integer=[0])
    assert result.x == pytest.approx([3, 0.3], abs=1e-3)


def test_inactive_without_residuals():
    def list_designs(plugins):
        result = lem.minimize(lambda x: x @ x, BOUNDS, budget=12, seed=1, plugins=plugins)
        return [evaluation.design for evaluation in result.evaluations]

    names = [name for name in PRESETS["default"] if name != "core"]
    assert list_designs(names) == list_designs([name for name in names if name != "gauss-newton"])


@pytest.mark.parametrize(
    "transform",
    [
        lambda residuals, rng: residuals + 0.1 * rng.standard_normal(3),
        lambda residuals, rng: residuals[: rng.integers(2, 4)],
        lambda residuals, rng: residuals * (np.nan if rng.random() < 0.3 else 1),
        lambda residuals, rng: residuals * 10.0 ** rng.integers(-150, 150),
        lambda residuals, rng: residuals * 0,
    ],
    ids=["noise", "varying-length", "failures", "extreme-scales", "constant"],
)
def test_proposes_distinct_designs_in_a_mixed_space_with_pending_trials(transform):
    space = {
        "rate": lem.Real(0.01, 100, log=True),
        "order": lem.Integer(1, 4),
        "kind": lem.Nominal(["plain", "shifted"]),
        "shift": lem.Real(0, 1, when="kind == 'shifted'"),
    }
    problem = lem.Problem(space, outputs=["error"], minimize="sum_of_squares(error)", constraints=["rate <= 9 * order"])
    optimizer, rng = lem.Optimizer(problem, seed=1, plugins="gauss-newton,recent-gain"), np.random.default_rng(0)
    for _ in range(8):
        for design in [optimizer.ask() for _ in range(3)]:
            residuals = np.array([np.log(design["rate"]), design["order"] - 2.2, design.get("shift", 0) - 0.5])
            optimizer.tell(design, transform(residuals, rng))
    assert "gauss-newton" in optimizer.search.history.actions
    assert len({point.tobytes() for point in optimizer.search.history.points}) == 24
