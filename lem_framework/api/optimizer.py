"""`Optimizer`: ask and tell, for callers that evaluate designs themselves."""

import math
import operator
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import attrs

from lem_framework.arrays import Design, Floats
from lem_framework.engine.requests import Request
from lem_framework.engine.search import Search
from lem_framework.engine.stopping import SearchEnded, StopReason
from lem_framework.engine.trials import EARLIER, Trial, TrialState
from lem_framework.errors import Infeasible, ProblemError
from lem_framework.evaluation import evaluate_design
from lem_framework.plugin_manager import PluginChoice, PluginOptions
from lem_framework.problem.derivation import read_return_value
from lem_framework.problem.outcome import Outcome, validate_keys
from lem_framework.problem.problem import Problem
from lem_framework.result import Result
from lem_framework.runtime.run import OptimizationRun
from lem_framework.runtime.settings import JournalChoice, Settings, validate_integer, validate_problem
from lem_framework.runtime.warm_start import Initial

__all__ = ["Optimizer", "SearchEnded"]


class Optimizer:
    """Returns designs and records their values. Any number may be pending, and they may be told in any order.

    The arguments are those of `optimize`, but there is a journal only if one is named. Every ask and tell is then
    committed before it returns. Close the optimizer, or use it in a `with` block, to let another resume the journal.
    """

    def __init__(
        self,
        problem: Problem,
        *,
        seed: int | None = None,
        budget: int | None = None,
        target: float | None = None,
        max_checks: int | None = None,
        plugins: PluginChoice = None,
        options: PluginOptions = None,
        initial: Initial = None,
        journal: JournalChoice = None,
        resume: bool = False,
        retry_failed: bool = False,
        progress: bool = False,
        notes: Mapping[str, Any] | None = None,
    ) -> None:
        settings = Settings(
            seed=seed, budget=budget, target=target, max_checks=max_checks, plugins=plugins, options=options,
            notes=notes, journal=False if journal is None else journal, resume=resume, retry_failed=retry_failed,
            progress=progress,
        )  # fmt: skip
        self._run = OptimizationRun(validate_problem(problem), settings, initial)
        try:
            self._run.start_search(lambda design: evaluate_design(problem, design), is_ask_tell=True)
        except BaseException:
            self._run.recorder.release_journal()
            raise
        self.problem = self._run.problem
        self.seed = self._run.log.seed
        self._last_asked: tuple[Design, Floats] | None = None

    @property
    def search(self) -> Search:
        """The run as plugins see it."""
        return self._run.trials.search

    @property
    def spent(self) -> int:
        """The number of evaluations that were told."""
        return self._run.trials.evaluation_count

    @property
    def rejected(self) -> int:
        """The number of designs that the yes/no check rejected."""
        return self._run.trials.rejection_count

    @property
    def pending(self) -> dict[int, Design]:
        """The designs that have no outcome yet, by trial ids that are stable across a resume."""
        return {trial.id: self.problem.space.decode(trial.point) for trial in self._run.trials.list_asked_trials()}

    @property
    def journal(self) -> Path | None:
        """The journal's path, if there is one."""
        return self._run.recorder.path

    def ask(self, *, check: bool = True, fresh: bool = False, fixed: Mapping[str, Any] | None = None) -> Design:
        """Return a design that satisfies the declared constraints and, unless `check` is off, the yes/no check.

        `fixed` gives the values of some variables, for this design only. After a resume, the designs that were pending
        come first, unless `fresh` requests a new one beside them.
        Raises `SearchEnded` when the budget is spent, the target is reached or no design is left.
        """
        return self.ask_batch(1, check=check, fresh=fresh, fixed=fixed)[0]

    def ask_batch(
        self,
        count: int,
        *,
        shared: Iterable[str] = (),
        fixed: Mapping[str, Any] | None = None,
        check: bool = True,
        fresh: bool = False,
    ) -> list[Design]:
        """Return `count` designs that are chosen together, or fewer if the search ends. The keywords are as in `ask`.

        The variables in `shared` have one value for the whole batch, which LEM chooses.
        """
        space, trials = self.problem.space, list[Trial]()
        count = validate_integer("count", 1, count) or 1
        values = {} if fixed is None else space.encode_values(fixed)
        shared_columns = [
            space.find_variable(name).column for name in ([shared] if isinstance(shared, str) else shared)
        ]
        try:
            while len(trials) < count:
                is_spaced = count > 1 or bool(self._run.trials.list_asked_trials())
                request = Request(tuple(sorted(values.items())), count - len(trials), is_spaced)
                if self._run_feasibility_check(trial := self._run.ask(request, fresh=fresh), check=check):
                    trials.append(trial)
                    values |= {
                        column: float(trial.point[column])
                        for column in shared_columns
                        if not math.isnan(trial.point[column])
                    }
        except BaseException as error:
            if not (trials and isinstance(error, SearchEnded)):
                for trial in trials:
                    trial.state = TrialState.WAITING
                raise
        self._run.recorder.commit()
        designs = [space.decode(trial.point) for trial in trials]
        self._last_asked = dict(designs[-1]), trials[-1].point
        return designs

    def tell(self, design: Mapping[str, Any], value: object, *, standard_error: float | None = None) -> int:
        """Record what the objective returned for `design`, asked for or not, and return its row in the history.

        An `Outcome` may lack its graded constraints or outputs, and is then never the best.
        """
        point = self._encode_design(design)
        action = trial.action if (trial := self._run.trials.find_trial(point)) else "told"
        return self._run.tell(point, self._read_outcome(point, value, standard_error), action)

    def update_trial(
        self,
        trial_id: int,
        value: object,
        *,
        design: Mapping[str, Any] | None = None,
        standard_error: float | None = None,
    ) -> None:
        """Record or correct the outcome of a pending or finished trial. The journal keeps what is replaced.

        `design` is what was really run, if that differs. It may be off the steps, or outside the bounds.
        """
        point = self._run.find_trial(trial_id)[0]
        point = point if design is None else self.problem.space.encode(design, strict=False)
        self._run.revise_trials({trial_id: (point, self._read_outcome(point, value, standard_error))})

    def cancel_trial(self, trial_id: int) -> None:
        """Withdraw a pending or finished trial, and refund it. The journal keeps its outcome, as void."""
        self._run.find_trial(trial_id)
        self._run.revise_trials({trial_id: None})

    def result(self, reason: StopReason | None = None) -> Result:
        """Return the result so far. `reason` is why the caller stopped, if the search had not ended."""
        return self._run.create_result(reason or self._run.get_stop_reason())

    def close(self) -> None:
        """Release the journal."""
        self._run.recorder.close(self._run.get_stop_reason())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read_outcome(self, point: Floats, value: object, standard_error: float | None) -> Outcome:
        outcome, is_partial = read_return_value(self.problem, value), isinstance(value, Outcome)
        if standard_error is not None:
            validate_keys(error_output := {"standard_error": standard_error})
            outcome = attrs.evolve(outcome, outputs={**outcome.outputs, **error_output})
        outcome = self._run.derive_outcome(point, outcome, is_new=not is_partial)
        self.search.history.check(outcome, EARLIER if is_partial else "told")
        return outcome

    def _run_feasibility_check(self, trial: Trial, *, check: bool) -> bool:
        if not check or self.problem.feasible is None or trial.has_passed_check:
            return True
        try:
            has_passed = bool(self.problem.feasible(self.problem.space.decode(trial.point)))
        except Infeasible:
            has_passed = False
        except BaseException:
            trial.state = TrialState.WAITING
            raise
        if has_passed:
            self._run.record_passed_check(trial)
        else:
            self._run.tell(trial.point, Outcome.rejected(), trial.action)
        return has_passed

    def _encode_design(self, design: Mapping[str, Any]) -> Floats:
        """Validation costs as much as a fast search step, and the design that was just asked for needs none."""
        if self._last_asked and type(design) is dict:
            asked, point = self._last_asked
            if list(design) == list(asked) and all(map(operator.is_, design.values(), asked.values())):
                return point
        try:
            return self.problem.space.encode(design)
        except ProblemError:  # It may have been asked for before the bounds or the steps changed.
            if self._run.trials.find_trial(point := self.problem.space.encode(design, strict=False)) is None:
                raise
            return point


def get_run(optimizer: Optimizer) -> OptimizationRun:
    """Return the run behind `optimizer`, through which `lem-run` tells a whole sheet."""
    return optimizer._run
