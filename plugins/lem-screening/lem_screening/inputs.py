"""The inputs of the models: the variables, each on a linear or a log scale, then the constructed expressions."""

import numpy as np
from lem_models.gaussian_process.encoding import MAX_ONE_HOT_LEVELS
from lem_models.gaussian_process.mixed import MixedVariableModel

import lem_framework as lem

_RANGE_SAMPLE_SIZE = 256
_MIN_LOG_RATE = 2.0  # The surrogate absorbs the curvature of a logarithm over a smaller ratio of bounds than 1 + this.
_LOG_PENALTY = 1.0  # Added to the negative log likelihood for each choice of a log scale.


class ModelInputs:
    """Maps points to about the unit cube. `levels` and `nominal` describe the columns, as in `Space`."""

    def __init__(self, search: lem.Search) -> None:
        self._space = space = search.problem.space
        self._features = features = search.features
        self._step_count = 0
        self._expressions = lem.Representation(features.expressions)
        padding = 0, len(features.expressions)
        self.levels: lem.Floats = np.pad(space.levels, padding, constant_values=np.inf)
        self.nominal: lem.Mask = np.pad(space.nominal, padding)
        # A variable with few levels has an effect per level in the surrogate, and needs no other scale.
        self._choices = (features.log_rates > _MIN_LOG_RATE) & (space.levels > MAX_ONE_HOT_LEVELS)
        self.is_logarithmic = np.zeros(len(space), dtype=bool)
        """The variables that the surrogate has on a log scale."""
        if features.expressions:
            sample = self._expressions.table(space.sample(_RANGE_SAMPLE_SIZE, np.random.default_rng(0)))
            self._is_positive = ~(sample <= 0).any(axis=0)
            self._expression_bounds = [ufunc.reduce(self._take_logarithms(sample)) for ufunc in (np.fmin, np.fmax)]

    def encode(self, points: lem.Points, is_logarithmic: lem.Mask | bool | None = None) -> lem.Floats:
        """Use the surrogate's scales by default. An undefined expression maps to the middle of its range."""
        mask = self.is_logarithmic if is_logarithmic is None else is_logarithmic
        unit = self._features.apply_log_scales(self._space.to_unit(points), mask)
        if not self._expressions.attributes:
            return unit
        low, high = self._expression_bounds
        with np.errstate(all="ignore"):
            scaled = (self._take_logarithms(self._expressions.table(points)) - low) / (high - low)
        return np.hstack([unit, np.clip(np.nan_to_num(scaled, nan=0.5), -1, 2)])

    def select_scales(self, model: MixedVariableModel, points: lem.Points) -> bool:
        """Take a step of local search on the likelihood of `model`, fitted at `points`. Return whether a scale changed.

        The alternatives are one variable on its other scale, in turn, and all variables on the same scale.
        """
        if not len(columns := np.flatnonzero(self._choices)):
            return False
        self._step_count += 1
        current = self.is_logarithmic
        flipped = current ^ (np.arange(len(current)) == columns[self._step_count % len(columns)])
        uniform = self._choices & (not current.any() or (not current[columns].all() and self._step_count % 2 == 0))

        def compute_loss(mask: lem.Mask) -> float:
            choice_count = min(mask.sum(), 1 + len(columns) - mask.sum())
            return model.score_inputs(self.encode(points, mask)) + _LOG_PENALTY * int(choice_count)

        self.is_logarithmic = min(current, flipped, uniform, key=compute_loss)
        return self.is_logarithmic is not current

    def _take_logarithms(self, values: lem.Floats) -> lem.Floats:
        """A positive expression is modelled on a log scale, since a product has a long tail."""
        with np.errstate(all="ignore"):
            return np.where(self._is_positive, np.log(values), values)
