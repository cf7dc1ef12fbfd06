import subprocess
import sys
import threading

import numpy as np
import pytest
import scipy.optimize

import lem_framework as lem


def compute_bowl(x):
    return (x[0] - 0.3) ** 2 + 5 * (x[1] - x[0]) ** 2


def run_search(budget, constraints=(), **options):
    return lem.minimize(
        lambda x: compute_bowl(x) + x[2],
        [(-2, 2), (-2, 2), (0, 1)],
        integer=[2],
        constraints=constraints,
        budget=budget,
        seed=1,
        plugins="local-search,recent-gain",
        options={"local-search": options},
    )


def collect_proposals(count, **options):
    """Return the first `count` vectors that local search proposes from (0.75, 0.5), and the optimizer."""
    problem = lem.Problem({"x": lem.Real(0, 1), "y": lem.Real(0, 1)})
    optimizer = lem.Optimizer(problem, seed=1, plugins="local-search", options={"local-search": options})
    optimizer.tell({"x": 0.75, "y": 0.5}, compute_bowl([0.75, 0.5]))
    history = optimizer.search.history
    for _ in range(20 * count):
        design = optimizer.ask()
        vector = list(design.values())
        is_local = next(iter(optimizer.search.proposals.values())).action == "local-search"
        optimizer.tell(design, compute_bowl(vector) + 100 * (not is_local))
        if history.actions.count("local-search") == count:
            break
    return history.points[np.array(history.actions) == "local-search"], optimizer


@pytest.mark.parametrize("method", ["COBYLA", "COBYQA", "L-BFGS-B", "Nelder-Mead", "Powell", "SLSQP", "TNC"])
def test_proposals_match_direct_scipy_call(method):
    visited = {(0.75, 0.5): None}

    def record_call(vector):
        vector = vector.clip(0, 1)  # COBYLA may step outside the bounds.
        visited[tuple(vector)] = None
        return compute_bowl(vector)

    scipy.optimize.minimize(record_call, [0.75, 0.5], method=method, bounds=[(0, 1)] * 2, tol=1e-12)
    threads_before = set(threading.enumerate())
    proposals, _live_optimizer = collect_proposals(7, method=method)
    assert proposals == pytest.approx(np.array(list(visited)[1:8]), abs=1e-6)
    assert set(threading.enumerate()) <= threads_before


def test_cobyqa_lock_is_not_held_between_designs():
    """Run in a subprocess, since a deadlock would block every later COBYQA call of the test session."""
    script = """
import lem_framework as lem, scipy.optimize

def run_cobyqa(function, start, bounds):
    return scipy.optimize.minimize(function, start, method="COBYQA", bounds=bounds, options={"maxfev": 5})

def objective(design):
    return run_cobyqa(lambda x: (x[0] - design["x"]) ** 2, [0.5], [(0, 1)]).fun + (design["x"] - 0.3) ** 2

problem = lem.Problem({"x": lem.Real(0, 1)}, objective)
settings = [
    {"seed": 1, "plugins": "local-search", "options": {"local-search": options}}
    for options in ({"method": "COBYQA"}, {"operator": run_cobyqa})
]
optimizers = [lem.Optimizer(problem, **keywords) for keywords in settings]
for optimizer in optimizers * 15:
    optimizer.tell(design := optimizer.ask(), objective(design))
results = [lem.optimize(problem, 15, journal=False, **keywords) for keywords in settings]
results += [optimizer.result() for optimizer in optimizers]
assert all("local-search" in result.history.actions for result in results)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_nondeterministic_operator_restarts_from_best_vector():
    step_sizes = iter(np.linspace(0.01, 0.02, 1000))

    def step_left(function, start, bounds):
        function(start - [next(step_sizes), 0])
        function(start)

    proposals, _ = collect_proposals(12, operator=step_left)
    assert proposals[-1, 0] < 0.7


def test_operator_respects_budget_and_constraints():
    def sample_forever(function, start, bounds):
        rng = np.random.default_rng(0)
        while True:
            function(rng.random(len(bounds)))

    result = run_search(60, ["x0 + x1 <= -1"], operator=sample_forever)
    assert len(result.evaluations) == 60
    assert "local-search" in result.history.actions
    assert all(evaluation.design["x0"] + evaluation.design["x1"] <= -1 for evaluation in result.evaluations)


def test_operator_exception_propagates():
    with pytest.raises(Exception, match="division by zero"):
        run_search(150, operator=lambda function, start, bounds: 1 / 0)


def test_unresolvable_operator_is_named_in_error():
    with pytest.raises(lem.LemError, match="math:nothing"):
        run_search(150, operator="math:nothing")
