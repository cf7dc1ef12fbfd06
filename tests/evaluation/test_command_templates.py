import ast
import json
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

import lem_framework as lem
from lem_framework.journal import read_result


def write_files(contents):
    for name, content in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)


@pytest.mark.parametrize(
    ("domain", "spec"),
    [
        (lem.Real(0.0004, 9.9996), "8.3f"),
        (lem.Real(-1, 1), ".15f"),
        (lem.Real(1.23456e-30, 9.87654e5, log=True), "10.4e"),
        (lem.Real(0.5, 20), ".2g"),
        (lem.Real(0, 10, step=0.25), "6.2f"),
        (lem.Integer(-50, 50), "5d"),
    ],
)
def test_recorded_design_equals_formatted_value(domain, spec):
    problem = lem.Problem({"x": domain}, lem.Command(["printf", "%s", f"{{x:{spec}}}"]))
    lem.optimize(problem, 12, seed=1, journal="run.db")
    lem.optimize(problem, 15, journal="run.db", resume=True)
    evaluations = read_result("run.db").evaluations
    assert len({evaluation.value for evaluation in evaluations}) == len(evaluations) == 15
    for evaluation in evaluations:
        assert domain.low <= evaluation.value == evaluation.design["x"] <= domain.high
        assert Path(evaluation.folder, "stdout.txt").read_text() == format(evaluation.design["x"], spec)


@pytest.mark.parametrize("spec", [".2f", ".2e"])
@pytest.mark.parametrize("constraint", ["a + b >= 7.777", "a + b == 7.5"])
def test_formatted_values_satisfy_constraints(spec, constraint):
    command = lem.Command(["echo", f"{{a:{spec}}}", f"{{b:{spec}}}"])
    problem = lem.Problem({"a": lem.Real(0, 10), "b": lem.Real(0, 10)}, command, constraints=[constraint])
    optimizer = lem.Optimizer(problem, seed=1)
    for _ in range(15):
        design = optimizer.ask()
        a, b = (float(format(value, spec)) for value in design.values())
        assert design == {"a": a, "b": b}
        assert a + b >= 7.777 if ">=" in constraint else a + b == pytest.approx(7.5)
        optimizer.tell(design, a**2 + b**2)


@pytest.mark.parametrize(
    ("domain", "placeholder", "message"),
    [
        (lem.Real(0, 1e5), "{x:8.3f}", "too wide"),
        (lem.Real(-1, 1), "{x:10.4e}", "too wide"),
        (lem.Integer(0, 100), "{x:2d}", "too wide"),
        (lem.Nominal(["steel", "aluminium"]), "{x:<8}", "too wide"),
        (lem.Real(0, 1, step=0.25), "{x:.1f}", "would write 0.25 as '0.2'"),
        (lem.Real(0.01, 0.02), "{x:.1f}", "writes no value"),
        (lem.Nominal(["steel"]), "{x:8.3f}", "does not apply"),
        (lem.Real(0, 1), "{x:F8.3}", "not a supported format"),
    ],
)
def test_unusable_format_is_rejected_by_problem(domain, placeholder, message):
    with pytest.raises(lem.ProblemError, match=f"variable 'x'.*{message}"):
        lem.Problem({"x": domain}, lem.Command(["echo", placeholder]))


def test_direct_call_does_not_round():
    with pytest.raises(lem.ProblemError, match=r"would write 0\.1234"):
        lem.Command(["echo", "{x:.2f}"])({"x": 0.1234})


def test_fields_are_padded_and_other_braces_are_preserved():
    write_files({"deck": "{label:<8}{n:5d}{absent:6.2f}| {{n:5d}} {n: 1} ${n:-1} {other:.3f}"})
    command = lem.Command(["echo", "1"], template="deck").for_run(["label", "n", "absent"], None)
    deck = Path(command({"label": "steel", "n": 42}).folder, "deck")
    assert deck.read_text() == "steel      42      | {n:5d} {n: 1} ${n:-1} {other:.3f}"


@pytest.mark.parametrize("names", [["0/U", "0/air/T", "0/solid/T"], ["0/U", "system/controlDict"], ["0/U"]])
def test_relative_template_paths_are_preserved(names):
    write_files({name: f"{name} {{x}}" for name in names})
    directory = Path(lem.Command(["echo", "1"], template=names)({"x": 2}).folder)
    assert [(directory / name).read_text() for name in names] == [f"{name} 2" for name in names]


def test_directory_template_is_copied():
    write_files({"case/0/U.template": "{x}", "case/Allrun": '#!/bin/sh\ncd "${0%/*}" && touch log && cat 0/U'})
    Path("case/Allrun").chmod(0o755)
    Path("case/empty").mkdir()
    Path("case/mesh").write_bytes(b"\0\xff{x}\r\n")
    command = lem.Command(["case/Allrun"], template="case")
    outcome = command({"x": 2})
    assert outcome.value == 2
    assert Path(outcome.folder, "case/mesh").read_bytes() == b"\0\xff{x}\r\n"
    assert Path(outcome.folder, "case/empty").is_dir()
    assert not Path("case/log").exists()
    Path("case/mesh").write_bytes(b"\0")
    assert lem.Command(["case/Allrun"], template="case").definition != command.definition


def test_copied_template_file_changed_during_evaluation_raises():
    write_files({"case/mesh": "coarse"})
    with pytest.raises(lem.LemError, match="mesh changed during an evaluation"):
        lem.Command(["touch", "-t", "200001010000", "{here}/case/mesh"], template="case")({})


def test_template_containing_working_directories_is_rejected():
    with pytest.raises(lem.ProblemError, match="contains the working directories"):
        lem.optimize(lem.Problem({"x": lem.Real(0, 1)}, lem.Command(["echo", "1"], template=".")), 1)


@pytest.mark.parametrize("label", ['3/4"', "C:\\new", "<a & b's>"])
@pytest.mark.parametrize(
    ("name", "template", "parse"),
    [
        ("input.json.template", '{"note": "it\'s", "size": "{label}"}', json.loads),
        ("input.json", '{"size": {label}}', json.loads),
        ("input", '{"size": "{label}"}', json.loads),
        ("input.toml", 'size = "{label}"', tomllib.loads),
        ("input.py", "{'size': '{label}'}", ast.literal_eval),
        ("input.xml", '<pipe size="{label}"/>', lambda text: ElementTree.fromstring(text).attrib),
    ],
)
def test_label_is_escaped(name, template, parse, label):
    write_files({name: template})
    outcome = lem.Command(["echo", "1"], template=name)({"label": label})
    assert parse(Path(outcome.folder, name.removesuffix(".template")).read_text())["size"] == label


def test_yaml_label_is_escaped():
    write_files({"input.yaml": "a: '{label}'\nb: {label}\nc: {plain}\n"})
    outcome = lem.Command(["echo", "1"], template="input.yaml")({"label": "it's #4", "plain": "steel"})
    assert Path(outcome.folder, "input.yaml").read_text() == "a: 'it''s #4'\nb: \"it's #4\"\nc: steel\n"


def test_input_paths_lists_program_arguments_and_templates(monkeypatch):
    names = ["bin/solve", "model.py", "mesh.dat", "case/0/U"]
    write_files(dict.fromkeys(names, ""))
    Path("bin/solve").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    command = lem.Command(["solve", "model.py", "--mesh={here}/mesh.dat", "{x}"], template="case")
    assert set(command.input_paths) == {Path(name).absolute() for name in names}
