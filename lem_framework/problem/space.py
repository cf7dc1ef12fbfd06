"""The declared variables, and the conversions between designs, points and the unit cube."""

import copy
import graphlib
import math
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any, Self

import numpy as np

from lem_framework.arrays import Design, Floats, Mask, Points
from lem_framework.errors import ProblemError, format_suggestion, prefix_errors
from lem_framework.language import Rule, Variable, parse_constraint
from lem_framework.language.domains import MAX_EXACT_INTEGER, CategoricalDomain, Domain, Integer, Nominal, encode_value
from lem_framework.problem.formats import apply_formats

MAX_VARIABLES = 10_000
_GRID_TOLERANCE = 1e-6  # In steps: the rounding error allowed in a value from a spreadsheet or from float arithmetic.


class Space:
    """The variables in declaration order. Each array has one entry per variable.

    `levels` counts a variable's values, and is infinite for a real without steps. The masks `continuous`,
    `stepped` and `nominal` partition the `free` variables, those that have more than one value.
    `formats` are `(name, format specification)` pairs: a variable takes only values that its formats write exactly.
    """

    def __init__(self, domains: Mapping[str, Domain], formats: Collection[tuple[str, str]] = ()) -> None:
        _validate_domains(domains)
        domains, number_formats = apply_formats(domains, formats)
        self._number_formats = [
            (column, number_format)
            for column, name in enumerate(domains)
            for number_format in number_formats.get(name, ())
        ]
        self._fixed_values: Sequence[tuple[int, float]] = ()
        self.variables = tuple(Variable(name, column, domains[name]) for column, name in enumerate(domains))
        self.by_name = {variable.name: variable for variable in self.variables}
        self.names = tuple(domains)
        self.low = np.array([domain.low for domain in domains.values()], dtype=float)
        self.high = np.array([domain.high for domain in domains.values()], dtype=float)
        self.step = np.array([domain.step or 0 for domain in domains.values()], dtype=float)
        self.log: Mask = np.array([domain.log for domain in domains.values()], dtype=bool)

        self._grid_columns = columns = np.flatnonzero(self.step)
        self._decimal_scales = np.array([_compute_decimal_scale(self.variables[column].domain) for column in columns])
        self.levels = np.where(self.low == self.high, 1.0, math.inf)
        self.levels[columns] = np.floor((self.high - self.low)[columns] / self.step[columns] + _GRID_TOLERANCE) + 1
        self.high[columns] = self._compute_grid_values(self.levels[columns] - 1)

        self.free: Mask = self.levels > 1
        self.continuous: Mask = np.isinf(self.levels)
        self.nominal: Mask = self.free & np.array([isinstance(domain, Nominal) for domain in domains.values()])
        self.stepped: Mask = self.free & ~self.continuous & ~self.nominal

        self._log_columns = np.flatnonzero(self.log)
        self._origin = self._apply_log_scale(self.low)
        span = self._apply_log_scale(self.high + self.step) - self._origin
        self._span = np.where(span > 0, span, 1.0)
        self._midpoint = self.on_grid(self._denormalize(np.full(len(self), 0.5)))
        self._converted_variables = [
            variable
            for variable in self.variables
            if isinstance(variable.domain, Integer | CategoricalDomain) or variable.domain.when
        ]
        self.conditions = self._parse_conditions()
        """The activation condition of each conditional variable, in topological order."""

    def __len__(self) -> int:
        return len(self.variables)

    def fix_columns(self, values: Sequence[tuple[int, float]]) -> Self:
        """Return a copy with the same unit cube, in which every point that it makes has these `values` by column."""
        clone = copy.copy(self)
        clone._fixed_values, clone.free = values, self.free & ~np.isin(np.arange(len(self)), list(dict(values)))
        return clone

    def to_unit(self, points: Points) -> Floats:
        """Map `points` to the unit cube. A level maps to the centre of its cell, an absent value to the midpoint."""
        return (self._apply_log_scale(self.filled(points) + self.step / 2) - self._origin) / self._span

    def from_unit(self, unit: Floats) -> Points:
        """Return the valid points nearest to the coordinates `unit`. 0 and 1 give the bounds exactly."""
        values = self._denormalize(np.clip(unit, 0, 1))
        return self.snap(np.where(unit <= 0, self.low, np.where(unit >= 1, self.high, values)))

    def snap(self, points: Points) -> Points:
        """Return the nearest valid points: within bounds, on the grid, and with NaN for inactive variables."""
        points = self.on_grid(self.filled(points))
        for variable, condition in self.conditions.items():
            points[~condition.holds(points), variable.column] = math.nan
        return points

    def between(self, low: Floats, high: Floats, shares: Floats, columns: int | slice = slice(None)) -> Floats:
        """Interpolate from `low` to `high` by the fractions `shares`, on each variable's scale and grid."""
        step, log = self.step[columns], self.log[columns]
        values: Floats = low + shares * (high + step - low)
        with np.errstate(all="ignore"):
            if log.any():
                values = np.where(log, low * ((high + step) / low) ** shares, values)
            if step.any():
                values = np.where(step > 0, low + np.floor((values - low) / step) * step, values)
        return np.minimum(values, high)

    def sample(self, count: int, rng: np.random.Generator) -> Points:
        """Return a Latin hypercube sample of `count` points within the bounds, ignoring constraints."""
        cells = rng.random((count, len(self))).argsort(axis=0)
        return self.from_unit((cells + rng.random(cells.shape)) / count)

    def decode(self, point: Floats) -> Design:
        """Return the design of `point`: a new dict with the declared labels, ints and floats."""
        design: Design = dict(zip(self.names, point.tolist(), strict=True))
        for variable in self._converted_variables:
            value = design[variable.name]
            if math.isnan(value):
                del design[variable.name]
            elif isinstance(variable.domain, CategoricalDomain):
                design[variable.name] = variable.domain.values[int(value)]
            elif isinstance(variable.domain, Integer):
                design[variable.name] = int(value)
        return design

    def find_variable(self, name: str) -> Variable:
        if (variable := self.by_name.get(name)) is None:
            raise ProblemError(f"unknown variable {name!r}. {format_suggestion(str(name), self.names)}")
        return variable

    def encode(self, design: Mapping[str, Any], *, strict: bool = True) -> Floats:
        """Return the point of `design`. Inactive variables are ignored; an invalid value raises `ProblemError`.

        Unless `strict` is set, a real may be off its steps, and a number outside its bounds, as in a real experiment.
        """
        raw_point = self._encode_raw_point(design)
        point: Floats = self.snap(raw_point[None])[0]
        is_invalid = ~np.isnan(point) & ~(np.abs(point - raw_point) <= _GRID_TOLERANCE * self.step)
        for column in np.flatnonzero(is_invalid).tolist():
            value, domain = raw_point[column], self.variables[column].domain
            if (
                strict
                or math.isnan(value)
                or (isinstance(domain, Integer) and value % 1)
                or (domain.log and value <= 0)
            ):
                raise ProblemError(self.describe_invalid_value(column, design))
            point[column] = value
        return point

    def find_invalid_values(self, points: Points) -> Mask:
        """Return which entries of `points` are outside the bounds or off the steps."""
        is_invalid: Mask = (points < self.low) | (points > self.high)
        if len(columns := self._grid_columns):
            distances = np.abs(self.on_grid(points) - points)[..., columns]
            is_invalid[..., columns] |= distances > _GRID_TOLERANCE * self.step[columns]
        return is_invalid

    def encode_values(self, values: Mapping[str, Any]) -> dict[int, float]:
        """Return the valid values of some variables, by column."""
        raw_point = self._encode_raw_point(values)
        point, columns = self.on_grid(self.filled(raw_point)), np.flatnonzero(~np.isnan(raw_point)).tolist()
        for column in columns:
            if abs(point[column] - raw_point[column]) > _GRID_TOLERANCE * self.step[column]:
                raise ProblemError(self.describe_invalid_value(column, values))
        return {column: float(point[column]) for column in columns}

    def _encode_raw_point(self, design: Mapping[str, Any]) -> Floats:
        if not isinstance(design, Mapping):
            raise ProblemError(f"a design must be a dict of variable: value, not {type(design).__name__}")
        raw_point = np.full(len(self), math.nan)
        for name, value in design.items():
            variable = self.find_variable(name)
            try:
                raw_point[variable.column] = encode_value(variable.domain, value)
            except ProblemError as error:
                raise ProblemError(f"variable {name!r}: {error}") from None
        return raw_point

    def describe_invalid_value(self, column: int, design: Mapping[str, Any]) -> str:
        name, domain = self.names[column], self.variables[column].domain
        if name not in design:
            return f"variable {name!r} has no value"
        if domain.low <= design[name] <= domain.high:
            if column in dict(self._number_formats):
                return f"variable {name!r}: {design[name]} has more digits than its format in the command writes"
            return f"variable {name!r}: {design[name]} is not {domain.low} plus a multiple of the step {domain.step}"
        return f"variable {name!r}: {design[name]} is outside {domain.low}..{domain.high}"

    def filled(self, points: Points) -> Points:
        """Return `points` with each absent value replaced by the midpoint of its variable's range."""
        is_absent = np.isnan(points)
        return np.where(is_absent, self._midpoint, points) if is_absent.any() else points

    def _apply_log_scale(self, values: Floats) -> Floats:
        if len(self._log_columns):
            values = values.copy()
            values[..., self._log_columns] = np.log(np.maximum(values, self.low)[..., self._log_columns])
        return values

    def _denormalize(self, unit: Floats) -> Floats:
        values: Floats = self._origin + unit * self._span
        if len(self._log_columns):
            values[..., self._log_columns] = np.exp(values[..., self._log_columns])
        values -= self.step / 2
        return values

    def on_grid(self, points: Points) -> Points:
        """Clip `points` to the bounds and round them to the grid and formats, including inactive variables."""
        points = np.asarray(np.minimum(np.maximum(points, self.low), self.high))
        if len(columns := self._grid_columns):
            level_indices = np.rint((points[..., columns] - self.low[columns]) / self.step[columns])
            points[..., columns] = self._compute_grid_values(level_indices)
        for column, number_format in self._number_formats:
            points[..., column] = np.char.mod(number_format, points[..., column]).astype(float)
        for column, value in self._fixed_values:
            points[..., column] = value
        points += 0.0  # Convert -0.0 to 0.0, so that equal points have equal bytes.
        return points

    def _compute_grid_values(self, level_indices: Floats) -> Floats:
        low, step, scale = self.low[self._grid_columns], self.step[self._grid_columns], self._decimal_scales
        # Scaled integer arithmetic gives 0.9 where 0.7 + 2 * 0.1 gives 0.8999999999999999.
        exact_values = (np.rint(low * scale) + level_indices * np.rint(step * scale)) / scale
        values: Floats = np.where(scale > 1, exact_values, low + level_indices * step)
        return values.clip(max=self.high[self._grid_columns])

    def _parse_conditions(self) -> dict[Variable, Rule]:
        conditions = {}
        for variable in self.variables:
            if variable.domain.when is not None:
                with prefix_errors(f"variable {variable.name!r}, when"):
                    conditions[variable] = parse_constraint(variable.domain.when, self.by_name)
        dependencies = {variable: condition.variables for variable, condition in conditions.items()}
        try:
            order = list(graphlib.TopologicalSorter(dependencies).static_order())
        except graphlib.CycleError as error:
            raise ProblemError(f"cyclic `when` dependency: {' -> '.join(map(str, error.args[1]))}") from None
        return {variable: conditions[variable] for variable in order if variable in conditions}


def _validate_domains(domains: Mapping[str, Domain]) -> None:
    if not isinstance(domains, Mapping) or not domains:
        raise ProblemError("the space must be a dict of name: variable, with at least one variable")
    if len(domains) > MAX_VARIABLES:
        raise ProblemError(f"the space has {len(domains):,} variables; the limit is {MAX_VARIABLES:,}")
    for name, domain in domains.items():
        if not isinstance(name, str) or not name:
            raise ProblemError(f"a variable's name must be non-empty text, not {name!r}")
        if not isinstance(domain, Domain):
            raise ProblemError(f"variable {name!r} must be a Real, Integer, Ordinal or Nominal, not {domain!r}")


def _compute_decimal_scale(domain: Domain) -> float:
    """Return the power of ten that scales every value to an integer, or 1 if floats cannot represent those."""
    exponents = [Decimal(repr(number)).normalize().as_tuple().exponent for number in (domain.low, domain.step)]
    decimal_count, magnitude = -min(map(int, exponents)), max(abs(domain.low), abs(domain.high))
    is_exact = 0 < decimal_count <= 22 and magnitude * 10.0**decimal_count < MAX_EXACT_INTEGER
    return 10.0**decimal_count if is_exact else 1.0
