"""How the results of several plugins combine, including pluggy's ordering options and wrappers."""

import pickle

import attrs
import pytest

import lem_framework as lem
from lem_framework import hookimpl

PROBLEM = lem.Problem({"x": lem.Real(0, 1)}, lambda design: design["x"])


def create_plugin(name, **methods):
    return type("Plugin", (), {"name": name, **methods})()


def create_search(*plugins):
    optimizer = lem.Optimizer(PROBLEM, seed=1, plugins=plugins)
    for x in (0.1, 0.5, 0.9):
        optimizer.tell({"x": x}, x)
    return optimizer.search


def create_selector(size, **options):
    select = hookimpl(**options)(lambda self, population: lem.Groups(population[:size], population[:0]))
    return create_plugin(f"top{size}", lem_select=select)


def create_flexibility_hook(transform, **options):
    def constrain(self, hypothesis):
        return attrs.evolve(hypothesis, flexibility=transform(hypothesis.flexibility))

    return hookimpl(specname="lem_constrain_hypothesis", **options)(constrain)


def compute_flexibility(*plugins):
    search = create_search(*plugins)
    return search.hypothesize(search.select()).flexibility


def test_last_named_plugin_gives_first_result():
    assert len(create_search(create_selector(3), create_selector(2)).select().high) == 2
    search = create_search(create_selector(2), create_selector(3))
    assert len(search.select().high) == 3
    assert search.hooks.notes == ["top2 and top3 each provide lem_select; top3 answers, being named last"]
    assert not lem.Optimizer(PROBLEM).search.hooks.notes


def test_none_defers_to_next_plugin():
    deferring = create_plugin("deferring", lem_select=hookimpl(lambda self: None))
    assert len(create_search(create_selector(2), deferring).select().high) == 2


def test_tryfirst_and_trylast_override_naming_order():
    assert len(create_search(create_selector(2, tryfirst=True), create_selector(3)).select().high) == 2
    assert len(create_search(create_selector(2), create_selector(3, trylast=True)).select().high) == 2
    assert len(create_search(create_selector(3, trylast=True)).select().high) == 3  # Still before `core`.


@pytest.mark.parametrize(("options", "expected"), [({}, 0.25), ({"tryfirst": True}, 0.5)])
def test_chained_plugins_get_previous_result(options, expected):
    add = create_plugin("add", add=create_flexibility_hook(lambda share: share + 0.5))
    deferring = create_plugin("deferring", lem_constrain_hypothesis=hookimpl(lambda self: None))
    halve = create_plugin("halve", halve=create_flexibility_hook(lambda share: share / 2, **options))
    assert compute_flexibility(add, deferring, halve) == expected


def test_specname_allows_several_implementations_in_one_plugin():
    methods = {name: create_flexibility_hook(lambda share: share + 0.25) for name in ("first", "second")}
    assert compute_flexibility(create_plugin("twice", **methods)) == 0.5


def test_wrapper_replaces_first_result():
    def truncate(self):
        groups = yield
        return lem.Groups(groups.high[:-1], groups.low)

    search = create_search(create_plugin("truncate", lem_select=hookimpl(wrapper=True)(truncate)), create_selector(3))
    assert (len(search.select().high), search.hooks.notes) == (2, [])


def test_old_style_wrapper_replaces_chained_result():
    def double(self):
        outcome = yield
        last = outcome.get_result()[-1]
        outcome.force_result([attrs.evolve(last, flexibility=2 * last.flexibility)])

    wrapper = create_plugin("double", lem_constrain_hypothesis=hookimpl(hookwrapper=True)(double))
    assert compute_flexibility(wrapper, create_plugin("add", add=create_flexibility_hook(lambda _: 0.25))) == 0.5


def test_wrapper_handles_exception():
    def recover(self, population):
        try:
            return (yield)
        except ZeroDivisionError:
            return lem.Groups(population, population[:0])

    wrapper = create_plugin("recover", lem_select=hookimpl(wrapper=True)(recover))
    assert (
        len(create_search(wrapper, create_plugin("raise", lem_select=hookimpl(lambda self: 1 / 0))).select().high) == 3
    )


def test_wrapper_result_is_validated():
    def discard(self):
        yield

    search = create_search(create_plugin("discard", lem_select=hookimpl(wrapper=True)(discard)))
    with pytest.raises(lem.PluginError, match="'discard' broke the contract of lem_select"):
        search.select()


def test_start_runs_before_any_evaluation():
    row_counts = []
    create_search(
        create_plugin("start", lem_start=hookimpl(lambda self, search: row_counts.append(len(search.history))))
    )
    assert row_counts == [0]


def test_named_plugin_replaces_explanation():
    explain = hookimpl(lambda self: lem.Explanation((), (), {"x": 0.5}, 0, 0))
    assert lem.optimize(PROBLEM, 3, plugins=[create_plugin("own", lem_explain=explain)]).importance == {"x": 0.5}


def test_result_of_journal_is_picklable():
    result = lem.optimize(PROBLEM, 3, plugins="aq", journal="run.db")
    clone = pickle.loads(pickle.dumps(lem.journal.read_result("run.db")))
    assert (clone.best, list(clone.hooks.plugins)) == (result.best, ["core", "aq"])
