"""Local coordinates around one design."""

import numpy as np
from lem_models.finite_differences import build_stencil, compute_forward_differences
from lem_models.transforms import apply_exp_warp, apply_log_warp

import lem_framework as lem

_MAX_DIMENSION = 50  # With more ordered variables a step takes too long.
_DIFFERENCE_STEP = 1e-6
_NOISY_SAMPLE_FACTOR = 6
_MIN_VARIED_NEIGHBORS = 3  # Per stepped variable. After convergence the nearest rows all share its value.


def is_supported(space: lem.Space) -> bool:
    return bool(0 < (space.continuous | space.stepped).sum() <= _MAX_DIMENSION)


def compute_smoothness(space: lem.Space) -> float:
    """Return 1 for a continuous space, falling towards 0 with nominal variables and coarse steps."""
    return float(np.mean(np.where(space.nominal, 0, 1 - 2 / space.levels)[space.free]))


class LocalCoordinates:
    """Offsets from the row `center` along its ordered variables, in units of `scale` times their ranges.

    With `is_logarithmic`, every variable whose logarithm is in `search.features` is on a log scale.
    """

    def __init__(
        self, search: lem.Search, center: int, scale: lem.Floats | None = None, *, is_logarithmic: bool = False
    ) -> None:
        self.search, self.center, space = search, center, search.space
        self.point, self._unit = search.history.points[center], search.history.unit[center]
        self.columns = np.flatnonzero((space.continuous | space.stepped) & ~np.isnan(self.point))
        self.dimension, self.stepped = len(self.columns), space.stepped[self.columns]
        self._scale = np.ones(self.dimension) if scale is None else scale[self.columns]
        self._log_rates = self._compute_log_rates()
        self._spans, self.is_logarithmic = np.ones(self.dimension), is_logarithmic
        if is_logarithmic:
            self._spans = np.ptp(apply_log_warp(np.array([[0], [1]]) - self._unit[self.columns], self._log_rates), 0)
        offsets = self.to_offsets(np.array([space.low, space.high, self.point - space.step, self.point + space.step]))
        self.low, self.high = offsets[:2]
        self.step_sizes = np.where(self.stepped, np.abs(offsets[2:]).max(axis=0), 0.0)

    @property
    def warp_rates(self) -> lem.Floats:
        """The derivative of each variable's logarithm by its offset, or 0 where there is no choice of scale."""
        return self._log_rates * self._spans * self._scale

    def to_offsets(self, points: lem.Points) -> lem.Floats:
        return self._from_unit(self.search.space.to_unit(points))

    def get_offsets(self, rows: lem.Rows) -> lem.Floats:
        return self._from_unit(self.search.history.unit[rows])

    def to_points(self, offsets: lem.Floats) -> lem.Points:
        """Return the nearest valid points. An offset within rounding error of a bound gives that bound."""
        unit = np.tile(self._unit, (len(offsets), 1))
        moves = offsets * self._scale * self._spans
        moves = apply_exp_warp(moves, self._log_rates) if self.is_logarithmic else moves
        moved = np.where(offsets > self.high - 1e-12, 1, unit[:, self.columns] + moves)
        unit[:, self.columns] = np.where(offsets < self.low + 1e-12, 0, moved)
        return np.where(unit == self._unit, self.point, self.search.space.from_unit(unit))

    def to_proposal(self, offset: lem.Floats) -> lem.Points:
        """Return the point at `offset` as a one-row array, repaired to satisfy the declared constraints."""
        return self.search.admit(self.to_points(offset[None]))

    def round_offsets(self, offsets: lem.Floats) -> lem.Floats:
        return np.where(self.stepped, self.to_offsets(self.to_points(offsets)), offsets)

    def compute_bounds(self, radius: float) -> tuple[lem.Floats, lem.Floats]:
        """Return the bounds of the trust region, which spans at least one step of each stepped variable."""
        radii = np.maximum(radius, self.step_sizes)
        return np.maximum(self.low, -radii), np.minimum(self.high, radii)

    def linearize_constraints(self) -> tuple[lem.Floats, lem.Floats]:
        """Return the values (at most 0) and the Jacobian of the declared constraints at the center."""
        space, region, columns = self.search.space, self.search.region, self.columns
        if not region.hard:
            return np.empty(0), np.empty((0, self.dimension))
        steps = np.where(self.high > -self.low, _DIFFERENCE_STEP, -_DIFFERENCE_STEP) * (space.high - space.low)[columns]
        steps = np.where(space.log[columns], _DIFFERENCE_STEP * self.point[columns], steps)
        margins = region.margins(stencil := build_stencil(self.point, steps, columns))
        margins = margins[:, np.isfinite(margins).all(axis=0)]
        jacobian = compute_forward_differences(margins, np.diag(self.to_offsets(stencil[1:])))
        varying = jacobian.any(axis=1)
        return np.minimum(margins[0, varying], 0), jacobian[varying]

    def filter_compatible(self, rows: lem.Rows) -> lem.Rows:
        """Return the rows with the same labels and the same absent variables as the center."""
        points, absent = self.search.history.points[rows], np.isnan(self.point)
        differs = (self.search.space.nominal & ~absent & (points != self.point)) | (np.isnan(points) != absent)
        compatible: lem.Rows = rows[~differs.any(axis=1)]
        return compatible

    def get_recent_rows(self, count: int) -> lem.Rows:
        """Return the compatible rows among the population and the latest `count`, which bounds the time per step."""
        size = len(self.search.history)
        return self.filter_compatible(np.union1d(np.arange(max(0, size - count), size), self.search.population))

    def select_neighbors(self, rows: lem.Rows, *, is_noisy: bool = False) -> lem.Rows:
        """Return the center, then as many of the nearest `rows` with a value as a quadratic model can use.

        The nearest rows that differ in a stepped variable are included at any distance, to determine its slope.
        """
        size, factor = self.dimension, _NOISY_SAMPLE_FACTOR if is_noisy else 1
        count = min(min(8 * size, (size + 1) * (size + 2) // 2 + 2 * size) * factor, 200)
        rows = rows[self.search.history.usable(rows) & (rows != self.center)]
        offsets = self.get_offsets(rows)
        order = np.argsort(np.square(offsets).sum(axis=1), kind="stable")
        rows, differs = rows[order], offsets[order][:, self.stepped] != 0
        is_needed = (differs & (differs.cumsum(axis=0) <= _MIN_VARIED_NEIGHBORS)).any(axis=1)
        return np.append(self.center, rows[is_needed | (np.arange(len(rows)) < count)])

    def _from_unit(self, unit: lem.Floats) -> lem.Floats:
        moves = (unit - self._unit)[:, self.columns]
        moves = apply_log_warp(moves, self._log_rates) if self.is_logarithmic else moves
        offsets: lem.Floats = moves / self._spans / self._scale
        return offsets

    def _compute_log_rates(self) -> lem.Floats:
        """Return the derivative of the logarithm by the unit coordinate, for the variables that have one on offer."""
        space, has_logarithm = self.search.space, self.search.features.log_rates > 0
        rates = np.zeros(len(space))
        np.divide(space.high - space.low + space.step, self.point, out=rates, where=has_logarithm & (self.point > 0))
        return rates[self.columns]
