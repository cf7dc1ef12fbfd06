import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from lem_framework.cli import main

ONE_REAL = 'x = { type = "real", low = -1, high = 1 }'


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, "timed out waiting for the condition"
            time.sleep(0.01)

    return wait


@pytest.fixture
def is_running():
    def check(pid):
        try:
            return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return check


@pytest.fixture
def launch_script(tmp_path):
    """Starts a Python script as a terminal would: in a process group of its own, and receiving SIGINT."""
    started = []

    def start(source):
        (tmp_path / "script.py").write_text(textwrap.dedent(source))
        started.append(subprocess.Popen([sys.executable, "script.py"], start_new_session=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """An empty working directory. Modules that `lem-run` imports from it are unloaded afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def problem(working_directory):
    """Writes `p.toml`. `body` is that of the objective, a function of `d` in `model.py`."""

    def write(variables=ONE_REAL, body=None, *, objective=None, rest="", run='plugins = ["probe"]', above=""):
        if body is not None:
            lines = "".join(f"    {line}\n" for line in body.splitlines())
            Path("model.py").write_text(f"import math, os, subprocess, sys, time\n{above}\ndef cost(d):\n{lines}")
        if objective is None:
            objective = 'formula = "x ** 2"' if body is None else 'function = "model.py:cost"'
        text = f"[variables]\n{variables}\n[objective]\n{objective}\n{rest}\n[run]\n{run}\n"
        Path("p.toml").write_text(text, encoding="utf-8")

    return write


@pytest.fixture
def lem_run(working_directory, capfd):
    """Runs a command line in this process, and asserts its exit status."""

    def run(line, status=0):
        try:
            code = main(line.split() if isinstance(line, str) else line)
        except SystemExit as end:
            code = end.code
        out, err = capfd.readouterr()
        assert status is None or code == status, err
        return SimpleNamespace(status=code, out=out, err=err, json=json.loads(out) if out[:1] in tuple("{[") else None)

    return run


@pytest.fixture
def start(working_directory):
    """Starts `lem-run` as a process of its own, and waits until a file has a number of lines."""
    started = []

    def run(line, until=None, lines=1, **streams):
        command = [sys.executable, "-m", "lem_framework.cli", *line.split()]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        process = subprocess.Popen(command, text=True, start_new_session=True, **streams)
        started.append(process)
        deadline = time.monotonic() + 90
        while until and not (Path(until).exists() and len(Path(until).read_text().splitlines()) >= lines):
            assert process.poll() is None, process.communicate()
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return process

    yield run
    for process in started:
        with process:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
