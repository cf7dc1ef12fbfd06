import itertools
import math

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import lem_framework as lem

SPACE = dict.fromkeys("xy", lem.Real(0, 10))
GRID = [{"x": x, "y": y} for x in (1.0, 3.0, 5.0, 7.0) for y in (1.0, 3.0, 5.0, 7.0)]


def compute_bowl(design):
    return 10 + (design["x"] - 3) ** 2 + (design["y"] - 3) ** 2


def add_noise(function, deviation):
    rng = np.random.default_rng(0)
    return lambda design: rng.normal(function(design), deviation)


def run(objective, budget, *, space=SPACE, target=None, **keywords):
    return lem.optimize(lem.Problem(space, objective, **keywords), budget, seed=1, target=target, journal=False)


def tell_readings(readings_by_label, **keywords):
    optimizer = lem.Optimizer(lem.Problem({"label": lem.Nominal(list(readings_by_label))}, **keywords))
    for label, readings in readings_by_label.items():
        for reading in readings:
            optimizer.tell({"label": label}, reading)
    return optimizer.result()


@pytest.mark.parametrize("objective", [compute_bowl, lambda design: 1.0, lambda design: design["x"] - design["y"]])
def test_smooth_objective_is_never_repeated(objective):
    result = run(objective, 25)
    assert "replicate" not in result.history.actions
    assert result.standard_error is None


def test_rough_objective_loses_at_most_two_evaluations():
    result = run(lambda design: math.sin(1e9 * design["x"] + 1e8 * design["y"]), 45)
    assert 1 <= result.history.actions.count("replicate") <= 2
    assert result.standard_error is None


def test_nothing_is_repeated_if_noisy_is_false_or_the_budget_can_exhaust_the_space():
    assert "replicate" not in run(add_noise(compute_bowl, 1), 25, noisy=False).history.actions
    result = run(add_noise(compute_bowl, 5), 30, space=dict.fromkeys("xy", lem.Integer(1, 5)))
    assert (len(result.evaluations), result.stop_reason) == (25, lem.StopReason.EXHAUSTED)


def test_declared_noise_spends_the_budget_on_a_small_space():
    result = run(add_noise(compute_bowl, 1), 12, space=dict.fromkeys("xy", lem.Integer(2, 3)), noisy=True)
    assert len(result.evaluations) == 12


def test_noise_is_detected_and_the_journal_gives_the_same_estimate(tmp_path):
    problem, objective = lem.Problem(SPACE), add_noise(compute_bowl, 1)
    with lem.Optimizer(problem, seed=1, budget=40, journal=tmp_path / "run.db") as optimizer:
        for _ in range(40):
            optimizer.tell(design := optimizer.ask(), objective(design))
        result = optimizer.result()
    assert result.history.actions[-1] == "replicate"
    assert abs(result.value - compute_bowl(result.best)) < 6 * result.standard_error
    with lem.Optimizer(problem, budget=40, journal=tmp_path / "run.db", resume=True) as optimizer:
        assert (optimizer.result().value, optimizer.result().best) == (result.value, result.best)


@pytest.mark.parametrize(("maximize", "factor"), [(False, 1e-3), (True, 1e3)])
def test_too_good_reading_is_measured_again_and_does_not_reach_the_target(maximize, factor):
    call_numbers = itertools.count(1)

    def compute_value(design):
        return 200 - compute_bowl(design) if maximize else compute_bowl(design)

    def evaluate(design):
        return compute_value(design) * (factor if next(call_numbers) == 18 else 1)

    result = run(evaluate, 28, target=500 if maximize else 1, maximize=maximize)
    assert result.stop_reason is lem.StopReason.BUDGET
    assert len(result.history.list_replicates(17)) >= 3
    assert result.value == pytest.approx(compute_value(result.best))


def test_best_mean_beats_the_luckiest_reading():
    result = tell_readings({"A": [60, 40, 41], "B": [55, 56]}, maximize=True)
    assert (result.best, result.value) == ({"label": "B"}, 55.5)


@pytest.mark.parametrize(
    ("readings", "expected"),
    [([10, 0.01, 10], 10), ([10, 1e4, 10], 10), ([0.01, 10], 10), ([10, 11, 10], 31 / 3)],
    ids=["too good", "too bad", "pair", "rounded"],
)
def test_gross_outliers_are_left_out_of_the_mean(readings, expected):
    result = tell_readings({"A": readings, "B": [20, 20], "C": [21, 21]})
    assert (result.best, result.value) == ({"label": "A"}, pytest.approx(expected))


def test_reported_standard_errors_discount_an_imprecise_reading():
    optimizer = lem.Optimizer(lem.Problem(SPACE))
    for design in GRID:
        optimizer.tell(design, compute_bowl(design), standard_error=0.1)
    optimizer.tell({"x": 6, "y": 6}, 0, standard_error=30)
    assert optimizer.result().best == {"x": 3, "y": 3}
    assert optimizer.result().standard_error == pytest.approx(0.1, abs=0.05)


def test_noisy_constraint_holds_with_a_margin():
    optimizer = lem.Optimizer(lem.Problem(SPACE))
    for design, error in itertools.product(GRID, (-0.5, 0.5)):
        optimizer.tell(design, (design["x"] + design["y"], [2.99 - design["x"] + error]))
    assert optimizer.result().best == {"x": 5, "y": 1}


def test_isolated_failure_is_tried_again():
    optimizer = lem.Optimizer(lem.Problem(SPACE), seed=1)
    for x, y in itertools.product(range(7), repeat=2):
        optimizer.tell(design := {"x": x, "y": y}, math.nan if x % 3 == y % 3 == 0 else compute_bowl(design))
    design = optimizer.ask()
    optimizer.tell(design, compute_bowl(design))
    assert optimizer.search.history.has_random_failures


def test_front_members_are_replicated():
    rng = np.random.default_rng(0)
    result = lem.minimize(
        lambda x: rng.normal([x[0] ** 2, (x[0] - 1) ** 2], 0.2), [(-2, 2)], objective_count=2, budget=25, seed=1
    )
    assert result.history.has_noise
    assert result.history.actions[-1] == "replicate"


def test_noisy_batches_are_spaced_and_keep_fixed_values():
    problem = lem.Problem(SPACE | {"z": lem.Real(0, 10)}, constraints=["x + y + z <= 9"], noisy=True)
    optimizer, objective = lem.Optimizer(problem, seed=1), add_noise(compute_bowl, 1)
    for z in (1.0, 1.0, 2.0):
        points = np.array([list(design.values()) for design in optimizer.ask_batch(6, fixed={"z": z})])
        assert pdist(points, "chebyshev").min() >= 0.099
        assert (points[:, 2] == z).all()
        for design in optimizer.pending.values():
            optimizer.tell(design, objective(design))


def test_space_with_one_design_is_replicated():
    readings = iter([1.0, 3.0] * 5)
    problem = lem.Problem({"x": lem.Integer(1, 1)}, lambda design: next(readings), noisy=True)
    result = lem.optimize(problem, 10, journal=False)
    assert result.value == pytest.approx(np.mean([item.value for item in result.evaluations]))
    assert result.standard_error > 0
