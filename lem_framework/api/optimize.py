"""`optimize`: a whole run, in which LEM calls the objective."""

import contextlib
import functools
import math
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

from lem_framework.engine.stopping import StopReason
from lem_framework.errors import JournalError, ProblemError
from lem_framework.evaluation.calls import FunctionCalls
from lem_framework.evaluation.pools import evaluate_in_pool, open_pool
from lem_framework.evaluation.signals import SignalHandler, Terminated
from lem_framework.plugin_manager import PluginChoice, PluginOptions
from lem_framework.problem.problem import Problem
from lem_framework.problem.redaction import redact_secrets
from lem_framework.result import Evaluation, Result
from lem_framework.runtime.progress import ProgressDisplay
from lem_framework.runtime.run import OptimizationRun
from lem_framework.runtime.scheduler import EvaluationScheduler
from lem_framework.runtime.settings import JournalChoice, Settings, validate_integer, validate_problem, validate_seconds
from lem_framework.runtime.warm_start import Initial


def optimize(
    problem: Problem,
    budget: int | None = None,
    *,
    seed: int | None = None,
    plugins: PluginChoice = None,
    options: PluginOptions = None,
    initial: Initial = None,
    target: float | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    timeout: float | None = None,
    catch: type[Exception] | Iterable[type[Exception]] = (),
    max_checks: int | None = None,
    max_time: float | None = None,
    journal: JournalChoice = None,
    resume: bool = False,
    retry_failed: bool = False,
    progress: bool = False,
    callback: Callable[[Evaluation], object] | None = None,
    notes: Mapping[str, Any] | None = None,
) -> Result:
    """Search for the best design, with at most `budget` calls of the objective.

    An exception that stops the run, Ctrl-C's included, carries the result so far as `.lem_result`.

    :param budget: The evaluations of the whole run, those before a resume included.
    :param seed: Makes a run without workers repeatable. By default one is drawn; it is `result.seed`.
    :param plugins: Names, presets, `-name`s and plugin objects, read left to right.
    :param options: A dict of options for each plugin's name.
    :param initial: Designs to evaluate first, and `(design, value)` pairs that are known and cost no budget; or a
        CSV file, a DataFrame or a journal.
    :param target: Stop at a feasible design whose value is at least this good.
    :param workers: Evaluate this many designs at once, each in a process of its own, or on `executor`.
    :param executor: A `concurrent.futures` executor to evaluate on. It is not shut down.
    :param timeout: Seconds after which an evaluation is terminated, and has failed.
    :param catch: Types of exception that mean a failed design, beside `Infeasible`.
    :param max_checks: The most calls of the yes/no check. By default a run ends after 10,000 rejections in a row.
    :param max_time: Seconds within which this call is to return, in a state that can be resumed.
    :param journal: The path of a new journal; True for one under `lem-runs/`; False for none. By default one is
        created under `lem-runs/` once an evaluation has taken a second, or all together ten.
    :param resume: Continue the run in `journal`, if that file exists. Omitted settings are the journal's.
    :param retry_failed: Evaluate again the failed designs of the journal and of `initial`, and refund their cost.
    :param progress: Show the progress on standard error.
    :param callback: Gets each evaluation, and stops the run by returning True.
    :param notes: Plain data of your own for the journal, which `journal.read_notes` returns.
    """
    deadline = time.monotonic() + (validate_seconds("max_time", max_time) or math.inf)
    if callback is not None and not callable(callback):
        raise ProblemError(f"callback must be a function of an evaluation, not {callback!r}")
    settings = Settings(
        seed=seed, budget=budget, target=target, max_checks=max_checks, plugins=plugins, options=options, notes=notes,
        journal=journal, resume=resume, retry_failed=retry_failed, progress=progress,
    )  # fmt: skip
    calls = FunctionCalls(validate_problem(problem), catch, validate_seconds("timeout", timeout))
    create_pool = functools.partial(
        open_pool, calls, validate_integer("workers", 1, workers), executor, has_deadline=deadline < math.inf
    )
    pool = create_pool()
    with SignalHandler(terminates_children=not pool.can_interrupt) as signals:
        run = OptimizationRun(problem, settings, initial)
        try:
            if run.settings.budget is None:
                raise ProblemError("a run needs a budget: the most evaluations that it may spend")
            calls.bind_command(run.recorder.path)  # This terminates the orphans of a killed run.
            run.start_search(
                lambda design: evaluate_in_pool(create_pool(), problem, design), is_ask_tell=False, deadline=deadline
            )
            calls.bind_command(run.recorder.path)  # A numbered journal has its path only now.
        except BaseException:
            run.recorder.release_journal()
            raise
        try:
            with ProgressDisplay(run.settings.budget, enabled=progress) as display:
                scheduler = EvaluationScheduler(run, pool, signals, display, callback, deadline)
                try:
                    reason = scheduler.run_until_stopped()
                finally:
                    signals.defer_signals()
                    scheduler.close()
            signals.resume_signals()
            if reason not in (StopReason.MAX_TIME, StopReason.OUTAGE):  # Those are resumed, which validates too.
                run.guard.validate_result(run.log, run.trials.search.history)
            signals.defer_signals()
            run.recorder.close(reason)
            signals.resume_signals()
        except BaseException as error:
            reason = StopReason.INTERRUPTED if isinstance(error, KeyboardInterrupt | Terminated) else StopReason.ERROR
            signals.defer_signals()
            with contextlib.suppress(JournalError):  # Report the first error.
                message = "".join(traceback.format_exception_only(error)).strip() if reason is StopReason.ERROR else ""
                run.recorder.close(reason, redact_secrets(message))
            error.lem_result = run.create_result(reason)  # type: ignore[attr-defined]
            raise
    return run.create_result(reason)
