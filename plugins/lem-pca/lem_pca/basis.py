"""Principal components as attributes in the user's units, and the inverse transform to the variables."""

from collections.abc import Sequence

import numpy as np

import lem_framework as lem
from lem_framework.language import Call, Expression, Range, Sum, Variable
from lem_pca.sample import RegressionSample

_LOADING_DECIMALS = 3  # Relative to a component's largest loading. Fewer would misalign it with a narrow valley.
_OVERSAMPLING_FACTOR = 3

_FULL_STEP_SHRINKAGE = 0.5  # The reduction of the parents' standard deviation at a full step to the minimizer.
_GREEDY_FRACTION = 0.1  # The fraction of designs, those with the longest steps, whose noise is damped.
_STEP_NOISE_RATIO = 0.4  # The added standard deviation, relative to the distance to the minimizer.


def extract_coordinates(variables: Sequence[Variable], points: lem.Points) -> lem.Floats:
    """Return the columns of `variables`, as logarithms for the variables on a log scale."""
    values = points[:, [variable.column for variable in variables]]
    return np.log(values, out=values, where=[variable.domain.log for variable in variables])


def compute_spans(space: lem.Space, variables: Sequence[Variable]) -> lem.Floats:
    spans: lem.Floats = np.ptp(extract_coordinates(variables, np.array([space.low, space.high])), axis=0)
    return spans


class ComponentBasis:
    """The components along `axes`, which are rows in order of descending curvature."""

    def __init__(self, space: lem.Space, variables: Sequence[Variable], axes: lem.Floats) -> None:
        self.variables, self.axes = variables, axes
        spans = compute_spans(space, variables)
        self._loadings = _round_loadings(axes / spans, spans)
        scales = np.abs(self._loadings * spans).max(axis=1)
        self._inverse_loadings = np.linalg.pinv(self._loadings * spans / scales[:, None]) * spans[:, None] / scales
        self.components = [_build_component(variables, loadings) for loadings in self._loadings]
        self._indices = {component: index for index, component in enumerate(self.components)}

    def estimate_minimizer(self, points: lem.Points, values: lem.Floats) -> lem.Floats:
        """Return the component scores that minimize a diagonal quadratic fit. `points` are sorted best first."""
        scores = extract_coordinates(self.variables, points) @ self._loadings.T
        minimizer: lem.Floats = scores[0] + RegressionSample(scores, values).compute_newton_step()
        return minimizer

    def is_used_by(self, rule: lem.Rule) -> bool:
        return any(isinstance(condition.attribute, Sum) for condition in self._get_component_ranges(rule))

    def instantiate_rule(
        self,
        search: lem.Search,
        rule: lem.Rule,
        parents: lem.Points,
        count: int,
        flexibility: float,
        minimizer: lem.Floats,
    ) -> lem.Points:
        """Return up to `count` points. A rule is a box in component space, so each score is sampled independently."""
        rng, sample_count = search.rng, _OVERSAMPLING_FACTOR * count
        parent_scores = extract_coordinates(self.variables, parents) @ self._loadings.T
        mean, deviation = parent_scores.mean(axis=0), parent_scores.std(axis=0)
        # The minimizer is uncertain, so each design takes a random fraction of the step from the parents to it.
        step_sizes = rng.random((sample_count, 1))
        noise = np.hypot(deviation * (1 - _FULL_STEP_SHRINKAGE * step_sizes), _STEP_NOISE_RATIO * (minimizer - mean))
        noise *= np.minimum(1, (1 - step_sizes) / _GREEDY_FRACTION) ** 2
        scores = mean + step_sizes * (minimizer - mean) + noise * rng.standard_normal((sample_count, len(deviation)))

        is_strict = rng.random(sample_count) >= flexibility
        for condition in self._get_component_ranges(rule):
            index = self._indices[condition.attribute]
            low = max(condition.low, min(condition.high, minimizer[index]) - deviation[index])
            high = min(condition.high, max(low, minimizer[index]) + deviation[index])
            outside = is_strict & ((scores[:, index] <= condition.low) | (scores[:, index] >= condition.high))
            scores[outside, index] = low + (high - low) * rng.random(outside.sum())

        covered = parents[holds] if (holds := rule.holds(parents)).any() else parents
        points, values = covered[rng.integers(len(covered), size=sample_count)], scores @ self._inverse_loadings.T
        logarithmic = [variable.domain.log for variable in self.variables]
        values[:, logarithmic] = np.exp(values[:, logarithmic].clip(max=700))
        points[:, [variable.column for variable in self.variables]] = values
        points = search.space.snap(points)
        accepted: lem.Points = points[rule.holds(points) | ~is_strict][:count]
        return accepted

    def _get_component_ranges(self, rule: lem.Rule) -> list[Range]:
        return [item for item in rule.conditions if isinstance(item, Range) and item.attribute in self._indices]


def _round_loadings(loadings: lem.Floats, spans: lem.Floats) -> lem.Floats:
    """Scale each row so that its dominant loading is 1, and round off the digits whose effect is negligible."""
    rows, dominant = np.arange(len(loadings)), np.abs(loadings * spans).argmax(axis=1)
    loadings = loadings / loadings[rows, dominant][:, None]
    decimals = _LOADING_DECIMALS + np.rint(np.log10(spans / spans[dominant][:, None])).astype(int)
    return np.array([list(map(round, *row)) for row in zip(loadings.tolist(), decimals.tolist(), strict=True)])


def _build_component(variables: Sequence[Variable], loadings: lem.Floats) -> Expression:
    nonzero = np.flatnonzero(loadings).tolist()
    terms = tuple(Call("log", (variables[i],)) if variables[i].domain.log else variables[i] for i in nonzero)
    return Sum(terms, tuple(loadings[nonzero].tolist())) if len(terms) > 1 else terms[0]
