"""The rows that a run starts from: a list, a table or a journal."""

import os
import reprlib
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import attrs

from lem_framework import journal
from lem_framework.arrays import Floats
from lem_framework.errors import ProblemError, prefix_errors
from lem_framework.notices import print_notice
from lem_framework.problem.derivation import read_return_value
from lem_framework.problem.outcome import Outcome, Status
from lem_framework.problem.problem import Problem

Initial: TypeAlias = str | os.PathLike[str] | Iterable[Mapping[str, Any] | tuple[Mapping[str, Any], object]] | None
"""Designs to evaluate first, and known `(design, value)` pairs; or the path of a table or a journal."""

InitialRows: TypeAlias = list[tuple[Floats, Outcome | None]]

_MAX_WARNINGS = 10


def read_initial_rows(initial: Initial, problem: Problem) -> InitialRows:
    """Return the points, with their outcomes where known. An entry that `problem` does not allow gets a warning.

    If it has an outcome and `problem` can represent it, it is kept to inform the models.
    """
    rows: InitialRows = []
    messages = []
    is_table = (
        not journal.is_journal(initial) if isinstance(initial, str | os.PathLike) else hasattr(initial, "columns")
    )
    for number, entry in enumerate(_read_entries(initial, problem), 1):
        has_value = isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[0], Mapping)
        design = entry[0] if has_value else entry
        if not isinstance(design, Mapping):
            raise ProblemError(
                f"initial design {number} must be a dict, or a (dict, value) pair, not {reprlib.repr(entry)}"
            )
        with prefix_errors(f"the value of initial design {number} cannot be read"):
            outcome = read_return_value(problem, entry[1]) if has_value else None
        try:
            point = problem.space.encode(design, strict=outcome is None)
        except ProblemError as error:
            messages.append(f"initial design {number} is set aside: {error}")
            continue
        violation = "" if is_table else problem.region.describe_violation(point)  # A table has its own warnings.
        if violation:
            effect = "is learned from, but is never the best" if outcome else "is set aside"
            messages.append(f"initial design {number} {effect}: {violation}")
        if outcome or not violation:
            rows.append((point, outcome))
    if len(messages) > _MAX_WARNINGS:
        messages[_MAX_WARNINGS:] = [
            f"{len(messages) - _MAX_WARNINGS:,} more initial designs are set aside or never the best"
        ]
    for message in messages:
        warnings.warn(message, stacklevel=4)
    is_recomputable = problem.is_closed_form and not problem.specification.is_named
    if is_recomputable and is_table and isinstance(initial, str | os.PathLike):
        from lem_framework import tables

        return recompute_rows(rows, problem, include_values=tables.is_export(initial))
    return rows


def recompute_rows(rows: InitialRows, problem: Problem, *, include_values: bool) -> InitialRows:
    """Apply a closed-form objective to rows with an outcome. Measured values stay, unless `include_values` is set."""
    assert problem.objective
    recomputed: InitialRows = []
    for point, stored in rows:
        outcome = stored
        if stored and stored.status is not Status.REJECTED and (include_values or stored.constraints):
            current = Outcome.read(problem.objective(problem.space.decode(point)))
            if not include_values:
                outcome = attrs.evolve(stored, constraints=current.constraints)
            elif (current.value, current.constraints) != (stored.value, stored.constraints):
                outcome = attrs.evolve(current, outputs=stored.outputs)
        recomputed.append((point, outcome))
    if count := sum(new != old for (_, new), (_, old) in zip(recomputed, rows, strict=True)):
        print_notice(f"{count:,} initial rows differ from the current formulas, and were recomputed")
    return recomputed


def _read_entries(initial: Any, problem: Problem) -> Iterable[Any]:
    if initial is None:
        return ()
    is_path = isinstance(initial, str | os.PathLike)
    if is_path and journal.is_journal(initial):
        return journal.read_initial(initial, problem)
    if is_path or hasattr(initial, "columns"):
        from lem_framework import tables

        return tables.read_initial(initial, problem)
    if not isinstance(initial, Iterable):
        raise ProblemError(f"initial must be a list of designs, or the path of a table or journal, not {initial!r}")
    return [initial] if isinstance(initial, Mapping) else initial
