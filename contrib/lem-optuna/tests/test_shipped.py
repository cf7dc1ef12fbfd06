"""Optuna's own tests of a sampler."""

import pytest
from lem_optuna import LEMSampler
from optuna.testing import pytest_samplers


class TestLEMSampler(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: LEMSampler(seed=1)
