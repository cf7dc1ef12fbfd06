"""Decides whether stored outcomes are still those of the current objective and yes/no check."""

import re
import reprlib
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from lem_framework.arrays import Floats
from lem_framework.engine.history import History
from lem_framework.journal.definition import Definition
from lem_framework.problem.outcome import Outcome, Status
from lem_framework.problem.problem import Problem
from lem_framework.problem.redaction import redact_secrets
from lem_framework.runtime.fingerprint import compute_fingerprint, list_changed_dependencies

Evaluator: TypeAlias = Callable[[Floats], Outcome]
"""Runs the yes/no check and the objective at a point."""

ROLE_NAMES = {"objective": "the objective", "feasible": "the yes/no check"}

_RELATIVE_TOLERANCE = 1e-9
_MAX_NOISE_SAMPLES = 5
_NOISE_WIDTH = 10  # Standard deviations. The stored best is the luckiest reading, and few samples estimate the noise.


class Discrepancy(NamedTuple):
    point: Floats
    stored: Outcome
    current: Outcome

    def __str__(self) -> str:
        return f"a design that gave {_format_outcome(self.stored)} now gives {_format_outcome(self.current)}"


def fingerprint_problem(problem: Problem) -> Definition:
    return {role: compute_fingerprint(getattr(problem, role)) for role in ROLE_NAMES}


def describe_function_changes(old: Definition, new: Definition) -> list[str]:
    """Return a phrase for each function that visibly differs. Values that were told by hand have no objective."""
    changes = []
    for role, name in ROLE_NAMES.items():
        before, after = old[role], new[role]
        if not (before and after):
            changes += (
                [f"{name} was {'removed' if before else 'added'}"] if role == "feasible" and before != after else []
            )
        elif before["name"] != after["name"]:
            changes.append(f"{name} was {redact_secrets(before['name'])}, and is now {after['name']}")
        elif "dependencies" in before and (keys := list_changed_dependencies(before, after)):
            shown = list(dict.fromkeys(re.sub(r"\[\d+\]", "", key) for key in keys))[:3]
            changes.append(f"{name} differs in {', '.join(shown)}")
    return changes


def is_unverifiable(old: Definition, new: Definition) -> bool:
    """Return whether a function may have changed in a way that the fingerprints cannot show."""
    pairs = [(old[role], new[role]) for role in ROLE_NAMES if old[role] and new[role]]
    return any(after["is_opaque"] or "dependencies" not in before for before, after in pairs)


def find_discrepancy(
    history: History, evaluate: Evaluator, output_names: Collection[str], *, min_row_count: int = 1
) -> Discrepancy | None:
    """Evaluate the best row again, or the last if none has a value, and return a difference beyond noise.

    At least `min_row_count` rows are compared, the median row second. A value that is zero within rounding would hide
    a changed scale, and takes a further row.
    """
    rows = np.flatnonzero(history.is_eligible)  # The objective never gets a design outside the bounds or constraints.
    ranked = history.order(rows[history.usable(rows)]).tolist() or rows[-1:].tolist()
    if not ranked:
        return None
    median_row = ranked[len(ranked) // 2]
    candidates = list(dict.fromkeys([ranked[0], median_row, *ranked]))
    for row_count, row in enumerate(candidates[: max(min_row_count, 2)], start=1):
        point, stored = history.points[row].copy(), history.outcomes[row]
        discrepancy, is_conclusive = _compare_outcomes(
            point, stored, history.outcomes[median_row], evaluate, output_names
        )
        if discrepancy or (is_conclusive and row_count >= min_row_count):
            return discrepancy
    return None


def _compare_outcomes(
    point: Floats, stored: Outcome, typical: Outcome, evaluate: Evaluator, output_names: Collection[str]
) -> tuple[Discrepancy | None, bool]:
    """Return the discrepancy at `point`, if any, and whether an agreement is evidence for the other rows."""
    names = [name for name in output_names if isinstance(stored.outputs.get(name), float | np.ndarray)]
    has_value, samples = stored.value is not None, []
    expected, scale = (_to_vector(outcome, names, include_value=has_value) for outcome in (stored, typical))
    scale = np.abs(scale if scale.shape == expected.shape else expected)
    for _ in range(_MAX_NOISE_SAMPLES):
        current = evaluate(point)
        if current.status is stored.status is not Status.OK:
            return None, True
        samples.append(_to_vector(current, names, include_value=has_value))
        if current.status is not stored.status or samples[-1].shape != expected.shape:
            break
        error, noise = np.abs(np.mean(samples, axis=0) - expected), _estimate_noise(samples)
        if (error <= _RELATIVE_TOLERANCE * np.abs(expected) + _NOISE_WIDTH * noise).all():
            return None, stored.value != 0
        if (error <= _RELATIVE_TOLERANCE * np.maximum(np.abs(expected), scale)).all():
            return None, False
        if len(samples) > 1 and not noise.any():
            break
    return Discrepancy(point, stored, current), True


def _estimate_noise(samples: Sequence[Floats]) -> Floats:
    noise: Floats = np.std(np.subtract(samples, samples[0]), axis=0, ddof=min(len(samples) - 1, 1))
    return noise


def _to_vector(outcome: Outcome, output_names: Sequence[str], *, include_value: bool) -> Floats:
    """Return the value, the graded constraints and the outputs, clipped so that their squares are finite."""
    parts = [[outcome.value or 0.0, *outcome.constraints] if include_value else [0.0]]
    outputs = (outcome.outputs.get(name) for name in output_names)
    parts += [np.ravel(output).tolist() for output in outputs if isinstance(output, float | np.ndarray)]
    vector: Floats = np.clip(np.nan_to_num(np.concatenate(parts)), -1e150, 1e150)
    return vector


def _format_outcome(outcome: Outcome) -> str:
    if outcome.status is not Status.OK:
        return f"no value ({outcome.reason})"
    if outcome.is_derived:
        return reprlib.repr(dict(outcome.outputs))
    return f"{outcome.value!r}" + (f" with constraints {list(outcome.constraints[:10])}" if outcome.constraints else "")
