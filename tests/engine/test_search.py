import logging

import numpy as np
import pytest

import lem_framework as lem

SPACE = {"x": lem.Real(0, 100), "n": lem.Integer(0, 9), "c": lem.Nominal(["a", "b", "c"])}
PROBLEM = lem.Problem(SPACE, lambda d: (d["x"] - 31) ** 2 + d["n"] + (d["c"] != "b"))


class SingleActionPlugin:
    name = "single-action"

    def __init__(self, action):
        self.action = action

    @lem.hookimpl
    def lem_actions(self):
        return [self.action]

    @lem.hookimpl
    def lem_choose_action(self, actions):
        return actions[-1]


def create_search(values, **core):
    optimizer = lem.Optimizer(lem.Problem({"x": lem.Real(0, 100)}), plugins=[], options={"core": core})
    for x, value in enumerate(values):
        optimizer.tell({"x": x}, value)
    return optimizer.search


@pytest.mark.parametrize(
    ("selection", "high", "low"), [("population", [0, 1, 2], [7, 90, 100]), ("fitness", [*range(8)], [90, 100])]
)
def test_selection_by_population_or_fitness(selection, high, low):
    search = create_search([90, 5, 1, 100, 0, 3, 2, 7, 6, 4], selection=selection)
    groups = search.select()
    assert search.history.values[groups.high].tolist() == high
    assert search.history.values[groups.low].tolist() == low


def test_survivors_are_sorted_feasible_first():
    search = create_search([(1, [2]), (9, [0]), float("nan"), (0, [3]), (5, [-1]), (2, [1])], population=4)
    assert search.population.tolist() == [4, 1, 5, 0]


def test_restart_keeps_history():
    search = create_search([3, 1, 2])
    search.restart()
    assert (len(search.population), len(search.history), search.history.best) == (0, 3, 1)


@pytest.mark.parametrize("plugins", [None, "paper"])
def test_seed_determines_run(plugins):
    def list_designs(seed):
        return [e.design for e in lem.optimize(PROBLEM, 110 if plugins else 20, seed=seed, plugins=plugins).evaluations]

    assert list_designs(0) == list_designs(0) != list_designs(1)


def test_logging_is_opt_in(capsys, caplog):
    lem.optimize(PROBLEM, 8, seed=1, plugins=["aq"])
    assert capsys.readouterr() == ("", "")
    with caplog.at_level(logging.DEBUG, "lem_framework"):
        lem.optimize(PROBLEM, 8, seed=1, plugins=["aq"])
    assert {"selected", "adjusted", "learned", "proposed", "told"} <= set(caplog.messages)


def test_event_facts_may_use_reserved_log_keys(caplog):
    with caplog.at_level(logging.DEBUG, "lem_framework"):
        create_search([]).announce("fitted", name="gp", args=1, event=2, kind=3, message=4)
    record = caplog.records[-1]
    assert (record.getMessage(), record.name_, record.event_, record.kind) == ("fitted", "gp", 2, 3)


def test_procedure_waits_for_its_outcomes():
    received_values = []

    def generate_steps(search):
        axis = lem.Slice(search, search.population[0], np.array([0]))
        received_values.append((yield from axis.evaluate(np.array([[0.25], [0.75]])))[1].tolist())

    known = [({"x": x, "n": 2, "c": "b"}, x) for x in range(1, 7)]
    optimizer = lem.Optimizer(
        PROBLEM, seed=1, plugins=[SingleActionPlugin(lem.Procedure("pair", generate_steps))], initial=known
    )
    first, second, _ = optimizer.ask(), optimizer.ask(), optimizer.ask()
    assert (first, second) == ({"x": 25, "n": 2, "c": "b"}, {"x": 75, "n": 2, "c": "b"})
    optimizer.tell(second, float("nan"))
    optimizer.ask()
    assert not received_values
    optimizer.tell(first, 7)
    optimizer.ask()
    assert received_values == [[7, np.inf]]


def test_repeating_procedure_does_not_block_run():
    def generate_steps(search):
        while True:
            yield search.history.points[:1]

    result = lem.optimize(PROBLEM, 10, seed=1, plugins=[SingleActionPlugin(lem.Procedure("stuck", generate_steps))])
    assert len({str(evaluation.design) for evaluation in result.evaluations}) == 10
