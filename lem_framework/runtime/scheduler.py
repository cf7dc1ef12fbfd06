"""Keeps a pool busy with a run's trials, until a stopping condition is met."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from lem_framework.engine.requests import Request
from lem_framework.engine.stopping import SearchEnded, StopReason
from lem_framework.engine.trials import CONTROL, Trial, TrialState
from lem_framework.evaluation.calls import FEASIBLE, OBJECTIVE, CallResult
from lem_framework.evaluation.pools import Pool
from lem_framework.evaluation.signals import SignalHandler
from lem_framework.journal.records import Step, StepKind
from lem_framework.notices import print_notice
from lem_framework.problem.outcome import Outcome, Status
from lem_framework.result import Evaluation, create_evaluation
from lem_framework.runtime.outages import OutageDetector
from lem_framework.runtime.progress import ProgressDisplay
from lem_framework.runtime.run import OptimizationRun

_POLL_INTERVAL_SECONDS = 0.25  # Between checks of the deadline and of the pool's capacity.
_DURATION_WINDOW = 20
_DETAIL_LINES = 12


class _Task(NamedTuple):
    trial: Trial
    start_row: int
    """The length of the history when the task was submitted."""


class EvaluationScheduler:
    def __init__(
        self,
        run: OptimizationRun,
        pool: Pool,
        signals: SignalHandler,
        display: ProgressDisplay,
        callback: Callable[[Evaluation], object] | None,
        deadline: float,
    ) -> None:
        self._run, self._pool, self._signals, self._display = run, pool, signals, display
        self._callback, self._deadline = callback, deadline
        self._outages = OutageDetector(run.trials.search.history)
        self._is_control_running = False
        self._stop_reason = StopReason.OUTAGE if run.guard.is_outage_ongoing else None
        """Why no trial is submitted although the run's limits allow one."""
        self._durations: deque[float] = deque(maxlen=_DURATION_WINDOW)
        self._search_seconds = 0.0
        pool.on_finished = self._record_finished_task

    def run_until_stopped(self) -> StopReason:
        self._display.show_run(self._run.trials)
        self._fill_pool()
        while self._count_running():
            if finished := self._pool.get_result(
                min(_POLL_INTERVAL_SECONDS, max(self._deadline - time.monotonic(), 0))
            ):
                self._complete_tasks(finished)
            elif time.monotonic() >= self._deadline:
                return self._stop_reason or StopReason.MAX_TIME
            elif self._run.trials.exhaustion_reason:
                continue  # Only an outcome can make a new design available.
            self._fill_pool()
        if self._stop_reason is StopReason.MAX_TIME and self._run.check_limits(0):
            self._stop_reason = None
        return self._stop_reason or self._run.get_stop_reason()

    def close(self) -> None:
        """Record the finished successes. A failure may be due to the interruption, so it stays pending."""
        with contextlib.ExitStack() as tells:  # Each runs even if a plugin raises in another.
            for (trial, _), (outcome, seconds) in reversed(self._pool.close()):
                if outcome and (outcome := self._run.derive_outcome(trial.point, outcome)).status is Status.OK:
                    tells.callback(self._tell_outcome, trial, outcome, seconds, commit=False)

    def _count_running(self) -> int:
        return len(self._run.trials.list_asked_trials(TrialState.RUNNING)) + self._is_control_running

    def _fill_pool(self) -> None:
        run = self._run
        while not (self._stop_reason or self._is_control_running):
            if (running_count := self._count_running()) >= self._pool.capacity or run.check_limits(running_count):
                return
            row = self._outages.choose_control_row(is_last_evaluation=self._is_last_evaluation(running_count))
            if not self._has_time(self._search_seconds):
                self._stop_reason = StopReason.MAX_TIME
            elif row is not None:
                self._is_control_running = True
                self._submit_trial(Trial(run.trials.search.history.points[row].copy(), CONTROL, has_passed_check=True))
            else:
                start_time = time.monotonic()
                try:
                    trial = run.ask(Request(is_spaced=running_count > 0 and run.trials.search.is_noisy))
                except SearchEnded:
                    return
                self._search_seconds = time.monotonic() - start_time
                self._submit_trial(trial)

    def _is_last_evaluation(self, running_count: int) -> bool:
        return self._run.trials.evaluation_count + running_count + 1 == self._run.settings.budget

    def _has_time(self, search_seconds: float = 0.0) -> bool:
        """A call that cannot be interrupted must be sure to finish; any other needs only a chance."""
        if self._deadline == math.inf:
            return True
        call_seconds = (min if self._pool.can_interrupt else max)(self._durations, default=0.0)
        return time.monotonic() + search_seconds + call_seconds < self._deadline

    def _submit_trial(self, trial: Trial) -> None:
        if trial.action != CONTROL and not self._has_time():
            trial.state, self._stop_reason = TrialState.WAITING, StopReason.MAX_TIME
            return
        problem, history = self._run.problem, self._run.trials.search.history
        role = FEASIBLE if problem.feasible and not trial.has_passed_check else OBJECTIVE
        self._pool.submit_call(_Task(trial, len(history)), role, problem.space.decode(trial.point))

    def _record_finished_task(self, task: _Task, result: CallResult) -> None:
        """Runs in the pool's thread, so that a slow search step does not delay the commit."""
        (outcome, seconds), trial = result, task.trial
        if outcome and trial.action != CONTROL and self._stop_reason is not StopReason.OUTAGE:
            outcome = self._run.derive_outcome(trial.point, outcome)
            self._run.trials.search.history.check(outcome, trial.action)
            step = Step(StepKind.TOLD, trial.point, trial.action, outcome, seconds, trial_id=trial.id)
            self._run.recorder.record_provisional_step(step)

    def _complete_tasks(self, finished: tuple[_Task, CallResult] | None) -> None:
        """Tasks that finish together share a commit, so a slow disk does not limit the number of workers."""
        evaluations = []
        while finished:
            row = self._complete_task(*finished)
            if row is not None and self._callback:
                evaluations.append(create_evaluation(self._run.problem, self._run.trials.search.history, row))
            finished = self._pool.get_result(0) if self._pool.has_result else None
        self._signals.defer_signals()
        self._run.recorder.commit()
        self._signals.resume_signals()
        for evaluation in evaluations:
            if self._callback and self._callback(evaluation):
                self._stop_reason = self._stop_reason or StopReason.CALLBACK

    def _complete_task(self, task: _Task, result: CallResult) -> int | None:
        """Return the new row of the history, if the task was an evaluation that counts."""
        (outcome, seconds), run = result, self._run
        trial = task.trial if task.trial.action == CONTROL else run.trials.find_trial(task.trial.point) or task.trial
        self._signals.reraise_interrupt()
        if outcome is None:
            run.record_passed_check(trial, seconds)
            if self._stop_reason or run.check_limits(0) is StopReason.TARGET:
                trial.state = TrialState.WAITING
            else:
                self._submit_trial(trial)
            return None
        outcome, row = run.derive_outcome(trial.point, outcome), None
        self._signals.defer_signals()
        self._is_control_running &= trial.action != CONTROL
        is_retest = trial.action == CONTROL and self._outages.is_retest(trial.point)
        if outcome.status is not Status.OK and self._confirms_outage(trial, is_retest=is_retest):
            self._record_outage(trial, outcome, seconds)
        else:
            if is_retest and outcome.status is Status.OK:
                trial = self._refund_outage(trial)
            row = self._tell_outcome(trial, outcome, seconds, commit=not self._pool.has_result)
            self._outages.observe_row(row, task.start_row)
        self._signals.resume_signals()
        if row is not None:
            self._report_outcome(outcome, seconds)
        return None if outcome.status is Status.REJECTED else row

    def _tell_outcome(self, trial: Trial, outcome: Outcome, seconds: float, *, commit: bool) -> int:
        self._run.trials.search.history.check(outcome, trial.action)
        return self._run.tell(trial.point, outcome, trial.action, seconds, commit=commit)

    def _confirms_outage(self, failed: Trial, *, is_retest: bool) -> bool:
        is_final_control = (
            failed.action == CONTROL
            and not is_retest
            and (self._outages.has_failed_control or self._is_last_evaluation(self._count_running()))
        )
        return is_final_control or self._stop_reason is StopReason.OUTAGE

    def _record_outage(self, trial: Trial, outcome: Outcome, seconds: float) -> None:
        run, trial.state = self._run, TrialState.WAITING
        run.recorder.record_step(
            Step(StepKind.TOLD, trial.point, trial.action, outcome, seconds, void="outage", trial_id=trial.id)
        )
        if self._stop_reason is not StopReason.OUTAGE:
            self._stop_reason = StopReason.OUTAGE
            run.void_outage(self._outages.suspect_rows)
            next_step = f"resume {run.recorder.path}" if run.recorder.path else "run again"
            print_notice(
                "evaluations suddenly fail in a row, and so does a design that succeeded before. This looks like an "
                "outage, so the run stops, and those failures are neither charged nor learned from. Fix the cause, "
                f"then {next_step}.\n{_format_failure(outcome)}"
            )

    def _refund_outage(self, control: Trial) -> Trial:
        """Retry the streak that the successful `control` belongs to, and return the trial that it repeats."""
        run, rows = self._run, self._outages.retest_rows
        print_notice(
            f"a design that failed now succeeds, so {len(rows)} failures in a row are refunded and evaluated again"
        )
        run.retry_rows(rows)
        self._outages = OutageDetector(run.trials.search.history, self._outages.retested_reasons)
        return run.trials.find_trial(control.point) or control

    def _report_outcome(self, outcome: Outcome, seconds: float) -> None:
        self._display.show_run(self._run.trials)
        if outcome.status is Status.OK or (outcome.status is Status.FAILED and not self._pool.can_interrupt):
            self._durations.append(seconds)
        budget = self._run.settings.budget
        if outcome.status is Status.FAILED and self._outages.is_failure_notice_due(outcome.reason, budget):
            print_notice(
                f"every evaluation so far has failed. The run continues. The cause:\n{_format_failure(outcome)}"
            )


def _format_failure(outcome: Outcome) -> str:
    lines = [outcome.reason, *outcome.detail.splitlines()[-_DETAIL_LINES:]]
    lines += [f"(working directory: {outcome.folder})"] if outcome.folder else []
    return "\n".join(f"    {line}" for line in lines)
