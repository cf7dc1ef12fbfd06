import json
from pathlib import Path

import numpy as np
import pytest

import lem_framework as lem

SPACE = {"x": lem.Real(0, 1)}
GAIN = r"gain = ([\d.]+)"
ROWS = {"pattern": r"^\d+ ([\d.]+)$", "vector": True}


def create_problem(script, outputs, *arguments, **options):
    command = lem.Command(["sh", "-c", script, "sh", *arguments], **options)
    return lem.Problem(SPACE, command, outputs=outputs, minimize="x")


def evaluate_once(problem):
    return lem.optimize(problem, 1, plugins=[], catch=Exception).evaluations[0]


def read_gain(text, keys):
    script = 'printf %s "$1"' + (f" > {keys['file']}" if "file" in keys else "")
    return evaluate_once(create_problem(script, {"gain": keys}, text, keep="failed"))


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        ('log\n{"gain": 2, "note": "text"}', {}, 2),
        ('{"gain": [1, 2.5]}', {"file": "a.json"}, [1, 2.5]),
        ("log\n[1, 2.5]", {}, [1, 2.5]),
        ("1\n2.5", {}, 2.5),
        ("2.5\n", {"file": "a.txt"}, 2.5),
        ('\ufeff"Gain"\r\n# dB\r\n1\r\n-2.5D+01\r\n\r\n', {"file": "a.csv"}, [1, -25]),
        ('gain = 1\ngain = 1.5D+03\n{"gain": 7}', {"pattern": GAIN}, 1500),
        ("gain = 1\nstep\ngain = 2.5e-1\n", {"pattern": GAIN, "vector": True, "file": "a.log"}, [1, 0.25]),
        ("step gain\n1 0.5\n2 0.25\n", ROWS, [0.5, 0.25]),
        ("1 -2.5\n3e-1", {"pattern": r"\S+", "vector": True}, [1, -2.5, 0.3]),
    ],
)
def test_output_is_read(text, keys, expected):
    evaluation = read_gain(text, keys)
    assert np.array(evaluation.outputs["gain"]).tolist() == expected
    assert (evaluation.status, evaluation.detail, evaluation.folder) == ("ok", "", "")


@pytest.mark.parametrize(
    ("text", "keys", "reason", "detail"),
    [
        ('{"gian": 2}', {}, "missing output gain", "Did you mean gian?"),
        ('{"gain": "high"}', {}, "unreadable output gain", "'high'"),
        ('{"gain": []}', {}, "unreadable output gain", "[]"),
        ('{"gain": [1, NaN]}', {}, "returned nan for gain", "[1, NaN]"),
        ('singular\n{"gain": 7}', {"pattern": GAIN}, "missing output gain", "singular"),
        ("gain = 1\ngain = failed", {"pattern": GAIN}, "unreadable output gain", "'gain = failed'"),
        ("gain = NaN\ngain = 1", {"pattern": GAIN, "vector": True}, "unreadable output gain", "'gain = NaN'"),
        ("gain = 1\ngain = -2\ngain = 3", {"pattern": GAIN, "vector": True}, "unreadable output gain", "= -2"),
        ("1 0.5\n2 -0.25\n3 1", ROWS, "unreadable output gain", "'2 -0.25'"),
        ("1 0.5\n2 *****\n3 1", ROWS, "unreadable output gain", "'2 *****'"),
        ("1 0.5\n2 0.25\n", {"file": "a.txt"}, "unreadable output gain", "a.txt: line 1 is not one number"),
        ("1 0.5\n2 \n3 1", ROWS, "unreadable output gain", "'2 '"),
        ("0.5\n-2", {"pattern": r"^([\d.]+)", "vector": True}, "unreadable output gain", "'-2'"),
        ("#DIV/0!\n1\n2", {"file": "a.csv"}, "unreadable output gain", "line 1 is not one number"),
        ("", {"file": "a.txt"}, "missing output gain", "a.txt: it is empty"),
    ],
)
def test_failure_names_output_and_keeps_directory(text, keys, reason, detail):
    evaluation = read_gain(text, keys)
    assert evaluation.reason == reason
    assert detail in evaluation.detail
    assert Path(evaluation.folder).is_dir()


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("gain = 1.5k", {"pattern": GAIN}, "gain in standard output: .* stopped inside '1.5k'"),
        ("1.5e-3", {"pattern": r"([\d.]+)", "vector": True}, "matches twice"),
        ('{"gain": 1, "gain": 2}', {}, "'gain' 2 times"),
        ('{"gain": 1, "Constraints": [2]}', {}, "Did you mean 'constraints'"),
    ],
)
def test_ambiguous_output_stops_run(text, keys, message):
    with pytest.raises(lem.LemError, match=message):
        read_gain(text, keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"patern": GAIN}, "unknown key 'patern'. Did you mean pattern"),
        ({"pattern": "("}, "the pattern .* is not a regular expression"),
        ({"pattern": r"(gain|av) = (\S+)"}, "the pattern has 2 groups"),
        ({"file": "../a.txt"}, "file must name a file inside"),
        ({"vector": True}, "vector goes with a pattern"),
    ],
)
def test_invalid_key_is_rejected(keys, message):
    with pytest.raises(lem.ProblemError, match=f"outputs.gain: {message}"):
        create_problem("true", {"gain": keys})


def test_sources_combine_in_a_worker():
    Path("run.log").write_text("gain = 99")  # From a manual run: the argument must not resolve to it.
    script = """echo gain = 3 > "$1"; echo '{"value": 2, "constraints": [-1], "power": 4, "area": 5}'"""
    outputs = {"gain": {"pattern": GAIN, "file": "run.log"}, "power": {}}
    command = lem.Command(["sh", "-c", script, "sh", "run.log"])
    problem = lem.Problem(SPACE, command, outputs=outputs, constraints="gain >= 1")
    [evaluation] = lem.optimize(problem, 1, plugins=[], workers=1).evaluations
    assert (evaluation.value, evaluation.constraints) == (2, (-1, -2))
    assert [evaluation.outputs[name] for name in ("gain", "power", "area")] == [3, 4, 5]


def test_unlabelled_number_is_not_shared_by_outputs():
    assert evaluate_once(create_problem("echo 3", ["gain", "power"])).reason == "missing output gain"


def test_missing_value_suggests_minimize():
    problem = lem.Problem(SPACE, lem.Command(["echo", "gain = 3"]), outputs={"gain": {"pattern": GAIN}})
    assert "set minimize or maximize" in evaluate_once(problem).detail


def test_unwritten_file_is_a_missing_output():
    Path("case").mkdir()
    Path("case/old.txt").write_text("3")
    for file, detail in [("case/old.txt", "did not write"), ("absent.txt", "No such file")]:
        evaluation = evaluate_once(create_problem("true", {"gain": {"file": file}}, template="case"))
        assert evaluation.reason == "missing output gain"
        assert detail in evaluation.detail
    rewritten = create_problem("echo 4 > case/old.txt", {"gain": {"file": "case/old.txt"}}, template="case")
    assert evaluate_once(rewritten).outputs == {"gain": 4}


def test_secret_in_unreadable_output_is_masked():
    problem = create_problem("echo gain = ${1#*=}", {"gain": {"pattern": r"gain = (\S+)"}}, "--token=s3cr3t-abc")
    evaluation = evaluate_once(problem)
    assert evaluation.outputs == {"gain": "***"}
    assert "s3cr3t" not in evaluation.detail


def test_json_may_exceed_log_limit():
    residuals = np.random.default_rng(0).normal(size=120_000)
    Path("fit.json").write_text(json.dumps({"residuals": residuals.tolist()}))
    evaluation = evaluate_once(create_problem('cat "$1"', ["residuals"], "fit.json"))
    assert np.array_equal(evaluation.outputs["residuals"], residuals)


def test_definition_depends_on_sources_only():
    def get_definition(**outputs):
        return create_problem("true", outputs).objective.definition

    variants = [{}, {"file": "a"}, {"file": "b"}, {"pattern": GAIN}, {"pattern": GAIN, "vector": True}, ROWS]
    assert len({get_definition(gain=keys) for keys in variants}) == len(variants)
    assert get_definition(gain={}, power={}) == get_definition(gain={})
