import itertools
import json
import math
import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import qmc

import lem_framework as lem
from lem_framework.language import Call

SPACE = {
    "solver": lem.Nominal(["cg", "gmres", "lu"]),
    "step": lem.Real(0, 1),
    "width": lem.Real(0, 10),
    "length": lem.Real(0, 10),
    "ribs": lem.Integer(1, 8),
}


def compute_cost(design):
    return design["width"] + 0.5 * design["ribs"]


def explain_sample(objective, count=200, *, space=SPACE, plugins=("aq",), **settings):
    """Return the result for the first `count` points of the Halton sequence, which depend on no seed."""
    problem = lem.Problem(space, **settings)
    points = problem.space.from_unit(qmc.Halton(len(space), scramble=False).random(count + 1)[1:])
    initial = [(design, objective(design)) for design in map(problem.space.decode, points)]
    return lem.Optimizer(problem, initial=initial, plugins=list(plugins)).result()


def create_objective(is_failure, reason="timeout"):
    return lambda design: lem.Outcome.failed(reason) if is_failure(design) else compute_cost(design)


def is_divergent(design):
    return design["solver"] == "cg" and design["step"] > 0.3


def format_conditions(rules):
    return [sorted(map(str, finding.rule.conditions)) for finding in rules]


@pytest.fixture(scope="module")
def divergent_result():
    return explain_sample(create_objective(is_divergent))


def test_failure_rule_matches_ground_truth_and_counts_support(divergent_result):
    (rule,) = divergent_result.failure_rules
    count = sum(outcome.value is None for outcome in divergent_result.history.outcomes)
    assert str(rule) == f"fails when [solver = cg] & [step > 0.3]: {count} of {count} such designs failed (timeout)"
    assert rule.covers({"solver": "cg", "step": 0.4})
    assert not rule.covers({"solver": "lu", "step": 0.4})


def test_declaring_rule_constraint_prevents_failures(divergent_result):
    problem = lem.Problem(
        SPACE, create_objective(is_divergent), constraints=[divergent_result.failure_rules[0].constraint]
    )
    assert all(evaluation.feasible for evaluation in lem.optimize(problem, 40, seed=1, plugins=[]).evaluations)


def test_text_json_and_notebook_output_agree(divergent_result):
    data = json.loads(json.dumps(divergent_result.explanation.to_json()))
    text = divergent_result._repr_mimebundle_(include=None, exclude=None)["text/plain"]
    assert text == str(divergent_result) == f"{divergent_result.summary}\n{divergent_result.explanation}"
    assert [rule["text"] for rule in data["rules"]] == [str(rule) for rule in divergent_result.rules] != []
    for rule in data["rules"] + data["failure_rules"]:
        assert rule["text"] in text
    assert data["failure_rules"][0]["constraint"] in text
    assert [entry["variable"] for entry in data["importance"]] == ["width", "ribs"]


def test_pickled_result_keeps_explanation(divergent_result):
    assert str(divergent_result) == str(pickle.loads(pickle.dumps(divergent_result)))


@pytest.mark.parametrize("plugins", [["aq"], []])
def test_sporadic_failures_do_not_change_rule(plugins):
    fails = itertools.cycle([False] * 22 + [True])
    result = explain_sample(create_objective(lambda design: next(fails) or is_divergent(design)), 300, plugins=plugins)
    assert format_conditions(result.failure_rules) == [["[solver = cg]", "[step > 0.3]"]]
    assert f"No rule covers the other {result.explanation.unexplained} designs that gave no value." in str(result)


def test_each_reason_gets_its_own_rule():
    def objective(design):
        if design["length"] > 8:
            return lem.Outcome.rejected()
        return lem.Outcome.failed("exit status 3") if design["ribs"] > 6 else create_objective(is_divergent)(design)

    rules = explain_sample(objective, 400).failure_rules
    assert dict(zip([rule.reason for rule in rules], format_conditions(rules), strict=True)) == {
        "turned down": ["[length > 8]"],
        "exit status 3": ["[ribs > 6]"],
        "timeout": ["[solver = cg]", "[step > 0.3]"],
    }
    assert any(re.match(r"turned down when \[length > 8\]: (\d+) of \1 ", str(rule)) for rule in rules)


def test_rare_reasons_are_pooled():
    result = explain_sample(lambda design: create_objective(is_divergent, f"lost {design['width']}")(design))
    assert format_conditions(result.failure_rules) == [["[solver = cg]", "[step > 0.3]"]]


def test_oblique_boundary_gives_one_condition():
    result = explain_sample(create_objective(lambda design: design["width"] - 0.5 * design["length"] > 4), 400)
    assert format_conditions(result.failure_rules) == [["[width - 0.5*length > 4]"]]


def test_axis_parallel_rules_are_not_merged_into_sum():
    result = explain_sample(create_objective(lambda design: design["width"] > 7 or design["length"] > 7))
    assert sorted(format_conditions(result.failure_rules)) == [["[length > 7]"], ["[width > 7]"]]


def test_plugins_construct_attributes_and_learn():
    class AreaPlugin:
        name = "area"
        call_count = 0

        @lem.hookimpl
        def lem_adjust_representation(self, search, representation):
            area = Call("*", (search.space.by_name["width"], search.space.by_name["length"]))
            return lem.Representation((*representation.attributes, area))

        @lem.hookimpl
        def lem_learn(self):
            self.call_count += 1

    result = explain_sample(
        create_objective(lambda design: design["width"] * design["length"] > 20), plugins=["aq", area := AreaPlugin()]
    )
    assert format_conditions(result.failure_rules) == [["[width * length > 20]"]]
    assert area.call_count


def test_densely_sampled_boundary_gives_short_threshold():
    problem = lem.Problem({"x": lem.Real(0, 1)})
    positions = [*np.linspace(0, 1, 60), *(1 / math.pi + (-0.1) ** power for power in range(2, 15))]
    initial = [({"x": x}, math.nan if x > 1 / math.pi else x) for x in positions]
    (rule,) = lem.Optimizer(problem, initial=initial, plugins=[]).result().failure_rules
    assert str(rule.rule).startswith("[x > 0.3")
    assert len(str(rule.rule)) <= len("[x > 0.318310]")


@pytest.mark.parametrize("maximize", [False, True])
def test_good_rules_use_important_variables_and_count_their_support(maximize):
    result = explain_sample(compute_cost, maximize=maximize)
    assert list(result.importance) == ["width", "ribs"]
    assert sum(result.importance.values()) == pytest.approx(1)
    assert {name for rule in result.rules for name in rule.variables} <= set(result.importance)
    rule, values = result.rules[0], np.array([outcome.value for outcome in result.history.outcomes])
    covered = values[[rule.covers(result.problem.space.decode(point)) for point in result.history.points]]
    hits = covered >= rule.threshold if maximize else covered <= rule.threshold
    assert (rule.hits, rule.covered) == (hits.sum(), len(covered))
    assert rule.covers(result.best)


def test_two_important_variables_are_found_among_hundreds():
    problem = lem.Problem({f"x{index}": lem.Real(0, 1) for index in range(300)})
    points = problem.space.sample(200, np.random.default_rng(0))
    initial = [(problem.space.decode(x), 3 * x[250] + 6 * (x[7] - 0.5) ** 2) for x in points]
    assert list(lem.Optimizer(problem, initial=initial, plugins=[]).result().importance) == ["x250", "x7"]


def test_constant_values_and_evenly_spread_failures_give_no_rule():
    fails = itertools.cycle([True] * 3 + [False] * 10)
    result = explain_sample(lambda design: math.nan if next(fails) else 1.0)
    assert (result.rules, result.failure_rules, result.importance) == ([], [], {})
    assert str(result).count("No rule was found") == 2


@pytest.mark.parametrize(("variable_count", "count"), [(1, 0), (1, 1), (1, 2), (1, 15), (5, 5), (5, 50)])
@pytest.mark.parametrize("scale", [0, 1e-300, 1])
def test_value_is_reported_constant_only_if_it_is(variable_count, count, scale):
    space = {f"x{index}": lem.Real(-5, 5) for index in range(variable_count)}
    result = explain_sample(lambda design: scale * sum((x - 1) ** 2 for x in design.values()), count, space=space)
    is_constant = scale == 0 and count > 1
    assert ("No variable was seen to change the value" in str(result)) == is_constant
    assert ("Too few evaluations to rank the variables" in str(result)) == (not is_constant and not result.importance)


def test_rejected_designs_are_not_reported_as_failed():
    result = explain_sample(lambda design: lem.Outcome.rejected(), 3)
    assert result.explanation.note_on_failures == "No rule was found for the 3 designs that gave no value."


def test_outage_gives_no_failure_rule():
    problem = lem.Problem({"x": lem.Real(0, 1)})
    positions = [*np.linspace(0, 1, 40), *np.linspace(0.6, 0.7, 40), *np.linspace(0.01, 0.99, 40)]
    initial = [({"x": x}, math.nan if 40 <= row < 80 else x) for row, x in enumerate(positions)]
    assert lem.Optimizer(problem, initial=initial, plugins=[]).result().failure_rules == []


def test_explanation_does_not_change_search():
    def run_search(*, explain_midway):
        optimizer = lem.Optimizer(lem.Problem(SPACE), seed=1, plugins=["aq"])
        for step in range(40):
            optimizer.tell(design := optimizer.ask(), create_objective(is_divergent)(design))
            if explain_midway and step == 30:
                str(optimizer.result())
        return [evaluation.design for evaluation in optimizer.result().evaluations]

    assert run_search(explain_midway=True) == run_search(explain_midway=False)


def test_summary_reports_infeasibility_and_soft_violations():
    assert "Evaluations: 0, known before the run: 20.\nNo design was feasible.\n" in str(
        explain_sample(lambda design: math.nan, 20)
    )
    assert "This one came closest:\n  solver = " in explain_sample(lambda design: (1, [1 + design["step"]]), 20).summary
    soft = explain_sample(compute_cost, 20, constraints={"wide": lem.Soft("width > 9", 0.001)})
    assert soft.soft_violations == {"wide": pytest.approx(9 - soft.best["width"])}
    assert "It breaks the soft constraint 'wide' by" in soft.summary


EDGE_CASE_DOMAINS = {
    "pinned": lem.Real(2, 2),
    "tiny": lem.Real(1e-12, 2e-12),
    "far": lem.Real(1e9, 1e9 + 1),
    "vast": lem.Real(-1e150, 1e150),
    "log rate": lem.Real(1e-8, 1, log=True),
    "plate": lem.Real(0.8, 1.6, step=0.1),
    "and": lem.Integer(1, 100, log=True),
    "</script>": lem.Nominal([1, "1", None, (1, 2), "a 'b' v c"]),
    "size": lem.Ordinal([8, 16, 64, 0.5]),
    "coats": lem.Integer(1, 4, when="size != 8"),
}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sets(st.sampled_from(list(EDGE_CASE_DOMAINS)), min_size=1, max_size=4),
    st.sampled_from([0, 1, 7, 80, 81]),
    st.integers(0, 99),
)
def test_constraint_negates_rule_and_admits_best_design(names, count, seed):
    domains = {
        name: domain
        for name, domain in EDGE_CASE_DOMAINS.items()
        if name in names or (name == "size" and "coats" in names)
    }
    space, rng = lem.Space(domains), np.random.default_rng(seed)
    normal, gradient = rng.normal(size=(2, len(space)))
    scale = 10.0 ** rng.choice([-300, 0, 300])

    def objective(design):
        offsets = space.to_unit(space.encode(design)) - 0.5
        return math.nan if offsets @ normal > 0 or rng.random() < 0.05 else scale * (offsets @ gradient)

    result = explain_sample(objective, count, space=domains)
    assert json.dumps(result.explanation.to_json(), allow_nan=False)
    points = result.history.points
    for rule in result.failure_rules:
        allowed = lem.Problem(domains, constraints=[rule.constraint]).region.contains(points)
        assert allowed.tolist() == [not rule.covers(space.decode(point)) for point in points]
        assert allowed[result.history.best]
        assert rule.covered == np.sum(~allowed)
