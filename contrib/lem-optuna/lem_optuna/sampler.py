"""`LEMSampler`, the implementation of Optuna's `BaseSampler`."""

import secrets
import threading
from numbers import Integral
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study
from optuna.trial import FrozenTrial

import lem_framework as lem
from lem_framework.plugin_manager import PluginChoice, PluginOptions, load_plugins
from lem_optuna.distributions import convert_to_parameter, sample_uniformly, snap_to_distribution
from lem_optuna.study_optimizer import StudyOptimizer
from lem_optuna.trials import get_all_trials, matches_design

_MAX_DRAWS = 20  # Random values tried for a parameter before a duplicate trial is accepted.


class LEMSampler(BaseSampler):
    """Samples a study of one to six objectives with LEM. `plugins` and `options` are those of `lem.optimize`.

    `noisy` is that of `lem.Problem`, but False by default: a study ranks single trials, so a replicate would be wasted.
    """

    def __init__(
        self,
        *,
        seed: int | None = None,
        plugins: PluginChoice = None,
        options: PluginOptions = None,
        noisy: bool | None = False,
    ) -> None:
        if not isinstance(noisy, bool | None):
            raise lem.ProblemError(f"noisy must be True, False or None, not {noisy!r}")
        if seed is not None and (not isinstance(seed, Integral) or seed < 0):
            raise lem.ProblemError(f"seed must be a non-negative integer, not {seed!r}")
        load_plugins(plugins, options)  # Validate now: the first optimizer is created at the second trial.
        self._seed = secrets.randbelow(2**32) if seed is None else int(seed)
        self._settings = {"plugins": plugins, "options": options, "noisy": noisy}
        self._lock = threading.Lock()
        self._current: tuple[object, StudyOptimizer] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Return only the settings. All other state is rebuilt from the study."""
        return {"seed": self._seed, **self._settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        LEMSampler.__init__(self, **state)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        with self._lock:
            parameters = self._synchronize_study(study).history.search_space.parameters
            return {name: parameter.distribution for name, parameter in parameters.items()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with self._lock:
            design = self._synchronize_study(study).get_design(trial, search_space)
        if not design:  # The search space is exhausted, but the study continues.
            return {
                name: self.sample_independent(study, trial, name, distribution)
                for name, distribution in search_space.items()
            }
        return {
            name: convert_to_parameter(value, search_space[name])
            for name, value in design.items()
            if name in search_space
        }

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """Sample a parameter that LEM's design lacks, or whose value is outside `param_distribution`."""
        design = self._current[1].designs.get(trial.number, {}) if self._current else {}
        rng = np.random.default_rng([self._seed, trial.number, *param_name.encode()])
        if param_name not in design or isinstance(param_distribution, CategoricalDistribution):
            return sample_uniformly(param_name, param_distribution, rng)
        value = snap_to_distribution(param_name, param_distribution, design[param_name])
        other_trials = [
            other for other in get_all_trials(study) if other.number != trial.number and param_name in other.params
        ]
        for _ in range(_MAX_DRAWS):
            params = design | trial.params | {param_name: value}
            if not any(matches_design(other, params) for other in other_trials):
                break
            value = sample_uniformly(param_name, param_distribution, rng)
        return value

    def _synchronize_study(self, study: Study) -> StudyOptimizer:
        trials = get_all_trials(study)
        # Successive studies may share a name, as in a notebook.
        study_key = study.study_name, trials[0].datetime_start if trials else None
        if self._current is None or self._current[0] != study_key:
            self._current = study_key, StudyOptimizer(study, self._seed, self._settings)
        self._current[1].synchronize_trials(trials)
        return self._current[1]
