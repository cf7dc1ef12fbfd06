import math
import tomllib

import numpy as np
import pytest
from lem_dci import DCI

import lem_framework as lem
from lem_framework.language import Variable

REAL_SPACE = {name: lem.Real(0.5, 5) for name in "abcdefghij"}
NOMINAL_SPACE = {name: lem.Nominal(["red", "green", "blue"]) for name in "abcdef"}


def compute_valleys(a, b, c, d, **_):
    return (a * b - 6.3) ** 2 + 3 * (c + d - 5.2) ** 2


def tell_sample(optimizer, objective, count):
    search = optimizer.search
    for design in map(search.space.decode, search.space.sample(count, search.rng)):
        optimizer.tell(design, objective(**design))


def get_constructed(optimizer):
    attributes = optimizer.search.adjust(optimizer.search.select()).attributes
    return {str(attribute) for attribute in attributes if not isinstance(attribute, Variable)}


def construct_attributes(objective, space=REAL_SPACE, count=160, **options):
    optimizer = lem.Optimizer(lem.Problem(space), seed=4, plugins="aq,dci", options={"dci": options})
    tell_sample(optimizer, objective, count)
    return get_constructed(optimizer)


def run_search(objective, space=REAL_SPACE, plugins="paper,dci", constraints=(), **settings):
    problem = lem.Problem(space, lambda design: objective(**design), constraints=constraints)
    return lem.optimize(problem, seed=4, plugins=plugins, journal=False, **settings)


@pytest.mark.parametrize(
    ("objective", "expected"),
    [
        (compute_valleys, {"a * b", "c + d"}),
        (lambda a, b, c, d, **_: (a / b - 1.3) ** 2 + (c - d - 0.2) ** 2, {"a / b", "c - d"}),
        (lambda a, b, c, **_: ((a + b) * c - 12) ** 2, {"(a + b) * c"}),
        (lambda a, b, c, **_: math.nan if a + b > 6 else c, {"a + b"}),
        (lambda **design: sum((x - 2) ** 2 for x in design.values()), set()),
        (lambda **design: sum(x * x - 10 * math.cos(6 * x) for x in design.values()), set()),
        (lambda **_: 1.0, set()),
    ],
)
def test_only_interacting_variables_are_combined(objective, expected):
    assert construct_attributes(objective) == expected


def test_count_and_equality_attributes_are_constructed():
    assert construct_attributes(lambda a, b, c, d, **_: (a != d) + (b == c), NOMINAL_SPACE) == {
        "equal(a, d)",
        "equal(b, c)",
    }
    red_conditions = ", ".join(f"[{name} = red]" for name in NOMINAL_SPACE)
    assert f"count({red_conditions})" in construct_attributes(
        lambda **design: ([*design.values()].count("red") - 2) ** 2, NOMINAL_SPACE
    )


def test_only_listed_functions_are_applied():
    def compute_wave(a, b, **_):
        return (math.sin(a) + b - 2) ** 2

    assert construct_attributes(compute_wave, functions=["sin"]) == {"sin(a) + b"}
    assert not any("sin" in attribute for attribute in construct_attributes(compute_wave))


def test_options_limit_construction():
    assert len(construct_attributes(compute_valleys, keep=1)) == 1
    assert construct_attributes(compute_valleys, threshold=1) == set()
    assert construct_attributes(compute_valleys, operators=["+"]) == {"a + b", "c + d"}
    nested = construct_attributes(lambda a, b, c, **_: ((a + b) * c - 12) ** 2, depth=1)
    assert {len(attribute.split()) for attribute in nested} == {3}


def test_separation_measure_uses_groups():
    options = {"dci": {"quality": "separation"}, "core": {"population": 200}}
    optimizer = lem.Optimizer(lem.Problem(REAL_SPACE), seed=4, plugins="aq,dci", options=options)
    tell_sample(optimizer, lambda a, b, **_: abs(a - b), 200)
    assert get_constructed(optimizer) in ({"a - b"}, {"a / b"}, {"b / a"})


def test_insignificant_attribute_is_removed():
    optimizer = lem.Optimizer(lem.Problem(REAL_SPACE), seed=4, plugins="aq,dci")
    tell_sample(optimizer, compute_valleys, 160)
    assert get_constructed(optimizer) == {"a * b", "c + d"}
    tell_sample(optimizer, lambda a, c, d, **_: (a - 2) ** 2 + (c + d - 5) ** 2 - 100, 160)
    assert get_constructed(optimizer) == {"c + d"}


def test_pairs_are_found_among_1000_variables():
    optimizer = lem.Optimizer(lem.Problem({f"x{i}": lem.Real(0.5, 5) for i in range(1000)}), seed=4, plugins="aq,dci")
    tell_sample(optimizer, lambda x7, x500, x8, x999, **_: compute_valleys(x7, x500, x8, x999), 400)
    assert get_constructed(optimizer) == {"x7 * x500", "x8 + x999"}


def test_advised_expression_extends_operators():
    options = tomllib.loads('advice = ["a ** 2 + 3*b", "e * f", ["c", "d"]]')
    attributes = construct_attributes(
        lambda a, b, c, d, **_: (a**2 + 3 * b - 14) ** 2 + 30 * (c + d - 5) ** 2, **options
    )
    assert attributes == {"a ** 2 + 3*b", "c + d"}


def test_advised_group_reveals_pure_interaction():
    space = {f"x{i}": lem.Real(-1, 1) for i in range(200)}

    def compute_saddle(x150, x151, **others):
        return 30 * x150 * x151 + sum(others[f"x{i}"] for i in range(10))

    assert construct_attributes(compute_saddle, space, 80, advice=[["x150", "x151"]], operators=["*"]) == {
        "x150 * x151"
    }


@pytest.mark.parametrize(
    ("advice", "message"),
    [
        (["a + bb"], "bb"),
        ([["a", "bb"]], "unknown variable 'bb'"),
        ([["a"]], "at least two"),
        (["a", "b"], "a group as a nested list"),
        (["a * a + b / (b + 1)"], "exactly once"),
    ],
)
def test_invalid_advice_fails_before_evaluation(advice, message):
    with pytest.raises(lem.PluginError, match=f"(?s)advice.*{message}"):
        run_search(lambda **_: pytest.fail("evaluated"), plugins=["aq", DCI(advice=advice)], budget=20)


def test_learner_is_required():
    with pytest.raises(lem.PluginError, match="default,dci"):
        lem.Optimizer(lem.Problem(REAL_SPACE), plugins=["dci"])


@pytest.mark.parametrize("plugins", ["paper,dci", "paper,-backtracking,rejection,dci"])
def test_declared_constraints_hold_with_infeasible_minimizer(plugins):
    result = run_search(compute_valleys, plugins=plugins, constraints=["c + d <= 4", "a <= b"], budget=400)
    designs = [evaluation.design for evaluation in result.evaluations]
    assert all(design["c"] + design["d"] <= 4 and design["a"] <= design["b"] for design in designs)
    assert "learn" in result.history.actions


@pytest.mark.parametrize(
    "domain",
    [
        lem.Integer(-3, 3),
        lem.Real(-1, 1, step=0.1),
        lem.Real(1e-12, 2e-12),
        lem.Real(1e9, 1e9 + 1),
        lem.Real(-1e150, 1e150),
        lem.Real(1e-100, 1e100, log=True),
        lem.Real(-1, 1, when="e > 1"),
    ],
    ids=str,
)
@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("seed", [1, 2])
def test_zeros_and_extreme_values_raise_no_warning(domain, scale, seed):
    space = {**dict.fromkeys("abcd", domain), "e": lem.Real(0, 5)}
    plugins = ["aq", "backtracking", DCI(functions=["log", "exp", "sqrt"])]
    optimizer = lem.Optimizer(lem.Problem(space), seed=seed, plugins=plugins, options={"core": {"generation": 40}})

    def objective(**design):
        a, b, c, d, _ = optimizer.search.space.to_unit(optimizer.search.space.encode(design))
        return scale * ((a + b - 0.9) ** 2 + (c - d) ** 2)

    tell_sample(optimizer, objective, 100)
    assert get_constructed(optimizer)
    for _ in range(50):
        optimizer.tell(design := optimizer.ask(), objective(**design))
    assert np.isfinite(optimizer.search.history.values).all()


def test_function_template_is_applied_to_variables():
    attributes = construct_attributes(lambda c, **_: math.sin(3 * c), functions=["sin(3 * x)"])
    assert any("sin(3 * c)" in attribute for attribute in attributes)


@pytest.mark.parametrize("text", ["x * x", "y + 1", "2", "x", "sqr", "x > 1"])
def test_invalid_function_template_is_rejected(text):
    with pytest.raises(ValueError, match="'functions' entry"):
        DCI(functions=[text])
