import numpy as np
import pytest
from lem_models.classifiers.logistic import BayesianLogisticRegression, LogisticRegression
from lem_models.classifiers.probit import ProbitBoundaryModel, build_features
from scipy import stats
from scipy.optimize import approx_fprime
from sklearn import linear_model


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def samples(rng):
    features = rng.normal(size=(200, 3))
    return features, features @ [1, -1, 0.5] + rng.logistic(size=200) > 0, rng.uniform(0.5, 2, 200)


def test_logistic_regression_without_label_noise_matches_scikit_learn(samples):
    reference = linear_model.LogisticRegression(C=1 / 2e-4, fit_intercept=False, tol=1e-8).fit(*samples)
    coefficients = LogisticRegression(*samples, flip_rate=0).fit_coefficients(np.zeros(3))
    assert coefficients == pytest.approx(reference.coef_[0], abs=0.02)


def test_bayesian_logistic_regression_matches_scikit_learn_and_sampling(samples, rng):
    features, labels, _ = samples
    model, design = BayesianLogisticRegression(3), np.column_stack([np.ones(200), features])
    reference = linear_model.LogisticRegression(C=model.prior_variances[0], fit_intercept=False, tol=1e-8)
    model.fit(features, labels)
    assert model.coefficients == pytest.approx(reference.fit(design, labels).coef_[0], abs=1e-3)
    draws = rng.multivariate_normal(model.coefficients, model.covariance, 4000)
    expected = stats.logistic.cdf(design @ draws.T).mean(axis=1)
    assert np.exp(model.predict_log_probability(features)) == pytest.approx(expected, abs=0.02)


def test_logistic_gradient_matches_finite_differences(samples, rng):
    model, start = LogisticRegression(*samples), rng.normal(size=3)
    expected = approx_fprime(start, lambda coefficients: model.compute_loss(coefficients)[0])
    assert model.compute_loss(start)[1] == pytest.approx(expected, abs=1e-3)


def test_score_statistic_matches_full_information_matrix(samples):
    features, labels, weights = samples
    reference = linear_model.LogisticRegression(C=1e12, fit_intercept=False, tol=1e-10)
    probabilities = reference.fit(features[:, 1:], labels, weights).predict_proba(features[:, 1:])[:, 1]
    score = weights * (labels - probabilities) @ features
    information = features.T * weights * probabilities * (1 - probabilities) @ features
    model = LogisticRegression(features[:, 1:], labels, weights, flip_rate=0)
    statistics = model.compute_score_statistics(reference.coef_[0], features[:, :1])
    assert statistics[0] == pytest.approx(score @ np.linalg.solve(information, score), rel=1e-3)


@pytest.mark.parametrize("failed", [False, True])
def test_expectation_propagation_is_exact_for_one_sample(failed):
    model, point = ProbitBoundaryModel.from_prior(1, 2, 1), np.array([0.6, -0.3])
    prior_deviation = model.predict_latent(point)[1][0]
    model.update_sites(build_features(point[None]), np.array([failed]), 0.0, 1.0)
    expected_mean, expected_variance = stats.halfnorm(scale=prior_deviation).stats()
    assert model.predict_latent(point)[0][0] == pytest.approx(expected_mean if failed else -expected_mean, rel=1e-3)
    assert model.compute_latent_variance(build_features(point[None])) == pytest.approx(expected_variance, rel=1e-3)


@pytest.fixture
def boundary(rng):
    """A model of the boundary x0 + x1 = 0.2, in 8 dimensions."""
    points, model = rng.uniform(-0.5, 0.5, (400, 8)), ProbitBoundaryModel.from_prior(1, 8, 400)
    for _ in range(20):
        model.update_sites(build_features(points), points[:, 0] + points[:, 1] > 0.2, -1e-3, 0.5)
        model.update_sparse_prior(0.3)
    return model


def test_probit_model_learns_sparse_oblique_boundary(boundary):
    inside, outside = np.exp(boundary.predict_log_feasibility(np.pad([[0.3, -0.4], [0.1, 0.4]], [(0, 0), (0, 6)])))
    assert outside < 0.01 < 0.99 < inside
    variances = boundary.split_terms(boundary.prior_variance)[0][0]
    assert np.median(variances[2:]) < 0.1 * variances[:2].min()


def test_latent_gradients_match_finite_differences(boundary, rng):
    boundary.interaction_scale *= 0
    point = rng.uniform(-0.5, 0.5, 8)
    expected = approx_fprime(point, lambda x: np.concatenate(boundary.predict_latent(x)[:2]))
    assert np.vstack(boundary.predict_latent(point)[2:]) == pytest.approx(expected, abs=1e-5)


def test_sampled_coefficients_have_predicted_moments(boundary, rng):
    boundary.interaction_scale *= 0
    point = rng.uniform(-0.5, 0.5, 8)
    latent = np.array([boundary.sample_coefficients(rng)[0] for _ in range(2000)]) @ build_features(point[None])[0]
    mean, deviation = np.concatenate(boundary.predict_latent(point)[:2])
    assert [latent.mean(), latent.std()] == pytest.approx([mean, deviation], abs=0.15 * deviation)
