import lem_framework as lem
from lem_framework.testing import PluginContract


class TestElite(PluginContract):
    plugin = "elite"


def test_best_designs_form_high_group():
    optimizer = lem.Optimizer(lem.Problem({"x": lem.Integer(0, 9)}), plugins="elite", options={"elite": {"size": 2}})
    for x in (7, 1, 4, 9):
        optimizer.tell({"x": x}, x)
    groups = optimizer.search.select()
    assert optimizer.search.history.values[groups.high].tolist() == [1, 4]
    assert len(groups.low) == 2
