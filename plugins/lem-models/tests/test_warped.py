import numpy as np
import pytest
from lem_models.gaussian_process.warped import Inputs, LogWarping, WarpedModel
from scipy.optimize import approx_fprime
from scipy.stats import qmc

POINTS = qmc.Halton(3, scramble=False).random(40)


def encode_points(unit):
    """The variables range from 1 to 10."""
    return Inputs(unit, np.log10(1 + 9 * unit))


def compute_power_law(unit):
    return ((1 + 9 * unit) ** [3, -2, 1]).prod(axis=1)


def fit_model(values):
    model = WarpedModel(np.arange(3), max_curvature=7)
    model.fit(encode_points(POINTS[: len(values)]), values, 60)
    return model


def test_gradient_matches_finite_differences():
    model = fit_model(np.sin(5 * POINTS[:15]).sum(axis=1))
    parameters = np.array([0.4, -0.5, 0.3, -1, -2, -3, 0.2, -0.3, 0.1])
    expected = approx_fprime(parameters, lambda vector: model.compute_loss(vector)[0], 1e-7)
    assert model.compute_loss(parameters)[1] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("factor", [1e-30, -1, 1e30])
def test_power_law_is_recovered_at_any_scale(factor):
    model = fit_model(factor * compute_power_law(POINTS[:20]))
    means, _ = model.predict(encode_points(POINTS[20:]))
    assert model.warping.restore_values(means) / factor == pytest.approx(compute_power_law(POINTS[20:]), rel=0.02)


def test_pending_point_changes_only_deviation():
    model, inputs = fit_model(np.sin(5 * POINTS[:15]).sum(axis=1)), encode_points(np.ones((1, 3)))
    mean, deviation = model.predict(inputs)
    model.condition_on_pending(inputs)
    assert model.predict(inputs)[0] == pytest.approx(mean)
    assert model.predict(inputs)[1] < deviation / 2


@pytest.mark.parametrize("curvature", [0, 2, -0.2])
def test_warping_is_increasing_and_invertible(curvature):
    warping, values = LogWarping(3, 0.5, curvature, 0.1), np.linspace(-10, 20, 61)
    assert (np.diff(warping.warp_values(values)) > 0).all()
    assert warping.restore_values(warping.warp_values(values)) == pytest.approx(values)
