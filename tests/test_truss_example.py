import math

import pytest

from lem_framework.examples.truss.truss import GROUPS, analyze_truss


def test_truss_matches_method_of_sections():
    outputs = analyze_truss({"height": 3.0} | dict.fromkeys(GROUPS, "100x5"))
    area, second_moment = math.pi * (0.05**2 - 0.045**2), math.pi * (0.05**4 - 0.045**4) / 4
    buckling_load = math.pi**2 * 210e9 * second_moment / 3**2 / 2
    # The bending moments over the height, and the support reaction.
    top, bottom, diagonal, vertical = 180e3, 160e3, 100e3 * math.sqrt(2), 100e3
    expected = [top / buckling_load, bottom / area / 235e6, diagonal / area / 235e6, vertical / buckling_load]
    assert outputs["utilization"] == pytest.approx(expected)
    assert outputs["mass"] == pytest.approx(7850 * area * 3 * (19 + 6 * math.sqrt(2)))
