import moocore
import numpy as np
import pytest
from lem_models.hypervolume import HypervolumeImprovement, decompose_nondominated_region
from scipy.stats import norm, qmc


@pytest.mark.parametrize("objective_count", [2, 3, 6])
@pytest.mark.parametrize("max_boxes", [8, 10**6])
def test_boxes_complement_hypervolume(objective_count, max_boxes):
    points = np.random.default_rng(0).integers(-1, 12, (20, objective_count)).astype(float)  # With ties and outliers.
    ideal, reference = np.zeros(objective_count), np.full(objective_count, 10.0)
    lower, upper, used_count = decompose_nondominated_region(points, ideal, reference, max_boxes)
    dominated_volume = moocore.hypervolume(points[:used_count].clip(0), ref=reference)
    assert (upper - lower).prod(axis=1).sum() == pytest.approx(reference.prod() - dominated_volume)
    assert used_count == len(points) or len(lower) >= max_boxes


@pytest.mark.parametrize(("warp", "restore"), [(np.positive, np.positive), (np.log, np.exp)])
@pytest.mark.parametrize("deviation", [1e-9, 0.3])
def test_expected_improvement_matches_sampling(warp, restore, deviation):
    front, ideal, reference = np.array([[1, 3, 2], [2, 1, 3], [3, 2, 1.0]]), np.full(3, 0.5), np.full(3, 4.0)
    means = warp(np.array([[1.8, 1.7, 2.1]]))
    samples = restore(means + deviation * norm.ppf(qmc.Sobol(3, rng=0).random(512))).clip(0.5)
    volumes = [moocore.hypervolume(np.vstack([front, sample]), ref=reference) for sample in samples]
    lower, upper, _ = decompose_nondominated_region(front, ideal, reference, 100)
    improvement = HypervolumeImprovement(lower, upper, [warp] * 3, np.linspace(0, 4, 17))
    actual = improvement.compute_expectation(means, np.full((1, 3), deviation))
    assert actual == pytest.approx(np.mean(volumes) - moocore.hypervolume(front, ref=reference), rel=0.03)
