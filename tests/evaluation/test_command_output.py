import pytest

import lem_framework as lem

MASS = r"mass = ([-+0-9.eE]+)"
PROGRAM = ["sh", "-c", 'printf %s "$1"', "sh"]


def read_output(text, pattern=None):
    return lem.Command([*PROGRAM, text], pattern=pattern)({})


@pytest.mark.parametrize(
    ("text", "pattern", "expected"),
    [
        ("mass = 1.5D+03", MASS, [1500]),
        ("mass = 0.2500000-120", MASS, [0.25e-120]),
        ("0.2500000+120", None, [0.25e120]),
        ("mass = 1.5e-3", r"mass = ([\d.]+)", [0.0015]),
        ("mass = 12.75", r"mass = (\d+)", [12.75]),
        ("mass = -12.5", r"mass\D*([\d.]+)", [-12.5]),
        ("mass = -12.5", r"mass.*([\d.]+)", [-12.5]),
        ("mass = -12.5", r"mass = -([\d.]+)", [12.5]),
        ("−1.5e-3 kg", r"([\d.]+) kg", [-0.0015]),
        ("mass = 1.5kg, stress = 2", MASS, [1.5]),
        ("mass = 1.5Pa", MASS, [1.5]),
        ("mass:\n 2 kg\nmass:\n 1.5 kg", r"mass:\s*(\S+)", [1.5]),
        ("mass = 1.5mm", MASS, [1.5]),
        ("length = 1.5m", r"length = ([\d.]+)m", [1.5]),
        ("7,250.5,3", r"^\d+,([^,]+),", [250.5]),
        ("1,5", r"(\d+),(\d+)", [1, 5]),
        ("12.5012.75-3.25", r"^(.{5})(.{5})(.{5})", [12.5, 12.75, -3.25]),
        ("mass = NaN\nmass = 3.1\nmass flow = 2\ndone", MASS, [3.1]),
        ("mass 3.1\nmass balance converged\nwrote the mass", r"mass ([\d.]+)", [3.1]),
        ("mass = 3.1", r"(?i)(?:MASS|weight) = (?P<mass>\S+)", [3.1]),
        ('log\n  {\n    "value": 2,\n    "parts": [\n      {"value": 3}\n    ]\n  }', None, [2]),
        ('{"value": 1}\n\t{"value": 2}', None, [2]),
    ],
)
def test_complete_number_is_parsed(text, pattern, expected):
    outcome = read_output(text, pattern)
    assert [outcome.value, *outcome.constraints] == expected


@pytest.mark.parametrize(
    "number", ["1,250.5", "1,5", "1.250,5", "1'250", "1 250.5", "1_000", "1.5k", "2meg", "4k7", "10uF", "3/4", "1.#INF"]
)
def test_ambiguous_number_stops_run(number):
    command = lem.Command([*PROGRAM, f"mass = {number}"], pattern=MASS)
    with pytest.raises(lem.LemError, match=f"stopped inside .{number}"):
        lem.optimize(lem.Problem({"x": lem.Real(0, 1)}, command), 2, plugins=[], catch=Exception)


def test_number_truncated_on_left_raises():
    with pytest.raises(lem.LemError, match=r"captured '250\.5'"):
        read_output("1,250.5 kg", r"([\d.]+) kg")


@pytest.mark.parametrize("invalid_value", ["NaN", "-nan", "*****", "Infinity", "failed", ""])
@pytest.mark.parametrize(
    ("line", "pattern"),
    [
        ("mass = {}", MASS),
        ("mass: {} kg", r"(?i)^MASS\s*[:=]\s*([\d.]+) kg"),
        ("mass {}", r"mass +([\d.]+)"),
        ("mass = 2 stress = {}", r"mass = ([\d.]+) stress = ([\d.]+)"),
        ("mass = {}", r"(?s)start.*mass = ([\d.]+)"),
    ],
)
def test_earlier_iteration_is_not_used(line, pattern, invalid_value):
    assert read_output(f"start\n{line.format(3.1)}\ndone", pattern).status == "ok"
    outcome = read_output(f"start\n{line.format(3.1)}\n{line.format(invalid_value).strip()}\ndone", pattern)
    assert outcome.reason == "unreadable output"


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("mass = 3.1\nmass =\n12 steps", r"mass =\s*(\S+)"),
        ("3.1 kg\nNaN kg", r"([\d.]+) kg"),
        ("mass = NaN\nafter 12 steps", r"mass\D*([\d.]+)"),
        ('{"history": [\n  {"value": 3}', None),
    ],
)
def test_unrelated_number_is_not_used(text, pattern):
    assert read_output(text, pattern).reason == "unreadable output"


def test_invalid_value_is_found_in_long_output():
    log = "yes 'a line of the solver log' | head -n 150000"
    command = lem.Command(["sh", "-c", f"echo mass = 3.1; {log}; echo mass = NaN; {log}"], pattern=MASS)
    assert "'mass = NaN'" in command({}).detail


@pytest.mark.parametrize("workers", [None, 1])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"value": 1, "Constraints": [5]}', "Did you mean 'constraints'"),
        ('{"Value": 1}', "Did you mean 'value'"),
        ('{"value": 1, "constraints": [5], "constraints": []}', "'constraints' 2 times"),
    ],
)
def test_ambiguous_json_key_stops_run(text, message, workers):
    problem = lem.Problem({"x": lem.Real(0, 1)}, lem.Command([*PROGRAM, text]))
    with pytest.raises(lem.LemError, match=message):
        lem.optimize(problem, 2, plugins=[], catch=Exception, workers=workers)
