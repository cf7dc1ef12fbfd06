"""AQ's rules are complete, consistent, short, and of the requested generality."""

import attrs
import numpy as np
import pytest

import lem_framework as lem
from lem_framework.language import Call, Sum

MIXED_SPACE = {
    "width": lem.Real(-3, 10),
    "rate": lem.Real(1e-5, 1, log=True),
    "plate": lem.Real(0.1, 2.1, step=0.1),
    "ribs": lem.Integer(-2, 8),
    "grade": lem.Ordinal(["low", "mid", "high"]),
    "colour": lem.Nominal(["red", "green", "blue", "black", "white"]),
    "coats": lem.Integer(1, 4, when="colour != 'red'"),
    "finish": lem.Nominal(["matt", "gloss", "satin"], when="ribs > 2"),
    "pinned": lem.Real(1, 1),
}


def create_search(space, plugins="aq", **options):
    return lem.Optimizer(lem.Problem(space), seed=1, plugins=plugins, options={"aq": options}).search


def learn_rules(space, positive, negative, generality=None):
    search = create_search(space)
    classes = (np.array(points, dtype=float).reshape(-1, len(space)) for points in (positive, negative))
    hypothesis = search.learn(lem.Examples(*classes, lem.Representation.original(search.space), generality))
    return [str(rule) for rule in hypothesis.rules]


def generate_examples(search, rng):
    """Return noisy examples over some variables and constructed attributes, a few of them discretized."""
    width, _, plate, ribs, *_ = search.space.variables
    attributes = [*search.space.variables, Sum((width, plate), (1, -1)), Call("/", (plate, ribs))]
    attributes = tuple(attributes[i] for i in rng.permutation(len(attributes))[: rng.integers(len(attributes) + 1)])
    cuts = {a: np.unique(rng.integers(-2, 9, 4)).astype(float) for a in (width, ribs) if rng.random() < 0.4}
    points = search.space.sample(int(rng.choice([2, 9, 40, 150])), rng)
    is_positive = (points[:, 0] > 2) ^ (points[:, 5] % 2 == 0) ^ (rng.random(len(points)) < 0.1)
    generality = float(rng.choice([0, 0.3, 0.5, 0.9, 1]))
    return lem.Examples(points[is_positive], points[~is_positive], lem.Representation(attributes, cuts), generality)


def encode_cells(representation, points):
    table = representation.table(points)
    for column, attribute in enumerate(representation.attributes):
        if attribute in representation.cuts:
            table[:, column] = np.sign(table[:, column, None] - representation.cuts[attribute]).sum(axis=1)
    return table


@pytest.mark.parametrize("seed", range(120))
def test_rules_are_complete_and_consistent(seed):
    rng = np.random.default_rng(seed)
    search = create_search(MIXED_SPACE, maxstar=int(rng.integers(1, 5)))
    examples = generate_examples(search, rng)
    hypothesis = search.learn(examples)

    positive, negative = (
        encode_cells(examples.representation, points) for points in (examples.positive, examples.negative)
    )
    inseparable = ((positive[:, None] == negative) | np.isnan(positive[:, None])).all(axis=2).any(axis=0)
    assert hypothesis.holds(examples.positive).all()
    assert not hypothesis.holds(examples.negative[~inseparable]).any()
    assert [rule.coverage for rule in hypothesis.rules] == [r.holds(examples.positive).sum() for r in hypothesis.rules]


@pytest.mark.parametrize("seed", range(25))
def test_strict_instantiation_satisfies_rule(seed):
    rng = np.random.default_rng(seed)
    search = create_search(MIXED_SPACE, plugins="aq,backtracking")
    points = search.space.sample(30, rng)
    examples = lem.Examples(points[:12], points[12:], lem.Representation.original(search.space), rng.random())
    for rule in search.learn(examples).rules:
        designs = search.instantiate(lem.Hypothesis((rule,)), examples.positive, 20)
        assert len(designs)
        assert rule.holds(designs).all()


@pytest.mark.parametrize(
    ("generality", "real", "integer", "labels"),
    [
        (0, "[x = 1..2]", "[x = 1..2]", "[x = b v c]"),
        (0.5, "[x <= 4]", "[x <= 4]", "[x = b v c]"),
        (1, "[x < 6]", "[x <= 5]", "[x = a v b v c v d v e v f v h]"),
    ],
)
def test_generality_sets_endpoints(generality, real, integer, labels):
    for domain, rule in ((lem.Real(0, 7), real), (lem.Integer(0, 7), integer), (lem.Nominal(list("abcdefgh")), labels)):
        assert learn_rules({"x": domain}, [1, 2], [6], generality) == [rule]


def test_ordinal_ranges_use_labels():
    assert learn_rules({"size": lem.Ordinal(["xs", "s", "m", "l", "xl"])}, [1, 3], [0, 4]) == ["[size = s..l]"]


def test_ranges_end_at_cut_points():
    search = create_search({"x": lem.Real(0, 10)})
    (x,) = search.space.variables
    representation = lem.Representation((x,), {x: np.arange(11.0)})
    examples = lem.Examples(np.array([[3.3], [4.6]]), np.array([[3.0], [5.2]]), representation)
    assert str(search.learn(examples).rules[0]) == "[3 < x <= 5]"


def test_planted_rules_are_recovered():
    search = create_search({"kind": lem.Nominal(list("abcdef")), **{f"x{i}": lem.Integer(0, 9) for i in range(1, 30)}})
    points = search.space.sample(2000, np.random.default_rng(0))
    is_positive = (np.isin(points[:, 0], [1, 4]) & (points[:, 7] <= 4)) | ((points[:, 12] >= 7) & (points[:, 20] >= 3))
    hypothesis = search.learn(
        lem.Examples(points[is_positive], points[~is_positive], lem.Representation.original(search.space))
    )
    assert set(map(str, hypothesis.rules)) == {"[kind = b v e] & [x7 <= 4]", "[x12 >= 7] & [x20 >= 3]"}


def test_conflicting_example_counts_as_positive():
    assert learn_rules({"x": lem.Real(0, 10)}, [2, 2], [2, 8]) == ["[x <= 5]"]
    assert learn_rules({"x": lem.Real(0, 10)}, [2], [2]) == ["true"]


def test_either_class_may_be_empty():
    assert learn_rules({"x": lem.Real(0, 10)}, [2], []) == ["true"]
    assert learn_rules({"x": lem.Real(0, 10)}, [], [2]) == []


def test_adjacent_floats_are_separated():
    assert learn_rules({"x": lem.Real(0, 10)}, [1.0], [np.nextafter(1.0, 2)]) == ["[x <= 1]"]


def test_cache_key_covers_all_example_fields():
    search = create_search({"x": lem.Real(0, 10), "y": lem.Real(0, 10)})
    x, y = search.space.variables
    points = np.array([[2.0, 1], [4, 2], [8, 7]])
    examples = lem.Examples(points[:2], points[2:], lem.Representation((x,)))
    changes = [
        {},
        {"positive": points[:1], "negative": points[1:]},
        {"generality": 1},
        {"representation": lem.Representation((y,))},
        {"representation": lem.Representation((x,), {x: np.array([4.5])})},
    ]
    for change, rule in zip(changes, ["[x <= 6]", "[x <= 3]", "[x < 8]", "[y <= 4.5]", "[x <= 4.5]"], strict=True):
        assert str(search.learn(examples).rules[0]) == "[x <= 6]"
        assert str(search.learn(attrs.evolve(examples, **change)).rules[0]) == rule


@pytest.mark.parametrize(
    ("criteria", "expected"),
    [(["new-coverage", "conditions"], [2]), (["conditions"], [1, 1]), ([["new-coverage", 0.5], "conditions"], [1, 1])],
)
def test_criteria_trade_coverage_for_conditions(criteria, expected):
    search = create_search({name: lem.Real(0, 10) for name in "abc"}, criteria=criteria)
    positive, negative = np.array([[1.0, 1, 0], [1, 1, 9]]), np.array([[9.0, 1, 5], [1, 9, 5]])
    hypothesis = search.learn(lem.Examples(positive, negative, lem.Representation.original(search.space)))
    assert [len(rule.conditions) for rule in hypothesis.rules] == expected
    assert hypothesis.holds(positive).all()
    assert not hypothesis.holds(negative).any()


@pytest.mark.parametrize("criteria", [["length"], [["coverage", 2]], [3]])
def test_invalid_criteria_are_rejected(criteria):
    with pytest.raises(lem.PluginError, match="criteria"):
        create_search(MIXED_SPACE, criteria=criteria)


def test_run_with_criteria_and_function_templates_resumes(tmp_path):
    problem = lem.Problem({name: lem.Real(1, 5) for name in "ab"}, lambda design: design["a"] * design["b"])
    options = {"aq": {"criteria": [["coverage", 0.2], "conditions"]}, "dci": {"functions": ["sin(3 * x)"]}}
    settings = {"seed": 1, "plugins": "aq,backtracking,dci", "options": options}
    expected = lem.optimize(problem, budget=60, journal=False, **settings)
    lem.optimize(problem, budget=40, journal=tmp_path / "run.jsonl", **settings)
    resumed = lem.optimize(problem, budget=60, journal=tmp_path / "run.jsonl", resume=True, **settings)
    assert np.array_equal(resumed.history.points, expected.history.points)
