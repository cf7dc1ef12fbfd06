import math

import numpy as np
import pytest

import lem_framework as lem
from lem_framework.language import Among, Hypothesis, Range, Rule, parse_constraint, parse_expression

SPACE = lem.Space(
    {
        "x": lem.Real(0, 10),
        "y": lem.Real(0, 10),
        "n": lem.Integer(1, 8),
        "colour": lem.Nominal(["red", "green", "blue"]),
        "trim": lem.Nominal(["blue", "red"]),
        "grade": lem.Ordinal(["low", "mid", "high"]),
        "finish": lem.Ordinal(["low", "mid", "high"]),
        "batch": lem.Ordinal([16, 32, 128]),
        "cooled": lem.Nominal([True, False]),
        "wall width": lem.Real(0, 1),
    }
)
POINTS = SPACE.sample(300, np.random.default_rng(0))
RANK = {"low": 0, "mid": 1, "high": 2}


def parse_rule(text):
    return parse_constraint(text, SPACE.by_name)


@pytest.mark.parametrize(
    ("text", "predicate"),
    [
        ("x + 2*y <= 10", lambda x, y, **_: x + 2 * y <= 10),
        ("x <= y <= n", lambda x, y, n, **_: x <= y <= n),
        ("2 < n ≤ 5", lambda n, **_: 2 < n <= 5),
        ("-x**2 > -2**4 / y / 2", lambda x, y, **_: -(x**2) > -(2**4) / y / 2),
        ("colour in ('red', 'blue') or x > 4", lambda colour, x, **_: colour != "green" or x > 4),
        ("colour not in ['red'] AND n != 3", lambda colour, n, **_: colour != "red" and n != 3),
        ("colour = “red”", lambda colour, **_: colour == "red"),
        ("not (x > 1 and colour == 'red')", lambda colour, x, **_: not (x > 1 and colour == "red")),
        ("if n > 4 then x < 3", lambda n, x, **_: n <= 4 or x < 3),
        ("x < 3 if n > 4", lambda n, x, **_: n <= 4 or x < 3),
        ("n > 4 -> x < 3", lambda n, x, **_: n <= 4 or x < 3),
        ("if cooled then x < 3 else y < 3", lambda cooled, x, y, **_: x < 3 if cooled else y < 3),
        ("x < (2 if colour == 'red' else 7)", lambda colour, x, **_: x < (2 if colour == "red" else 7)),
        ("sqrt(x) + abs(y - 5) > min(n, 3, ln(y))", lambda x, y, n, **_: x**0.5 + abs(y - 5) > min(n, 3, math.log(y))),
        ("log(x - 5) < 1", lambda x, **_: 5 < x < 5 + math.e),
        ("min(1 / (n - 4), 2) > 0", lambda n, **_: n > 4),
        ("average(x, y, n) >= 5", lambda x, y, n, **_: (x + y + n) / 3 >= 5),
        ("count(x > 5, y > 5, cooled) == 2", lambda x, y, cooled, **_: (x > 5) + (y > 5) + cooled == 2),
        ("equal(colour, trim)", lambda colour, trim, **_: colour == trim),
        ("colour != trim", lambda colour, trim, **_: colour != trim),
        ("grade >= 'mid'", lambda grade, **_: grade != "low"),
        ("grade < finish", lambda grade, finish, **_: RANK[grade] < RANK[finish]),
        ("batch * n <= 128", lambda batch, n, **_: batch * n <= 128),
        ("batch < 100", lambda batch, **_: batch < 100),
        ("n % 2 == 0 and n in (2, 3, 8)", lambda n, **_: n in (2, 8)),
        ("x in 2..5", lambda x, **_: 2 <= x <= 5),
        ("`wall width` < 0.5", lambda **design: design["wall width"] < 0.5),
        ("[colour = red v green] & [x = 2..5]", lambda colour, x, **_: colour != "blue" and 2 <= x <= 5),
        ("[colour = red] & [x > 4] v [x + y < 5]", lambda colour, x, y, **_: (colour == "red" and x > 4) or x + y < 5),
    ],
)
def test_constraint_matches_python_predicate(text, predicate):
    expected = [predicate(**SPACE.decode(point)) for point in POINTS]
    assert 0 < sum(expected) < len(expected)
    assert parse_rule(text).holds(POINTS).tolist() == expected
    assert parse_rule(str(parse_rule(text))).holds(POINTS).tolist() == expected


def test_hypothesis_round_trips_in_paper_notation():
    x, colour, grade = (SPACE.by_name[name] for name in ("x", "colour", "grade"))
    hypothesis = Hypothesis((Rule((Range(x, 2, 5), Among(colour, frozenset({0, 1})))), Rule((Range(grade, 1, 2),))))
    assert str(hypothesis).splitlines() == [
        "[design = high-performing] <= [x = 2..5] & [colour = red v green]",
        "[design = high-performing] <= [grade = mid..high]",
    ]
    assert (parse_rule(str(hypothesis)).holds(POINTS) == hypothesis.holds(POINTS)).all()


def test_result_rules_are_parseable():
    problem = lem.Problem({"x": lem.Real(0, 10), "y": lem.Real(0, 10)}, lambda d: d["y"] if d["x"] < 7 else math.nan)
    space, optimizer = problem.space, lem.Optimizer(problem, seed=1, plugins=[])
    points = space.sample(100, np.random.default_rng(0))
    for design in map(space.decode, points):
        optimizer.tell(design, problem.objective(design))
    good_rule, failure_rule = optimizer.result().rules[0], optimizer.result().failure_rules[0]
    parsed_rule = parse_constraint(str(good_rule), space.by_name)
    assert parsed_rule.holds(points).tolist() == [good_rule.covers(space.decode(point)) for point in points]
    with pytest.raises(lem.ProblemError, match="describes designs that fail"):
        parse_constraint(str(failure_rule), space.by_name)


@pytest.mark.parametrize("name", ["v", "in", "a`b", "x[0]", "layer.width", "größe", "2nd", "min", "design"])
def test_names_and_labels_round_trip(name):
    labels = [1, "1", 1.0, True, "True", None, "None", -0.5, (1, "a"), (2,), [3], "it's \\ \n\x01", "", "v", "or", name]
    labels = [*dict(zip(map(repr, labels), labels, strict=True)).values(), "other", math.inf, len, {"a": 1}]
    space = lem.Space({name: lem.Nominal(labels), "other": lem.Real(0, 1)})
    for level in range(len(labels)):
        for levels in ({level}, {0, level}):
            rule = Rule((Among(space.variables[0], frozenset(levels)),))
            assert parse_constraint(str(rule), space.by_name) == rule


def test_numeric_label_range_round_trips_by_level():
    space = lem.Space({"gauge": lem.Ordinal([24, 22, 20])})
    points = np.arange(3.0)[:, None]
    assert parse_constraint("gauge <= 22", space.by_name).holds(points).tolist() == [False, True, True]
    assert parse_constraint(str(Range(space.variables[0], high=1)), space.by_name).holds(points).tolist() == [1, 1, 0]


def test_formula_preserves_order_of_operations():
    formula = parse_expression("x * 0.1 + y / 3 - batch * pi + (if cooled then 1 else n)", SPACE.by_name)
    designs = map(SPACE.decode, POINTS)
    expected = [d["x"] * 0.1 + d["y"] / 3 - d["batch"] * math.pi + (1 if d["cooled"] else d["n"]) for d in designs]
    assert formula.evaluate(POINTS).tolist() == expected


@pytest.mark.parametrize(
    ("text", "error_span", "expected_message"),
    [
        ("x + colur <= 1", "colur", "unknown variable 'colur'. Did you mean colour?"),
        ("colour == 'bleu'", "'bleu'", "Did you mean 'blue'?"),
        ("batch == 64", "64", "64 is not one of its labels"),
        ("x^2 <= 4", "^", "write a power as **"),
        ("sqr(x) < 1", "sqr(x)", "Did you mean sqrt?"),
        ("sqrt(x, y) < 1", "sqrt(x, y)", "takes 1 argument, not 2"),
        ("colour + 1 < 2", "colour", "has labels, not numbers"),
        ("x == 'red'", "'red'", "expected a number here, not a label"),
        ("colour == n", "n", "n is a number, but colour has labels"),
        ("colour < 'red'", "'red'", "have no order"),
        ("colour == grade", "grade", "no label in common"),
        ("2x < 1", "x", "Write a product with *"),
        ("|x| < 1", "|", "abs(x)"),
        ("x + y", "x + y", "not a condition"),
        ("x in [0, 5]", "[0, 5]", "a range or two values"),
        ("x < 9**9**9", "9**9**9", "too large"),
        ("x < 1/0", "1/0", "has no value"),
        ("colour == 'red", "'", "never closed"),
        ("if x > 1 y > 2", "y", "expected `then`"),
        ("__import__('os') == 1", "__import__('os')", "unknown function"),
    ],
)
def test_syntax_error_marks_its_position(text, error_span, expected_message):
    with pytest.raises(lem.ProblemError) as error_info:
        parse_rule(text)
    message, excerpt, carets = str(error_info.value).splitlines()
    assert expected_message in message
    assert excerpt[carets.index("^") : len(carets)] == error_span


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("x + " * 200_000 + "x < 1", "the limit is 500,000"),
        ("(" * 100_000, "nested too deeply"),
        ("not " * 1000 + "x < 1", "nested too deeply"),
        ("x" + " / x" * 1000 + " < 1", "nested too deeply"),
        ("x" + " ** x" * 1000 + " < 1", "nested too deeply"),
        ("if (" * 22 + "x < 1" + ") then x < 2 else x < 3" * 22, "repeats its parts too often"),
        ("0 < count(" * 22 + "x < 1" + ") < 2" * 22, "repeats its parts too often"),
    ],
    ids=lambda text: text[:16],
)
def test_text_limits_raise_short_error(text, expected_message):
    with pytest.raises(lem.ProblemError, match=expected_message) as error_info:
        parse_rule(text)
    assert len(str(error_info.value)) < 300


def test_long_sums_and_products_do_not_exceed_depth_limit():
    point = SPACE.snap(np.ones((1, len(SPACE))))
    assert parse_rule(" + ".join(["x"] * 2000) + " == 2000 * " + " * ".join(["y"] * 2000)).holds(point).all()


def test_conjunction_of_disjunctions_is_not_expanded():
    assert len(parse_rule(" and ".join(f"(x < {i} or y > {i})" for i in range(20))).conditions) == 20
