import numpy as np
import pytest
from lem_quasi_newton.descent import Descent
from lem_quasi_newton.lbfgs import InverseHessian

import lem_framework as lem


def run_descent(objective, step_count):
    """Return the history of at most `step_count` iterations from (0.6, 0.6, 0.6), and the descent's last point."""
    problem, start = lem.Problem({name: lem.Real(0.1, 0.7) for name in "xyz"}), np.full(3, 0.6)
    optimizer = lem.Optimizer(problem, seed=1, plugins=[], initial=[(problem.space.decode(start), objective(start))])
    history, descent = optimizer.search.history, Descent(optimizer.search, 0)
    for _ in range(step_count):
        iteration, rows = descent.take_step(), None
        try:
            while True:
                points = iteration.send(rows)
                for point in points:
                    if history.find(point) is None:
                        optimizer.tell(problem.space.decode(point), objective(point))
                rows = np.array([history.find(point) for point in points])
        except StopIteration as stop:
            if not stop.value:
                break
    return history, history.points[descent.row]


def test_two_loop_recursion_matches_dense_bfgs_update():
    rng = np.random.default_rng(0)
    steps, gradient, inverse_hessian = rng.normal(size=(4, 6)), rng.normal(size=6), InverseHessian()
    changes = steps * np.arange(1, 7)
    expected = np.eye(6) * (steps[-1] @ changes[-1]) / (changes[-1] @ changes[-1])
    for step, change in zip(steps, changes, strict=True):
        inverse_hessian.add_pair(step, change)
        inverse_hessian.add_pair(step, -change)  # Violates the curvature condition.
        projection = np.eye(6) - np.outer(step, change) / (step @ change)
        expected = projection @ expected @ projection.T + np.outer(step, step) / (step @ change)
    assert inverse_hessian.compute_direction(gradient) == pytest.approx(-expected @ gradient)


def test_optimum_on_bounds_is_reached_exactly():
    _, point = run_descent(lambda x: x[0] - x[1] + (x[2] - 0.3) ** 2, 20)
    assert point[:2].tolist() == [0.1, 0.7]
    assert point[2] == pytest.approx(0.3, abs=1e-4)


def test_difference_step_exceeds_rounding_of_values():
    _, point = run_descent(lambda x: round(np.sum((x - 0.3) ** 2), 7), 20)
    assert point == pytest.approx(0.3, abs=0.01)


def test_descent_stops_on_plateau_without_estimating_gradient():
    history, _ = run_descent(lambda x: 1.0, 20)
    assert len(history) == 1 + 2 * 4  # Two points for each candidate difference step.


@pytest.mark.parametrize(("constraints", "budget", "expected"), [([], 100, True), ([], 60, False), ([-1], 100, False)])
def test_action_requires_large_budget_and_no_graded_constraint(constraints, budget, expected):
    problem = lem.Problem({name: lem.Real(0, 1) for name in "xyz"}, lambda d: (sum(d.values()) ** 2, constraints))
    actions = lem.optimize(problem, budget, seed=1, plugins="quasi-newton,recent-gain").history.actions
    assert ("quasi-newton" in actions) == expected
