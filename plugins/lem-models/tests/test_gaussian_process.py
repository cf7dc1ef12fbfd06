import numpy as np
import pytest
from lem_models.gaussian_process import kernels
from lem_models.gaussian_process.ard import ARDModel, compute_ard_loss, fit_ard_model
from lem_models.gaussian_process.encoding import FeatureEncoder
from lem_models.gaussian_process.hyperparameters import Hyperparameters, Scale
from lem_models.gaussian_process.mixed import MixedVariableModel
from lem_models.gaussian_process.posterior import GaussianProcess
from lem_models.gaussian_process.quadratic import BayesianQuadratic
from lem_models.transforms import standardize
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

NOISE = 0.01
LEVEL_COUNTS, NOMINAL = np.array([3, np.inf, 5, 1, 4]), np.array([True, False, False, False, True])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def compute_kernel(first, second):
    return kernels.compute_matern52(kernels.compute_squared_distances(first, second))[0]


def fit_reference(points, targets, variance, length_scale=1.0):
    kernel = ConstantKernel(variance) * Matern(length_scale, nu=2.5)
    return GaussianProcessRegressor(kernel, alpha=NOISE * variance, optimizer=None).fit(points, targets)


def test_posterior_and_likelihood_match_scikit_learn(rng):
    points, queries, targets = rng.random((20, 3)), rng.random((7, 3)), rng.normal(size=(20, 2)) * [1, 50]
    posterior = GaussianProcess(compute_kernel(points, points), NOISE, targets)
    means, deviations = posterior.predict(compute_kernel(queries, points), np.ones(7))
    for output, variance in enumerate(posterior.signal_variance):
        reference = fit_reference(points, targets[:, output], variance)
        expected = np.array(reference.predict(queries, return_std=True))
        assert np.array([means[:, output], deviations[:, output]]) == pytest.approx(expected)
        loss = posterior.negative_log_likelihood[output] + 10 * np.log(2 * np.pi * np.e)
        assert loss == pytest.approx(-reference.log_marginal_likelihood_value_)


def test_conditioning_on_pending_points_matches_refit_on_predicted_means(rng):
    points, queries, targets = rng.random((20, 3)), rng.random((7, 3)), rng.normal(size=(15, 1))
    posterior = GaussianProcess(compute_kernel(points[:15], points[:15]), NOISE, targets)
    predicted = compute_kernel(points[15:], points[:15]) @ posterior.weights
    for start, end in [(15, 18), (18, 20)]:
        posterior.condition_on_pending(*np.hsplit(compute_kernel(points[start:end], points[:end]), [start]), NOISE)
    reference = fit_reference(points, np.append(targets, predicted), posterior.signal_variance[0])
    actual = np.hstack(posterior.predict(compute_kernel(queries, points), np.ones(7)))
    assert actual == pytest.approx(np.column_stack(reference.predict(queries, return_std=True)))


def test_singular_kernel_gets_more_noise_and_indefinite_kernel_raises():
    posterior = GaussianProcess(np.ones((3, 3)), 1e-20, np.ones((3, 1)))
    assert posterior.predict(np.ones((1, 3)), np.ones(1))[0] == pytest.approx(1)
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        GaussianProcess(-np.eye(2), 0.0, np.ones((2, 1)))


def test_ard_evidence_matches_scikit_learn(rng):
    points, targets, lengths = rng.random((20, 3)), standardize(rng.normal(size=20)), np.array([0.3, 1, 4])
    model = ARDModel(kernels.compute_axis_distances(points, points, np.zeros(3, bool)), lengths**-2, NOISE)
    reference = fit_reference(points, targets, model.compute_posterior(targets).signal_variance[0], lengths)
    white_noise = -10 * np.log(2 * np.pi * np.e)
    assert model.compute_log_evidence(targets) == pytest.approx(reference.log_marginal_likelihood_value_ - white_noise)


def test_ard_gradient_matches_finite_differences(rng):
    points = np.column_stack([rng.random((20, 2)), rng.integers(3, size=20)])
    data = kernels.compute_axis_distances(points, points, np.array([False, False, True])), rng.normal(size=20)
    start = rng.uniform(-2, 1, 4)
    expected = approx_fprime(start, lambda parameters: compute_ard_loss(parameters, *data)[0], 1e-7)
    assert compute_ard_loss(start, *data)[1] == pytest.approx(expected, abs=1e-4)


def test_ard_gives_unused_variable_low_relevance(rng):
    points = rng.random((60, 2))
    distances = kernels.compute_axis_distances(points, points, np.zeros(2, bool))
    used, unused = fit_ard_model(distances, standardize(np.sin(9 * points[:, 0]))).relevances
    assert unused < 0.01 * used


def sample_mixed_points(count, rng):
    points = rng.random((count, 5))
    finite = np.isfinite(LEVEL_COUNTS)
    points[:, finite] = (np.floor(points[:, finite] * LEVEL_COUNTS[finite]) + 0.5) / LEVEL_COUNTS[finite]
    return points


def test_mixed_model_gradient_matches_finite_differences(rng, monkeypatch):
    monkeypatch.setattr(Hyperparameters, "take_langevin_step", lambda self, gradient: None)
    points, excess = sample_mixed_points(20, rng), rng.permutation(20) / 12  # The 60% quantile is 1.
    model = MixedVariableModel(LEVEL_COUNTS, NOMINAL, rng)
    start = rng.uniform(-1.5, 0.5, len(model.hyperparameters.vector))

    def compute_mean_gap(vector):
        warped = np.log(excess + np.exp(vector[Scale.WARP_OFFSET]))
        return warped, warped.max() - warped.mean()

    def compute_loss(vector):
        model.hyperparameters.vector = vector
        warped, gap = compute_mean_gap(vector)
        model.fit(points, excess, np.empty((20, 0)), 1)
        # Hold the gap between the prior mean and the targets' mean constant, to first order.
        by_gap = -model.posterior.weights.sum() / model.posterior.signal_variance[0]
        return model.posterior.negative_log_likelihood[0] + warped.sum() - by_gap * (gap - compute_mean_gap(start)[1])

    expected = approx_fprime(start, compute_loss, 1e-7)
    compute_loss(start)
    assert model.likelihood_gradient == pytest.approx(expected, rel=1e-4, abs=1e-4)


def test_mixed_model_reproduces_denoised_targets_and_conditions_on_pending(rng):
    points, pending = sample_mixed_points(25, rng), sample_mixed_points(3, rng)
    model = MixedVariableModel(LEVEL_COUNTS, NOMINAL, rng)
    fitted = model.fit(points, points.sum(axis=1), points[:, 1:2] - 0.5, 3)
    assert model.predict(points)[0][:, 0] == pytest.approx(fitted, abs=1e-3)
    means, deviations = model.predict(pending)
    model.condition_on_pending(pending)
    assert model.predict(pending)[0] == pytest.approx(means)
    assert (model.predict(pending)[1] < deviations).all()


def test_score_of_fitted_inputs_is_their_likelihood_and_changes_no_prediction(rng):
    points, others = sample_mixed_points(25, rng), sample_mixed_points(25, rng)
    model = MixedVariableModel(LEVEL_COUNTS, NOMINAL, rng)
    model.fit(points, points[:, 1], np.empty((25, 0)), 3)
    means = model.predict(others)[0]
    assert model.score_inputs(points) == pytest.approx(model.posterior.negative_log_likelihood[0])
    assert model.score_inputs(others) != pytest.approx(model.score_inputs(points))
    assert np.array_equal(model.predict(others)[0], means)


def test_encoder_bounds_width_for_many_labels(rng):
    points = (np.arange(500)[:, None] + 0.5) / 500
    features = FeatureEncoder(np.array([500.0]), np.array([True]), rng).encode(points)
    assert features.shape == (500, 16)
    assert len(np.unique(features, axis=0)) > 480


def test_bayesian_quadratic_recovers_coefficients_per_output(rng):
    offsets = np.vstack([np.zeros(3), rng.uniform(-0.05, 0.05, (30, 3))])
    gradient, hessian = np.array([1, -2, 0.5]), np.array([[4, 1, 0], [1, 2, -1], [0, -1, 6]])
    linear = 7 + offsets @ gradient
    model = BayesianQuadratic(offsets, np.column_stack([linear, linear + np.sum(offsets @ hessian * offsets, 1) / 2]))
    assert model.intercepts == pytest.approx([7, 7])
    assert model.gradients == pytest.approx(np.array([gradient, gradient]), abs=1e-4)
    assert model.hessians == pytest.approx(np.array([0 * hessian, hessian]), abs=1e-2)
    assert not model.noise_deviations.any()
    near, far = model.predict_deviations(np.array([[0.01, 0, 0], [1, 0, 0]]))
    assert (near < 1e-3 * far).all()


def test_bayesian_quadratic_metric_stretches_ridge_direction(rng):
    offsets, direction, metric = np.vstack([np.zeros(4), rng.uniform(-0.3, 0.3, (40, 4))]), np.full(4, 0.5), np.eye(4)
    outputs = (offsets @ direction + 2 * (offsets @ direction) ** 2)[:, None]
    for _ in range(30):
        model = BayesianQuadratic(offsets, outputs, metric)
        metric = model.compute_next_metric(0)
    assert abs(np.linalg.eigh(metric).eigenvectors[:, -1] @ direction) > 0.95
    assert np.linalg.det(metric) == pytest.approx(1)
    assert model.negative_log_likelihood < BayesianQuadratic(offsets, outputs).negative_log_likelihood
    assert model.gradients[0] == pytest.approx(direction, abs=0.01)
    assert model.hessians[0] == pytest.approx(np.ones((4, 4)), abs=0.05)


def test_bayesian_quadratic_estimates_noise(rng):
    offsets = np.vstack([np.zeros(2), rng.uniform(-0.3, 0.3, (199, 2))])
    model = BayesianQuadratic(offsets, offsets[:, :1] + rng.normal(0, 0.02, (200, 1)))
    assert model.noise_deviations[0] == pytest.approx(0.02, rel=0.3)
