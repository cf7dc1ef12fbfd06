from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lem_framework.cli.problem_file import read_problem_file

BEAM_TOML = """
[variables]
width = { type = "real", low = 0, high = 10 }
ribs = { type = "integer", low = 1, high = 8, log = true }
grade = { type = "ordinal", values = ["low", "high"] }
colour = { type = "nominal", values = ["red", "blue"] }
plate = { type = "real", low = 1, high = 2, step = 0.25, when = "colour == 'blue'" }

[constraints]
wide_unless_red = "colour == 'red' or width > 4"
few_ribs = { soft = "ribs <= 2", weight = 0.5 }

[objective]
formula = "width + ribs"
maximize = false

[run]
budget = 3
plugins = []
journal = false

[plugins.core]
population = 10
"""
FORMULA = 'formula = "width + ribs"'
OBJECTIVE = f"{FORMULA}\nmaximize = false"
FUNCTION = 'function = "model.py:cost"'

INVALID_EDITS = [
    ("[variables]", "[variabels]", "unknown key 'variabels'. Did you mean variables?"),
    ("[variables]", "budget = 3\n[variables]", "unknown key 'budget'. It belongs under [run]"),
    ("low = 0,", "lo = 0,", "variables.width: unknown key 'lo'. Did you mean low"),
    ("low = 0,", "", "variables.width: the key 'low' is missing"),
    ("low = 0,", "low = 11,", "variables.width: low (11.0) is above high (10.0)"),
    ("low = 0,", 'low = "0",', "variables.width.low: must be a finite number, not '0'"),
    ("high = 10", "high = inf", "variables.width.high: must be a finite number"),
    ("high = 10", "high = 1" + "0" * 5000, "digits"),
    ("log = true", 'log = "no"', "variables.ribs.log: must be true or false"),
    ("log = true", "log = True", "not valid TOML: Invalid value (at line 4"),
    ('"integer"', '"int"', "variables.ribs: unknown type 'int'. Did you mean integer?"),
    ('{ type = "real", low = 0, high = 10 }', "[0, 10]", "variables.width: must be a table with a type"),
    ('["red", "blue"]', '"red, blue"', "variables.colour.values: must be a list"),
    ('["red", "blue"]', '["red", "blue", "red"]', "variables.colour: the label 'red' is listed twice"),
    ("colour == 'blue'", "color == 'blue'", "'plate', when"),
    ("width > 4", "wdith > 4", "wide_unless_red"),
    ("weight = 0.5", "wieght = 0.5", "constraints.few_ribs: unknown key 'wieght'"),
    ("width + ribs", "width ^ 2", "objective.formula: "),
    ("width + ribs", "__import__('os').mkdir('owned')", "objective.formula: "),
    (FORMULA, "", "objective: give a function, a formula or a command"),
    (FORMULA, FORMULA + '\ncommand = ["true"]', "objective: give one of formula and command"),
    (FORMULA, FORMULA + "\npattern = 'x'", "objective: the key 'pattern' goes with 'command'"),
    (FORMULA, 'command = "./simulate {width}"', "objective.command: must be a list of arguments"),
    (FORMULA, 'command = ["echo", "{wdith}"]', "objective: argument 1 of the command has {wdith}"),
    (FORMULA, 'function = "cost"', 'objective.function: must be like "beam.py:cost"'),
    (FORMULA, 'function = "absent.py:cost"', "objective.function: absent.py cannot be read"),
    (FORMULA, 'function = "model.py:cots"', "objective.function: model.py has no 'cots'. Did you mean cost?"),
    (FORMULA, 'function = "model.py:SIZE"', "objective.function: model.py:SIZE is not a function"),
    (FORMULA, 'function = "broken.py:cost"', "broken.py, line 1: "),
    (FORMULA, 'function = "no_such_package:cost"', "needs the module 'no_such_package'"),
    ("maximize = false", "maximise = true", "objective: unknown key 'maximise'. Did you mean maximize"),
    ("maximize = false", "minimize = true", "objective.minimize: must be an expression in quotes"),
    ("[variables]", 'minimize = "mass"\n[variables]', "unknown key 'minimize'. It belongs under [objective]"),
    ("[variables]", 'outputs = ["mass"]\n[variables]', "outputs: a formula has no named outputs"),
    ("[variables]", "outputs = 3\n[variables]", "outputs: must be a table, or a list of names"),
    ("[run]", "[outputs]\nmass = 'mass = (.*)'\n[run]", "outputs.mass: must be a table such as {}"),
    ("maximize = false", 'outputs = ["mass"]', "objective.outputs: declare the outputs in a table"),
    (OBJECTIVE, f'{FUNCTION}\nminimize = "mas"\n[outputs.mass]', "Did you mean mass?"),
    (OBJECTIVE, f"{FUNCTION}\n[outputs.mass]\npattern = 'x'", "outputs.mass: keys such as 'pattern' and 'file' go"),
    ("budget = 3", "budget = 0", "run.budget: must be a whole number from 1"),
    ("budget = 3", "export = ''", "run.export: must be the name of a file"),
    ("budget = 3", "budget = true", "run.budget: must be a whole number"),
    ("budget = 3", 'timeout = "soon"', "run.timeout: must be a time"),
    ("budget = 3", 'catch = ["ValuError"]', "run.catch: builtins has no 'ValuError'. Did you mean ValueError"),
    ("plugins = []", 'plugins = ["prbe"]', "run.plugins: unknown plugin 'prbe'. Did you mean probe"),
    ("[plugins.core]", "[plugins.cor]", "plugins: unknown plugin 'cor'"),
    ("population = 10", "popsize = 10", "plugins: plugin 'core' has no option 'popsize'"),
    ("population = 10", "a = " + "[" * 5000 + "]" * 5000, "nested beyond the limit"),
    ("population = 10", "a = " + "[" * 40 + "]" * 40, "nested beyond the limit"),
    ("population = 10", "a" + ".a" * 500_000 + " = 1", "nested beyond the limit"),
    ("population = 10", "#" * 5_000_000, "larger than the limit of 5 MB"),
]


@pytest.mark.parametrize(("old", "new", "message"), INVALID_EDITS, ids=[message for *_, message in INVALID_EDITS])
def test_error_names_file_key_and_cause(lem_run, old, new, message):
    Path("model.py").write_text("SIZE = 3\ndef cost(design): return 0\n")
    Path("broken.py").write_text("def cost(:\n")
    Path("beam.toml").write_text(BEAM_TOML.replace(old, new))
    run = lem_run("beam.toml", status=2)
    assert run.err.startswith("lem-run: beam.toml: ")
    assert message in run.err
    assert not run.out
    assert not Path("owned").exists()


def test_unreadable_file_is_reported(lem_run):
    assert "absent.toml: cannot be read" in lem_run("absent.toml", status=2).err
    Path("beam.toml").write_bytes(BEAM_TOML.replace("blue", "écru").encode("cp1252"))
    assert "beam.toml: line 6 is not UTF-8" in lem_run("beam.toml", status=2).err


def test_format_variant_gives_same_run(lem_run):
    Path("beam.toml").write_text(BEAM_TOML)
    expected = lem_run("beam.toml --seed 1").out
    Path("beam.toml").write_text(BEAM_TOML.replace('"real"', '"Real"'), encoding="utf-8-sig", newline="\r\n")
    assert lem_run("beam.toml --seed 1").out == expected


def test_constraints_may_be_a_list(lem_run, problem):
    problem()
    Path("p.toml").write_text('constraints = ["x >= 0.5", { soft = "x >= 3" }]\n' + Path("p.toml").read_text())
    result = lem_run("p.toml --budget 10 --json").json
    assert result["best"]["x"] >= 0.5
    assert result["soft_violations"] == {"x >= 3": pytest.approx(3 - result["best"]["x"])}


@pytest.mark.parametrize("outputs", ['outputs = ["gain", "power"]', "[outputs]\ngain = {}\npower = {}"])
@pytest.mark.parametrize(("goal", "expected"), [('minimize = "power"', 3), ('maximize = "gain - power"', 4)])
def test_objective_and_constraints_name_outputs(lem_run, outputs, goal, expected):
    Path("stage.py").write_text("def simulate(design): return {'gain': 10 * design['n'], 'power': design['n']}")
    Path("stage.toml").write_text(
        f'{outputs}\n[variables]\nn = {{ type = "integer", low = 1, high = 5 }}\n'
        f'[constraints]\ngain = "25 <= gain <= 45"\n[objective]\nfunction = "stage.py:simulate"\n{goal}'
    )
    assert lem_run("stage.toml --budget 5 --plugins core --json").json["best"] == {"n": expected}


def test_outputs_need_no_function(tmp_path):
    path = tmp_path / "lab.toml"
    path.write_text(BEAM_TOML.replace(OBJECTIVE, 'maximize = "purity"\n[outputs]\npurity = {}'))
    problem = read_problem_file(path).problem
    assert (problem.objective, problem.maximize, problem.specification.used_outputs) == (None, True, ["purity"])


def test_paths_and_imports_are_relative_to_problem_file(lem_run):
    Path("study").mkdir()
    Path("study/shared_size.py").write_text("SIZE = 7")
    Path("study/json.py").write_text("from shared_size import SIZE\ndef cost(design): return SIZE")
    text = BEAM_TOML.replace(FORMULA, 'function = "json.py:cost"').replace("journal = false", 'export = "all.csv"')
    Path("study/beam.toml").write_text(text)
    assert lem_run("study/beam.toml --json").json["value"] == 7
    assert Path("study/all.csv").exists()
    assert Path("lem-runs/beam-1.db").exists()


FRAGMENTS = st.sampled_from(
    [*"\"'[]{}=,.#\n\\-0", "nan", "-1", "1e400", "true", "[]", "{}", '""', "1979-05-27", r"\u0000"]
)
VALUES = st.sampled_from(
    ["nan", "-1", "0.5", "1e300", "true", "[]", "[[1]]", "{}", "{a=1}", '""', r'"\u0000"', "07:32:00"]
)
VALUE_TEXTS = ["0,", "10", "true", '"real"', '["red", "blue"]', "\"colour == 'blue'\"", "0.25", "0.5", "false", "[]"]
TYPOS = st.tuples(st.integers(0, len(BEAM_TOML)), st.integers(0, 6), FRAGMENTS | st.text(max_size=1))


@settings(max_examples=60, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(TYPOS, max_size=2), st.sampled_from(VALUE_TEXTS), VALUES)
def test_corrupted_file_gives_run_or_error(lem_run, typos, old, new):
    text = BEAM_TOML if typos else BEAM_TOML.replace(f"= {old}", f"= {new}{',' * old.endswith(',')}", 1)
    for offset, length, fragment in typos:
        text = text[:offset] + fragment + text[offset + length :]
    Path("beam.toml").write_text(text, encoding="utf-8")
    run = lem_run("beam.toml --check --plugins core", status=None)
    assert "Traceback" not in run.err
    assert "status: " in run.out or (run.status == 2 and "lem-run: " in run.err)
