"""One run, new or resumed: the engine together with its limits and its record."""

import functools
import math
import secrets
import time
from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np

from lem_framework.arrays import Design, Floats
from lem_framework.engine.candidates import CandidateBatch
from lem_framework.engine.history import hash_point
from lem_framework.engine.requests import Request
from lem_framework.engine.stopping import SearchEnded, StopReason
from lem_framework.engine.trial_manager import TrialManager
from lem_framework.engine.trials import EARLIER, Trial, TrialState
from lem_framework.errors import ProblemError
from lem_framework.journal.definition import has_other_objective, serialize_problem
from lem_framework.journal.records import Step, StepKind
from lem_framework.notices import print_notice
from lem_framework.plugin_manager import load_plugins
from lem_framework.plugin_manager.dispatch import PluginManager
from lem_framework.problem.derivation import OutcomeDeriver
from lem_framework.problem.outcome import Outcome, Status
from lem_framework.problem.problem import Problem
from lem_framework.problem.redaction import redact_outcome
from lem_framework.result import Result
from lem_framework.runtime.progress import ProgressDisplay
from lem_framework.runtime.recorder import Recorder
from lem_framework.runtime.replay import rebuild_search, replay_search, replay_step
from lem_framework.runtime.settings import Settings
from lem_framework.runtime.staleness import StalenessGuard
from lem_framework.runtime.starts import create_start, inherit_settings
from lem_framework.runtime.warm_start import Initial, InitialRows, read_initial_rows


class OptimizationRun:
    """The constructor locks and reads the journal. `start_search` validates it, and restores the search."""

    trials: TrialManager

    def __init__(self, problem: Problem, settings: Settings, initial: Initial) -> None:
        self._initial, rows = initial, read_initial_rows(initial, problem)
        self.recorder = Recorder(problem, settings.journal, resume=settings.resume)
        self.log, self.problem = self.recorder.log, self.recorder.problem
        """The problem has the retired labels of a resumed run too."""
        if self.problem is not problem:
            rows = [
                (self.problem.space.encode(problem.space.decode(point), strict=False), item) for point, item in rows
            ]
        self._initial_rows = rows
        self.deriver = OutcomeDeriver(self.problem)
        self.settings = inherit_settings(settings, self.log, problem) if self.log.starts else settings
        self.log.seed = secrets.randbelow(2**32) if self.settings.seed is None else self.settings.seed
        self._has_voided_rows = False

    def start_search(
        self, evaluate: Callable[[Design], tuple[Outcome, float]], *, is_ask_tell: bool, deadline: float = math.inf
    ) -> None:
        settings, log, is_resumed = self.settings, self.log, bool(self.log.starts)
        if settings.target is not None and self.problem.objective_count > 1:
            raise ProblemError("a target needs one objective. With several, limit an output by a constraint instead")
        self.hooks = PluginManager(load_plugins(settings.plugins, settings.options))
        # A closure over `self` would delay the release of an unclosed journal.
        derive, decode = self.deriver.derive_outcome, self.problem.space.decode
        self.guard = StalenessGuard(
            self.problem,
            lambda point: redact_outcome(derive(point, evaluate(decode(point))[0], is_new=True)),
            is_ask_tell,
        )
        rederived = log.derive_outcomes(self.deriver)
        is_respecified = (
            bool(rederived)
            or self.recorder.has_changed_domains
            or (is_resumed and has_other_objective(log.definition, serialize_problem(self.problem)))
        )
        self.recorder.edit_steps(rederived)
        if is_resumed and self.recorder.path:
            self.guard.validate_resume(log, self.recorder.path)
        retries = settings.retry_failed or self.guard.has_stale_failures
        failed = [
            index
            for index, step in enumerate(log.steps)
            if retries and not step.void and self._is_retriable(step.point, step.outcome)
        ]
        self.recorder.edit_steps(failed, void="retried")
        self._restore_search(self._replay_search(deadline) if is_resumed and not (failed or is_respecified) else None)
        rows = [
            (point, outcome and self.derive_outcome(point, outcome, is_new=False))
            for point, outcome in self._initial_rows
        ]
        rows = self.guard.validate_initial_rows(self._initial, rows, self.trials.search.history)
        if incomplete_count := sum(
            map(_lacks_value, [*(step.outcome for step in log.steps), *(row[1] for row in rows)])
        ):
            print_notice(
                f"{incomplete_count:,} stored rows lack an output that the problem uses, and are never the best"
            )
        rows = [
            (point, None if settings.retry_failed and self._is_retriable(point, outcome) else outcome)
            for point, outcome in rows
        ]
        self._add_initial_rows([(log.steps[index].point, None) for index in failed] + rows, is_resumed=is_resumed)
        self._initial_rows = []
        if self.recorder.has_changed_domains:
            self._report_changed_domains()
        self.recorder.commit()

    def derive_outcome(self, point: Floats, outcome: Outcome, *, is_new: bool = True) -> Outcome:
        """Return `outcome` as it is recorded: under the problem's specification, and with secrets masked."""
        return redact_outcome(self.deriver.derive_outcome(point, outcome, is_new=is_new))

    def check_limits(self, running_count: int) -> StopReason | None:
        return self.trials.check_limits(self.settings.target, self.settings.max_checks, running_count)

    def ask(self, request: Request, *, fresh: bool = False) -> Trial:
        """Return a waiting trial that suits `request`, unless `fresh` is set; else a new one."""
        asked = self.trials.list_asked_trials()
        waiting = [] if fresh else [trial for trial in asked if trial.state is TrialState.WAITING]
        waiting = [trial for trial in waiting if request.is_satisfied(trial.point[None])[0]]
        if reason := self.check_limits(len(asked) - len(waiting)):
            raise SearchEnded(reason)
        if trial := next((trial for trial in waiting if self.problem.region.is_valid(trial.point)), None):
            trial.state = TrialState.RUNNING
            return trial
        if (trial := self.trials.ask(request)) is None:
            self.recorder.record_step(Step(StepKind.EMPTY, np.empty(0), "", request=request))
            raise SearchEnded(self.trials.exhaustion_reason or StopReason.NO_NEW_DESIGN)
        self.recorder.record_step(Step(StepKind.ASKED, trial.point, trial.action, trial_id=trial.id, request=request))
        return trial

    def record_passed_check(self, trial: Trial, seconds: float | None = None) -> None:
        trial.has_passed_check = True
        self.recorder.record_step(Step(StepKind.PASSED, trial.point, trial.action, seconds=seconds, trial_id=trial.id))

    def tell(
        self, point: Floats, outcome: Outcome, action: str, seconds: float | None = None, *, commit: bool = True
    ) -> int:
        """Commit before updating `History`, so a plugin's error loses nothing. Update it even if the commit fails."""
        if seconds is not None and outcome.status is not Status.REJECTED:
            self.guard.observe_evaluation(self.log)
        trial_id = self.trials.get_trial_id(point)
        self.recorder.record_step(Step(StepKind.TOLD, point, action, outcome, seconds, trial_id=trial_id))
        try:
            if commit:
                self.recorder.commit()
        finally:
            row = self.trials.tell(point, outcome, action, trial_id)
        return row

    def void_outage(self, rows: Collection[int]) -> None:
        """Void `rows` of the history and the asks that followed. The search has seen them, so it cannot continue."""
        if indices := self._find_step_indices(rows):
            later = range(indices[0], len(self.log.steps))
            asks = [
                index
                for index in later
                if self.log.steps[index].kind in (StepKind.ASKED, StepKind.EMPTY, StepKind.PASSED)
            ]
            self.recorder.edit_steps([*indices, *asks], void="outage")
            self._has_voided_rows = True

    def retry_rows(self, rows: Collection[int]) -> None:
        """Void and refund failed `rows`. A new search takes over, in which their trials are waiting."""
        self.recorder.edit_steps(self._find_step_indices(rows), void="retried")
        self._restore_search(None, self.trials.list_asked_trials(TrialState.RUNNING))

    def find_trial(self, trial_id: int) -> tuple[Floats, str]:
        """Return the point and the action of a pending or finished trial."""
        history = self.trials.search.history
        if trial := self.trials.find_trial_by_id(trial_id):
            return trial.point, trial.action
        if isinstance(trial_id, bool) or trial_id not in history.trial_ids:
            is_cancelled = any(step.kind is StepKind.CANCELLED and step.trial_id == trial_id for step in self.log.steps)
            raise ProblemError(f"trial {trial_id} was cancelled" if is_cancelled else f"there is no trial {trial_id!r}")
        row = history.trial_ids.index(trial_id)
        return history.points[row].copy(), history.actions[row]

    def revise_trials(self, revisions: Mapping[int, tuple[Floats, Outcome] | None], source: str = "") -> None:
        """Record the point and the outcome of trials by id, or with None cancel them. What they had stays, as void.

        An unused id adds a trial. `source` identifies the sheet that the revisions come from.
        """
        steps, latest_steps = [], {step.trial_id: step for step in self.log.steps if step.trial_id in revisions}
        for trial_id, revision in revisions.items():
            latest = latest_steps.get(trial_id, Step(StepKind.TOLD, np.empty(0), "told"))
            if revision:
                self.trials.search.history.check(revision[1], EARLIER)
            step = Step(StepKind.CANCELLED, latest.point, latest.action, trial_id=trial_id, source=source)
            steps.append(
                step._replace(kind=StepKind.TOLD, point=revision[0], outcome=revision[1]) if revision else step
            )
        replaced = [
            index
            for index, step in enumerate(self.log.steps)
            if step.trial_id in revisions and step.outcome and not step.void
        ]
        self.recorder.edit_steps(replaced, void="replaced")
        for step in steps:
            self.recorder.record_step(step)
        if replaced:  # The search has learned from those, so a new one takes over.
            self._restore_search(None, self.trials.list_asked_trials(TrialState.RUNNING))
        try:
            self.recorder.commit()
        finally:
            for step in () if replaced else steps:
                replay_step(self.trials, step)

    def get_stop_reason(self) -> StopReason:
        trials = self.trials
        exhaustion_reason = None if trials.list_asked_trials() else trials.exhaustion_reason
        reason = self.check_limits(0) or exhaustion_reason or StopReason.RUNNING
        is_final = reason not in (StopReason.RUNNING, StopReason.MAX_CHECKS)
        return StopReason.NOTHING_FEASIBLE if is_final and trials.search.history.best_feasible is None else reason

    def create_result(self, reason: StopReason) -> Result:
        history = self.trials.search.history
        history = self.log.build_history(self.problem) if self._has_voided_rows else history.snapshot()
        return Result(self.problem, history, self.hooks, self.log.seed, reason, journal=self.recorder.path)

    def _replay_search(self, deadline: float) -> TrialManager | None:
        outcome_count = len(self.log.list_outcomes())
        replay_deadline = (time.monotonic() + deadline) / 2  # Leave time for evaluations.
        with ProgressDisplay(self.settings.budget, enabled=self.settings.progress) as display:

            def report_progress(replayed_count: int) -> bool:
                display.show_replay(replayed_count, outcome_count)
                return time.monotonic() < replay_deadline

            trials = replay_search(self.problem, self.hooks, self.log, report_progress)
        if trials is None:
            cause = "with these plugins and versions" if time.monotonic() < replay_deadline else "to keep max_time"
            print_notice(f"every evaluation is kept, but {cause} the search takes another path")
        return trials

    def _restore_search(self, replayed: TrialManager | None, running: Iterable[Trial] = ()) -> None:
        """Record a start with the `replayed` search, or else a rebuilt one. Trials not in `running` are waiting."""
        settings, log = self.settings, self.log
        self.trials = replayed or rebuild_search(self.problem, self.hooks, log.seed, settings.budget, log.steps)
        self.trials.search.budget, self.trials.search.target = settings.budget, settings.target
        running_keys = {hash_point(trial.point) for trial in running}
        for trial in self.trials.list_asked_trials():
            trial.state = TrialState.RUNNING if hash_point(trial.point) in running_keys else TrialState.WAITING
        self.recorder.record_start(
            functools.partial(create_start, settings, self.hooks.plugins, replayed=replayed is not None)
        )

    def _add_initial_rows(self, rows: InitialRows, *, is_resumed: bool) -> None:
        """A script that is rerun with `resume` passes the same rows again, and those are skipped."""
        search, recorded_points = self.trials.search, {hash_point(step.point) for step in self.log.steps if rows}
        for point, outcome in rows:
            if outcome and not (is_resumed and hash_point(point) in recorded_points):
                self.tell(point, outcome, EARLIER, commit=False)
        points = np.array([point for point, outcome in rows if outcome is None]).reshape(-1, len(search.space))
        if len(points := points[search.is_new(points)]):
            self.trials.enqueue_batch(CandidateBatch(points, "initial"))
            for point in points:
                self.recorder.record_step(Step(StepKind.OFFERED, point, "initial"))

    def _report_changed_domains(self) -> None:
        history = self.trials.search.history
        notice = "the bounds, steps or labels have changed. Every evaluation and pending design is kept"
        if excluded_count := int((~history.is_eligible).sum()):
            notice += f"; {excluded_count:,} evaluations that are now excluded are learned from, but are never the best"
        print_notice(notice)

    def _is_retriable(self, point: Floats, outcome: Outcome | None) -> bool:
        """Return whether `outcome` is a failure, at a point that may be evaluated again."""
        return outcome is not None and outcome.status is Status.FAILED and self.problem.region.is_valid(point)

    def _find_step_indices(self, rows: Collection[int]) -> list[int]:
        indices = [index for index, step in enumerate(self.log.steps) if step.outcome and not step.void]
        return [indices[row] for row in sorted(rows)]


def _lacks_value(outcome: Outcome | None) -> bool:
    return outcome is not None and outcome.status is Status.OK and outcome.value is None
