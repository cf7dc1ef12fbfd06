import math

import numpy as np
import pytest
from lem_covariance.cma_run import CMARun
from lem_covariance.ruggedness import detect_ruggedness

import lem_framework as lem


@pytest.fixture
def optimizer():
    problem = lem.Problem({name: lem.Real(0, 1) for name in "xyz"})
    return lem.Optimizer(problem, seed=1, plugins=[], initial=[(dict.fromkeys("xyz", 0.5), 0.0)])


def run_steps(steps, optimizer, evaluate_batch):
    """Evaluate each batch that the generator `steps` yields, and return its result."""
    search, rows = optimizer.search, None
    try:
        while True:
            points = steps.send(rows)
            for point, value in zip(points, evaluate_batch(points), strict=True):
                optimizer.tell(search.space.decode(point), value)
            rows = np.array([search.history.find(point) for point in points])
    except StopIteration as stop:
        return stop.value


@pytest.mark.parametrize(
    ("evaluate_batch", "expected"),
    [
        (lambda points: 1e300 * points.prod(axis=1), False),
        (lambda points: points.prod(axis=1) + np.arange(len(points)) % 2, True),
        (lambda points: np.full(len(points), math.nan), False),
    ],
    ids=["cubic", "oscillating", "failing"],
)
def test_ruggedness_detection(optimizer, evaluate_batch, expected):
    steps = detect_ruggedness(lem.Slice(optimizer.search, 0, np.arange(3)), optimizer.search.rng)
    assert run_steps(steps, optimizer, evaluate_batch) == expected


def test_failed_designs_rank_last(optimizer):
    run = CMARun(optimizer.search, lem.Slice(optimizer.search, 0, np.arange(3)), 0)
    run_steps(run.run_generation(), optimizer, lambda p: np.where(p[:, 0] < np.median(p[:, 0]), math.nan, p[:, 0]))
    assert run._strategy.mean[0] > np.median(optimizer.search.history.points[1:, 0])


def test_population_grows_with_restarts(optimizer):
    subspace = lem.Slice(optimizer.search, 0, np.arange(3))
    sizes = [len(next(CMARun(optimizer.search, subspace, count).run_generation())) for count in (0, 1, 2, 10)]
    assert sizes == [14, 20, 28, 14]


@pytest.mark.parametrize(("budget", "expected"), [(80, False), (200, True)])
def test_action_requires_budget_for_adaptation(budget, expected):
    result = lem.minimize(lambda x: x @ x, [(-2, 2)] * 2, budget=budget, seed=1, plugins="covariance,recent-gain")
    assert ("covariance" in result.history.actions) == expected
