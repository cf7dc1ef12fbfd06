"""Runs the examples of a page of the manual, from top to bottom, in the current directory.

A block that begins `# file: NAME` is written to that file. `python` blocks share one namespace, and `pycon` blocks are
doctests in it. In a `console` block, each command must end with status 0, or with the one that its comment
`# exit status N` gives. Other blocks are not run.
"""

import doctest
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the processes that the tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return _run_page


def _run_page(page, run_in_process=None):
    """`run_in_process` takes the arguments of a `lem-run` command without shell syntax, and returns its exit status."""
    namespace = {"__name__": "__main__"}
    for block in MarkdownIt().parse(page.read_text("utf-8")):
        if block.type != "fence":
            continue
        line = block.map[0] + 1
        if file := re.fullmatch(r"# file: (\S+)\n(.*)", block.content, re.DOTALL):
            _write_file(Path(file[1]), file[2])
        elif block.info == "python":
            exec(compile("\n" * line + block.content, page, "exec"), namespace)
        elif block.info == "pycon":
            test = doctest.DocTestParser().get_doctest(block.content, namespace, page.name, str(page), line)
            runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
            assert not runner.run(test, clear_globs=False).failed
            namespace |= test.globs
        elif block.info == "console":
            for command in re.findall(r"^\$ ((?:.*\\\n)*.*)", block.content, re.MULTILINE):
                _run_command(command, run_in_process)


def _write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    path.chmod(0o755 if text.startswith("#!") else 0o644)


def _run_command(command, run_in_process):
    comment = re.search(r"# exit status (\d+)$", command)
    expected_status = int(comment[1]) if comment else 0
    if run_in_process and re.fullmatch(r"lem-run [\w ./,=#-]+", command):
        assert run_in_process(shlex.split(command, comments=True)[1:]) == expected_status, command
        return
    completed = subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True, timeout=300)
    assert completed.returncode == expected_status, f"{command}\n{completed.stdout}\n{completed.stderr}"
