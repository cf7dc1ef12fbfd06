"""An `Optimizer` that is kept in sync with one study."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

import lem_framework as lem
from lem_optuna.trials import TrialHistory, matches_design


class StudyOptimizer:
    """The study is the only persistent state. When the search space changes, a new optimizer is told all trials."""

    def __init__(self, study: Study, seed: int, settings: dict[str, Any]) -> None:
        self.history = TrialHistory(study, with_range_margins=True)
        self.designs: dict[int, lem.Design] = {}
        """The pending designs, by the number of the running trial that evaluates each."""
        self._seed, self._settings = seed, settings
        self._optimizer: lem.Optimizer | None = None
        self._fixed_params: lem.Design = {}
        self._running_trials: list[FrozenTrial] = []

    def synchronize_trials(self, trials: Sequence[FrozenTrial]) -> None:
        """Tell the optimizer about the `trials` that have finished since the last call, in any process."""
        new_trials = [trial for trial in trials if trial.number not in self.history.finished]
        self._running_trials = [trial for trial in new_trials if trial.state is TrialState.RUNNING and trial.params]
        finished = [trial for trial in new_trials if trial.state.is_finished()]
        if self.history.add_trials(finished):
            self._optimizer = None
        elif self._optimizer:
            self._tell_finished(self._optimizer, finished)

    def get_design(self, trial: FrozenTrial, search_space: Container[str]) -> lem.Design:
        """Return the design for `trial`, which is empty if the search space is unknown or exhausted.

        Enqueued parameters are fixed, and those that a wrapping sampler removed from `search_space` are fixed at their
        most recent values.
        """
        number, parameters = trial.number, self.history.search_space.parameters
        finished = self.history.finished.values()
        hidden_names = [name for name in parameters if name not in search_space]
        fixed_params = {name: other.params[name] for name in hidden_names for other in finished if name in other.params}
        enqueued_params = trial.system_attrs.get("fixed_params", {})
        fixed_params |= {name: value for name, value in enqueued_params.items() if name in parameters}
        if parameters and (self._optimizer is None or fixed_params != self._fixed_params):
            # Processes that share a study and a seed still differ in their trials' numbers.
            seed = int(np.random.default_rng([self._seed, number]).integers(2**32))
            self._optimizer = self.history.create_optimizer(fixed_params, seed=seed, **self._settings)
            self._fixed_params, self.designs = fixed_params, {}
        while self._optimizer and number not in self.designs:
            try:
                design = self._optimizer.ask()
            except lem.SearchEnded:
                break
            # If another process is already running this design, it is assigned to that trial.
            unassigned = (other for other in self._running_trials if other.number not in self.designs)
            self.designs[next((other.number for other in unassigned if other.params == design), number)] = design
        return self.designs.get(number, {})

    def _tell_finished(self, optimizer: lem.Optimizer, finished: list[FrozenTrial]) -> None:
        unasked_trials = []
        for trial in finished:
            if (design := self.designs.pop(trial.number, None)) is None:
                unasked_trials.append(trial)
            elif matches_design(trial, design):
                optimizer.tell(design, self.history.get_outcome(trial))
            else:  # The trial's own ranges or fixed parameters did not admit the design.
                optimizer.tell(design, lem.Outcome.rejected())
                unasked_trials.append(trial)
        if unasked_trials:
            self.history.tell_trials(optimizer, unasked_trials)
