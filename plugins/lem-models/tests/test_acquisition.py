import numpy as np
import pytest
from lem_models.acquisition import compute_log_expected_improvement, compute_log_feasibility
from scipy import stats


@pytest.mark.parametrize(("mean", "deviation"), [(0, 1), (-3, 0.5), (9, 2)])
def test_expected_improvement_matches_quadrature(mean, deviation):
    expected = stats.norm(mean, deviation).expect(lambda value: 1 - value, lb=mean - 12 * deviation, ub=1)
    actual = compute_log_expected_improvement(np.array([mean]), np.array([deviation]), 1)
    assert np.exp(actual) == pytest.approx(expected)


def test_log_expected_improvement_decreases_beyond_underflow():
    assert (np.diff(compute_log_expected_improvement(np.logspace(0, 6, 50), np.ones(50), 0)) < 0).all()


def test_feasibility_matches_multivariate_normal():
    means, deviations = np.array([[-1, 0.5]]), np.array([[2, 0.4]])
    expected = stats.multivariate_normal(means[0], deviations[0] ** 2).cdf([0, 0])
    assert np.exp(compute_log_feasibility(means, deviations)) == pytest.approx(expected, abs=1e-4)
