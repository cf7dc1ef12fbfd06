"""Ask and tell on points. It reads no clock and no file, so a run can be replayed."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from lem_framework.arrays import Floats
from lem_framework.blas import limit_blas_threads
from lem_framework.engine.candidates import CandidateBatch, CandidateGenerator
from lem_framework.engine.history import hash_point
from lem_framework.engine.requests import Request
from lem_framework.engine.search import HookDispatcher, Search
from lem_framework.engine.stopping import StopReason
from lem_framework.engine.trials import EARLIER, Trial, TrialState
from lem_framework.problem.outcome import Outcome, Status
from lem_framework.problem.problem import Problem
from lem_framework.problem.region.declarations import build_fixing_rules

MAX_CONSECUTIVE_REJECTIONS = 10_000


class TrialManager:
    """The only owner of pending trials. It accepts only new points that satisfy the declared constraints."""

    def __init__(self, problem: Problem, hooks: HookDispatcher, seed: int | Sequence[int], budget: int | None) -> None:
        self.search = Search(problem, hooks, np.random.default_rng(seed))
        self.search.budget = budget
        self.last_trial_id = self.evaluation_count = self.failure_count = self.rejection_count = 0
        self.exhaustion_reason: StopReason | None = None
        """Why the latest `ask` returned None, if it did."""
        self._consecutive_rejections = 0
        self._trials = self.search.proposals  # First in, first out: the asked trials precede the queued ones.
        self._restrict_region = functools.lru_cache(maxsize=1)(
            lambda fixed: problem.region.restrict(build_fixing_rules(problem.space, fixed))
        )
        self._candidates = CandidateGenerator(self.search)

    def list_asked_trials(self, state: TrialState | None = None) -> list[Trial]:
        """Return the pending trials that `ask` has returned, or only those in `state`."""
        asked = itertools.takewhile(lambda trial: trial.state is not TrialState.QUEUED, self._trials.values())
        return [trial for trial in asked if state is None or trial.state is state]

    def find_trial(self, point: Floats) -> Trial | None:
        return self._trials.get(hash_point(point))

    def find_trial_by_id(self, trial_id: int) -> Trial | None:
        return next((trial for trial in self.list_asked_trials() if trial.id == trial_id), None)

    def get_trial_id(self, point: Floats) -> int:
        """Return the id of the trial that was asked for at `point`, or else the next unused id."""
        trial = self.find_trial(point)
        return trial.id if trial and trial.id else self.last_trial_id + 1

    def ask(self, request: Request, trial_id: int = 0) -> Trial | None:
        """Start the first queued trial that suits `request`, after a search step if there is none; else return None."""
        if (trial := self._find_queued_trial(request)) is None:
            trial = self._run_search_step(request)
        if trial is None:
            reason = StopReason.EXHAUSTED if self._candidates.is_exhaustive else StopReason.NO_NEW_DESIGN
            self.exhaustion_reason = None if request.fixed else reason
            return None
        self.exhaustion_reason = None
        for key, other in list(itertools.takewhile(lambda item: item[1] is not trial, self._trials.items())):
            if other.state is TrialState.QUEUED:
                self._trials[key] = self._trials.pop(key)
        trial.id, trial.state = self.register_id(trial_id), TrialState.RUNNING
        return trial

    def register_id(self, trial_id: int) -> int:
        """Mark `trial_id` as used and return it. 0 stands for the next unused id."""
        trial_id = trial_id or self.last_trial_id + 1
        self.last_trial_id = max(self.last_trial_id, trial_id)
        return trial_id

    def restore_trial(self, point: Floats, action: str, trial_id: int) -> None:
        """Register a trial that an earlier search asked for. Call this before any point is queued."""
        trial = Trial(point, action, TrialState.RUNNING, self.register_id(trial_id), is_restored=True)
        self._trials[hash_point(point)] = trial

    def enqueue_batch(self, batch: CandidateBatch) -> int:
        """Queue the valid points of `batch` that are new and in the region, and return their number."""
        search, count = self.search, 0
        max_count = batch.max_count or (search.request.batch_size if search.request.fixed else None)
        is_new = search.is_new if batch.is_spacing_checked else search.is_unseen
        for point in batch.points[search.region.contains(batch.points)]:
            if count == max_count:
                break
            if hash_point(point) not in self._trials if batch.allows_replicates else is_new(point[None])[0]:
                self._trials[hash_point(point)] = Trial(point.copy(), batch.action)
                count += 1
        if count:
            search.announce("proposed", action=batch.action, count=count)
        return count

    def tell(self, point: Floats, outcome: Outcome, action: str, trial_id: int) -> int:
        """Append an outcome to the history, close the trial `trial_id` if it is pending, and return the row."""
        search, trial = self.search, self.find_trial(point)
        is_allowed = (trial is not None and not trial.is_restored) or bool(search.problem.allows(point[None])[0])
        is_other_trial = trial is None or trial.id not in (0, trial_id)
        row = search.history.append(point, outcome, action, allowed=is_allowed, trial_id=trial_id)
        if trial and not is_other_trial:
            del self._trials[hash_point(point)]
        if (trial is None or trial.id != trial_id) and trial_id <= self.last_trial_id:  # It ran at another point.
            self.cancel_trial(trial_id)
        self.register_id(trial_id)
        search.cancelled.clear()
        if action != EARLIER:
            is_rejected = outcome.status is Status.REJECTED
            self.evaluation_count += not is_rejected
            self.failure_count += outcome.status is Status.FAILED
            self.rejection_count += is_rejected
            self._consecutive_rejections = self._consecutive_rejections + 1 if is_rejected else 0
        search.announce("told", row=row, outcome=outcome, action=action)
        return row

    def cancel_trial(self, trial_id: int) -> None:
        if trial := self.find_trial_by_id(trial_id):
            del self._trials[hash_point(trial.point)]
            self.search.cancelled.add(hash_point(trial.point))

    def check_limits(self, target: float | None, max_checks: int | None, running_count: int) -> StopReason | None:
        """Return the limit that forbids another trial beside `running_count` running ones, if any."""
        problem, budget = self.search.problem, self.search.budget
        if target is not None and self._is_target_reached(problem.sign * target):
            return StopReason.TARGET
        if budget is not None and self.evaluation_count + running_count >= budget:
            return StopReason.BUDGET
        if max_checks is None:
            return StopReason.MAX_CHECKS if self._consecutive_rejections >= MAX_CONSECUTIVE_REJECTIONS else None
        check_count = self.rejection_count + self.evaluation_count + running_count
        return StopReason.MAX_CHECKS if problem.feasible and check_count >= max_checks else None

    def _is_target_reached(self, target: float) -> bool:
        """Under noise, the recommended design must reach the minimized `target` by two standard errors."""
        problem, history = self.search.problem, self.search.history
        # Before its first evaluation, an objective may have graded constraints that the initial rows lack.
        is_known = (
            history.is_constraint_count_known or problem.constraint_count is not None or problem.objective is None
        )
        if not is_known or history.best_feasible is None or history.values[history.best_feasible] > target:
            return False
        with limit_blas_threads():
            recommendation = self.search.recommend()
        if recommendation.is_provisional or not len(recommendation.rows):
            return False
        row, errors = recommendation.rows[0], recommendation.standard_errors
        penalty = history.values[row] - problem.sign * history.outcomes[row].values[0]
        value = problem.sign * recommendation.values[0, 0] + penalty
        return bool(history.values[row] <= target if errors is None else value + 2 * errors[0, 0] <= target)

    def _run_search_step(self, request: Request) -> Trial | None:
        search, problem = self.search, self.search.problem
        try:
            if request.fixed:
                search.region = self._restrict_region(request.fixed)
                search.space = problem.space.fix_columns(request.fixed)
            search.request = request
            with limit_blas_threads():
                for batch in self._candidates.generate_batches():
                    if self.enqueue_batch(batch) and (trial := self._find_queued_trial(request)):
                        return trial
            return self._find_queued_trial(request._replace(is_spaced=False))
        finally:
            search.space, search.region, search.request = problem.space, problem.region, Request()

    def _find_queued_trial(self, request: Request) -> Trial | None:
        queued = (trial for trial in self._trials.values() if trial.state is TrialState.QUEUED)
        if request.fixed:
            queued = (trial for trial in queued if request.is_satisfied(trial.point[None])[0])
        if request.is_spaced and len(asked := np.array([trial.point for trial in self.list_asked_trials()])):
            # The user's own designs are asked for as they were given.
            queued = (
                trial
                for trial in queued
                if trial.action == "initial" or self.search.is_spaced(trial.point[None], asked)[0]
            )
        return next(queued, None)
