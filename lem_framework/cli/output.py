"""Output of a result as text, as JSON and as a CSV export."""

import contextlib
import json
import math
import secrets
from pathlib import Path
from typing import Any, TextIO

import attrs

from lem_framework import tables
from lem_framework.cli.settings import Settings
from lem_framework.engine.explanation import JSON_ENCODERS
from lem_framework.engine.margins import ConstraintMargin, get_returned_constraints
from lem_framework.engine.trials import EARLIER
from lem_framework.errors import ProblemError, prefix_errors
from lem_framework.problem.space import Space
from lem_framework.result import Result

_SINGLE_DESIGN_KEYS = ("outputs", "constraints", "active_bounds", "soft_violations")


def check_export(export: Path | None, space: Space | None, *input_paths: object) -> None:
    """Reject, before any evaluation, an `export` path that is unwritable or whose content would be lost."""
    if export is None:
        return
    if any(isinstance(path, Path) and path.resolve() == export.resolve() for path in input_paths):
        raise ProblemError(f"export: {export} is a journal or an input of this run. Name another file")
    with prefix_errors("export"):
        tables.check_export_path(export, space)


def _export_result(result: Result, path: Path) -> None:
    """Write the export. If `path` has become unusable since `check_export`, write it to a new file and raise."""
    try:
        tables.write_csv(result, path)
    except ProblemError as error:
        fallback_path = path.with_stem(f"{path.stem}-{secrets.token_hex(4)}")
        with contextlib.suppress(ProblemError):
            tables.write_csv(result, fallback_path)
            error.add_note(f"The table was written to {fallback_path} instead.")
        raise


def report_result(
    result: Result, settings: Settings, stdout: TextIO, *, skip_explanation: bool = False, source: Path | None = None
) -> None:
    """Export and print `result`. It is printed even if the export fails.

    With `skip_explanation`, no rules are learned. `source` is the table that the result was read from, if any.
    """
    try:
        if settings.export:
            _export_result(result, settings.export)
    finally:
        if settings.json:
            explanation = dict.fromkeys(JSON_ENCODERS) if skip_explanation else result.explanation.to_json()
            print_json(_summarize_result(result) | explanation, stdout)
        else:
            heading, _, best = result.summary.partition("\n")
            origin = f"Seed: {result.seed}." + (f" Journal: {result.journal}" if result.journal else "")
            if source:
                heading, origin = f"Designs with an outcome: {len(result.history):,}.", f"Table: {source}"
            print(heading, origin, best, sep="\n", file=stdout, flush=True)
            if not skip_explanation:
                print(result.explanation, file=stdout)


def print_json(value: object, stdout: TextIO) -> None:
    print(json.dumps(_to_json_value(value), indent=2, allow_nan=False), file=stdout)


def _summarize_result(result: Result) -> dict[str, Any]:
    closest, is_scalar = result.closest, result.problem.objective_count == 1
    has_front = not is_scalar and bool(result.pareto_front)
    return {
        "best": result.best if is_scalar else None,
        "value": result.value if is_scalar else None,
        "standard_error": _replace_nan(result.standard_error) if is_scalar else None,
        **({} if is_scalar else _summarize_front(result)),
        "evaluations": sum(action != EARLIER for action in result.history.actions) - result.rejected,
        "rejected": result.rejected,
        "stop_reason": result.stop_reason,
        "closest": closest
        and {
            "design": closest.design,
            **({"value": closest.value} if is_scalar else {"values": closest.values}),
            "constraints": get_returned_constraints(closest),
            "outputs": dict(closest.outputs),
        },
        **{key: {} if has_front else getattr(result, key) for key in _SINGLE_DESIGN_KEYS},
        "unmet_constraints": result.unmet_constraints,
        "conflicting_constraints": result.conflicting_constraints,
        "seed": result.seed,
        "journal": result.journal,
    }


def _summarize_front(result: Result) -> dict[str, Any]:
    rows, errors = result.recommendation.rows.tolist(), result.recommendation.standard_errors
    errors_by_id = {
        result.history.trial_ids[row]: None if errors is None else list(map(_replace_nan, errors[index]))
        for index, row in enumerate(rows)
    }
    return {
        "objectives": result.problem.specification.objective_texts,
        "pareto_front": [
            {
                "id": item.id,
                "design": item.design,
                "values": item.values,
                "standard_errors": errors_by_id[item.id],
                "outputs": dict(item.outputs),
            }
            for item in result.pareto_front
        ],
    }


def _replace_nan(number: float | None) -> float | None:
    return None if number is None or math.isnan(number) else number


def _to_json_value(value: Any) -> Any:
    """Convert `value` to JSON types. Arrays become lists; dates, paths and non-finite numbers become strings."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, ConstraintMargin):
        value = attrs.asdict(value)
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    is_json_scalar = isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value))
    return value if is_json_scalar else str(value)
