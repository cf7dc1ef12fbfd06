"""A result's history as the column arrays that the plots and the table use."""

import math
from functools import cached_property

import numpy as np

import lem_framework as lem
from lem_framework.engine.trials import EARLIER
from lem_framework.language import Variable
from lem_framework.language.domains import CategoricalDomain


class HistoryColumns:
    """Arrays with one entry per history row."""

    def __init__(self, result: lem.Result) -> None:
        self._history = history = result.history
        specification, recommendation = result.problem.specification, result.recommendation
        self.objective_names = specification.objective_texts or ["value"]
        self.has_front = len(self.objective_names) > 1
        self.has_noise = history.has_noise or recommendation.standard_errors is not None
        missing = (math.nan,) * len(self.objective_names)
        self.values = np.reshape([outcome.values or missing for outcome in history.outcomes], (-1, len(missing)))
        """A column for each objective, without sign change or penalty; NaN where there is no value."""
        has_value = ~np.isnan(self.values[:, 0])
        self.penalized_values = np.where(
            np.isfinite(history.objectives), history.objectives * specification.signs, self.values
        )
        """`values`, made worse by the penalty of the soft constraints."""
        self.penalties = np.abs(self.penalized_values - self.values)[:, 0]
        self.has_penalties = bool((self.penalties > 0).any())
        statuses = np.array([outcome.status for outcome in history.outcomes], dtype=object)
        self.failed: lem.Mask = statuses == lem.Status.FAILED
        self.rejected: lem.Mask = statuses == lem.Status.REJECTED
        self.feasible: lem.Mask = history.violations == 0
        self.infeasible = ~self.feasible & has_value
        self.recommendation_indices = np.full(len(history), -1)
        for index, row in enumerate(recommendation.rows.tolist()):
            self.recommendation_indices[history.list_replicates(row)] = index
        self.recommended = self.recommendation_indices >= 0
        """The replicates of the best design, or of the designs on the Pareto front."""
        self.recommended_label = "Pareto front" if self.has_front else "best"
        self.actions = np.array(history.actions, dtype=object)
        self.evaluated: lem.Mask = ~self.rejected & (self.actions != EARLIER)
        self.evaluation_counts = self.evaluated.cumsum()
        """The cumulative number of evaluations. It is 0 for designs that were known before the run."""

    @cached_property
    def improvement_rows(self) -> lem.Rows:
        """The feasible rows that improve on all earlier rows, or extend the front. None under noise: luck sets them."""
        values = np.where(self.feasible & (not self.has_noise), self._history.values, math.inf)
        return np.flatnonzero(values < np.minimum.accumulate(np.r_[math.inf, values])[:-1])


def sort_variables_by_importance(result: lem.Result) -> list[Variable]:
    """Return the important variables, then those in failure rules, then the other free ones, then the fixed."""
    space = result.problem.space
    failure_names = [name for rule in result.failure_rules for name in rule.variables]
    free_names = [variable.name for variable in space.variables if space.free[variable.column]]
    return [
        space.by_name[name] for name in dict.fromkeys([*result.importance, *failure_names, *free_names, *space.names])
    ]


def format_labels(variable: Variable) -> list[str]:
    """Return the labels of `variable` as text, quoted only if their types are mixed; none for a numeric one."""
    if not isinstance(variable.domain, CategoricalDomain):
        return []
    labels = variable.domain.values
    return list(map(str if all(isinstance(label, str) for label in labels) else repr, labels))
