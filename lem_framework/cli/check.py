"""`--check`: a single evaluation with full diagnostics."""

import textwrap
from pathlib import Path
from typing import Any, TextIO

from lem_framework.api.optimizer import Optimizer, SearchEnded
from lem_framework.cli.job import Job
from lem_framework.cli.output import print_json
from lem_framework.engine.history import History
from lem_framework.engine.margins import compute_margins, find_active_bounds, get_returned_constraints
from lem_framework.errors import ProblemError, truncate_items
from lem_framework.evaluation import Command, evaluate_design
from lem_framework.problem.derivation import OutcomeDeriver
from lem_framework.problem.outcome import Status
from lem_framework.problem.redaction import find_argument_secrets, redact_outcome, redact_secrets
from lem_framework.result.summary import format_margins, format_outputs

_TAIL_LENGTH = 2000
_READ_BYTES = 20_000  # Secrets are masked before truncation to `_TAIL_LENGTH`, which could split one.


def check_objective(job: Job, stdout: TextIO) -> bool:
    """Evaluate the first design of a run, print a report, and return whether the evaluation succeeded."""
    problem, settings = job.problem, job.settings
    job.require_objective()
    arguments = job.build_search_arguments()
    arguments.update(seed=settings.seed or 0, budget=None, target=None)
    try:
        design = Optimizer(problem, **arguments).ask()
    except SearchEnded as end:
        raise ProblemError(f"{job.file.path}: there is no design to evaluate: {end.reason}") from None
    outcome, seconds = evaluate_design(problem, design, timeout=settings.timeout, catch=job.resolve_caught_exceptions())
    secrets = find_argument_secrets(problem.objective.arguments if isinstance(problem.objective, Command) else ())
    point = problem.space.encode(design)
    outcome = redact_outcome(OutcomeDeriver(problem).derive_outcome(point, outcome, is_new=True), secrets)
    history = History.of(problem, [(point, outcome, "check")])
    margins = {} if history.best is None else compute_margins(problem, history, history.best)
    returned = get_returned_constraints(outcome) if outcome.status is Status.OK else []
    report: dict[str, Any] = {
        "design": design,
        "status": outcome.status,
        **({"values": list(outcome.objectives)} if outcome.objectives else {"value": outcome.value}),
        "constraints": returned,
        "outputs": dict(outcome.outputs),
        "margins": margins,
        "active_bounds": find_active_bounds(problem.space, point),
        "reason": outcome.reason,
        "detail": outcome.detail,
        "seconds": round(seconds, 3),
        "folder": outcome.folder,
    }
    if outcome.folder and Path(outcome.folder).is_dir():
        paths = filter(Path.is_file, sorted(Path(outcome.folder).iterdir()))
        report["files"] = {redact_secrets(path.name, secrets): _read_tail(path, secrets) for path in paths}
    if settings.json:
        print_json(report, stdout)
    else:
        report["constraints"] = {
            f"constraint_{number}": f"{value!r} ({'holds' if value <= problem.tolerance else 'broken'})"
            for number, value in enumerate(returned, 1)
        }
        report["outputs"] = format_outputs(outcome.outputs)
        lines = truncate_items([f"{name}: {text}" for name, text in format_margins(margins).items()])
        report["margins"] = "".join(f"{line}\n" for line in lines)
        report["design"] = {name: repr(value) for name, value in design.items()}
        print(_format_outline(report), file=stdout)
    return outcome.status is Status.OK


def _read_tail(path: Path, secrets: set[str]) -> str:
    """Return the end of a text file with its secrets masked, or the size of a binary or empty file."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(0, size - _READ_BYTES))
        tail = file.read(_READ_BYTES)
    if b"\0" in tail[-_TAIL_LENGTH:] or not tail:
        return f"({size:,} bytes)"
    text = redact_secrets(tail.decode(errors="replace"), secrets).rstrip()
    return ("…" if len(text) > _TAIL_LENGTH else "") + text[-_TAIL_LENGTH:]


def _format_outline(report: dict[str, Any]) -> str:
    lines = []
    for name, field in report.items():
        text = _format_outline(field) if isinstance(field, dict) else "" if field is None else str(field)
        if text:
            is_block = isinstance(field, dict) or "\n" in text
            lines.append(f"{name}:\n{textwrap.indent(text.rstrip(), '  ')}" if is_block else f"{name}: {text}")
    return "\n".join(lines)
