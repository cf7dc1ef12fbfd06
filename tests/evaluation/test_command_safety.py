import errno
import os
import tempfile
from pathlib import Path

import pytest

import lem_framework as lem

SPACE = {"x": lem.Real(0, 1)}
FLAG_SECRET, ENVIRONMENT_SECRET = "flag-s3cr3t-qwzx", "environment-s3cr3t-qwzx"


@pytest.mark.parametrize(
    "script",
    [
        'echo "$2 $LICENCE_TOKEN" >&2; exit 1',
        'echo "$2 $LICENCE_TOKEN"',
        'printf "%s%1995s" "$2" end >&2; exit 1',
        """printf '{"value": 1, "log": ["%s", "%s"]}' "$2" "$LICENCE_TOKEN" """,
    ],
)
def test_secrets_are_not_stored(script, monkeypatch):
    monkeypatch.setenv("LICENCE_TOKEN", ENVIRONMENT_SECRET)
    command = lem.Command(["sh", "-c", script, "sh", "--token", FLAG_SECRET])
    (evaluation,) = lem.optimize(lem.Problem(SPACE, command), 1, plugins=[], journal="run.db").evaluations
    assert "***" in f"{evaluation.detail}{evaluation.outputs}"
    assert "qwzx" not in f"{command!r}{command.definition}{evaluation.detail}{evaluation.outputs}"
    assert [path for path in Path().rglob("*") if path.is_file() and b"qwzx" in path.read_bytes()] == []


def test_masking_affects_neither_program_nor_value():
    command = lem.Command(["sh", "-c", 'echo "$2"', "sh", "--token", "mass=12.5"], pattern=r"mass=(\S+)")
    assert command({}).value == 12.5


@pytest.mark.parametrize("journal", ["run.db", None])
@pytest.mark.parametrize(
    "script", ["echo $$ > {here}/pid; exec env -i sleep 60", "sleep 60 & echo $! > {here}/pid; wait"]
)
def test_only_orphans_are_terminated(script, journal, launch_script, wait_until, is_running):
    owner = launch_script(f"""
        import lem_framework as lem
        command = lem.Command(["sh", "-c", {script!r}])
        lem.optimize(lem.Problem({{"x": lem.Real(0, 1)}}, command), 1, plugins=[], journal={journal!r})
    """)
    wait_until(lambda: Path("pid").exists() and Path("pid").read_text())
    pid = Path("pid").read_text()
    command = lem.Command(["echo", "1"])
    command.for_run(["x"], Path("run.db"))
    assert is_running(pid)
    owner.kill()
    owner.wait()
    command.for_run(["x"], Path("run.db"))
    assert not is_running(pid)


@pytest.mark.parametrize("function_name", ["mkdtemp", "TemporaryFile"])
def test_full_disk_error_names_working_directories(function_name, monkeypatch):
    def raise_disk_full(**_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(tempfile, function_name, raise_disk_full)
    with pytest.raises(lem.LemError, match=r"No space left.*run-work.*keep") as error:
        lem.optimize(lem.Problem(SPACE, lem.Command(["false"])), 1, plugins=[], journal="run.db")
    assert error.value.lem_result.evaluations == []
