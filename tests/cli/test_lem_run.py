import csv
import importlib.util
import io
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lem_framework as lem
from lem_framework.journal import read_result

COUNT_CALLS_SOURCE = (
    "with open('calls', 'a+') as file: print(d, file=file); file.seek(0); count = len(file.readlines())\n"
)


def read_calls():
    return Path("calls").read_text().splitlines() if Path("calls").exists() else []


def read_designs(journal):
    return [evaluation.design for evaluation in read_result(journal).evaluations]


def test_cli_result_matches_library(lem_run, problem):
    problem()
    equivalent_problem = lem.Problem({"x": lem.Real(-1, 1)}, lambda design: design["x"] ** 2)
    expected = lem.optimize(equivalent_problem, 12, seed=3, plugins=["probe"])
    result = lem_run("p.toml --budget 12 --seed 3 --json").json
    assert (result["best"], result["value"]) == (expected.best, pytest.approx(expected.value))
    assert (result["evaluations"], result["rejected"], result["stop_reason"]) == (12, 0, "budget spent")
    assert (result["seed"], result["journal"], result["failure_rules"]) == (3, "lem-runs/p-1.db", [])
    run = lem_run("p.toml --budget 12 --seed 3")
    assert f"x = {expected.best['x']!r}" in run.out
    assert "Budget spent" in run.out
    assert "lem-runs/p-2.db" in run.out
    assert "evaluated 12/12: best" in run.err
    assert "\x1b" not in run.err


def test_stdout_contains_only_result(lem_run, problem):
    problem(body="print('from Python'); os.write(1, b'from C'); return 1", above="print('on import')")
    run = lem_run("p.toml --budget 2 --json --no-progress --no-journal")
    assert (run.json["value"], run.json["journal"]) == (1, None)
    assert all(text in run.err for text in ("from Python", "from C", "on import"))
    assert "evaluated" not in run.err
    assert not Path("lem-runs").exists()


def test_terminal_shows_progress_bar(start, problem, monkeypatch):
    problem(body="return 42")
    monkeypatch.setenv("TERM", "xterm")
    controller_descriptor, terminal_descriptor = pty.openpty()
    process = start("p.toml --budget 3", stderr=terminal_descriptor)
    assert "Best value: 42" in process.communicate()[0]
    output = os.read(controller_descriptor, 100_000).decode()
    for descriptor in (controller_descriptor, terminal_descriptor):
        os.close(descriptor)
    assert all(text in output for text in ("\x1b[", "3/3", "best 42"))


def test_progress_in_python(capsys):
    problem = lem.Problem({"x": lem.Real(0, 1)}, lambda design: 5, maximize=True)
    lem.optimize(problem, 200, plugins=[], progress=True)
    out, err = capsys.readouterr()
    assert err.splitlines()[-1] == "evaluated 200/200: best 5"
    assert len(err.splitlines()) < 20
    assert not out


def test_flag_overrides_file(lem_run, problem):
    problem(run='budget = 4\njson = true\nplugins = "probe"\nmax-time = "1h"')
    assert lem_run("p.toml").json["evaluations"] == 4
    assert "Evaluations: 2" in lem_run("p.toml --budget 2 --no-json").out
    assert lem_run("p.toml --target 1e0").json["stop_reason"] == "target reached"
    assert lem_run("p.toml --target -1e-3 --plugins probe,-probe").json["evaluations"] == 4


def test_default_budget_is_reported(lem_run, problem):
    problem()
    run = lem_run("p.toml --json")
    assert run.json["evaluations"] == 100
    assert "No budget is given" in run.err


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("", "or try --example amplifier or "),
        ("p.toml --bugdet 3", "Did you mean --budget"),
        ("p.toml --budget many", "--budget: must be a whole number"),
        ("p.toml --example g1", "not both"),
        ("p.toml --plugins prbe", "Did you mean probe"),
        ("p.toml --plugins dci", "default,dci"),
        ("p.toml --resume absent.db", "absent.db: there is no such journal"),
        ("p.toml --resume", "there is no journal lem-runs/p-N.db"),
        ("p.toml --resume p.toml", "p.toml"),
        ("p.toml --initial absent.csv", "absent.csv"),
        ("p.toml --export nowhere/all.csv", "cannot be written"),
        ("p.toml --export p.toml", "an input of this run"),
        ("p.toml --journal a.db --export a.db", "is a journal"),
        ("p.toml --retry-failed", "goes with --resume"),
        ("p.toml --ask 1 --no-journal", "need a journal"),
        ("--explain p.toml", "A table needs its problem"),
    ],
)
def test_usage_error_precedes_any_evaluation(lem_run, problem, command_line, message):
    problem(body=COUNT_CALLS_SOURCE + "return 1")
    assert message in lem_run(command_line, status=2).err
    assert not read_calls()
    assert not list(Path().glob("lem-runs/*.db"))


def test_competing_plugins_are_reported(lem_run, problem):
    problem()
    assert "rejection answers" in lem_run("p.toml --budget 1 --plugins aq,backtracking,rejection").err


def test_verbose_logs_events(lem_run, problem):
    problem()
    assert "event=told" in lem_run("p.toml --budget 1 -v").err


def test_plugin_listing_shows_hooks_distribution_and_options(lem_run):
    listing = lem_run("--list-plugins").out
    assert all(text in listing for text in ("aq (lem-", "Hooks: lem_learn", "population = 50: How many"))
    assert "aq" in [plugin["name"] for plugin in lem_run("--list-plugins --json").json]


def test_objective_exception_prints_traceback_and_partial_result(lem_run, problem):
    problem(body=COUNT_CALLS_SOURCE + "return 1 / (3 - count)")
    run = lem_run("p.toml --budget 9 --json", status=1)
    assert (run.json["value"], run.json["stop_reason"]) == (0.5, "error")
    assert 'model.py", line 5, in cost' in run.err
    assert "ZeroDivisionError" in run.err
    assert "optimizing.py" not in run.err
    assert "lem-run p.toml --resume lem-runs/p-1.db" in run.err


def test_system_exit_in_objective_is_a_failure(lem_run, problem):
    problem(body="sys.exit(0)")
    assert "SystemExit: 0" in lem_run("p.toml", status=1).err


def test_help_imports_no_slow_library(start, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    out, import_log = start("--help").communicate()
    assert "--max-time TIME" in out
    modules = {command_line.rpartition("|")[2].strip() for command_line in import_log.splitlines()}
    assert modules & {"numpy", "scipy", "pandas", "structlog", "rich"} == {"numpy"}


def test_initial_rows_are_not_duplicated_on_resume(lem_run, problem):
    problem(run='plugins = []\ninitial = "old.csv"')
    Path("old.csv").write_text("x,value\n0.5,1\n0.25,\n")
    assert lem_run("p.toml --ask 1 --json").json == [{"x": 0.25}]
    assert lem_run("p.toml --ask 1 --json").json != [{"x": 0.25}]
    lem_run("p.toml --resume --budget 4")
    assert len(read_result("lem-runs/p-1.db").history) == 5


def test_caught_exceptions_fail_and_feasibility_check_rejects(lem_run, problem):
    above = "class MeshError(Exception): pass\ndef valid(d): return d['x'] < 0.5"
    body = "assert valid(d)\nif d['x'] < -0.5: raise MeshError\nreturn math.sqrt(d['x'])"
    problem(body=body, above=above, rest='feasible = "model.py:valid"')
    Path("first.csv").write_text("x\n-0.75\n-0.25\n0.25\n0.75\n")
    result = lem_run("p.toml --initial first.csv --budget 5 --json --catch ValueError,model.py:MeshError").json
    assert result["rejected"] > 0
    assert {row.reason for row in read_result(result["journal"]).evaluations} == {"", "MeshError", "ValueError"}
    assert lem_run("p.toml --seed 1 --json --catch Exception --max-checks 3").json["evaluations"] <= 3


def test_timeout_is_a_failed_evaluation(lem_run, problem):
    problem('x = { type = "integer", low = 0, high = 1 }', "time.sleep(60 * d['x']); return -d['x']")
    result = lem_run("p.toml --timeout 2s --json").json
    assert result["best"] == {"x": 0}
    assert {row.reason for row in read_result(result["journal"]).evaluations} == {"", "timeout"}


def test_resume_restores_flags_unless_file_changed(lem_run, problem):
    problem(body=COUNT_CALLS_SOURCE + "return d['x'] ** 2", run="budget = 50\nplugins = []")
    lem_run("p.toml --budget 6 --seed 2 --plugins probe")
    assert lem_run("p.toml --resume --json").json["evaluations"] == 6
    assert lem_run("p.toml --resume lem-runs/p-1.db --budget 9 --json").json["evaluations"] == 9
    Path("p.toml").write_text(Path("p.toml").read_text().replace("50", "14"))
    lem_run("p.toml --resume")
    assert len(set(read_calls())) == len(read_calls()) == 14
    lem_run("p.toml --seed 2 --plugins probe")
    assert read_designs("lem-runs/p-2.db") == read_designs("lem-runs/p-1.db")


def test_same_command_starts_and_resumes(lem_run, problem):
    problem(body="time.sleep(0.05); return d['x']")
    command_line = "p.toml --journal job.db --resume --budget 1000 --max-time 0.5 --json"
    first, second = lem_run(command_line), lem_run(command_line)
    assert first.json["stop_reason"] == lem.StopReason.MAX_TIME
    assert "--resume job.db" in first.err
    assert first.json["evaluations"] < second.json["evaluations"] < 1000
    assert "never overwrites" in lem_run("p.toml --journal job.db", status=2).err


def test_changed_problem_rejects_resume_but_accepts_initial(lem_run, problem):
    problem()
    first = lem_run("p.toml --budget 20 --json").json
    problem(rest='[constraints]\nsmall = "x <= 1.5"')
    assert "--initial lem-runs/p-1.db" in lem_run("p.toml --resume", status=2).err
    assert lem_run("p.toml --initial lem-runs/p-1.db --budget 1 --json").json["value"] <= first["value"]


def test_retry_failed_reevaluates(lem_run, problem):
    problem(
        'x = { type = "integer", low = 0, high = 3 }', "return d['x'] if d['x'] or os.path.exists('ok') else math.nan"
    )
    assert lem_run("p.toml --json").json["value"] == 1
    Path("ok").touch()
    assert lem_run("p.toml --resume --json").json["value"] == 1
    assert lem_run("p.toml --resume --retry-failed --json").json["value"] == 0


def test_outage_exit_status(lem_run, problem):
    problem(body=COUNT_CALLS_SOURCE + "return d['x'] if count < 25 else math.nan")
    run = lem_run("p.toml --budget 200 --json", status=3)
    assert run.json["evaluations"] == 24
    assert "--resume" in run.err


def test_export_supports_initial_and_explain(lem_run, problem):
    sampling_only = "plugins = []\n[plugins.core]\nfirst_designs = 80"
    problem(body=COUNT_CALLS_SOURCE + "return math.nan if d['x'] > 0.3 else math.sin(40 * d['x'])", run=sampling_only)
    first = lem_run("p.toml --budget 80 --seed 1 --json --export all.csv").json
    assert first["failure_rules"]
    from_journal, from_table = lem_run("--explain lem-runs/p-1.db --json"), lem_run("p.toml --explain all.csv --json")
    assert from_journal.json == first
    assert (from_table.json["best"], from_table.json["failure_rules"]) == (first["best"], first["failure_rules"])
    assert "fails when [x >" in lem_run("p.toml --explain all.csv").out
    lem_run("lem-runs/p-1.db --export again.csv")
    assert Path("again.csv").read_text() == Path("all.csv").read_text()
    call_count = len(read_calls())
    assert lem_run("p.toml --initial all.csv --budget 2 --json").json["value"] <= first["value"]
    assert len(read_calls()) == call_count + 2


def test_ask_and_tell(lem_run, problem):
    problem(objective="maximize = true")
    first = [row["x"] for row in csv.DictReader(io.StringIO(lem_run("p.toml --ask 3").out))]
    [fourth] = lem_run("p.toml --ask 1 --json").json
    assert len({*map(float, first), fourth["x"]}) == 4
    Path("done.csv").write_text(f"x;value\n{float(first[0]):.7f};2,5\n{first[1]};failed\n{first[2]};\n")
    run = lem_run("p.toml --tell done.csv --json")
    assert (run.json["best"], run.json["value"], run.json["evaluations"]) == ({"x": float(first[0])}, 2.5, 2)
    assert lem_run("p.toml --ask 0 --json").json == [{"x": float(first[2])}, fourth]
    Path("done.csv").write_text(Path("done.csv").read_text() + "0,5000001;7\n")
    run = lem_run("p.toml --resume lem-runs/p-1.db --tell done.csv --json")
    assert (run.json["best"], run.json["evaluations"]) == ({"x": 0.5000001}, 3)
    assert "known already: 2" in run.err
    assert "Only 0 new designs: budget spent" in lem_run("p.toml --ask 2 --budget 5").err


def test_check_reports_one_evaluation(lem_run, problem):
    Path("simulate.py").write_text("import sys; print('warming up', file=sys.stderr); print(open('deck').read())")
    Path("deck.template").write_text("mass 4.5 stress 2 at {x}")
    command = f"command = ['{sys.executable}', 'simulate.py']\ntemplate = 'deck.template'"
    problem(objective=command + "\npattern = 'mass (\\S+) stress (\\S+)'")
    output = lem_run("p.toml --check").out
    assert all(text in output for text in ("x: ", "value: 4.5", "2.0 (broken)", "warming up", "simulate.py", "deck"))
    problem(objective=command)
    assert lem_run("p.toml --check --json", status=1).json["status"] == "failed"
    assert not list(Path().glob("lem-runs/*.db"))


def test_dask_executor(lem_run, problem):
    if importlib.util.find_spec("lem_dask") is None:
        pytest.skip("lem-dask is not installed")
    problem(body="return os.getpid()")
    result = lem_run("p.toml --dask local --workers 1 --budget 3 --json").json
    assert result["evaluations"] == 3
    assert result["value"] != os.getpid()


def test_copied_example_has_known_optimum(lem_run):
    assert lem_run("--example pressure-vessel --copy mine").out == "mine/pressure-vessel.toml\n"
    Path("best.csv").write_text("shell,head,radius,length\n0.8125,0.4375,42.0984455,176.636598\n")
    result = lem_run("mine/pressure-vessel.toml --initial best.csv --budget 15 --json").json
    assert result["value"] == pytest.approx(6059.714, abs=0.001)
    assert "File exists" in lem_run("--example g1 --copy mine", status=2).err


def test_g1_has_known_optimum(lem_run):
    Path("best.csv").write_text(",".join(f"x{n}" for n in range(1, 14)) + "\n" + "1," * 9 + "3,3,3,1\n")
    assert lem_run("--example g1 --initial best.csv --budget 12 --plugins probe --json").json["value"] == -15


def test_digits_example(lem_run):
    pytest.importorskip("sklearn")
    result = lem_run("--example digits --budget 2 --seed 1 --json").json
    assert result["evaluations"] == 2
    assert 0 < result["value"] < 1


@pytest.mark.skipif(shutil.which("ngspice") is None, reason="ngspice is not installed")
def test_amplifier_example(lem_run):
    header = "transistor,r_top,r_bottom,r_collector,r_emitter,r_gain,c_bypass\n"
    working, saturated = "general,33e3,10e3,6800,1500,100,220e-6\n", "fast,22e3,10e3,33e3,680,47,10e-6\n"
    Path("first.csv").write_text(header + working + saturated)
    result = lem_run("--example amplifier --initial first.csv --budget 20 --seed 1 --json").json
    evaluations = read_result(result["journal"]).evaluations
    assert {row.reason for row in evaluations} == {"", "exit status 3"}
    assert evaluations[0].value == pytest.approx(1.56, abs=0.01)
    assert result["value"] <= evaluations[0].value


def test_plugin_listing_shows_preset_values(lem_run):
    listing = " ".join(lem_run("--list-plugins").out.split())
    assert all(text in listing for text in ("centred = true", "(in default true, otherwise false)", "in paper 100"))


def test_interrupt_during_imports_prints_no_traceback(start, monkeypatch):
    Path("shadow").mkdir()
    Path("shadow/numpy.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    monkeypatch.setenv("PYTHONPATH", "shadow")
    process = start("--example g1")
    assert (process.communicate(), process.returncode) == (("", ""), 130)


def test_submodules_and_public_names_are_attributes_of_the_package():
    source = "import lem_framework as lem; lem.journal.read_result; assert {*lem.__all__} < {*dir(lem)} > {'Real'}"
    subprocess.run([sys.executable, "-c", source], check=True)
    assert not hasattr(lem, "missing")


@pytest.mark.parametrize("flags", ["--check", "--check --json"])
def test_secrets_are_not_shown(lem_run, problem, monkeypatch, flags):
    monkeypatch.setenv("LICENCE_TOKEN", "alpha-SECRET-1")
    Path("fail.sh").write_text('echo "$LICENCE_TOKEN ${1#*=}" >&2; printf "$LICENCE_TOKEN%01990d" 0; exit 1')
    problem(objective="command = ['sh', 'fail.sh', '--token=beta-SECRET-2', '{x}']")
    run = lem_run(f"p.toml {flags}", status=None)
    assert "exit status 1" in run.out
    assert "SECRET" not in run.out
