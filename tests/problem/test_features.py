import numpy as np
import pytest

import lem_framework as lem
from lem_framework.language import parse_expression

SPACE = {
    "width": lem.Real(1, 100),
    "count": lem.Integer(1, 64),
    "offset": lem.Real(0, 1),
    "rate": lem.Real(1, 100, log=True),
    "fixed": lem.Real(2, 2),
    "other": lem.Real(1, 100),
}


class FeatureSource:
    @lem.hookimpl
    def lem_construct_features(self, search):
        texts = [*(f"log({name})" for name in list(SPACE)[:5]), "width * count", "width * count"]
        return [parse_expression(text, search.space.by_name) for text in texts]


def test_only_offered_positive_linear_variables_get_log_scale():
    features = lem.Optimizer(lem.Problem(SPACE), plugins=[FeatureSource()]).search.features
    assert np.flatnonzero(features.log_rates).tolist() == [0, 1]
    assert list(map(str, features.expressions)) == ["width * count"]


def test_log_scale_equals_declared_one():
    search = lem.Optimizer(lem.Problem(SPACE), plugins=[FeatureSource()]).search
    declared = lem.Problem(SPACE | {"width": lem.Real(1, 100, log=True)}).space
    points = search.space.sample(20, search.rng)
    scaled = search.features.apply_log_scales(search.space.to_unit(points), np.arange(6) != 1)
    assert scaled == pytest.approx(declared.to_unit(points))
