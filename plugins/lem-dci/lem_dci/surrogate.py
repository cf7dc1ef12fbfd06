"""Builds a rule around the minimum of a surrogate model that is quadratic in each attribute."""

from collections.abc import Sequence

import numpy as np
from lem_models.finite_differences import build_stencil, compute_forward_differences
from lem_models.regression import fit_diagonal_quadratic
from lem_models.transforms import standardize

import lem_framework as lem
from lem_dci.attributes import AttributeTable, is_logarithmic, is_numeric
from lem_dci.quality import TINY
from lem_dci.terms import compute_sample_weights
from lem_framework.language import Expression, Range, Variable

_NEWTON_ITERATIONS = 4
_LINE_SEARCH_STEPS = np.array([0, 1, 0.5, 0.2, 0.05])
_DIFFERENCE_STEP = 1e-4  # In units of `scales`, each variable's mean absolute deviation from the best design.
_TRUST_RADIUS = 3.0  # Around the best design, in the same units.
_TARGET_GAP_RATIO = 0.25  # The predicted optimality gap inside the rule, relative to that of the best design.
_RIDGE = 1e-9


class AttributeSurrogate:
    """A diagonal quadratic in the standardized attributes, fitted to the objective's values."""

    def __init__(self, table: AttributeTable, values: lem.Floats) -> None:
        self._attributes = table.attributes
        self._logarithmic = np.array([is_logarithmic(attribute) for attribute in table.attributes])
        target = standardize(values)
        encoded = np.ma.masked_invalid(table.encode_values(target))
        self._means = encoded.mean(axis=1).filled(0)[:, None]
        deviations = np.abs(encoded - self._means).mean(axis=1).filled(0)
        self._scales = np.where(deviations > 0, deviations, np.inf)[:, None]
        features = ((encoded - self._means) / self._scales).filled(0).T
        self._model = fit_diagonal_quadratic(features, target, compute_sample_weights(values), _RIDGE)
        residuals = self._model.predict(features) - target
        self.noise = float(np.median(np.abs(residuals)[np.argsort(target)[: len(target) // 4]]))
        """The median absolute residual in the best quartile."""

    def _compute_features(self, points: lem.Points) -> lem.Floats:
        """Return the standardized attributes, with a row for each point."""
        values = AttributeTable.from_points(self._attributes, points).values
        values[self._logarithmic] = np.log(np.maximum(values[self._logarithmic], TINY))
        features: lem.Floats = np.nan_to_num((values - self._means) / self._scales).T
        return features

    def predict_values(self, points: lem.Points) -> lem.Floats:
        return self._model.predict(self._compute_features(points))

    def compute_derivatives(self, stencil: lem.Points) -> tuple[lem.Floats, lem.Floats]:
        """Return the gradient and the Gauss-Newton Hessian at `stencil[0]`, in the scaled variables."""
        features = self._compute_features(stencil)
        jacobian = compute_forward_differences(features, _DIFFERENCE_STEP)
        gradient = (self._model.linear + 2 * self._model.quadratic * features[0]) @ jacobian
        return gradient, 2 * (jacobian.T * self._model.quadratic) @ jacobian


def build_surrogate_rule(
    space: lem.Space, attributes: Sequence[Expression], points: lem.Points, values: lem.Floats
) -> lem.Rule | None:
    """Return a range for each numeric attribute, around the surrogate's minimum. `points` are sorted best first."""
    best = points[0]
    numeric = [item for item in attributes if is_numeric(item) and not np.isnan(item.evaluate(points[:1])[0])]
    columns = np.array([attribute.column for attribute in numeric if isinstance(attribute, Variable)], dtype=np.intp)
    if len(columns) == len(numeric):
        return None
    model = AttributeSurrogate(AttributeTable.from_points(attributes, points), values)
    scales = np.nanmean(np.abs(points[: len(points) // 2, columns] - best[columns]), axis=0)
    if not len(columns := columns[scales > 0]):
        return None
    scales = scales[scales > 0]
    low = np.maximum(space.low[columns], best[columns] - _TRUST_RADIUS * scales)
    high = np.minimum(space.high[columns], best[columns] + _TRUST_RADIUS * scales)

    point = best.copy()
    for _ in range(_NEWTON_ITERATIONS):
        gradient, hessian = model.compute_derivatives(build_stencil(point, _DIFFERENCE_STEP * scales, columns))
        free = np.where(gradient > 0, point[columns] > low, point[columns] < high)
        step = np.zeros(len(columns))
        step[free] = -_invert_hessian(hessian[np.ix_(free, free)], model.noise / _TRUST_RADIUS**2) @ gradient[free]
        trials = np.tile(point, (len(_LINE_SEARCH_STEPS), 1))
        trials[:, columns] = np.clip(point[columns] + _LINE_SEARCH_STEPS[:, None] * step * scales, low, high)
        point = trials[model.predict_values(trials).argmin()]
    point = space.snap(point[None])[0]

    # The ranges are the bounding box of the surrogate's ellipsoidal sublevel set at `level`.
    predicted_gain = -np.diff(model.predict_values(np.array([best, point])))[0]
    level = _TARGET_GAP_RATIO * max(predicted_gain, model.noise) / len(columns)
    stencil = build_stencil(point, _DIFFERENCE_STEP * scales, columns)
    ellipsoid = 2 * level * _invert_hessian(model.compute_derivatives(stencil)[1], 2 * level)
    stencil_values = AttributeTable.from_points(numeric, stencil).values
    jacobian = np.nan_to_num(compute_forward_differences(stencil_values.T, _DIFFERENCE_STEP))
    radii = np.sqrt(np.einsum("ij,ij->i", jacobian @ ellipsoid, jacobian))
    ranges = zip(numeric, stencil_values[:, 0].tolist(), radii.tolist(), strict=True)
    # A radius that overflowed gives no condition.
    return lem.Rule(tuple(_build_range(item, centre, radius) for item, centre, radius in ranges if 0 < radius < np.inf))


def _invert_hessian(hessian: lem.Floats, min_eigenvalue: float) -> lem.Floats:
    """Return the inverse after replacing each eigenvalue by its magnitude, and by at least `min_eigenvalue`."""
    eigenvalues, eigenvectors = np.linalg.eigh(hessian)
    inverse: lem.Floats = (eigenvectors / np.maximum(np.abs(eigenvalues), max(min_eigenvalue, 1e-14))) @ eigenvectors.T
    return inverse


def _build_range(attribute: Expression, centre: float, radius: float) -> Range:
    digits = 1 - int(np.floor(np.log10(radius)))
    return Range(attribute, min(round(centre - radius, digits), centre), max(round(centre + radius, digits), centre))
