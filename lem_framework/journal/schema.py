"""Format 2: the tables, and the conversion of records to rows and back. Every later release must read it."""

import itertools
import json
import re
import sqlite3
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from lem_framework.arrays import Floats
from lem_framework.engine.requests import Request
from lem_framework.journal.records import RunLog, Start, Step, StepKind
from lem_framework.problem.outcome import Outcome, Status

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"LEM ")
_DEFAULT_NOW = "DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))"
_FORMAT_2_COLUMNS = {
    "trial": "INTEGER", "derived": "INTEGER", "penalty": "REAL", "objectives": "TEXT", "standard_error": "REAL",
    "fidelity": "REAL", "cost": "REAL", "request": "TEXT", "source": "TEXT", "vectors": "BLOB",
}  # fmt: skip
MIGRATIONS = (
    (
        f"PRAGMA application_id = {APPLICATION_ID}",
        "CREATE TABLE run (problem TEXT NOT NULL, seed TEXT NOT NULL)",
        f"""CREATE TABLE starts (
            number INTEGER PRIMARY KEY, time TEXT {_DEFAULT_NOW}, settings TEXT NOT NULL, stop_reason TEXT)""",
        # `value` has no type, since a column of REAL drops the sign of a zero.
        f"""CREATE TABLE steps (
            number INTEGER PRIMARY KEY, start INTEGER NOT NULL REFERENCES starts, time TEXT {_DEFAULT_NOW},
            kind TEXT NOT NULL, action TEXT NOT NULL, status TEXT, value, constraints TEXT, reason TEXT, detail TEXT,
            outputs TEXT, folder TEXT, seconds REAL, design TEXT, point BLOB NOT NULL, checksum INTEGER NOT NULL,
            void TEXT)""",
    ),
    (
        *(f"ALTER TABLE steps ADD COLUMN {name} {sql_type}" for name, sql_type in _FORMAT_2_COLUMNS.items()),
        "DROP VIEW IF EXISTS evaluations",
        """CREATE VIEW evaluations AS
            SELECT number, time, design, status, value, constraints, outputs, reason, detail, folder, seconds, action,
                trial, objectives, standard_error, fidelity, cost
            FROM steps WHERE kind = 'told' AND status != 'rejected' AND void IS NULL""",
    ),
)
"""Item n has the statements that turn format n into format n + 1. An empty file has format 0."""

ALL_STEPS, NO_STEPS = "true", "false"
OUTCOME_STEPS = "kind = 'told' OR status IS NOT NULL"  # Corruption of either column does not hide a row.

_UNCHECKED_COLUMNS = "checksum, seconds, void"
_FORMAT_1_COLUMNS = "number, start, kind, action, status, value, constraints, reason, detail, outputs, folder, point"
_WRITTEN_COLUMNS = f"design, {_UNCHECKED_COLUMNS}, {_FORMAT_1_COLUMNS}, {', '.join(_FORMAT_2_COLUMNS)}"
_PARAMETERS = ", ".join(f"?{index}" for index in range(1, _WRITTEN_COLUMNS.count(",") + 2))
UPSERT_STEP = (
    f"INSERT INTO steps ({_WRITTEN_COLUMNS}) VALUES ({_PARAMETERS}) "
    f"ON CONFLICT (number) DO UPDATE SET ({_WRITTEN_COLUMNS}) = ({_PARAMETERS})"
)
UPSERT_START = (
    "INSERT INTO starts (number, settings, stop_reason) VALUES (?1, ?2, ?3) "
    "ON CONFLICT (number) DO UPDATE SET settings = ?2, stop_reason = ?3"
)

_CHECKSUM_FORMAT = "\t".join(["%s"] * 11)
_KIND_BY_NAME = {str(kind): kind for kind in StepKind}
_MAX_JSON_DEPTH = 32
_MAX_JSON_VECTOR = 16
_SLICE_KEY = "$vectors"
_STRING_OR_NONFINITE = re.compile(r'"(?:[^"\\]++|\\.)*+"|NaN|Infinity')
_NONFINITE_AS_JSON = {"NaN": "null", "Infinity": "9e999"}


def encode_step(number: int, step: Step, encode_design: Callable[[Floats], str]) -> tuple[Any, ...]:
    """Return the parameters of `UPSERT_STEP`."""
    outcome_cells: tuple[Any, ...] = (None,) * 7
    added_cells: dict[str, Any] = {"trial": step.trial_id or None, "source": _escape_surrogates(step.source) or None}
    if step.request != Request():
        added_cells["request"] = _encode_json(step.request._asdict())
    if outcome := step.outcome:
        outputs, vectors = _extract_vectors(outcome.outputs)
        outcome_cells = (
            str(outcome.status),
            None if outcome.value is None else float(outcome.value),
            _encode_json(outcome.constraints) if outcome.constraints else None,
            _escape_surrogates(outcome.reason),
            _escape_surrogates(outcome.detail),
            _encode_json(outputs) if outputs else None,
            _escape_surrogates(outcome.folder),
        )
        added_cells |= {
            "derived": int(outcome.is_derived),
            "penalty": float(outcome.penalty) or None,
            "vectors": vectors,
            "objectives": _encode_json(outcome.objectives) if outcome.objectives else None,
            "standard_error": outcome.standard_error,
        }
    cells = (number, step.start_number, str(step.kind), step.action, *outcome_cells, step.point.astype("<f8").tobytes())
    cells += tuple(map(added_cells.get, _FORMAT_2_COLUMNS))
    design = encode_design(step.point) if outcome else None
    return design, _compute_checksum(cells), step.seconds, step.void or None, *cells


def encode_start(number: int, start: Start) -> tuple[Any, ...]:
    """Return the parameters of `UPSERT_START`."""
    settings = attrs.asdict(start, recurse=False)
    stop_reason = settings.pop("stop_reason")
    return number, _encode_json(settings), stop_reason


def load_log(connection: sqlite3.Connection, step_filter: str) -> RunLog:
    """Read the steps that match `step_filter`. Corrupt rows raise ValueError, TypeError or LookupError."""
    # One short transaction, since it blocks a run that writes.
    connection.execute("BEGIN")
    ((definition, seed),) = connection.execute("SELECT problem, seed FROM run").fetchall()
    start_rows = connection.execute("SELECT settings, stop_reason FROM starts ORDER BY number").fetchall()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    columns = ", ".join([_UNCHECKED_COLUMNS, _FORMAT_1_COLUMNS, *(_FORMAT_2_COLUMNS if version > 1 else ())])
    step_filter = ALL_STEPS if version == 1 and step_filter != NO_STEPS else step_filter  # Trial ids need the asks.
    step_rows = connection.execute(f"SELECT {columns} FROM steps WHERE {step_filter} ORDER BY number").fetchall()
    step_count, last = connection.execute("SELECT count(*), (SELECT max(number) FROM steps) FROM steps").fetchone()
    connection.execute("COMMIT")

    starts = [Start(**json.loads(settings), stop_reason=reason) for settings, reason in start_rows]
    if not starts:
        raise ValueError("the table of starts is empty")
    if step_count != (last or 0):
        raise ValueError("a step is missing")
    steps = [_decode_step(row, len(starts)) for row in step_rows]
    return RunLog(
        json.loads(definition), int(seed), starts, steps if version > 1 else _assign_trial_ids(steps), version
    )


def _decode_step(row: tuple[Any, ...], start_count: int) -> Step:
    (checksum, seconds, void), cells = row[:3], row[3:]
    number, start, kind, action, status, value, constraints, reason, detail, outputs, directory, point = cells[:12]
    added = dict(zip(_FORMAT_2_COLUMNS, cells[12:], strict=False))
    if (
        _compute_checksum(cells) != checksum
        or void not in (None, "outage", "retried", "replaced")
        or start > start_count
    ):
        raise ValueError(f"step {number} is altered")
    outcome = None
    if status is not None:
        outcome = Outcome(
            Status(status),
            value,
            tuple(json.loads(constraints)) if constraints else (),
            reason,
            detail,
            _restore_vectors(json.loads(outputs), added.get("vectors")) if outputs else {},
            directory,
            is_derived=bool(added.get("derived")),
            penalty=added.get("penalty") or 0.0,
            objectives=tuple(json.loads(added["objectives"])) if added.get("objectives") else (),
        )
    fields = json.loads(added["request"]) if added.get("request") else {"fixed": ()}
    request = Request(**fields | {"fixed": tuple(map(tuple, fields["fixed"]))})
    point, trial_id, source = np.frombuffer(point, "<f8"), added.get("trial") or 0, added.get("source") or ""
    return Step(_KIND_BY_NAME[kind], point, action, outcome, seconds, void or "", start, trial_id, request, source)


def _assign_trial_ids(steps: list[Step]) -> list[Step]:
    """Migrate format 1, which numbered only the asks, implicitly. Those keep their numbers, and the others follow."""
    asked_ids = itertools.count(1)
    other_ids = itertools.count(1 + sum(step.kind is StepKind.ASKED and not step.void for step in steps))
    pending: dict[bytes, int] = {}
    migrated = []
    for step in steps:
        key, trial_id = step.point.tobytes(), 0
        if step.kind is StepKind.ASKED and not step.void:
            pending[key] = trial_id = next(asked_ids)
        elif step.kind is StepKind.TOLD and not step.void:
            trial_id = pending.pop(key, 0) or next(other_ids)
        migrated.append(step._replace(trial_id=trial_id or pending.get(key, 0)))
    return migrated


def _compute_checksum(cells: tuple[Any, ...]) -> int:
    """SQLite detects a corrupt page, but not a corrupt number."""
    checksum = zlib.crc32(cells[11], zlib.crc32((_CHECKSUM_FORMAT % cells[:11]).encode()))
    return zlib.crc32(cells[-1] or b"", zlib.crc32(repr(cells[12:-1]).encode(), checksum)) if cells[12:] else checksum


def _extract_vectors(outputs: Mapping[str, Any]) -> tuple[dict[str, Any], bytes | None]:
    """Replace each long vector by its slice of the returned bytes, which are a third of its size as text."""
    remaining, vectors, offset = dict(outputs), [], 0
    for name, value in outputs.items():
        if isinstance(value, np.ndarray) and value.dtype == float and value.ndim == 1 and len(value) > _MAX_JSON_VECTOR:
            remaining[name] = {_SLICE_KEY: [offset, offset := offset + len(value)]}
            vectors.append(value.astype("<f8").tobytes())
    return remaining, b"".join(vectors) or None


def _restore_vectors(outputs: dict[str, Any], vectors: bytes | None) -> dict[str, Any]:
    for name, value in outputs.items() if vectors else ():
        if isinstance(value, dict) and _SLICE_KEY in value:
            outputs[name] = np.frombuffer(vectors or b"", "<f8")[slice(*value[_SLICE_KEY])]
    return outputs


def _escape_surrogates(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _encode_json(value: object) -> str:
    """Return standard JSON, which SQLite's functions require: NaN is null, and infinity a number that overflows."""
    text = json.dumps(_to_json_types(value))
    if "NaN" not in text and "Infinity" not in text:
        return text
    return _STRING_OR_NONFINITE.sub(lambda match: _NONFINITE_AS_JSON.get(match[0], match[0]), text)


def _to_json_types(value: Any, depth: int = 0) -> Any:
    """Convert any output of an objective. A type that JSON lacks becomes its repr."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str | int | float | None):
        return value
    if depth == _MAX_JSON_DEPTH:
        return "…"
    if isinstance(value, Mapping):
        return {str(key): _to_json_types(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_types(item, depth + 1) for item in value]
    return repr(value)
