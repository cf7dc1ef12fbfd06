import numpy as np
import pytest
from lem_models import transforms
from scipy import stats


def test_standardize_matches_z_scores():
    values = np.random.default_rng(0).normal(3, 2, (4, 30))
    assert transforms.standardize(values) == pytest.approx(stats.zscore(values, axis=1))


def test_standardize_handles_nan_constant_and_huge_rows():
    values = np.array([[1, np.nan, 3], [0.1, 0.1, 0.1], [-1e308, 0, 1e308], [np.nan] * 3])
    expected = np.sqrt(1.5) * np.outer([1, 0, 1, 0], [-1, 0, 1])
    assert transforms.standardize(values) == pytest.approx(expected)


def test_half_excess_does_not_overflow():
    assert transforms.compute_half_excess(np.array([1.5e308, -1.5e308])).tolist() == [1.5e308, 0]


@pytest.mark.parametrize(
    ("excess", "scale", "expected"), [([0, 3], 1, [1, 0.25]), ([0, 3], 0, [1, 0.5]), ([0], 0, [1])]
)
def test_relative_error_weights(excess, scale, expected):
    assert transforms.compute_relative_error_weights(np.array(excess), scale).tolist() == expected


def test_asinh_log_jacobian_matches_finite_differences():
    values = np.array([-50, -1, 0, 0.3, 1e3])
    upper, lower = (transforms.apply_asinh_transform(values + step, 2.0) for step in (1e-4, -1e-4))
    assert np.exp(transforms.compute_asinh_log_jacobian(values, 2.0)) == pytest.approx((upper - lower) / 2e-4)


def test_normal_scores_match_quantiles_of_mid_ranks():
    values = np.array([5, 1, 1e9, 5, -3])
    assert transforms.compute_normal_scores(values) == pytest.approx(stats.norm.ppf((stats.rankdata(values) - 0.5) / 5))


@pytest.mark.parametrize("rate", [0, 0.4, -0.3])
def test_log_warp_matches_inverse_and_finite_differences(rate):
    values, rates = np.linspace(-2, 3, 6), np.array(rate)
    warped = transforms.apply_log_warp(values, rates)
    assert transforms.apply_exp_warp(warped, rates) == pytest.approx(values)
    differences = (transforms.apply_log_warp(values + 1e-7, rates) - warped) / 1e-7
    assert transforms.compute_log_warp_slopes(values, rates) == pytest.approx(differences, rel=1e-5)


def test_log_warp_increases_beyond_its_pole():
    assert (np.diff(transforms.apply_log_warp(np.array([-9.0, -2, -1, -0.5]), np.array(1.0))) > 0).all()
