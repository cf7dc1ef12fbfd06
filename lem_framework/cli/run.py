"""The default task: an optimization run."""

import contextlib
import shlex
from concurrent.futures import Executor
from typing import TextIO

import attrs

from lem_framework.api.optimize import optimize
from lem_framework.cli.job import Job
from lem_framework.cli.output import check_export, report_result
from lem_framework.cli.settings import DEFAULT_BUDGET, Settings
from lem_framework.cli.streams import print_message
from lem_framework.engine.stopping import StopReason
from lem_framework.errors import LemError
from lem_framework.result import Result

_RESUMABLE_STOP_REASONS = (StopReason.INTERRUPTED, StopReason.ERROR, StopReason.MAX_TIME, StopReason.OUTAGE)


def run_optimization(job: Job, stdout: TextIO) -> Result:
    """Optimize and report the result. If an exception ends the run, report the partial result and re-raise."""
    job.require_objective()
    arguments = job.build_journal_arguments() | job.build_search_arguments()
    settings, catch = job.settings, job.resolve_caught_exceptions()
    if settings.retry_failed and not (settings.resume or settings.initial or job.file.settings.retry_failed):
        raise LemError("--retry-failed goes with --resume or --initial")
    if settings.export:  # The objective may change the working directory.
        job.settings = attrs.evolve(settings, export=settings.export.absolute())
    check_export(settings.export, job.problem.space, job.file.path, settings.initial, arguments["journal"])
    is_resuming = arguments["resume"] and arguments["journal"].exists()
    if settings.budget is None and not is_resuming:
        print_message(f"No budget is given: spending up to {DEFAULT_BUDGET} evaluations. --budget sets another.")
        arguments["budget"] = DEFAULT_BUDGET
    with _create_executor(settings) as executor:
        try:
            result = optimize(
                job.problem,
                workers=settings.workers,
                executor=executor,
                timeout=settings.timeout,
                catch=catch,
                max_time=settings.max_time,
                retry_failed=bool(settings.retry_failed),
                progress=settings.progress is not False,
                **arguments,
            )
        except BaseException as error:
            if (partial_result := getattr(error, "lem_result", None)) is not None and len(partial_result.history):
                _report_run(partial_result, job, stdout)
            raise
    _report_run(result, job, stdout)
    return result


def _report_run(result: Result, job: Job, stdout: TextIO) -> None:
    is_resumable = result.stop_reason in _RESUMABLE_STOP_REASONS
    if is_resumable and result.journal:
        print_message(f"To go on: lem-run {job.problem_argument} --resume {shlex.quote(str(result.journal))}")
    report_result(result, job.settings, stdout, skip_explanation=result.stop_reason is StopReason.INTERRUPTED)


def _create_executor(settings: Settings) -> contextlib.AbstractContextManager[Executor | None]:
    if settings.dask is None:
        return contextlib.nullcontext()
    try:
        import lem_dask
    except ModuleNotFoundError:
        raise LemError("--dask needs lem-dask. In a checkout of LEM, run: pip install ./contrib/lem-dask") from None
    return lem_dask.connect(settings.dask, workers=settings.workers)
