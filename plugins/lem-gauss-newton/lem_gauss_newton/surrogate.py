"""The model of the residuals and the graded constraints around one design."""

import functools
import math
from collections.abc import Callable

import numpy as np
from lem_models.compression import VectorCompressor
from lem_models.gaussian_process.encoding import FeatureEncoder
from lem_models.gaussian_process.vector import VectorKernel, VectorModel

import lem_framework as lem

_MAX_SAMPLES = 60  # Unless the dimension requires more.
_SAMPLES_PER_DIMENSION = 6
_RECENT_ROWS = 400  # With the population, the rows among which the samples are selected.
_MAX_PENDING = 64
_CACHED_VECTORS = 8
_REFIT_FRACTION = 0.1  # The hyperparameters are updated after this many new rows per sample and dimension.
_MAX_MAGNITUDE = 1e60  # Keeps the squares of ratios finite.


class Surrogate:
    """`model` takes offsets of the encoded variables from the row `center`, with the ordered variables first.

    Its first `residual_count` outputs are the compressed residuals, and the others are the graded constraints.
    """

    def __init__(
        self, search: lem.Search, encoder: FeatureEncoder, center: int, model: VectorModel, sample_count: int
    ) -> None:
        self.search, self.model, self._encoder = search, model, encoder
        self.point, space = search.history.points[center], search.space
        self.columns = np.flatnonzero(space.continuous | space.stepped)
        self.sample_count = self.residual_count = sample_count  # Compression leaves one residual per sample.
        self._origin = encoder.encode(search.history.unit[[center]])
        steps = space.step * space.stepped
        limits = np.array([space.low, space.high, self.point - steps, self.point + steps])
        self.low, self.high, *neighbors = self.to_offsets(limits)[:, : len(self.columns)]
        self.step_sizes: lem.Floats = np.where(space.stepped[self.columns], np.abs(neighbors).max(axis=0), 0)

    def to_offsets(self, points: lem.Points) -> lem.Floats:
        return self._encoder.encode(self.search.space.to_unit(points)) - self._origin

    def move_point(self, point: lem.Floats, steps: lem.Floats) -> lem.Points:
        """Return the valid points nearest to `point` plus each of `steps`, which cover the ordered variables."""
        unit = self.search.space.to_unit(point[None])
        moved = np.repeat(unit, len(steps), axis=0)
        moved[:, self.columns] += steps
        moved = np.where(moved < 1e-12, 0, np.where(moved > 1 - 1e-12, 1, moved))
        return self.search.space.snap(np.where(moved == unit, point, self.search.space.from_unit(moved)))

    def predict_merits(self, points: lem.Points) -> tuple[lem.Floats, lem.Floats]:
        """Return the sums of squares and the constraint violations of the posterior mean."""
        residuals, constraints = np.hsplit(self.model.predict_means(self.to_offsets(points)), [self.residual_count])
        return np.square(residuals).sum(axis=1), np.maximum(constraints, 0).sum(axis=1)


class SurrogateFitter:
    """Keeps the kernel's hyperparameters and the residuals' inner products from one fit to the next."""

    def __init__(self, search: lem.Search, compute_residuals: Callable[[lem.Floats, lem.Outcome], lem.Floats]) -> None:
        self._search, self._compute_residuals = search, compute_residuals
        self._encoder = FeatureEncoder(search.space.levels, search.space.nominal, search.rng)
        dimension = len(self._encoder.feature_variables)
        self._kernel, self._fitted_row_count = VectorKernel.from_prior(dimension), 0
        self._sample_count = max(min(_SAMPLES_PER_DIMENSION * dimension + 4, _MAX_SAMPLES), 2 * dimension)
        self._read_residuals = functools.lru_cache(_CACHED_VECTORS)(self._compute_row_residuals)
        self._compressor = VectorCompressor(self._read_residuals, 0, 0)

    def compute_sum_of_squares(self, row: int) -> float:
        residuals = self._read_residuals(row)
        return float(residuals @ residuals)

    def fit_surrogate(self, center: int, first_row: int) -> Surrogate | None:
        """Fit the rows from `first_row` on that are nearest to `center`. Return None if there is none."""
        search, history = self._search, self._search.history
        if len(rows := self._select_rows(center, first_row)) == 1:
            return None
        if not self._compressor.length:
            length = len(self._read_residuals(center))
            self._compressor = VectorCompressor(self._read_residuals, length, self._sample_count + 1)
        constraints = history.constraints[rows].clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        outputs = np.hstack([self._compressor.compress_vectors(rows.tolist()), constraints])
        features = self._encoder.encode(history.unit[rows])
        offsets, differences = features[1:] - features[0], outputs[1:] - outputs[0]
        normalized = differences[:, : len(rows)] / (np.abs(outputs[:, : len(rows)]).max() + 1e-150)
        if len(history) - self._fitted_row_count >= max(1, int(_REFIT_FRACTION * sum(offsets.shape))):
            self._kernel, self._fitted_row_count = self._kernel.fit_parameters(offsets, normalized), len(history)
        noise = self._kernel.compute_noise_variances(offsets, normalized)
        model = VectorModel(self._kernel, offsets, outputs[0], differences, noise)
        surrogate = Surrogate(search, self._encoder, center, model, len(rows))
        if search.proposals:
            model.condition_on_pending(surrogate.to_offsets(search.pending[-_MAX_PENDING:]))
        return surrogate

    def _select_rows(self, center: int, first_row: int) -> lem.Rows:
        """Return `center`, then the nearest other designs."""
        history = self._search.history
        rows = np.union1d(np.arange(max(0, len(history) - _RECENT_ROWS), len(history)), self._search.population)
        rows = rows[(rows >= first_row) & history.usable(rows)]
        rows = rows[(history.unit[rows] != history.unit[center]).any(axis=1)]
        return np.append(center, history.nearest(rows, history.points[[center]], self._sample_count))

    def _compute_row_residuals(self, row: int) -> lem.Floats:
        """The penalty of the soft constraints is the square of one more residual."""
        point, outcome = self._search.history.points[row], self._search.history.outcomes[row]
        penalty = outcome.penalty + self._search.region.penalty(point)
        residuals = np.append(self._compute_residuals(point, outcome), math.sqrt(penalty))
        return residuals.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
