import numpy as np
import pytest

import lem_framework as lem

SETTINGS = {"plugins": "probe,recent-gain", "options": {"probe": {"operators": ["one-at-a-time"]}}, "seed": 1}


def test_sweep_evaluates_bounds_labels_and_vertex():
    def compute_separable_value(x):
        return x[0] - x[1] + (x[2] != 5) + (x[3] - 0.3) ** 2

    bounds = [(0.32121, 2), (0, 7), (0, 7), (0, 1)]
    history = lem.minimize(compute_separable_value, bounds, nominal=[2], budget=100, **SETTINGS).history
    points = history.points[np.array(history.actions) == "one-at-a-time"]
    assert {0.32121, 2} <= set(history.points[:, 0])
    assert set(history.points[:, 2]) == set(range(8))
    assert np.abs(history.points[:, 3] - 0.3).min() < 1e-6  # The parabola is exact.
    assert len(points) > 10


def test_interaction_limits_sweep_to_separability_test():
    result = lem.minimize(lambda x: np.sin(1e3 * np.prod(x)), [(-5, 5)] * 4, budget=100, **SETTINGS)
    assert 0 < result.history.actions.count("one-at-a-time") <= 6


@pytest.mark.parametrize("operator", ["mutation", "crossover"])
def test_mutation_creates_values_and_crossover_recombines(operator):
    options = {"probe": {"operators": [operator]}, "core": {"generation": 10}}
    history = lem.minimize(np.var, [(0, 1)] * 6, budget=100, seed=1, plugins="probe", options=options).history
    rows = [row for row, action in enumerate(history.actions) if action == "probe"]
    inherited = np.array([(history.points[:row] == history.points[row]).any(axis=0) for row in rows])
    assert rows
    assert inherited.all() if operator == "crossover" else inherited.all(axis=1).mean() < 0.2
