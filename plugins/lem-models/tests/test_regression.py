import numpy as np
import pytest
from lem_models.regression import fit_diagonal_quadratic, fit_full_quadratic, fit_linear, interpolate_parabolas
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge


@pytest.fixture
def samples():
    rng = np.random.default_rng(0)
    return rng.normal(size=(40, 3)), rng.normal(size=40), rng.uniform(0.2, 2, 40)


def test_linear_regression_matches_scikit_learn(samples):
    features, targets, weights = samples
    targets = np.column_stack([targets, targets**2])
    scales = np.sqrt(weights**2 @ features**2 + 1)
    reference = Ridge(alpha=0.3, fit_intercept=False).fit(features / scales, targets, weights**2)
    assert fit_linear(features, targets, weights, ridge=0.3) == pytest.approx((reference.coef_ / scales).T)


def test_zero_feature_gets_zero_coefficient():
    assert fit_linear(np.array([[1.0, 0], [2, 0]]), np.array([3.0, 6])) == pytest.approx([3, 0])


def test_diagonal_quadratic_matches_scikit_learn(samples):
    inputs, targets, weights = samples
    features = np.hstack([inputs, inputs**2])
    expected = LinearRegression().fit(features, targets, weights**2).predict(features)
    assert fit_diagonal_quadratic(inputs, targets, weights).predict(inputs) == pytest.approx(expected, abs=1e-8)


def test_full_quadratic_matches_kernel_ridge(samples):
    inputs, targets, weights = samples
    homogeneous = np.column_stack([inputs, np.ones(len(inputs))])
    alpha = 0.01 * np.mean((weights * np.sum(homogeneous**2, axis=1)) ** 2)
    reference = KernelRidge(alpha=alpha, kernel="poly", degree=2, gamma=1).fit(inputs, targets, weights**2)
    form = fit_full_quadratic(inputs, targets, weights, ridge=0.01)
    assert np.sum(homogeneous @ form * homogeneous, axis=1) == pytest.approx(reference.predict(inputs))


def test_parabola_interpolation_recovers_vertex():
    x = np.array([0, 0.1, 0.5, 2])
    parabolas = np.column_stack(interpolate_parabolas(x, 3 * (x - 0.7) ** 2 + 5))
    assert parabolas == pytest.approx(np.tile([0.7, 5, 3], (2, 1)))
