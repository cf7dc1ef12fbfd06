"""Variable importance, as total effects under a Gaussian process, and that model's predictions.

Good designs are similar in every variable, because they descend from one another. So a variable counts only if the
model needs it, given all the others.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from lem_models.gaussian_process.ard import ARDModel, fit_ard_model
from lem_models.gaussian_process.kernels import compute_axis_distances, compute_matern52
from lem_models.transforms import compute_half_excess, compute_normal_scores, standardize

from lem_explain.additive import fit_additive_model
from lem_explain.sampling import count_cell_occupancy, sample_rows, select_farthest_points
from lem_framework import Floats, Mask, Points, Search

_MAX_MODELED_VARIABLES = 24
_MIN_ROWS, _MAX_ROWS = 6, 2000
_MAX_TRAINING_POINTS, _MIN_SEPARATION = 220, 1e-3
_MAX_TRANSFORM_POINTS = 70
# For `log(excess + offset)`, relative to the upper quartile of the excess. The first is nearly linear.
_OFFSET_FACTORS: tuple[float, ...] = (1e4, 1.0, 0.03)
_MIN_RELATIVE_EFFECT = 0.001
_VARIABLE_COST = 2.0  # In nats, in addition to the log of the number of variables.
_MIN_Z_SCORE = 3.0
_PREDICTION_CHUNK = 500


class Response(NamedTuple):
    """What a model tells about one column of values."""

    importance: dict[str, float]
    """Each significant variable's share of the total effects, in descending order."""
    predict_values: Callable[[Points], Floats] | None = None
    """The posterior mean. None if no variable is significant, or more than the Gaussian process takes."""


def fit_response(search: Search, values: Floats, *, max_points: int = _MAX_TRAINING_POINTS) -> Response:
    """Model the finite `values`, which have the rows of the history."""
    history, space, finite = search.history, search.space, np.flatnonzero(np.isfinite(values))
    columns = np.flatnonzero(space.free)
    if len(finite) < _MIN_ROWS or not len(columns):
        return Response({})
    weights = 1 / count_cell_occupancy(search, columns)
    rows = np.union1d(sample_rows(finite, weights, _MAX_ROWS, search.rng), finite[values[finite].argmin()])
    if not (positive := (excess := compute_half_excess(values[rows])) > 0).any():
        return Response({})
    scale = np.quantile(excess[positive], 0.75, weights=weights[rows[positive]], method="inverted_cdf")
    with np.errstate(over="ignore"):
        excess = np.minimum(excess / scale, 1e100)
    effects, modeled, cost = np.zeros(len(columns)), np.arange(len(columns)), math.log(len(columns)) + _VARIABLE_COST
    offsets, remainder = _OFFSET_FACTORS, np.zeros(len(rows))
    if len(columns) > _MAX_MODELED_VARIABLES:
        unit, logs = history.unit[np.ix_(rows, columns)], np.log1p(excess)
        ranked, terms, variances = fit_additive_model(
            unit, space.nominal[columns], standardize(logs), _MAX_MODELED_VARIABLES // 2
        )
        modeled, effects[ranked] = ranked[:_MAX_MODELED_VARIABLES], variances * logs.var()
        if len(ranked) > len(modeled):
            offsets, remainder = (1.0,), logs.std() * terms[:, len(modeled) :].sum(axis=1)
    if not len(modeled):
        return Response({})
    unit, nominal = history.unit[:, columns[modeled]], space.nominal[columns[modeled]]
    unit = unit / (ranges := np.where(nominal, 1.0, np.maximum(np.ptp(unit[rows], axis=0), 1e-12)))
    chosen = select_farthest_points(unit[rows], int(excess.argmin()), max_points, _MIN_SEPARATION)
    inputs = unit[rows[chosen]]
    offset = _select_offset(inputs, nominal, excess[chosen], offsets)
    logs = np.log1p(excess[chosen] / offset) - remainder[chosen]
    if not (targets := standardize(logs)).any():
        return Response({})
    model = _eliminate_variables(fit_ard_model(compute_axis_distances(inputs, inputs, nominal), targets), targets, cost)
    first_rows = finite[:_MAX_TRAINING_POINTS]
    if not model.relevances.any() or not (
        _has_rank_evidence(model, targets, cost)
        or _has_neighbor_correlation(unit[first_rows], nominal, values[first_rows] / 2)
    ):
        return Response({})
    dual = model.compute_posterior(targets).weights[:, 0] * logs.std()
    effects *= remainder.any()
    effects[modeled] = _compute_total_effects(model, dual, inputs, nominal, search.rng)
    effects[effects < _MIN_RELATIVE_EFFECT * effects.max()] = 0
    order = np.argsort(-effects, kind="stable")[: np.count_nonzero(effects)]
    importance = {space.names[columns[index]]: float(effects[index] / effects.sum()) for index in order}

    def predict_values(points: Points) -> Floats:
        predictions = []
        for chunk in np.array_split(space.to_unit(points), 1 + len(points) // _PREDICTION_CHUNK):
            distances = compute_axis_distances(chunk[:, columns[modeled]] / ranges, inputs, nominal)
            predictions.append(compute_matern52(np.tensordot(model.relevances, distances, 1))[0] @ dual + logs.mean())
        relative_excess = np.expm1(np.clip(np.concatenate(predictions), -1, logs.max())) * offset
        return np.asarray(2 * (values[rows].min() / 2 + scale * relative_excess))

    return Response(importance, None if remainder.any() else predict_values)


def _select_offset(inputs: Floats, nominal: Mask, excess: Floats, offsets: tuple[float, ...]) -> float:
    """Return the offset of the log transform with the highest marginal likelihood, including its Jacobian."""
    inputs, excess = inputs[:_MAX_TRANSFORM_POINTS], excess[:_MAX_TRANSFORM_POINTS]
    distances = compute_axis_distances(inputs, inputs, nominal)

    def compute_log_likelihood(offset: float) -> float:
        if not (targets := standardize(logs := np.log1p(excess / offset))).any():
            return -math.inf
        log_jacobian = -np.log((excess + offset) * logs.std()).sum()
        return fit_ard_model(distances, targets).compute_log_evidence(targets) + float(log_jacobian)

    return max(offsets, key=compute_log_likelihood)


def _has_rank_evidence(model: ARDModel, targets: Floats, cost: float) -> bool:
    """Test significance on normal scores, or heavy-tailed noise would pass as structure."""
    scores = standardize(compute_normal_scores(targets))
    evidence = max(
        model._replace(noise=noise).compute_log_evidence(scores) for noise in (model.noise, *10.0 ** np.arange(-4, 1))
    )
    return evidence > cost * int(np.count_nonzero(model.relevances))


def _has_neighbor_correlation(inputs: Floats, nominal: Mask, values: Floats) -> bool:
    """Test whether each value ranks among the earlier ones as its nearest earlier neighbor does.

    For independent values the sum is a martingale, however the points were chosen. This detects a converged search,
    whose ranks vary on too many scales for a Gaussian process.
    """
    is_earlier = np.tri(len(values), k=-1, dtype=bool)
    neighbors = np.where(is_earlier, compute_axis_distances(inputs, inputs, nominal).sum(axis=0), np.inf).argmin(axis=1)
    actual, predicted = (
        (np.sign(column[:, None] - values) * is_earlier).sum(axis=1) / np.arange(1, len(values) + 1)
        for column in (values, values[neighbors])
    )
    return bool(actual @ predicted > _MIN_Z_SCORE * math.sqrt(predicted @ predicted / 3))


def _compute_total_effects(
    model: ARDModel, dual: Floats, inputs: Floats, nominal: Mask, rng: np.random.Generator
) -> Floats:
    """Return Jansen's estimate: half the mean squared change of the model when one variable is resampled."""
    effects, distances, count = np.zeros(inputs.shape[1]), model.squared_distances, len(inputs)
    fitted = compute_matern52(distances)[0] @ dual
    for column in np.flatnonzero(model.relevances):
        relevance, values, observed = model.relevances[column], inputs[:, [column]], np.unique(inputs[:, column])
        for _ in range(3):
            resampled = rng.choice(observed, count) if nominal[column] else _sample_evenly(observed, count, rng)
            change = (
                compute_axis_distances(resampled[:, None], values, nominal[[column]])[0] - model.axis_distances[column]
            )
            effects[column] += np.mean((compute_matern52(distances + relevance * change)[0] @ dual - fitted) ** 2) / 6
    return effects


def _sample_evenly(observed: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return the sorted `observed` values that are nearest to a shuffled uniform grid over their range."""
    grid = rng.permutation(np.linspace(observed[0], observed[-1], count))
    return observed[np.searchsorted((observed[1:] + observed[:-1]) / 2, grid)]


def _eliminate_variables(model: ARDModel, targets: Floats, cost: float) -> ARDModel:
    """Run backward elimination: drop each variable that contributes less than `cost` to the log evidence."""
    evidence = model.compute_log_evidence(targets)
    for variable in np.argsort(model.relevances):
        reduced = model._replace(relevances=model.relevances * (np.arange(len(model.relevances)) != variable))
        if (reduced_evidence := reduced.compute_log_evidence(targets)) > evidence - cost:
            model, evidence = reduced, reduced_evidence
    return model
