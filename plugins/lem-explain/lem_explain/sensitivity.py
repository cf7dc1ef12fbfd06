"""The drivers of the active constraints, and the Lagrange multipliers of the active constraints and bounds."""

import math
from collections.abc import Mapping

import numpy as np

from lem_explain.importance import fit_response
from lem_explain.observations import Observations
from lem_explain.rounding import round_to_scale
from lem_framework import Floats, Mask, Search, Sensitivity
from lem_framework.engine.margins import compute_margin_columns, compute_margins, find_active_bounds
from lem_framework.language.domains import CategoricalDomain

_MAX_CONSTRAINTS = 50
_MAX_MODELED_CONSTRAINTS, _MAX_MODELED_POINTS = 8, 100
_MAX_DRIVERS, _MIN_DRIVER_SHARE = 4, 0.03
_MAX_COLUMNS, _MAX_ROWS = 100, 400
_MIN_DEGREES_OF_FREEDOM = 5
_ERROR_FLOORS = 10.0 ** np.arange(-7, 2)
_SAMPLE_COUNT = 60
_MAX_RELATIVE_ERROR = 0.3  # For nine in ten posterior samples of a multiplier.
_MAX_STATIONARITY_RESIDUAL = 0.2
_MIN_SINGULAR_VALUE = 1e-3
_MIN_RELATIVE_MULTIPLIER = 1e-4
_STEP = 0.03  # The largest relaxation, as a distance in the unit cube.
_MIN_LEVELS = 20  # Of a stepped variable, for one step beyond its bound to be small.


def compute_sensitivities(search: Search, observations: Observations) -> tuple[Sensitivity, ...]:
    """Describe the limits that are active at the recommended design, or else at the least infeasible one."""
    problem, history, is_feasible = search.problem, search.history, len(observations.recommended) > 0
    if (row := int(observations.recommended[0]) if is_feasible else history.best) is None:
        return ()
    active = {name: margin for name, margin in compute_margins(problem, history, row).items() if margin.is_active}
    columns = compute_margin_columns(problem, history, _MAX_CONSTRAINTS) if active else {}
    margins = {name: columns[name] for name in active if name in columns and not active[name].is_soft}
    bounds, gains = find_active_bounds(search.space, history.points[row]), {}
    # A soft constraint puts a kink into the objective, and a constraint that is left out would distort the others.
    if is_feasible and len(margins) == len(active) <= _MAX_CONSTRAINTS and (margins or bounds):
        gains = _estimate_gains(search, row, observations.objectives[:, 0], margins, bounds)
    sensitivities = []
    for index, (name, column) in enumerate(margins.items()):
        drivers: list[str] = []
        if name in problem.region.hard:
            drivers = [variable.name for variable in problem.region.hard[name].variables]
        elif index < _MAX_MODELED_CONSTRAINTS:
            excess = np.where(observations.has_value, -column, math.inf)
            shares = fit_response(search, excess, max_points=_MAX_MODELED_POINTS).importance
            drivers = [variable for variable, share in shares.items() if share >= _MIN_DRIVER_SHARE]
        drivers = drivers[:_MAX_DRIVERS] * (name not in problem.region.hard or len(drivers) <= _MAX_DRIVERS)
        sensitivities.append(Sensitivity(name, "constraint", tuple(drivers), *gains.get(index, ())))
    for index, (name, side) in enumerate(bounds.items(), len(margins)):
        sensitivities.append(Sensitivity(name, f"{side} bound", (), *gains.get(index, ())))
    return tuple(item for item in sensitivities if item.drivers or item.gain)


def _estimate_gains(
    search: Search, row: int, values: Floats, margins: Mapping[str, Floats], bounds: Mapping[str, str]
) -> dict[int, tuple[float, float]]:
    """Return a relaxation and its gain by index in `margins` and then `bounds`, where the multiplier is well known."""
    space, history = search.space, search.history
    columns = np.flatnonzero(space.free & ~space.nominal & ~np.isnan(history.points[row]))
    targets = np.column_stack([values, *margins.values()])
    is_comparable = (history.unit[:, space.nominal] == history.unit[row, space.nominal]).all(axis=1)
    is_comparable &= (np.isnan(history.points) == np.isnan(history.points[row])).all(axis=1)
    rows = np.flatnonzero(is_comparable & (np.abs(targets) < 1e100).all(axis=1) & history.is_eligible)
    if row not in rows or len(columns) > _MAX_COLUMNS or len(rows) <= len(columns) + _MIN_DEGREES_OF_FREEDOM:
        return {}
    rows = history.nearest(rows, history.points[[row]], _MAX_ROWS)
    offsets = (history.unit[rows] - history.unit[row])[:, columns]
    gradients = np.stack(
        [_sample_gradients(offsets, column, search.rng) for column in (targets[rows] - targets[row]).T], 2
    )
    variables = [space.variables[column] for column in columns]
    is_free = space.continuous[columns] & np.array([variable.name not in bounds for variable in variables], dtype=bool)
    if (solution := _solve_multipliers(gradients, is_free)) is None:
        return {}
    multipliers, reduced_gradients = solution
    lengths = np.linalg.norm(gradients[0], axis=0)
    # For each limit: samples of the gain per unit of its margin, the margin per unit distance, and the least step.
    limits = {index: (samples, lengths[1 + index], 0.0) for index, samples in enumerate(multipliers.T)}
    for index, (name, side) in enumerate(bounds.items(), len(margins)):
        variable, domain = space.by_name[name], space.by_name[name].domain
        if not isinstance(domain, CategoricalDomain) and space.levels[variable.column] >= _MIN_LEVELS:
            bound, sign = (domain.low, 1) if side == "lower" else (domain.high, -1)
            span = bound * math.log(domain.high / domain.low) if domain.log else domain.high - domain.low
            limits[index] = sign * reduced_gradients[:, variables.index(variable)] / span, span, domain.step or 0.0
    gains = {}
    for index, (samples, span, min_step) in limits.items():
        is_precise = np.quantile(np.abs(samples - samples[0]), 0.9) < _MAX_RELATIVE_ERROR * samples[0]
        if is_precise and samples[0] * span > _MIN_RELATIVE_MULTIPLIER * lengths[0] and min_step <= 2 * _STEP * span:
            relaxation = max(float(f"1e{math.floor(math.log10(_STEP * span))}"), float(min_step))
            gains[index] = relaxation, round_to_scale(relaxation * samples[0])
    return gains


def _sample_gradients(offsets: Floats, targets: Floats, rng: np.random.Generator) -> Floats:
    """Return the gradient of a local linear model at offset 0, followed by samples from its posterior.

    A residual's deviation is proportional to its squared distance, for the curvature, plus a floor, for the noise.
    """
    features, squared_distances = np.column_stack([np.ones(len(offsets)), offsets]), (offsets**2).sum(axis=1)
    fits = []
    for floor in _ERROR_FLOORS:
        deviations = squared_distances + floor
        # The prior rows leave a direction that was never varied with a huge variance.
        matrix = np.vstack([features / deviations[:, None], 1e-4 * np.eye(features.shape[1])])
        orthogonal, triangular = np.linalg.qr(matrix)
        weighted = np.r_[targets / deviations, np.zeros(features.shape[1])]
        residuals = weighted - orthogonal @ (projection := orthogonal.T @ weighted)
        degrees_of_freedom = len(offsets) - features.shape[1]
        variance = residuals @ residuals / degrees_of_freedom + 1e-300
        # The restricted likelihood, which accounts for the fitted coefficients.
        loss = degrees_of_freedom / 2 * np.log(variance) + np.log(deviations).sum()
        fits.append((loss + np.log(np.abs(triangular.diagonal())).sum(), triangular, projection, variance))
    _, triangular, projection, variance = min(fits, key=lambda fit: fit[0])
    # Curvature is not independent from row to row, so its error does not shrink with their number.
    errors = rng.normal(size=(len(projection), _SAMPLE_COUNT)) * 2 * math.sqrt(variance)
    errors[:, 0] = 0
    gradients: Floats = np.linalg.solve(triangular, projection[:, None] + errors)[1:].T
    return gradients


def _solve_multipliers(gradients: Floats, is_free: Mask) -> tuple[Floats, Floats] | None:
    """Solve the stationarity condition on the free variables, for each sample (axis 0) of `gradients`.

    Axis 2 has the objective and then the margins. Return the multipliers and the gradient of the Lagrangian, or None
    if the multipliers are not unique or the design is not stationary.
    """
    objective, normals = gradients[..., :1], gradients[..., 1:]
    if not normals.shape[2]:
        return normals[:, 0], objective[..., 0]
    directions = (normals[0] / (np.linalg.norm(normals[0], axis=0) + 1e-300))[is_free]
    if not is_free.any() or np.linalg.matrix_rank(directions, _MIN_SINGULAR_VALUE) < normals.shape[2]:
        return None
    scales = np.linalg.norm(normals[0], axis=0)
    multipliers = np.linalg.pinv(normals[:, is_free] / scales) @ objective[:, is_free] / scales[:, None]
    reduced = (objective - normals @ multipliers)[..., 0]
    if np.linalg.norm(reduced[0, is_free]) > _MAX_STATIONARITY_RESIDUAL * np.linalg.norm(objective[0, is_free]):
        return None
    return multipliers[..., 0], reduced
