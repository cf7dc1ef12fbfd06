"""Matching of the rows of a told sheet to the trials of a run."""

import enum
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

import attrs
import numpy as np

from lem_framework.arrays import Floats
from lem_framework.errors import ProblemError
from lem_framework.problem.outcome import Outcome, Status
from lem_framework.problem.problem import Problem
from lem_framework.tables.cells import mark_infeasible
from lem_framework.tables.reading import Table, TableRow
from lem_framework.tables.rounding import match_rounded_cells

_RELATIVE_TOLERANCE = 1e-9  # A spreadsheet saves about ten digits of a result.
_UNRELATED_DISTANCE = 0.1  # Of a variable's range.
_MIN_UNRELATED_ROWS = 3


@attrs.define
class StoredTrial:
    point: Floats
    asked_point: Floats | None = None
    outcome: Outcome | None = None
    is_cancelled: bool = False
    sources: set[str] = attrs.field(factory=set)
    """The sheets that have told it, each as `NUMBER:NAME`. The versions of one sheet share the number."""


class Agreement(enum.Enum):
    """How a row's outcome relates to a stored one."""

    EQUAL = enum.auto()
    ADDS_DATA = enum.auto()
    OTHER_OUTPUTS = enum.auto()
    """Only additional columns conflict, such as a date."""
    OTHER_RESULT = enum.auto()


_COMPATIBLE = (Agreement.EQUAL, Agreement.ADDS_DATA)


class Match(NamedTuple):
    row: TableRow
    trial_id: int | None
    """None for a new trial."""
    point: Floats


class SheetMatcher:
    """Matches rows by id, and the others by design among the trials of earlier versions of the same sheet."""

    def __init__(self, problem: Problem, trials: Mapping[int, StoredTrial], table: Table, sheet_name: str) -> None:
        self._problem, self._trials, self._table, self._sheet_name = problem, trials, table, sheet_name
        self._rows = [row for row in table.rows if row.outcome or row.is_cancelled]
        self._matches = {row.number: self._match_id(row, row.trial_id) for row in self._rows if row.trial_id}
        self._validate_ids()
        self._candidates = self._find_candidates()
        sheet_number, self._own_ids = self._identify_sheet()
        self.source = f"{sheet_number}:{sheet_name}"

    def match_rows(self) -> list[Match]:
        """Return a match for each row that has an outcome or is cancelled. No trial is matched twice."""
        matches = dict(self._matches)
        claimed_ids = {row.trial_id for row in self._table.rows}
        for is_match in (self._is_unchanged, self._is_pending, self._is_completed, self._is_corrected):
            for row in self._rows:
                for trial_id in self._candidates.get(row.number, ()):
                    if row.number not in matches and trial_id not in claimed_ids and is_match(row, trial_id):
                        matches[row.number] = Match(row, trial_id, self._trials[trial_id].point)
                        claimed_ids.add(trial_id)
        return [matches.get(row.number, Match(row, None, row.point)) for row in self._rows]

    def _match_id(self, row: TableRow, trial_id: int) -> Match:
        if (trial := self._trials.get(trial_id)) is None:
            raise self._create_error(
                row, f"there is no trial {trial_id} in this journal", " If the ids are your own, rename the column."
            )
        reference = trial.point if trial.asked_point is None else trial.asked_point
        is_stored, is_asked = match_rounded_cells(self._problem.space, row.written, np.array([trial.point, reference]))
        if is_stored.all() or row.is_cancelled or np.array_equal(row.point, trial.point, equal_nan=True):
            return Match(row, trial_id, trial.point)
        point = np.where(is_asked, reference, row.written)
        if not is_asked.all() and not self._problem.allows(point[None])[0]:
            point = row.point
        return Match(row, trial_id, point)

    def _validate_ids(self) -> None:
        """Reject an id that two rows have, and rows that resemble their trials too little to be of this run."""
        space, rows_by_id, unrelated = self._problem.space, dict[int | None, TableRow](), []
        for row, trial_id, point in self._matches.values():
            if (first := rows_by_id.setdefault(trial_id, row)) is not row:
                raise self._create_error(row, f"row {first.number} has the id {trial_id} too")
            trial = self._trials[trial_id or 0]
            point = row.point if row.is_cancelled else point
            is_changed = ~match_rounded_cells(space, point, trial.point[None])[0]
            is_other_result = trial.outcome and self._compare(row, trial) is Agreement.OTHER_RESULT
            if is_other_result and 2 * is_changed.sum() > space.free.sum():
                raise self._create_error(
                    row,
                    f"trial {trial_id} has another design and another result",
                    " To correct both, tell one change at a time.",
                )
            distances = np.abs(space.to_unit(point) - space.to_unit(trial.point))
            is_distant = is_changed & (space.nominal | (distances > _UNRELATED_DISTANCE))
            unrelated += [row] * int(2 * is_distant.sum() > space.free.sum())
        if len(unrelated) >= _MIN_UNRELATED_ROWS and 2 * len(unrelated) > len(self._matches):
            raise self._create_error(unrelated[0], "most designs are far from those that their ids were asked with")

    def _create_error(self, row: TableRow, cause: str, hint: str = "") -> ProblemError:
        return ProblemError(
            f"{self._table.name}, row {row.number}: {cause}, so nothing is recorded. If the row is a new experiment, "
            f"clear its id. If the sheet is of another campaign, name that journal with --resume.{hint}"
        )

    def _find_candidates(self) -> dict[int, list[int]]:
        """Return the trials with the design of each row that has no id, the nearest first."""
        space, ids = self._problem.space, np.array(list(self._trials))
        points = np.array([trial.point for trial in self._trials.values()])
        candidates = {}
        for row in self._rows if self._trials else ():
            if not row.trial_id:
                is_match = match_rounded_cells(space, row.written, points) | (points == row.point)
                indices = np.flatnonzero(is_match.all(axis=1))
                distances = np.nansum(np.abs(points[indices] - row.point), axis=1)
                candidates[row.number] = ids[indices[distances.argsort(kind="stable")]].tolist()
        return candidates

    def _identify_sheet(self) -> tuple[int, set[int]]:
        """Return the number of this sheet, and the trials that its earlier versions have told.

        An earlier sheet is a version of this one if most of its rows recur. Under the same name, their designs and one
        result suffice. Under another, it takes two results, since one may be a replicate with the same reading.
        """
        ids_by_sheet, same_name_sheets = defaultdict[int, set[int]](set), set[int]()
        for trial_id, trial in self._trials.items():
            for number, _, name in (source.partition(":") for source in trial.sources):
                ids_by_sheet[int(number)].add(trial_id)
                same_name_sheets |= {int(number)} if name == self._sheet_name else set()
        present_ids = {row.trial_id for row in self._table.rows if row.trial_id}
        equal_ids = set(present_ids)
        for row in self._rows:
            for trial_id in self._candidates.get(row.number, ()):
                present_ids.add(trial_id)
                if self._compare(row, self._trials[trial_id]) in _COMPATIBLE:
                    equal_ids.add(trial_id)

        def is_version(ids: set[int], *, has_same_name: bool = False) -> bool:
            if has_same_name:
                return 2 * len(ids & present_ids) > len(ids) and (len(ids) == 1 or bool(ids & equal_ids))
            return 2 * min(len(ids & equal_ids), len(self._rows)) > max(len(ids), 2)

        numbers = [
            number for number, ids in ids_by_sheet.items() if is_version(ids, has_same_name=number in same_name_sheets)
        ]
        own_ids = set[int]().union(*(ids_by_sheet[number] for number in numbers))
        finished_ids = {trial_id for trial_id, trial in self._trials.items() if trial.outcome}
        sheetless_ids = {trial_id for trial_id in finished_ids if not self._trials[trial_id].sources}
        if self._table.is_export or (len(finished_ids) > 1 and finished_ids <= equal_ids):
            own_ids |= finished_ids
        elif len(sheetless_ids & equal_ids) >= min(len(sheetless_ids), 2):  # The table that the run started from.
            own_ids |= sheetless_ids & equal_ids
        return max(numbers, default=max(ids_by_sheet, default=0) + 1), own_ids

    def _compare(self, row: TableRow, trial: StoredTrial) -> Agreement:
        if row.outcome and trial.outcome:
            return compare_outcomes(self._problem, trial.outcome, row.outcome)
        return Agreement.EQUAL if row.is_cancelled and trial.is_cancelled else Agreement.OTHER_RESULT

    def _is_unchanged(self, row: TableRow, trial_id: int) -> bool:
        return trial_id in self._own_ids and self._compare(row, self._trials[trial_id]) in _COMPATIBLE

    def _is_pending(self, _: TableRow, trial_id: int) -> bool:
        return not (self._trials[trial_id].outcome or self._trials[trial_id].is_cancelled)

    def _is_completed(self, row: TableRow, trial_id: int) -> bool:
        """Return whether `row` has what the trial lacks to be ranked, or marks its value as not feasible."""
        if not (stored := self._trials[trial_id].outcome) or not row.outcome or stored.status is not Status.OK:
            return False
        is_incomplete = stored.value is None or len(stored.constraints) < len(row.outcome.constraints)
        is_compatible = self._compare(row, self._trials[trial_id]) in _COMPATIBLE
        return (is_incomplete and is_compatible) or mark_infeasible(stored).detail == row.outcome.detail

    def _is_corrected(self, row: TableRow, trial_id: int) -> bool:
        trial = self._trials[trial_id]
        needs_id = trial.asked_point is not None and self._table.has_ids
        return trial_id in self._own_ids and not needs_id and (bool(trial.sources) or self._table.is_export)


def compare_outcomes(problem: Problem, stored: Outcome, told: Outcome) -> Agreement:
    specification = problem.specification
    result_names: Collection[str] = [*specification.sources, "value", "constraints"] if specification.is_named else []
    conflicts = list_conflicting_outputs(stored, told)
    if stored.is_derived:  # A row without a value may also be completed by a failure.
        is_same = told.status in (Status.OK, stored.status) or (stored.status is Status.OK and stored.value is None)
    else:
        is_same = stored.status is told.status and _is_equal(stored.value, told.value)
        is_same &= not (stored.constraints and told.constraints) or _is_equal(stored.constraints, told.constraints)
    if not is_same or any(name in result_names for name in conflicts):
        return Agreement.OTHER_RESULT
    if conflicts:
        return Agreement.OTHER_OUTPUTS
    adds_data = (
        told.outputs.keys() - stored.outputs.keys()
        or len(told.constraints) > len(stored.constraints)
        or (told.detail.strip() and told.detail.strip() != stored.detail.strip())
        or stored.status is Status.OK is not told.status
    )
    return Agreement.ADDS_DATA if adds_data else Agreement.EQUAL


def list_conflicting_outputs(stored: Outcome, told: Outcome) -> list[str]:
    return [name for name, value in told.outputs.items() if not _is_equal(stored.outputs.get(name, value), value)]


def merge_outcomes(stored: Outcome, told: Outcome) -> Outcome:
    """Return `told`, with the outputs and the graded constraints of `stored` for which it has no cell."""
    is_same_status = stored.status is told.status
    return attrs.evolve(
        told,
        constraints=told.constraints or (stored.constraints if told.value is not None else ()),
        detail=told.detail or stored.detail * is_same_status,
        outputs={**stored.outputs, **told.outputs},
        folder=stored.folder,
    )


def _is_equal(first: object, second: object) -> bool:
    """Compare two outputs. An array equals its list, and NaN equals NaN and None, as which a journal stores it."""
    try:
        left, right = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    except (OverflowError, TypeError, ValueError):
        return str(first) == str(second)
    return left.shape == right.shape and np.allclose(left, right, rtol=_RELATIVE_TOLERANCE, atol=0, equal_nan=True)
