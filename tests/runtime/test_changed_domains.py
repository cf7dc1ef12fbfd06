"""Resuming and warm starts after bounds, steps or labels have changed."""

import pytest

import lem_framework as lem
from lem_framework.journal import read_result

COSTS = {"a": 3, "b": 0, "c": 2, "d": 1}
PLUGINS = ["probe"]


def compute_cost(design):
    return design["x"] + 100 * COSTS[design["label"]]


def create_problem(x=None, labels="abc", domain_type=lem.Nominal):
    return lem.Problem({"x": x or lem.Real(0, 10), "label": domain_type(list(labels))}, compute_cost)


def resume_run(problem, budget):
    initial = [{"x": 5, "label": label} for label in "abc"] if budget == 6 else None
    return lem.optimize(problem, budget, seed=1, plugins=PLUGINS, initial=initial, journal="run.db", resume=True)


def list_rows(result):
    return [(item.id, item.design, item.value) for item in result.evaluations]


@pytest.mark.parametrize("domain_type", [lem.Nominal, lem.Ordinal])
@pytest.mark.parametrize(
    ("x", "labels"),
    [(lem.Real(-5, 20), "dcba"), (lem.Real(4, 6), "abc"), (lem.Real(0, 10, step=0.5), "ac"), (lem.Real(1, 9), "cd")],
)
def test_resume_keeps_history_and_obeys_new_domains(x, labels, domain_type):
    rows = list_rows(resume_run(create_problem(domain_type=domain_type), 6))
    problem = create_problem(x, labels, domain_type)
    assert list_rows(read_result("run.db", problem)) == rows
    resume_run(problem, 9)
    result = resume_run(problem, 12)
    assert list_rows(result)[:6] == rows
    for _, design, value in list_rows(result)[6:]:
        problem.space.encode(design)
        assert value == compute_cost(design)
    assert result.best["label"] in labels
    assert x.low <= result.best["x"] <= x.high
    assert (list_rows(read_result("run.db")), read_result("run.db").best) == (list_rows(result), result.best)
    restored = resume_run(create_problem(domain_type=domain_type), 12)
    assert (list_rows(restored), restored.best["label"]) == (list_rows(result), "b")


def test_pending_design_outside_new_domains_can_be_told():
    pending = {"x": 9.0, "label": "b"}
    with lem.Optimizer(
        create_problem(), plugins=PLUGINS, journal="run.db", initial=[pending, pending | {"x": 8}]
    ) as run:
        run.ask()
    with lem.Optimizer(create_problem(lem.Real(0, 5), "ab"), journal="run.db", resume=True) as run:
        assert run.pending == {1: pending}
        design = run.ask()
        assert design["x"] <= 5
        run.tell(design, 7)
        run.tell(pending, 1)
        assert (run.pending, run.result().value, run.spent) == ({}, 7, 2)


def test_label_that_activates_a_variable_can_be_removed():
    def create_conditional_problem(labels):
        space = {"label": lem.Nominal(["a", "b"]), "mode": lem.Nominal(labels, when="label == 'a'")}
        return lem.Problem(space, lambda design: COSTS[design.get("mode", "c")])

    lem.optimize(create_conditional_problem(["a", "b"]), 3, plugins=PLUGINS, journal="run.db")
    result = lem.optimize(create_conditional_problem(["a"]), 9, journal="run.db", resume=True)
    assert (result.best, len(result.evaluations)) == ({"label": "b"}, 3)


def test_warm_start_learns_from_rows_outside_bounds():
    rows = list_rows(resume_run(create_problem(), 6))
    with pytest.warns(UserWarning, match="is learned from, but is never the best"):
        result = lem.optimize(create_problem(lem.Real(6, 7)), 2, plugins=PLUGINS, initial="run.db")
    assert result.history.values[:6].tolist() == [value for _, _, value in rows]
    assert 6 <= result.best["x"] <= 7


def test_search_continues_when_every_row_is_outside_bounds():
    initial = [({"x": x, "y": x % 3}, x) for x in range(12)]
    problem = lem.Problem({"x": lem.Real(100, 101), "y": lem.Real(100, 101)})
    with pytest.warns(UserWarning, match="never the best"):
        optimizer = lem.Optimizer(problem, seed=1, initial=initial)
    for _ in range(4):
        optimizer.tell(design := optimizer.ask(), design["x"])
    assert optimizer.search.population.min() >= len(initial)
