"""Online structure learning for the boundary model: the number of boundaries, and a bounded training set."""

import numpy as np
from lem_models.classifiers.probit import ProbitBoundaryModel, build_features

import lem_framework as lem
from lem_local_models.coordinates import LocalCoordinates

_BACKGROUND_FAILURE_RATE = 1e-3  # Of failures that no boundary causes.
_OUTLIER_PROBABILITY = 0.35  # A failure that was less probable may seed a new boundary.
_BOUNDARY_PENALTY = 1.0  # The log likelihood that each boundary must contribute.
_SEED_COOLDOWN = 30  # Updates until the same failure may seed a boundary again.
_SWEEP_COUNT = 3
_MERGE_RATE = 0.3
_MAX_BOUNDARIES = 20


class BoundaryLearner:
    """Keeps about `capacity` samples at most, so that the time per update does not grow with the run."""

    def __init__(self, dimension: int) -> None:
        self.model, self.capacity = ProbitBoundaryModel.from_prior(0, dimension, 0), min(20 * (dimension + 1), 500)
        self._rows: lem.Rows = np.empty(0, dtype=np.intp)
        self._features, self._cooldowns = np.empty((0, 2 * dimension + 1)), np.empty(0)

    def update_model(self, local: LocalCoordinates, new_rows: lem.Rows) -> None:
        """Add `new_rows`, then remove, add or merge at most one boundary."""
        self._prune_samples()
        model, rng, empty_sites = self.model, local.search.rng, np.zeros((len(self.model), len(new_rows)))
        damping = np.repeat([0.5, 1.0 if len(new_rows) < 3 else 0.5], [len(self._rows), len(new_rows)])
        self._rows = np.append(self._rows, new_rows)
        self._cooldowns = np.append(self._cooldowns - 1, np.zeros(len(new_rows)))
        model.site_precision = np.hstack([model.site_precision, empty_sites])
        model.site_shift = np.hstack([model.site_shift, empty_sites])
        self._features = build_features(local.get_offsets(self._rows))
        self._failed = local.search.history.violations[self._rows] > 0
        model.update_posterior(self._features)
        for _ in range(_SWEEP_COUNT):
            log_passing = model.update_sites(self._features, self._failed, -_BACKGROUND_FAILURE_RATE, damping)
        model.update_sparse_prior(0.3)
        if not (self._remove_boundary(log_passing) or self._add_boundary(log_passing)) and rng.random() < _MERGE_RATE:
            self._merge_boundaries(log_passing, rng)

    def _prune_samples(self) -> None:
        """Keep the samples that are near the center or have high leverage."""
        if len(self._rows) > 1.05 * self.capacity:
            model = self.model
            leverages = (model.compute_latent_variance(self._features) * model.site_precision).sum(axis=0)
            distances = np.linalg.norm(model.split_terms(self._features)[0], axis=1)
            kept = np.sort(np.argsort(distances / (leverages + 1e-3), kind="stable")[: self.capacity])
            self._rows, self._cooldowns = self._rows[kept], self._cooldowns[kept]
            model.site_precision, model.site_shift = model.site_precision[:, kept], model.site_shift[:, kept]

    def _remove_boundary(self, log_passing: lem.Floats) -> bool:
        log_passing = log_passing[:, self._failed]
        total = log_passing.sum(axis=0)
        gains = (_compute_log_failure(total) - _compute_log_failure(total - log_passing)).sum(axis=1)
        max_count = min(self.model.dimension + 5, _MAX_BOUNDARIES)
        if gains.min(initial=np.inf) >= _BOUNDARY_PENALTY and len(gains) <= max_count:
            return False
        self.model = self.model[np.arange(len(gains)) != gains.argmin()]
        return True

    def _add_boundary(self, log_passing: lem.Floats) -> bool:
        total = log_passing.sum(axis=0)
        outliers = np.flatnonzero(self._failed & (total > np.log(1 - _OUTLIER_PROBABILITY)) & (self._cooldowns <= 0))
        if not len(outliers):
            return False
        is_seed = np.arange(len(total)) == outliers[-1]
        self._cooldowns[is_seed] = _SEED_COOLDOWN
        boundary = ProbitBoundaryModel.from_prior(1, self.model.dimension, len(total))
        for log_other in [-np.inf] * 5 + [total - _BACKGROUND_FAILURE_RATE] * 5:  # At first it explains only the seed.
            boundary.update_sites(self._features, self._failed, np.where(is_seed, 0, log_other), 0.6)
        self.model += boundary
        return True

    def _merge_boundaries(self, log_passing: lem.Floats, rng: np.random.Generator) -> None:
        """Try to merge two similar boundaries. A duplicate creates a false corner, where the search would converge."""
        model, count = self.model, len(self.model)
        if count < 2:
            return
        normals, _ = model.split_terms(model.mean)
        normals = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-100)
        similarity = normals @ normals.T + 0.15 * rng.gumbel(size=(count, count))
        np.fill_diagonal(similarity, -np.inf)
        pair = np.isin(np.arange(count), divmod(similarity.argmax(), count))
        log_other = log_passing[~pair].sum(axis=0)
        merged = ProbitBoundaryModel.from_prior(1, model.dimension, len(log_other))
        merged.site_precision[0] = model.site_precision[pair].sum(axis=0) / 20
        merged.site_shift[0] = model.site_shift[pair].sum(axis=0) / 20
        merged.update_posterior(self._features)
        for sweep in range(10):
            if sweep > 3:
                merged.update_sparse_prior(0.5)
            log_merged = merged.update_sites(self._features, self._failed, log_other - _BACKGROUND_FAILURE_RATE, 0.6)[0]
        before, after = map(self._compute_log_likelihood, (log_passing.sum(axis=0), log_other + log_merged))
        if after + 2 * _BOUNDARY_PENALTY > before:
            self.model = model[~pair] + merged

    def _compute_log_likelihood(self, log_passing: lem.Floats) -> float:
        log_success = np.maximum(log_passing, np.log(_BACKGROUND_FAILURE_RATE))
        return float(np.where(self._failed, _compute_log_failure(log_passing), log_success).sum())


def _compute_log_failure(log_passing: lem.Floats) -> lem.Floats:
    return np.log(_BACKGROUND_FAILURE_RATE - np.expm1(np.minimum(log_passing, 0)))
