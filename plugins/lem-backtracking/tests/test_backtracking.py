import numpy as np
import pytest
from lem_backtracking import Backtracking, Rejection

import lem_framework as lem
from lem_framework.language import parse_constraint

SPACE = {
    **{name: lem.Real(0, 10) for name in ("width", "length", "height", "depth")},
    "rate": lem.Real(1e-6, 1, log=True),
    "plate": lem.Real(0.7, 2, step=0.1),
    "ribs": lem.Integer(1, 8),
    "grade": lem.Ordinal(["low", "mid", "high"]),
    "colour": lem.Nominal(["red", "green", "blue"]),
    "coats": lem.Integer(1, 4, when="colour != 'red'"),
}
parametrize_plugins = pytest.mark.parametrize("plugin", [Backtracking(), Rejection()], ids=lambda plugin: plugin.name)


class InstantiatedHypothesis:
    def __init__(self, plugin, *texts, coverage=None, constraints=(), flexibility=0.0, count=200, seed=0):
        search = lem.Optimizer(lem.Problem(SPACE, constraints=constraints), seed=seed, plugins=[plugin]).search
        self.space, self.region = search.space, search.region
        rules = [parse_constraint(text, self.space.by_name).conditions for text in texts]
        self.hypothesis = lem.Hypothesis(tuple(map(lem.Rule, rules, coverage or [1] * len(texts))), flexibility)
        self.parents = self.region.sample(5, search.rng)
        self.points = search.instantiate(self.hypothesis, self.parents, count)
        assert np.array_equal(self.space.snap(self.points), self.points, equal_nan=True)
        self.inside = self.hypothesis.holds(self.points)

    def __getitem__(self, name):
        return self.points[:, self.space.by_name[name].column]


@parametrize_plugins
def test_restricted_variables_are_uniform_and_others_inherited(plugin):
    case = InstantiatedHypothesis(
        plugin, "[width = 2..5] & [rate = 1e-5..0.1] & [0.8 < plate <= 1.15] & [colour = red v blue]", count=999
    )
    assert np.quantile(case["width"], [0, 0.5, 1]) == pytest.approx([2, 3.5, 5], abs=0.3)
    assert np.median(np.log10(case["rate"])) == pytest.approx(-3, abs=0.4)
    plates, counts = np.unique(case["plate"], return_counts=True)
    assert plates.tolist() == [0.9, 1.0, 1.1]
    assert counts.min() > 245
    assert set(case["colour"]) == {0, 2}
    assert set(case["length"]) == set(case.parents[:, 1])


@parametrize_plugins
def test_designs_are_allocated_by_coverage(plugin):
    case = InstantiatedHypothesis(plugin, "[width < 1]", "[width > 9]", coverage=[3, 1])
    assert ((case["width"] < 1).sum(), (case["width"] > 9).sum()) == (150, 50)


@parametrize_plugins
@pytest.mark.parametrize("unsatisfiable", ["[width > 20]", "[0.71 < plate < 0.79]", "[width + length > 25]", "false"])
def test_unsatisfiable_rule_is_skipped(plugin, unsatisfiable):
    assert InstantiatedHypothesis(plugin, unsatisfiable, "[ribs = 3]", count=20)["ribs"].tolist() == [3] * 20
    assert not len(InstantiatedHypothesis(plugin, unsatisfiable, count=20).points)


@parametrize_plugins
def test_rule_activates_conditional_variable(plugin):
    case = InstantiatedHypothesis(plugin, "[coats >= 3]")
    assert case.inside.sum() == 200
    assert set(case["coats"]) == {3, 4}


@parametrize_plugins
def test_target_constrained_hypothesis_from_first_paper(plugin):
    constraints = ["[colour = red] & [width < length + height - 7]"]
    case = InstantiatedHypothesis(plugin, "[colour = red v green] & [length > 2.7]", constraints=constraints)
    assert len(case.points) == 200
    assert ((case["colour"] == 0) & (case["length"] > 2.7)).all()
    assert (case["width"] < case["length"] + case["height"] - 7).all()


@parametrize_plugins
def test_declared_equalities_hold(plugin):
    case = InstantiatedHypothesis(plugin, "[width = 2..5]", constraints=["width + length + height == 10"], count=30)
    assert case.inside.sum() == len(case.points) >= 5
    assert case["width"] + case["length"] + case["height"] == pytest.approx(10)


@pytest.mark.parametrize(
    "text",
    [
        "[height >= width + length - 2] & [height <= 1] & [width = 0..9] & [length = 0..9]",
        "[width + length = 6.999..7] & [height * depth = 2..2.001] & [rate / plate = 0.01..0.0101]",
        "[width - length = 1..1.001] & [length - height = 1..1.001] & [height * depth = 20..20.01]",
        "[sqrt(width) + ribs * length = 9..9.001]",
        "[ribs + coats = 11]",
    ],
)
def test_backtracking_solves_narrow_conditions_on_expressions(text):
    case = InstantiatedHypothesis(Backtracking(), text)
    assert case.inside.all()
    assert len(case.points) >= 100
    assert len(np.unique(np.nan_to_num(case.points), axis=0)) >= 50


@pytest.mark.parametrize(
    "plugin", [Backtracking(max_tries=1), Rejection(max_draws=1)], ids=["backtracking", "rejection"]
)
def test_try_limit_reduces_yield(plugin):
    text = "[width = 0..10] & [length = 0..10] & [height = 0..10] & [width + length + height >= 27]"
    limited, default = InstantiatedHypothesis(plugin, text), InstantiatedHypothesis(type(plugin)(), text)
    assert limited.inside.all()
    assert len(limited.points) < 0.8 * len(default.points)


@parametrize_plugins
def test_flexible_density_decreases_linearly(plugin):
    case = InstantiatedHypothesis(plugin, "[width <= 4]", flexibility=0.05, count=40_000)
    assert case.inside.mean() == pytest.approx(0.95, abs=0.007)
    counts, _ = np.histogram(case["width"][~case.inside], bins=3, range=(4, 10))
    assert counts / counts.sum() == pytest.approx([5 / 9, 3 / 9, 1 / 9], abs=0.07)


@parametrize_plugins
@pytest.mark.parametrize("text", ["[colour = red v blue]", "[grade = mid]", "[ribs <= 7]", "[width + length = 9..11]"])
def test_flexibility_applies_to_all_condition_types(plugin, text):
    assert InstantiatedHypothesis(plugin, text, flexibility=1).inside.mean() < 0.5


@parametrize_plugins
@pytest.mark.parametrize("seed", range(15))
def test_designs_satisfy_random_hypotheses(plugin, seed):
    rng = np.random.default_rng(seed)
    conditions = [
        *("[width < 3]", "[length = 2..2.5]", "[rate > 0.01]", "[plate < 1]", "[2 < ribs < 6]", "[grade >= mid]"),
        *("[colour = red v blue]", "[coats <= 2]", "[width * length < 9]", "[height - ribs > 0]", "[ribs != 4]"),
        *("([depth < 1] or [depth > 9])", "[count([width < 5], [colour = blue]) >= 1]"),
    ]
    texts = [" & ".join(rng.choice(conditions, 4)) for _ in range(3)]
    case = InstantiatedHypothesis(plugin, *texts, constraints=["depth + width <= 12"] * (seed % 2), count=40, seed=seed)
    assert len(case.points) > 10
    assert (case.inside & case.region.contains(case.points)).all()


@pytest.mark.parametrize("plugin_type", [Backtracking, Rejection])
@pytest.mark.parametrize(
    ("covered_parents", "text", "expected"),
    [(True, "[a = 0..3]", {5, 6}), (False, "[a = 0..3]", {5, 6, 7}), (True, "[a = 4..5]", {5, 6, 7})],
)
def test_covered_parents_restricts_inheritance(plugin_type, covered_parents, text, expected):
    problem = lem.Problem({name: lem.Real(0, 10) for name in "ab"})
    search = lem.Optimizer(problem, seed=0, plugins=[plugin_type(covered_parents=covered_parents)]).search
    hypothesis = lem.Hypothesis((parse_constraint(text, search.space.by_name),))
    points = search.instantiate(hypothesis, np.array([[9.0, 7], [1, 5], [2, 6]]), 200)
    assert set(points[:, 1]) == expected
