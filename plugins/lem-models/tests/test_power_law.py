import itertools

import numpy as np
import pytest
from lem_models.power_law import fit_log_warp_rates

OFFSETS = np.array(list(itertools.product([0, -1, 1], repeat=3)), dtype=float)


def test_recovers_upper_and_lower_limits_of_power_laws():
    stress, stiffness = 300 * np.exp(OFFSETS @ [1, -2, 0.5]), 0.04 * np.exp(OFFSETS @ [0.5, 1, 0])
    rates = fit_log_warp_rates(OFFSETS, np.column_stack([stress - 250, 0.03 - stiffness]))
    assert 1 / rates == pytest.approx([250, -0.03], rel=0.01)


def test_rate_is_zero_for_constant_output_or_few_rows():
    assert fit_log_warp_rates(OFFSETS, np.full((27, 1), -2.0)).tolist() == [0]
    assert fit_log_warp_rates(OFFSETS[:5], np.exp(OFFSETS[:5])).tolist() == [0, 0, 0]
