"""Hyperparameters of the mixed-variable model: Gaussian priors, and posterior sampling by Langevin dynamics.

With few samples a point estimate is overconfident, above all about which labels are similar.
"""

from collections.abc import Sequence

import numpy as np

from lem_models.arrays import Floats

_PRIOR_MEANS = (-0.9, 0.3, -7.0, -4.0, -3.2)
_PRIOR_PRECISIONS = (3.0, 1.0, 0.11, 0.25, 0.25, 1.3, 0.3)  # The last two: each log relevance, each latent position.
_MIN_LOG_WARP_OFFSET = -1.5  # The likelihood is unbounded as the offset goes to 0.
_LEARNING_RATE = 0.2
_TEMPERATURE = 0.35


class Scale:
    """Indices of the log scale parameters. The last three are standard deviations relative to the Matérn term's."""

    INVERSE_LENGTH, WARP_OFFSET, NOISE, TREND, LEVEL_EFFECT = range(5)


class Hyperparameters:
    """`vector` holds the five log scales, a log relevance per variable, and a latent position per code feature.

    One further parameter follows for each mean and precision in `extra_priors`.
    """

    def __init__(
        self,
        variable_count: int,
        code_count: int,
        rng: np.random.Generator,
        extra_priors: Sequence[tuple[float, float]] = (),
    ) -> None:
        self._rng, self._step_count = rng, 0
        self._relevances = slice(5, 5 + variable_count)
        self._positions = slice(5 + variable_count, 5 + variable_count + code_count)
        extra_means, extra_precisions = np.reshape(extra_priors, (-1, 2)).T
        self._prior_mean = np.concatenate([_PRIOR_MEANS, np.zeros(variable_count + code_count), extra_means])
        precisions = np.repeat(_PRIOR_PRECISIONS, [1, 1, 1, 1, 1, variable_count, code_count])
        self._prior_precision = np.append(precisions, extra_precisions)
        self.vector: Floats = self._prior_mean.copy()
        self.vector[self._positions] = 0.2 * rng.standard_normal(code_count)
        self._first_moment, self._second_moment = np.zeros((2, len(self.vector)))

    def get_scale(self, index: int) -> float:
        return float(np.exp(self.vector[index]))

    @property
    def inverse_lengths(self) -> Floats:
        return np.exp(self.vector[self._relevances]) * self.get_scale(Scale.INVERSE_LENGTH)

    @property
    def latent_positions(self) -> Floats:
        return self.vector[self._positions] * self.get_scale(Scale.INVERSE_LENGTH)

    def take_langevin_step(self, gradient: Floats) -> None:
        """Take an Adam step with injected noise. `gradient` is that of the negative log likelihood."""
        gradient = gradient + (self.vector - self._prior_mean) * self._prior_precision
        self._step_count += 1
        self._first_moment += 0.3 * (gradient - self._first_moment)
        self._second_moment += max(0.05, 1 / self._step_count) * (gradient**2 - self._second_moment)
        rates = _LEARNING_RATE / (np.sqrt(self._second_moment) + 1e-8)
        noise = np.sqrt(2 * _TEMPERATURE * np.minimum(rates, _LEARNING_RATE)) * self._rng.standard_normal(len(rates))
        self.vector += noise - rates * self._first_moment
        self.vector[Scale.WARP_OFFSET] = max(self.vector[Scale.WARP_OFFSET], _MIN_LOG_WARP_OFFSET)
