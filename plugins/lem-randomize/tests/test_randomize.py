import itertools

import pytest

import lem_framework as lem


def count_restarts(function, **options):
    optimizer = lem.Optimizer(
        lem.Problem({"x": lem.Real(0, 1), "y": lem.Real(0, 1)}),
        seed=1,
        plugins="randomize",
        options={"randomize": options},
    )
    epochs = set()
    for _ in range(120):
        optimizer.tell(optimizer.ask(), function())
        epochs.add(optimizer.search.epoch)
    return len(epochs) - 1, optimizer.search.history.actions.count("randomize")


@pytest.mark.parametrize("mode", ["add", "restart"])
def test_mode_adds_designs_or_restarts(mode):
    restarted, added = count_restarts(lambda: 1.0, mode=mode)
    assert added > 0
    assert restarted == (added if mode == "restart" else 0)


def test_patience_restarts_only_stagnant_search():
    decreasing = itertools.count(0, -1)
    assert count_restarts(lambda: next(decreasing), patience=5) == (0, 0)
    assert 1 <= count_restarts(lambda: 1.0, patience=5)[0] <= 6
