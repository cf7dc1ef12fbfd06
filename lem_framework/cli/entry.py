"""Task dispatch, and the mapping of results and exceptions to exit statuses."""

import argparse
import enum
import shutil
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from lem_framework.cli import streams
from lem_framework.cli.arguments import parse_arguments
from lem_framework.cli.ask import ask_designs
from lem_framework.cli.check import check_objective
from lem_framework.cli.explain import explain_file
from lem_framework.cli.job import Job
from lem_framework.cli.listing import print_plugins
from lem_framework.cli.problem_file import read_problem_file
from lem_framework.cli.run import run_optimization
from lem_framework.cli.settings import Settings
from lem_framework.cli.tell import tell_table
from lem_framework.engine.stopping import StopReason
from lem_framework.errors import LemError, ProblemError
from lem_framework.evaluation import Terminated
from lem_framework.examples import get_example_path
from lem_framework.journal import is_journal

_PACKAGE_DIRECTORY = Path(__file__).parent.parent


class ExitStatus(enum.IntEnum):
    SUCCESS = 0
    FAILURE = 1
    USAGE_ERROR = 2
    OUTAGE = 3
    BROKEN_PIPE = 141


def run_command_line(argv: Sequence[str] | None) -> int:
    """Run `lem-run` with these arguments, and return its exit status."""
    arguments, cli_settings = parse_arguments(sys.argv[1:] if argv is None else argv)
    try:
        with streams.reserve_stdout() as stdout, streams.configure_logging(verbose=arguments.verbose):
            return int(_dispatch_task(arguments, cli_settings, stdout))
    except LemError as error:
        streams.print_message("\n".join([f"lem-run: {error}", *getattr(error, "__notes__", ())]))
        return ExitStatus.USAGE_ERROR.value
    except Terminated:
        raise
    except (Exception, SystemExit) as error:  # An objective's `sys.exit(0)` must not be reported as success.
        if isinstance(error, BrokenPipeError) and not hasattr(error, "lem_result"):
            return ExitStatus.BROKEN_PIPE.value
        _print_traceback(error)
        return ExitStatus.FAILURE.value


def _dispatch_task(arguments: argparse.Namespace, cli_settings: Settings, stdout: TextIO) -> ExitStatus:
    path = get_example_path(arguments.example) if arguments.example else arguments.file
    if arguments.list_plugins:
        print_plugins(stdout, as_json=bool(cli_settings.json))
    elif arguments.copy:
        _copy_example(arguments.example, arguments.copy, stdout)
    elif path is None:
        explain_file(arguments.explain, None, cli_settings, stdout)
    elif path.is_file() and is_journal(path):
        if not cli_settings.export or cli_settings.resume:
            raise ProblemError(f"{path} is a journal. Try --explain {path}, or FILE.toml --resume {path}")
        explain_file(path, None, cli_settings, stdout)
    else:
        return _dispatch_problem_task(Job(read_problem_file(path), cli_settings), arguments, stdout)
    return ExitStatus.SUCCESS


def _dispatch_problem_task(job: Job, arguments: argparse.Namespace, stdout: TextIO) -> ExitStatus:
    if arguments.check:
        return ExitStatus.SUCCESS if check_objective(job, stdout) else ExitStatus.FAILURE
    if arguments.explain:
        explain_file(arguments.explain, job, job.cli_settings, stdout)
    elif arguments.ask is not None:
        ask_designs(
            job, arguments.ask, stdout, assignments=arguments.fix, shared=arguments.shared, output_path=arguments.output
        )
    elif arguments.tell:
        tell_table(job, arguments.tell, stdout)
    elif run_optimization(job, stdout).stop_reason is StopReason.OUTAGE:
        return ExitStatus.OUTAGE
    return ExitStatus.SUCCESS


def _copy_example(name: str | None, output_directory: Path, stdout: TextIO) -> None:
    if name is None:
        raise ProblemError("--copy requires --example")
    try:
        shutil.copytree(get_example_path(name).parent, output_directory, ignore=shutil.ignore_patterns("__pycache__"))
    except OSError as error:
        raise ProblemError(f"{output_directory}: cannot be created: {error.strerror}. Name a new directory") from None
    print(output_directory / get_example_path(name).name, file=stdout)


def _print_traceback(error: BaseException) -> None:
    """Print the traceback of `error` from the first frame outside this package, if there is one."""
    frame = error.__traceback__
    while frame and _is_internal_file(frame.tb_frame.f_code.co_filename):
        frame = frame.tb_next
    traceback.print_exception(type(error), error, frame or error.__traceback__)


def _is_internal_file(file: str) -> bool:
    return file.startswith("<frozen importlib") or Path(file).is_relative_to(_PACKAGE_DIRECTORY)
