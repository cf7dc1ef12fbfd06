"""Samples the region: by rejection if it is large, else from its linear part, followed by repair and slice sampling."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lem_framework.arrays import Floats, Points, Rows
from lem_framework.problem.region.polytope import DensePolytope
from lem_framework.problem.region.repair import FeasibleSet

if TYPE_CHECKING:
    from lem_framework.problem.region.sparse import SparsePolytope

_PILOT_SAMPLE_ELEMENTS = 40_000
_MIN_ACCEPTANCE_RATE = 0.005  # Below this feasible fraction of the box, rejection sampling is too slow.
_MAX_BATCH_ELEMENTS = 1_000_000
_MAX_DENSE_POLYTOPE_SIZE = 1_500
_MAX_HIT_AND_RUN_SIZE = 64  # Variables above which a sparse polytope is sampled by `SparsePolytope`.
_MAX_DENSE_FACES = 20  # So few faces cause little fill-in, even if they are dense.
_MIN_CHAIN_COUNT = 16
_SLICE_STEP_RANGE = (30, 120)  # The minimum and maximum number of steps.
_MAX_SHRINK_ITERATIONS = 4


class RegionSampler:
    """Its pilot sample uses a fixed seed, so that a run's samples depend only on that run's generator."""

    def __init__(self, region: FeasibleSet) -> None:
        self._region, self._system, self._space = region, region.system, region.space
        self._slice_columns = np.flatnonzero(
            region.system.is_nonzero.any(axis=0) & (region.low < region.high) & ~region.space.nominal
        )
        candidates = region.draw(max(_PILOT_SAMPLE_ELEMENTS // len(region.space), 100), np.random.default_rng(0))
        self.feasible_fraction = float(region.contains(region.space.snap(candidates)).mean())
        """An estimate of the fraction of the box that is feasible."""

    def sample(self, count: int, rng: np.random.Generator) -> Points:
        points = self._sample_by_rejection(count, rng)
        if missing_count := count - len(points):
            points = np.concatenate([points, self._sample_by_markov_chain(missing_count, rng)])
        return points

    def _sample_by_rejection(self, count: int, rng: np.random.Generator) -> Points:
        region, space = self._region, self._space
        points = np.empty((0, len(space)))
        draw_count = math.ceil(count / self.feasible_fraction) if self.feasible_fraction >= _MIN_ACCEPTANCE_RATE else 0
        batch_size = min(draw_count, max(_MAX_BATCH_ELEMENTS // len(space), count))
        for _ in range(4 * draw_count // batch_size if batch_size else 0):
            drawn = space.snap(region.draw(batch_size, rng))
            points = np.concatenate([points, drawn[region.contains(drawn)]])
            if len(points) >= count:
                break
        return points[:count]

    def _sample_by_markov_chain(self, count: int, rng: np.random.Generator) -> Points:
        if not len(self._slice_columns) or (
            self._polytope and (self._system.is_linear & self._system.is_required).all()
        ):
            return self.sample_by_repair(count, rng)
        points = self.sample_by_repair(max(count, _MIN_CHAIN_COUNT), rng)
        return self._run_slice_sampler(points, rng)[:count] if len(points) else points

    def sample_by_repair(self, count: int, rng: np.random.Generator) -> Points:
        """Sample the polytope of the linear rows, and return the samples that can be repaired into the region."""
        region, space = self._region, self._space
        points = region.draw(count, rng)
        if self._polytope:
            columns, low, span = self._polytope_bounds
            points[:, columns] = low + span * self._polytope.sample(len(points), rng)
            points[:, columns] += space.step[columns] * rng.uniform(-0.5, 0.5, (len(points), len(columns)))
        points = region.repair(space.snap(points), rng)
        inside: Points = points[region.contains(points)]
        return inside

    @cached_property
    def _polytope_bounds(self) -> tuple[Rows, Floats, Floats]:
        """The polytope's columns, with their lower bounds and widths."""
        region, system = self._region, self._system
        columns = np.flatnonzero(system.is_nonzero[self._face_rows].any(axis=0) & (region.low < region.high))
        return columns, region.low[columns], (region.high - region.low)[columns]

    @cached_property
    def _face_rows(self) -> Rows:
        system = self._system
        return np.flatnonzero(system.is_linear & system.is_required & (system.is_nonzero.sum(axis=1) > 1))

    @cached_property
    def _polytope(self) -> DensePolytope | SparsePolytope | None:
        system, (columns, _, span) = self._system, self._polytope_bounds
        is_sparse = len(columns) > _MAX_HIT_AND_RUN_SIZE and (
            system.is_sparse or len(self._face_rows) <= _MAX_DENSE_FACES
        )
        if not (is_sparse or 0 < len(columns) <= _MAX_DENSE_POLYTOPE_SIZE) or self._space.log[columns].any():
            return None
        residuals, error = system.compute_linear_residuals(self._region.low[None])
        normals = system.matrix[np.ix_(self._face_rows, columns)] * span
        lengths = np.hypot.reduce(normals, axis=1)
        upper = (error[0] - residuals[0] - system.strict_margin)[self._face_rows]
        normals, upper = (normals / lengths[:, None])[lengths > 0], (upper / lengths)[lengths > 0]
        if not is_sparse:
            return DensePolytope.from_inequalities(normals, upper)
        from lem_framework.problem.region.sparse import SparsePolytope  # Imports SciPy.

        return SparsePolytope(normals, upper)

    def _run_slice_sampler(self, points: Points, rng: np.random.Generator) -> Points:
        """Move repaired points from the boundary into the interior by slice sampling.

        Directions alternate between a coordinate and the difference of two points, which adapts to a thin region of any
        orientation.
        """
        region, space, indices = self._region, self._space, np.arange(len(points))
        widths = np.ptp(space.to_unit(np.array([region.low, region.high])), axis=0) + 1 / space.levels
        is_slice_column = np.isin(np.arange(len(space)), self._slice_columns)
        for step in range(np.clip((6 + 10 * space.log[self._slice_columns]).sum(), *_SLICE_STEP_RANGE)):
            unit = space.to_unit(points)
            unit = np.where(np.isnan(points), rng.random(unit.shape), unit)
            if step % 2:
                directions, columns = np.zeros_like(unit), rng.choice(self._slice_columns, len(points))
                directions[indices, columns] = 2 * widths[columns]
            else:  # The first steps point at another chain, to leave vertices.
                first, second = unit[rng.permutation(indices)], unit[rng.permutation(indices)] if step > 4 else unit
                directions = 2 * (first - second) * is_slice_column
            end = rng.random(len(points))
            start, rows = end - 1, indices
            for _ in range(_MAX_SHRINK_ITERATIONS):
                lengths = rng.uniform(start[rows], end[rows])
                moved = unit[rows] + lengths[:, None] * directions[rows]
                candidates = space.from_unit(moved)
                candidates = np.where(
                    (directions[rows] == 0) & ~np.isnan(candidates + points[rows]), points[rows], candidates
                )
                accepted = region.contains(candidates) & ((directions[rows] == 0) | (np.abs(moved - 0.5) <= 0.5)).all(
                    axis=1
                )
                points[rows[accepted]] = candidates[accepted]
                start[rows], end[rows] = np.where(lengths < 0, [lengths, end[rows]], [start[rows], lengths])
                if not len(rows := rows[~accepted]):
                    break
        return points
