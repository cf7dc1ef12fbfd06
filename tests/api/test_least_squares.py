import numpy as np
import pytest

import lem_framework as lem

BOUNDS = [(0, 1), (0, 1)]


@pytest.mark.parametrize("convert", [np.asarray, list, tuple, np.atleast_2d, lambda x: {"residuals": x}])
def test_value_is_the_sum_of_squares(convert):
    result = lem.least_squares(lambda x: convert(x - 2), BOUNDS, budget=3, seed=1)
    assert result.fun == result.value == pytest.approx(np.square(result.x - 2).sum())
    assert result.outputs["residuals"] == pytest.approx(result.x - 2)


@pytest.mark.parametrize("convert", [float, lambda number: [number]])
def test_pair_is_residuals_and_constraints(convert):
    result = lem.least_squares(lambda x: (x, convert(0.4 - x[0])), BOUNDS, budget=6, initial=[[0.9, 0.9]], seed=1)
    assert result.x[0] >= 0.4
    assert result.fun == pytest.approx(result.x @ result.x)
    assert result.evaluations[0].constraints == pytest.approx([-0.5])


def test_known_residuals_are_not_evaluated_again():
    vectors = []

    def compute_residuals(x):
        vectors.append(x.tolist())
        return x + 1

    result = lem.least_squares(compute_residuals, BOUNDS, budget=3, initial=[([0.5, 0.5], [0.1, 0.2])], seed=1)
    assert (result.x.tolist(), result.fun) == ([0.5, 0.5], pytest.approx(0.05))
    assert [0.5, 0.5] not in vectors


def test_nan_residual_is_a_failed_evaluation():
    result = lem.least_squares(lambda x: [x[0], np.nan if x[1] > 0.9 else 0], BOUNDS, budget=3, initial=[[1, 1]])
    assert result.evaluations[0].reason == "returned nan for residuals"


@pytest.mark.parametrize("return_value", ["text", [1j, 2j], [[1, 2], [3]]])
def test_malformed_residuals_raise(return_value):
    with pytest.raises(lem.ProblemError, match="expected an array of real residuals"):
        lem.least_squares(lambda x: return_value, BOUNDS, budget=3)


def test_resumed_run_equals_uninterrupted_run(tmp_path):
    def run_fit(**settings):
        return lem.least_squares(lambda x: np.exp(x) - 2, BOUNDS, seed=1, **settings)

    run_fit(budget=4, journal=tmp_path / "fit.db")
    resumed = run_fit(budget=7, journal=tmp_path / "fit.db", resume=True)
    assert [row.design for row in resumed.evaluations] == [row.design for row in run_fit(budget=7).evaluations]


def test_truncated_residuals_are_a_failure():
    initial = [([0.1], [3.0, 4.0]), ([0.2], [3.0])]
    result = lem.least_squares(lambda x: [6.0, 8.0], [(0, 1)], budget=1, initial=initial)
    assert result.fun == 25
    assert result.history.outcomes[1].reason == "another number of residuals"
