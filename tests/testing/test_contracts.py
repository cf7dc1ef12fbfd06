"""Every installed plugin keeps the contracts, and the contracts catch a plugin that does not."""

import random

import numpy as np
import pytest

import lem_framework as lem
from lem_framework.language import Range
from lem_framework.plugin_manager import list_plugins
from lem_framework.testing import PluginContract


class StandardPluginContract(PluginContract):
    """Whole runs are slow, so they use only the problems that reach the most code."""

    def pytest_generate_tests(self, metafunc):
        if metafunc.function is PluginContract.test_a_run_repeats_from_its_seed:
            metafunc.parametrize("situation", ["failures", "graded constraints"])
        else:
            super().pytest_generate_tests(metafunc)


for info in list_plugins():
    if info.name != "core":
        globals()[f"Test_{info.name}"] = type(f"Test_{info.name}", (StandardPluginContract,), {"plugin": info.name})

PROBLEM = lem.Problem({"x": lem.Real(0, 1), "y": lem.Real(0, 1)}, lambda design: design["x"])


def create_faulty_plugin(**hooks):
    return type("FaultyPlugin", (), {"name": "faulty"} | {hook: lem.hookimpl(body) for hook, body in hooks.items()})()


def create_contract(plugin):
    return type("Contract", (PluginContract,), {"plugin": plugin})()


class OneDimensionalAction:
    name = "flat"

    def propose(self, search, count):
        return np.zeros(2)


@pytest.mark.parametrize(
    ("hook", "body", "requirement"),
    [
        ("lem_select", lambda self, population: (population, population), "Groups"),
        ("lem_select", lambda self, population: lem.Groups(population[:0], population), "not empty"),
        ("lem_select", lambda self, population: lem.Groups(population, population), "at most once"),
        ("lem_select", lambda self, population: lem.Groups(population + 99, population[:0]), "of the population"),
        ("lem_adjust_representation", lambda self: lem.Representation(("x",)), "variables or expressions"),
        ("lem_constrain_examples", lambda self, examples: examples.positive, "Examples"),
        ("lem_learn", lambda self: [], "a Hypothesis"),
        ("lem_constrain_hypothesis", lambda self: lem.Hypothesis(()), "at least one rule"),
        ("lem_constrain_hypothesis", lambda self: lem.Hypothesis(flexibility=2), "from 0 to 1"),
        ("lem_instantiate", lambda self: [{"x": 0.5, "y": 0.5}], "2 columns"),
        ("lem_instantiate", lambda self, count: np.zeros((count + 1, 2)), "at most 1 points"),
        ("lem_screen", lambda self: np.zeros((1, 3)), "2 columns"),
        ("lem_survive", lambda self, newcomers: newcomers[:0], "at least one row"),
        ("lem_actions", lambda self: ["probe"], "a list of actions"),
        ("lem_choose_action", lambda self: OneDimensionalAction(), "one of the actions"),
        ("lem_rank", lambda self, rows: rows[1:], "the same rows"),
        ("lem_decide_restart", lambda self: True, "RestartDecision"),
        ("lem_initial_design", lambda self: np.zeros((1, 3)), "2 columns"),
        ("lem_prioritize_actions", lambda self: {}, "each action"),
    ],
)
def test_contract_violation_names_plugin(hook, body, requirement):
    with pytest.raises(
        lem.PluginError, match=f"plugin 'faulty' broke the contract of {hook}: .*{requirement}"
    ) as caught:
        lem.optimize(PROBLEM, budget=20, seed=1, plugins=[create_faulty_plugin(**{hook: body})])
    assert hook in ("lem_actions", "lem_decide_restart", "lem_initial_design") or caught.value.lem_result.evaluations


def test_features_must_be_expressions():
    with pytest.raises(lem.PluginError, match="'faulty' broke the contract of lem_construct_features"):
        lem.optimize(
            PROBLEM, budget=20, plugins=["screening", create_faulty_plugin(lem_construct_features=lambda self: ["x"])]
        )


def test_contract_violation_names_action():
    with pytest.raises(lem.PluginError, match="action 'flat' broke the contract"):
        lem.optimize(
            PROBLEM,
            budget=50,
            seed=1,
            plugins=[create_faulty_plugin(lem_actions=lambda self: [OneDimensionalAction()])],
        )


def test_exception_names_innermost_plugin():
    with pytest.raises(ZeroDivisionError) as caught:
        lem.optimize(PROBLEM, budget=20, seed=1, plugins=[create_faulty_plugin(lem_instantiate=lambda self: 1 / 0)])
    assert [note for note in caught.value.__notes__ if "plugin" in note] == ["Raised in the plugin or action 'faulty'."]


def create_unsatisfiable_hypothesis(search):
    return lem.Hypothesis((lem.Rule((Range(search.space.variables[0], high=-9),)),))


@pytest.mark.parametrize(
    ("hook", "body", "requirement"),
    [
        ("lem_select", lambda self, population: lem.Groups(population[::-1], population[:0]), "best first"),
        ("lem_adjust_representation", lambda self, search: lem.Representation(search.space.variables * 2), "twice"),
        (
            "lem_constrain_examples",
            lambda self, examples: lem.Examples(examples.positive[:0], examples.negative, examples.representation),
            "must remain",
        ),
        ("lem_learn", lambda self: lem.Hypothesis(), "a negative one is covered"),
        (
            "lem_learn",
            lambda self, search: create_unsatisfiable_hypothesis(search),
            "a positive example is not covered",
        ),
        ("lem_constrain_hypothesis", lambda self, search: create_unsatisfiable_hypothesis(search), "no design fits"),
        ("lem_instantiate", lambda self, parents: parents[:1] + 0.01, "must be valid"),
        ("lem_instantiate", lambda self, search, count: search.space.sample(count, search.rng), "lies outside"),
        ("lem_adjust_candidates", lambda self, candidates: candidates[1:], "as many points"),
    ],
)
def test_contract_suite_detects_invalid_result(hook, body, requirement):
    with pytest.raises(AssertionError, match=f"'faulty' broke the contract of {hook}: .*{requirement}"):
        create_contract(create_faulty_plugin(**{hook: body})).test_hooks_keep_their_contracts("declared constraints")


def test_contract_suite_detects_state_and_global_randomness():
    private_rng = np.random.default_rng(0)
    stateful = create_faulty_plugin(lem_instantiate=lambda self, search, count: search.space.sample(count, private_rng))
    with pytest.raises(AssertionError, match="the same seed gave other designs"):
        create_contract(stateful).test_a_run_repeats_from_its_seed("graded constraints")
    with pytest.raises(AssertionError, match=r"must come from `search\.rng`"):
        create_contract(
            create_faulty_plugin(lem_observe=lambda self: random.random())
        ).test_a_run_repeats_from_its_seed("labels only")
