"""Conversion of finished trials to LEM's designs and outcomes."""

import logging
from collections.abc import Sequence
from typing import Any

from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

import lem_framework as lem
from lem_framework.problem.specification import MAX_OBJECTIVES
from lem_optuna.parameters import InferredSearchSpace

_logger = logging.getLogger("lem_optuna")


class TrialHistory:
    """The finished trials of a study, and the search space inferred from them."""

    def __init__(self, study: Study, *, with_range_margins: bool = False) -> None:
        self._with_range_margins = with_range_margins
        self.search_space = InferredSearchSpace()
        self.finished: dict[int, FrozenTrial] = {}
        self._directions = study.directions
        if len(self._directions) > MAX_OBJECTIVES:
            raise lem.ProblemError(f"the study has {len(self._directions)} objectives; the limit is {MAX_OBJECTIVES}")
        self._constraint_keys: dict[str, None] = {}

    def add_trials(self, trials: Sequence[FrozenTrial]) -> bool:
        """Add newly finished `trials`, and return whether they change the problem."""
        self.finished |= {trial.number: trial for trial in trials}
        previous_key_count = len(self._constraint_keys)
        self._constraint_keys |= {key: None for trial in trials for key in trial.constraints}
        return self.search_space.update(trials) or len(self._constraint_keys) > previous_key_count

    def create_optimizer(self, fixed_params: lem.Design, noisy: bool | None = None, **settings: Any) -> lem.Optimizer:
        """Return a new optimizer that is constrained to `fixed_params` and has been told every finished trial."""
        space = {name: parameter.domain for name, parameter in self.search_space.parameters.items()}
        constraints = [
            self.search_space.parameters[name].format_equality(value) for name, value in fixed_params.items()
        ]
        problem = lem.Problem(space, constraints=constraints, noisy=noisy, **self._specify_objectives())
        optimizer = lem.Optimizer(problem, **settings)
        self.tell_trials(optimizer, list(self.finished.values()))
        return optimizer

    def tell_trials(self, optimizer: lem.Optimizer, trials: Sequence[FrozenTrial]) -> None:
        """Tell `optimizer` each trial's outcome with the parameters that the trial used."""
        placeholders = {name: parameter.placeholder for name, parameter in self.search_space.parameters.items()}
        warnings = []
        for trial in trials:
            try:
                if trial.params:
                    optimizer.tell(placeholders | trial.params, self.get_outcome(trial))
            except lem.ProblemError as error:
                warnings.append(f"trial {trial.number} is set aside: {error}")
        if warnings:
            _logger.warning("%s%s", warnings[0], f" (and {len(warnings) - 1} more)" if warnings[1:] else "")

    def get_outcome(self, trial: FrozenTrial) -> lem.Outcome | dict[str, Any]:
        """Return a failure for a pruned trial too: its intermediate values may be on another scale."""
        if trial.state is not TrialState.COMPLETE:
            return lem.Outcome.failed("pruned" if trial.state is TrialState.PRUNED else "failed")
        constraints = [trial.constraints.get(key, 0.0) for key in self._constraint_keys]
        margins = self.search_space.compute_range_margins(trial) if self._with_range_margins else []
        if len(self._directions) == 1:
            return lem.Outcome.read((trial.value, constraints + margins))
        return dict(zip(self._list_output_names(), trial.values, strict=True), constraints=constraints + margins)

    def _specify_objectives(self) -> dict[str, Any]:
        """Return the arguments of `lem.Problem` that say what to optimize."""
        if len(self._directions) == 1:
            return {"maximize": self._directions[0] is StudyDirection.MAXIMIZE}
        directions = dict(zip(self._list_output_names(), self._directions, strict=True))
        return {
            "outputs": list(directions),
            "minimize": [name for name in directions if directions[name] is StudyDirection.MINIMIZE],
            "maximize": [name for name in directions if directions[name] is StudyDirection.MAXIMIZE],
        }

    def _list_output_names(self) -> list[str]:
        """Return `values_0`, `values_1` and so on, with more underscores if a parameter has such a name."""
        prefix = "values_"
        while any(name.startswith(prefix) for name in self.search_space.parameters):
            prefix += "_"
        return [f"{prefix}{index}" for index in range(len(self._directions))]


def matches_design(trial: FrozenTrial, design: lem.Design) -> bool:
    """Return whether `design` has every parameter of `trial`, with the value that the trial used."""
    return all(name in design and design[name] in (value,) for name, value in trial.params.items())  # `in` matches NaN.


def get_all_trials(study: Study) -> list[FrozenTrial]:
    """Bypass `study.get_trials`, which returns only one bracket in the study that Hyperband passes to a sampler."""
    return Study.get_trials(study, deepcopy=False)


def study_result(study: Study) -> lem.Result:
    """Return LEM's result, with its rules and failure rules, for a study of any sampler."""
    history = TrialHistory(study)
    history.add_trials([trial for trial in get_all_trials(study) if trial.state.is_finished()])
    if not history.search_space.parameters:
        raise lem.ProblemError("the study has no finished trial with a parameter")
    return history.create_optimizer({}, seed=0).result()
