"""The result of a run."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from lem_framework.arrays import Design, Floats
from lem_framework.blas import limit_blas_threads
from lem_framework.engine.explanation import Explanation, FailureRule, GoodRule
from lem_framework.engine.history import History
from lem_framework.engine.hypervolume import compute_hypervolumes
from lem_framework.engine.margins import ConstraintMargin, compute_margins, find_active_bounds, find_conflicts
from lem_framework.engine.replicates import Recommendation, list_inliers
from lem_framework.engine.search import Search
from lem_framework.engine.stopping import StopReason
from lem_framework.engine.trials import EARLIER
from lem_framework.errors import ProblemError
from lem_framework.language.outputs import Scope
from lem_framework.plugin_manager.dispatch import PluginManager
from lem_framework.problem.derivation import compute_soft_violations
from lem_framework.problem.outcome import Outcome, Status
from lem_framework.problem.problem import Problem
from lem_framework.result.explanation import explain_history
from lem_framework.result.summary import format_summary

if TYPE_CHECKING:
    import pandas as pd


@attrs.frozen(kw_only=True)
class Evaluation(Outcome):
    """A design with its outcome. `value` is None if it failed."""

    design: Design
    feasible: bool
    """Whether it has a value and satisfies every hard constraint."""
    action: str
    id: int = attrs.field(default=0, eq=False)
    """The id of its trial, as in `Optimizer.pending`."""


@attrs.frozen(eq=False, slots=False, repr=False)
class Result:
    """The best design, all evaluations and their explanation. `str` and a notebook show all but the evaluations."""

    problem: Problem
    history: History
    hooks: PluginManager
    seed: int
    stop_reason: StopReason
    journal: Path | None = None
    """The path of the run's journal, if any."""

    @cached_property
    def recommendation(self) -> Recommendation:
        """The answer as rows of the history, with their estimated values."""
        with limit_blas_threads() if self.history.has_noise else contextlib.nullcontext():
            return Search(self.problem, self.hooks, np.random.default_rng(0), self.history).recommend()

    @property
    def best(self) -> Design | None:
        """The best feasible design, or None if there is none. Under noise, that with the best estimated value."""
        return None if (row := self._get_best_row()) is None else self.evaluation(row).design

    @property
    def value(self) -> float | None:
        """The objective's value for `best`. Under noise, an estimate."""
        return None if self._get_best_row() is None else float(self.recommendation.values[0, 0])

    @property
    def standard_error(self) -> float | None:
        """The standard error of `value` under noise, or NaN if that is unknown. None if `value` is exact."""
        errors = self.recommendation.standard_errors
        return None if self._get_best_row() is None or errors is None else float(errors[0, 0])

    @cached_property
    def pareto_front(self) -> list[Evaluation]:
        """The feasible, nondominated evaluations, sorted by their objectives. Under noise, with estimated values."""
        rows, values = self.recommendation.rows, self.recommendation.values
        return [
            attrs.evolve(
                self.evaluation(int(rows[index])),
                value=float(values[index, 0]),
                objectives=tuple(values[index].tolist()) if self.problem.objective_count > 1 else (),
                outputs=self._pool_outputs(int(rows[index])),
                feasible=True,
            )
            for index in np.lexsort((values * self.problem.specification.signs).T[::-1])
        ]

    def compute_hypervolumes(self) -> Floats:
        """Return the hypervolume after each row of the history, from 0 to 1, in the bounding box of the final front."""
        if self.problem.objective_count == 1:
            raise ProblemError("a hypervolume needs several objectives")
        return compute_hypervolumes(self.history)

    @property
    def soft_violations(self) -> dict[str, float]:
        """The degree to which `best` violates each soft constraint."""
        if (row := self._get_feasible_row()) is None:
            return {}
        point = self.history.points[row]
        scope = Scope(point[None], self.outputs)
        return self.problem.region.soft_violations(point) | compute_soft_violations(self.problem, scope)

    @property
    def outputs(self) -> dict[str, Any]:
        """The outputs of `best` by name, empty if there is none. Declared ones are means over its replicates."""
        return {} if (row := self._get_feasible_row()) is None else self._pool_outputs(row)

    @cached_property
    def _inliers(self) -> dict[int, list[int]]:
        rows = self.recommendation.rows
        return dict(zip(rows.tolist(), list_inliers(self.history, rows), strict=True))

    def _pool_outputs(self, row: int) -> dict[str, Any]:
        replicates = self._inliers[row]
        outputs = dict(self.history.outcomes[replicates[0]].outputs)
        for name in self.problem.specification.sources if self.history.has_noise else ():
            with contextlib.suppress(KeyError, TypeError, ValueError):  # An unused output may be missing or ragged.
                outputs[name] = np.mean([self.history.outcomes[other].outputs[name] for other in replicates], axis=0)
        return outputs

    @cached_property
    def constraints(self) -> dict[str, ConstraintMargin]:
        """The margin of every constraint at `best`, or else at `closest`. An unnamed constraint's key is its text."""
        row = self._get_best_row() if len(self.recommendation.rows) else self.history.best
        return {} if row is None else compute_margins(self.problem, self.history, row)

    @property
    def active_bounds(self) -> dict[str, str]:
        """`lower` or `upper` for each ordered variable of `best` that is at a bound."""
        row = self._get_feasible_row()
        return {} if row is None else find_active_bounds(self.problem.space, self.history.points[row])

    def _get_feasible_row(self) -> int | None:
        """Like `_get_best_row`, but None for an empty front."""
        return self._get_best_row() if len(self.recommendation.rows) else None

    def _get_best_row(self) -> int | None:
        if self.problem.objective_count > 1:
            raise ProblemError("with several objectives there is no single best design. Use result.pareto_front")
        return int(rows[0]) if len(rows := self.recommendation.rows) else None

    @property
    def unmet_constraints(self) -> list[str]:
        """If nothing was feasible: the graded constraints that no evaluation satisfied."""
        return self._conflicts[0]

    @property
    def conflicting_constraints(self) -> list[str]:
        """If nothing was feasible: a minimal set of graded constraints that were each satisfied, but never together."""
        return self._conflicts[1]

    @cached_property
    def _conflicts(self) -> tuple[list[str], list[str]]:
        return find_conflicts(self.problem, self.history) if self.closest else ([], [])

    @property
    def closest(self) -> Evaluation | None:
        """If nothing was feasible: the evaluation that violates the graded constraints least."""
        row = self.history.best
        return None if row is None or len(self.recommendation.rows) else self.evaluation(row)

    @cached_property
    def evaluations(self) -> list[Evaluation]:
        """One for each call of the objective, in order."""
        history = self.history
        return [
            self.evaluation(row)
            for row, (outcome, action) in enumerate(zip(history.outcomes, history.actions, strict=True))
            if outcome.status is not Status.REJECTED and action != EARLIER
        ]

    @property
    def rejected(self) -> int:
        """The number of designs that the yes/no check rejected."""
        pairs = zip(self.history.outcomes, self.history.actions, strict=True)
        return sum(outcome.status is Status.REJECTED and action != EARLIER for outcome, action in pairs)

    @cached_property
    def explanation(self) -> Explanation:
        """The rules and the ranking of the variables, learned from the whole history on first access."""
        return explain_history(self.problem, self.history, self.hooks)

    @property
    def rules(self) -> list[GoodRule]:
        """What the best designs have in common."""
        return list(self.explanation.rules)

    @property
    def failure_rules(self) -> list[FailureRule]:
        """Where evaluations fail, or designs are rejected."""
        return list(self.explanation.failure_rules)

    @property
    def importance(self) -> Mapping[str, float]:
        """The variables that change the value, most first, with shares that add up to 1."""
        return self.explanation.importance

    def to_frame(self) -> pd.DataFrame:
        """Return the evaluations as a pandas DataFrame."""
        from lem_framework.tables import to_frame

        return to_frame(self)

    def evaluation(self, row: int) -> Evaluation:
        """Return one `row` of the history."""
        return create_evaluation(self.problem, self.history, row)

    def __repr__(self) -> str:
        if self.problem.objective_count > 1:
            return f"Result(pareto_front=[{len(self.pareto_front)} designs], stop_reason={str(self.stop_reason)!r})"
        return f"Result(best={self.best}, value={self.value}, stop_reason={str(self.stop_reason)!r})"

    @property
    def summary(self) -> str:
        """Why the run stopped, and the best design or the Pareto front, as text."""
        return format_summary(self)

    def __str__(self) -> str:
        return f"{self.summary}\n{self.explanation}"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        """Return plain text, which a notebook does not interpret as markup."""
        return {"text/plain": str(self)}


def create_evaluation(problem: Problem, history: History, row: int) -> Evaluation:
    return Evaluation(
        **attrs.asdict(history.outcomes[row], recurse=False),
        design=problem.space.decode(history.points[row]),
        feasible=bool(history.violations[row] == 0),
        action=history.actions[row],
        id=history.trial_ids[row],
    )
