import numpy as np
import pytest
from lem_models.finite_differences import build_stencil, compute_central_differences, compute_forward_differences

POINT = np.array([0.5, 2.0, -1.0])
JACOBIAN = np.array([[2, 0.5, 0], [0, 0, np.exp(-1)]])


def evaluate_outputs(points):
    return np.column_stack([points[:, 0] * points[:, 1], np.exp(points[:, 2])])


def test_forward_differences_match_jacobian_columns():
    steps, columns = np.array([1e-7, -2e-7]), np.array([2, 0])
    values = evaluate_outputs(build_stencil(POINT, steps, columns))
    assert compute_forward_differences(values, steps) == pytest.approx(JACOBIAN[:, columns], abs=1e-6)
    assert compute_forward_differences(values[:, 0], steps) == pytest.approx(JACOBIAN[0, columns], abs=1e-6)


def test_central_differences_have_second_order_error():
    steps = np.array([1e-3, -1e-3, 1e-3])
    forward, backward = (evaluate_outputs(build_stencil(POINT, sign * steps)) for sign in (1, -1))
    assert compute_central_differences(forward, backward, steps) == pytest.approx(JACOBIAN, abs=1e-6)
