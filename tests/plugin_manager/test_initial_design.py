import numpy as np
import pytest

import lem_framework as lem

REALS = {f"x{index}": lem.Real(0, 1) for index in range(20)}


def ask_initial_design(problem, **settings):
    optimizer = lem.Optimizer(problem, seed=1, **settings)
    return [optimizer.ask() for _ in range(10)]


def compute_mean_range(designs):
    return np.ptp([[design[name] for name in REALS] for design in designs], axis=0).mean()


def test_centred_design_spans_half_of_each_range():
    assert 0.4 < compute_mean_range(ask_initial_design(lem.Problem(REALS))) <= 0.5


@pytest.mark.parametrize("settings", [{"plugins": "paper"}, {"options": {"core": {"centred": False}}}])
def test_uncentred_design_spans_whole_range(settings):
    assert compute_mean_range(ask_initial_design(lem.Problem(REALS), **settings)) > 0.75


def test_all_labels_and_few_levels_are_covered():
    designs = ask_initial_design(lem.Problem({**REALS, "label": lem.Nominal(list("abcdef")), "few": lem.Integer(1, 4)}))
    assert {design["label"] for design in designs} == set("abcdef")
    assert {design["few"] for design in designs} == {1, 2, 3, 4}


@pytest.mark.parametrize(
    ("parent", "when"), [(lem.Nominal(list("abcde")), "k == 'a'"), (lem.Real(0, 1), "k > 0.8")], ids=["label", "real"]
)
def test_rare_conditional_variable_is_varied(parent, when):
    designs = ask_initial_design(lem.Problem({**REALS, "k": parent, "extra": lem.Real(0, 1, when=when)}))
    assert len({design["extra"] for design in designs if "extra" in design}) == 2


def test_centred_design_satisfies_constraints():
    designs = ask_initial_design(lem.Problem(REALS, constraints=["(x0 - 0.5) ** 2 + (x1 - 0.5) ** 2 >= 0.16"]))
    assert all((design["x0"] - 0.5) ** 2 + (design["x1"] - 0.5) ** 2 >= 0.16 for design in designs)


@pytest.mark.parametrize("generation", [1, 10])
def test_design_is_not_centred_after_all_failed(generation):
    problem = lem.Problem(REALS, lambda design: np.nan)
    result = lem.optimize(problem, 30, seed=1, options={"core": {"generation": generation}})
    assert compute_mean_range([evaluation.design for evaluation in result.evaluations[10:]]) > 0.75


def test_plugin_replaces_initial_design():
    class Diagonal:
        @lem.hookimpl
        def lem_initial_design(self, search):
            return np.tile([[0.25], [2.0]], len(search.space))

    designs = ask_initial_design(lem.Problem(REALS), plugins=[Diagonal()])
    assert designs[:2] == [dict.fromkeys(REALS, 0.25), dict.fromkeys(REALS, 1.0)]


@pytest.mark.parametrize(("value", "expected_epoch"), [(1.0, 6), (np.nan, 0)])
def test_restart_without_usable_design_is_undone(value, expected_epoch):
    class RestartOnce:
        @lem.hookimpl
        def lem_decide_restart(self, search):
            return lem.RestartDecision.RESTART if len(search.history) == 6 else None

    optimizer = lem.Optimizer(lem.Problem({"x": lem.Real(0, 1)}), seed=1, plugins=[RestartOnce()])
    for index in range(20):
        optimizer.tell(optimizer.ask(), 0.0 if index < 6 else value)
    assert optimizer.search.history.actions[6:10] == ["start"] * 4
    assert optimizer.search.epoch == expected_epoch
