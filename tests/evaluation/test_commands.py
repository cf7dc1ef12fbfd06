import json
import os
import sys
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lem_framework as lem
from lem_framework.evaluation import evaluate_design
from lem_framework.journal import read_result

SPACE = {"x": lem.Real(0, 1)}


def evaluate_command(command, space=SPACE, design=None, **settings):
    return evaluate_design(lem.Problem(space, command), design or {"x": 0.1 + 0.2}, **settings)[0]


def make_shell_command(script, *arguments, **options):
    return lem.Command(["sh", "-c", script, "sh", *arguments], **options)


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.sampled_from(["a b; rm 'c' \"$d\"", "{here}"])
)
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
def test_label_is_passed_as_one_unchanged_argument(label):
    command = make_shell_command('printf %s "$1" > received; echo $#', "{c}")
    outcome = evaluate_command(command, {"c": lem.Nominal([label])}, {"c": label})
    assert (outcome.value, Path(outcome.folder, "received").read_bytes()) == (1, label.encode())


def test_design_is_passed_with_full_precision():
    Path("deck.inp.template").write_bytes(b"\xb5 {x} {{x}} {own} {a + b} ${HOME} [{absent}]\r\n")
    command = make_shell_command(
        'cat > stdin; cp "$2" copy; echo $1', "{x}", "{design_file}", template="deck.inp.template"
    )
    outcome = evaluate_command(command, {**SPACE, "absent": lem.Real(0, 1, when="x > 0.5")})
    directory = Path(outcome.folder)
    assert outcome.value == 0.1 + 0.2
    for name in ("stdin", "copy"):
        assert json.loads((directory / name).read_text()) == {"x": 0.1 + 0.2}
    assert (directory / "deck.inp").read_bytes() == b"\xb5 0.30000000000000004 {x} {own} {a + b} ${HOME} []\r\n"


def test_input_files_are_resolved_and_outputs_are_isolated():
    Path("model/decks").mkdir(parents=True)
    Path("model/simulate").write_text('#!/bin/sh\ntest -f "$1" && cp "$2" "$3"')
    Path("model/simulate").chmod(0o755)
    for name, text in {"mesh": "", "decks/deck": "{x}", "result": "99"}.items():
        Path("model", name).write_text(text)
    command = lem.Command(
        ["./simulate", "mesh", "decks/deck", "result"], template="decks/deck", output="result", folder="model"
    )
    result = lem.optimize(lem.Problem(SPACE, command), 4, plugins=[], journal="run.db")
    assert all(evaluation.value == evaluation.design["x"] for evaluation in result.evaluations)
    directories = {Path(evaluation.folder) for evaluation in read_result("run.db").evaluations}
    assert directories == set(Path("run-work").absolute().iterdir())
    assert (len(directories), Path("model/result").read_text()) == (4, "99")


def test_modified_file_argument_raises():
    Path("scratch").touch()
    os.utime("scratch", (0, 0))
    with pytest.raises(lem.LemError, match="scratch changed during an evaluation"):
        evaluate_command(make_shell_command('echo 1 > "$1"; cat "$1"', "scratch"))
    assert evaluate_command(make_shell_command('echo 1 > "$1"; cat "$1"', "{here}/scratch")).value == 1


@pytest.mark.parametrize(
    ("stdout", "pattern", "value", "constraints"),
    [
        ("step 1\r\n -1.5e3 \r\n\r\n", None, -1500, ()),
        ("\ufeff1.5D+02", None, 150, ()),
        ("10%\r100%\r.5\n", None, 0.5, ()),
        ('log {}\n{"value": 2, "constraints": [-1, 3]}\n', None, 2, (-1, 3)),
        ('log\n{\n  "value": 2,\n  "constraints": {"b": 1, "a": 0}\n}\n', None, 2, (0, 1)),
        ("mass = 1\r\nmass = 2\r\ndone 3", r"^mass = (\S+)$", 2, ()),
        ("mass 1 stress -2", r"mass (\S+) stress (\S+)", 1, (-2,)),
    ],
)
def test_value_is_parsed(stdout, pattern, value, constraints):
    outcome = evaluate_command(make_shell_command('printf %s "$1"', stdout, pattern=pattern))
    assert (outcome.value, outcome.constraints) == (value, constraints)


@pytest.mark.parametrize(
    ("script", "options", "reason", "detail"),
    [
        ("echo 1; echo no mesh >&2; exit 3", {}, "exit status 3", "no mesh"),
        ("echo 1; kill -SEGV $$", {}, "killed by SIGSEGV", ""),
        ("echo nan", {}, "returned nan", ""),
        ("true", {}, "unreadable output", "it is empty"),
        ("echo 1; echo error 42", {}, "unreadable output", "not one number: 'error 42'"),
        ("echo 1 2", {}, "unreadable output", "not one number"),
        ("echo 1,5", {}, "unreadable output", "not one number"),
        ("echo 1_000", {}, "unreadable output", "not one number"),
        ("""echo '{"cost": 1}'""", {}, "unreadable output", 'no key "value"'),
        ("""echo '{"value": "1"}'""", {}, "unreadable output", "must have numbers"),
        ("echo 1", {"pattern": "mass (.*)"}, "unreadable output", "nothing matches"),
        ("echo 1", {"output": "result"}, "unreadable output", "result: No such file"),
    ],
)
def test_failure_records_reason_and_detail(script, options, reason, detail):
    outcome = evaluate_command(make_shell_command(script, **options))
    assert (outcome.status, outcome.reason) == ("failed", reason)
    assert detail in outcome.detail


def test_additional_outputs_are_stored_in_journal():
    command = make_shell_command("""echo '{"value": 1, "mass": [2, "kg"]}'""")
    lem.optimize(lem.Problem(SPACE, command), 1, plugins=[], journal="run.db")
    assert read_result("run.db").evaluations[0].outputs == {"mass": [2, "kg"]}


def test_timeout_terminates_process_tree_and_records_stderr(is_running):
    script = "trap '' TERM; (sleep 100 & echo $! >&2); setsid sleep 100 & echo $! >&2; wait"
    outcome = evaluate_command(make_shell_command(script), timeout=1.5)
    assert outcome.reason == "timeout"
    assert [is_running(pid) for pid in outcome.detail.split()] == [False, False]


def test_background_child_is_terminated(is_running, wait_until):
    outcome = evaluate_command(make_shell_command("sleep 100 & echo $!"))
    wait_until(lambda: not is_running(outcome.value))


def test_large_output_uses_bounded_memory_and_disk():
    large_output = "yes 'a line of the solver log' | head -c 50000000"
    tracemalloc.start()
    outcome = evaluate_command(
        make_shell_command(
            f"{large_output}; echo; echo mass 12345; {large_output}; {large_output} >&2", pattern=r"mass (\d+)"
        )
    )
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert outcome.value == 12345
    assert peak_bytes < 20e6
    assert sum(path.stat().st_size for path in Path(outcome.folder).iterdir()) < 3e6


@pytest.mark.parametrize(("keep", "directory_count"), [("all", 2), ("failed", 1), ("none", 0)])
def test_keep_selects_retained_directories(keep, directory_count):
    problem = lem.Problem({"c": lem.Nominal(["1", "oops"])}, lem.Command(["echo", "{c}"], keep=keep))
    result = lem.optimize(problem, 2, plugins=[])
    assert len(list(Path("lem-runs/work").iterdir())) == directory_count
    assert sum(bool(evaluation.folder) for evaluation in result.evaluations) == directory_count


@pytest.mark.parametrize(
    ("program", "hint", "workers"),
    [("./missing", "No such file", None), ("./missing", "No such file", 1), ("./plain", "chmod", None),
     ("./windows", "#! line", None), (f"{sys.executable} simulate.py", "No shell", None)],
)  # fmt: skip
def test_start_failure_stops_run(program, hint, workers):
    Path("plain").write_text("#!/bin/sh\n")
    Path("windows").write_bytes(b"#!/bin/sh\r\n")
    Path("windows").chmod(0o755)
    with pytest.raises(lem.LemError, match=f"cannot be started: .*{hint}") as error:
        lem.optimize(lem.Problem(SPACE, lem.Command([program])), 5, plugins=[], catch=Exception, workers=workers)
    assert error.value.lem_result.evaluations == []


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ("./simulate {width}", {}, "must be a list"),
        (["echo", "{widht}"], {}, "argument 1 of the command has {widht}.*Did you mean width"),
        (["echo", "${width}"], {}, "Write {width}"),
        (["echo"], {"template": "deck"}, "the template deck has {Width}"),
        (["echo"], {"template": "missing"}, "missing: cannot be read"),
        (["echo"], {"output": "../shared.txt"}, "own working directory"),
        (["echo"], {"pattern": "("}, "not a regular expression"),
    ],
)
def test_invalid_command_is_rejected_before_evaluation(arguments, options, message):
    Path("deck").write_text("w = {Width}")
    with pytest.raises(lem.ProblemError, match=message):
        lem.optimize(lem.Problem({"width": lem.Real(0, 1)}, lem.Command(arguments, **options)), 5, journal=True)
    assert not Path("lem-runs").exists()
