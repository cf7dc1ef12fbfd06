import numpy as np
import pytest
from lem_models.gaussian_process.hyperparameters import Hyperparameters, Scale
from lem_models.gaussian_process.isotropic import IsotropicModel
from lem_models.gaussian_process.noisy import NoisyModel, Observations
from scipy.optimize import approx_fprime

LEVEL_COUNTS, NOMINAL = np.array([np.inf, np.inf]), np.array([False, False])


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    points, counts = rng.random((25, 2)), rng.integers(2, 5, 25)
    means = 5 * np.square(points - 0.4).sum(axis=1) + rng.normal(0, 0.1, 25)
    return Observations(points, means, counts, 0.03 * (counts - 1), np.where(np.arange(25) < 5, 0.02, np.nan))


def test_noisy_gradient_matches_finite_differences(data, monkeypatch):
    monkeypatch.setattr(Hyperparameters, "take_langevin_step", lambda self, gradient: None)
    model = NoisyModel(LEVEL_COUNTS, NOMINAL, np.random.default_rng(0))
    start = np.random.default_rng(1).uniform(-1, 0.5, len(model.hyperparameters.vector))
    origin, upper = np.quantile(data.means, [0.15, 0.7])
    excess, is_learned = (data.means - origin) / (upper - origin), np.isnan(data.reported_variances)

    def compute_warp(vector):
        scale = np.exp(vector[Scale.WARP_OFFSET])
        logarithms = np.log1p(np.maximum(excess, 0) / scale)
        return (np.minimum(excess, 0) + scale * logarithms).std(), logarithms.sum()

    def compute_loss(vector):
        deviation, log_jacobian = compute_warp(vector)
        model.hyperparameters.vector = vector.copy()
        model.hyperparameters.vector[-3] -= np.log(deviation / compute_warp(start)[0])  # A constant amplitude.
        model.fit_observations(data, 1)
        posterior, variances = model.posterior, model.reading_variances * data.counts
        scatter = (data.counts - 1) * np.log(variances) + data.sums_of_squares / variances
        loss = np.log(posterior._factor.diagonal()).sum() + np.square(posterior._whitened_targets).sum() / 2
        return loss + 25 * vector[-3] + log_jacobian + scatter[is_learned].sum() / 2

    expected = approx_fprime(start, compute_loss, 1e-7)
    compute_loss(start)
    assert model.likelihood_gradient == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_noisy_predictions_agree_with_the_fit_at_observed_points(data):
    model = NoisyModel(LEVEL_COUNTS, NOMINAL, np.random.default_rng(0))
    model.fit_observations(data, 1)
    means, variances, covariances = model.predict_covariances(data.points, data.points)
    assert means == pytest.approx(model.fitted, abs=1e-6)
    assert covariances.diagonal() == pytest.approx(variances, abs=1e-8)
    values, deviations = model.estimate_training_values()
    assert (np.abs(values - 5 * np.square(data.points - 0.4).sum(axis=1)) < 5 * deviations).all()


def test_isotropic_model_tells_noisy_from_exact_outputs():
    rng = np.random.default_rng(0)
    points, queries = rng.random((60, 2)), rng.random((5, 2))
    exact = np.square(points).sum(axis=1)
    model = IsotropicModel(points, NOMINAL, np.column_stack([exact, exact + rng.normal(0, 0.1, 60)]))
    assert model.noise_deviations == pytest.approx([0, 0.1], abs=0.04)
    assert (model.exact_losses - model.losses > 2).tolist() == [False, True]
    means, deviations = model.predict(queries)
    assert (np.abs(means - np.square(queries).sum(axis=1, keepdims=True)) < 5 * deviations + 1e-5).all()
