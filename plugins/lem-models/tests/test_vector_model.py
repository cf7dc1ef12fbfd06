import itertools

import numpy as np
import pytest
from lem_models.compression import VectorCompressor
from lem_models.gaussian_process.vector import VectorKernel, VectorModel
from scipy.optimize import approx_fprime


def evaluate_function(offsets):
    return np.sin(offsets @ np.array([[1.0, 2.0], [0.5, -1.0], [0.0, 0.3]]))


def create_model(offsets, kernel):
    differences = evaluate_function(offsets)
    return VectorModel(kernel, offsets, np.ones(2), differences, kernel.compute_noise_variances(offsets, differences))


@pytest.fixture
def offsets():
    return np.random.default_rng(0).uniform(-0.5, 0.5, (30, 3))


def test_loss_gradient_matches_finite_differences(offsets):
    differences, parameters = evaluate_function(offsets), np.array([0.3, -0.2, 0.1, -0.5, 0.4, 0.0, -6.0])
    differences[0] *= 1e3  # An outlier, whose noise depends on the parameters.
    expected = approx_fprime(parameters, lambda x: VectorKernel(x).compute_loss(offsets, differences)[0], 1e-6)
    assert VectorKernel(parameters).compute_loss(offsets, differences)[1] == pytest.approx(expected, abs=1e-2)


def test_model_interpolates_and_its_jacobian_matches_finite_differences(offsets):
    model, offset = create_model(offsets, VectorKernel.from_prior(3)), np.array([0.1, -0.2, 0.05])
    assert model.predict_means(offsets) == pytest.approx(1 + evaluate_function(offsets), abs=1e-5)
    means, jacobian = model.linearize(offset)
    assert means == pytest.approx(model.predict_means(offset[None])[0])
    assert jacobian == pytest.approx(approx_fprime(offset, lambda x: model.predict_means(x[None])[0], 1e-6), abs=1e-4)


def test_pending_offset_removes_variance_and_keeps_mean(offsets):
    model, pending = create_model(offsets[:5], VectorKernel.from_prior(3)), offsets[5:6]
    means, variances = model.predict_means(pending), model.predict_variances(pending)
    model.condition_on_pending(pending)
    assert model.predict_means(pending) == pytest.approx(means)
    assert model.predict_variances(pending) < 1e-4 * variances


@pytest.mark.parametrize("deviation", [0, 0.3])
def test_noise_is_detected(deviation):
    offsets = np.array(list(itertools.product(np.linspace(-0.5, 0.5, 4), repeat=3)))
    noise = deviation * np.random.default_rng(1).standard_normal((len(offsets), 40))
    differences, kernel = np.tile(evaluate_function(offsets), 20) + noise, VectorKernel.from_prior(3)
    for _ in range(5):
        kernel = kernel.fit_parameters(offsets, differences)
    assert (kernel.compute_noise_length() > 0.01) == bool(deviation)


def test_compression_preserves_inner_products_across_evictions():
    vectors = np.random.default_rng(0).standard_normal((8, 100))
    vectors[1], vectors[2] = vectors[0], 0
    compressor = VectorCompressor(vectors.__getitem__, length=100, capacity=4)
    for keys in ([0, 1, 2], [3, 0, 4, 5], [7, 6, 0, 1], [2]):
        compressed = compressor.compress_vectors(keys)
        assert compressed.shape == (len(keys), len(keys))
        assert compressed @ compressed.T == pytest.approx(vectors[keys] @ vectors[keys].T, abs=1e-9)
