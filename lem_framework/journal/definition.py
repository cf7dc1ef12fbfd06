"""JSON serialization of a problem without its functions, and the differences between two such definitions."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

import attrs

from lem_framework.journal.labels import deserialize_label, serialize_labels
from lem_framework.language.domains import CategoricalDomain, Domain, Integer, Nominal, Ordinal, Real
from lem_framework.problem.problem import Problem
from lem_framework.problem.region.declarations import Soft, iterate_named_constraints

Definition: TypeAlias = dict[str, Any]

_DOMAIN_TYPES: dict[str, type[Domain]] = {"real": Real, "integer": Integer, "ordinal": Ordinal, "nominal": Nominal}
_UNQUOTED_WHITESPACE = re.compile(r"""('[^']*'|"[^"]*"|`[^`]*`)|\s+""")


def serialize_problem(problem: Problem) -> Definition:
    specification = problem.specification
    graded_names = specification.hard.keys() | specification.soft.keys()
    constraints: dict[bool, list[Definition]] = {False: [], True: []}
    for name, item in iterate_named_constraints(problem.constraints):
        entry = {"text": item} if isinstance(item, str) else attrs.asdict(item)
        constraints[name in graded_names].append({"name": None if name == entry["text"] else name, **entry})
    return {
        "variables": {variable.name: _serialize_domain(variable.domain) for variable in problem.space.variables},
        "retired": problem.region.retired_levels,
        "constraints": constraints[False],
        "maximize": problem.maximize,
        "tolerance": float(problem.tolerance),
        "constraint_count": problem.constraint_count,
        "outputs": list(specification.sources),
        "objectives": specification.objective_texts,
        "signs": specification.signs,
        "noisy": problem.noisy,
        "graded": constraints[True],
    }


def deserialize_problem(definition: Definition, **overrides: Any) -> Problem:
    """`overrides` are arguments of `Problem`, for what `definition` lacks, such as the functions."""
    constraints = {
        entry["name"] or entry["text"]: Soft(entry["text"], entry["weight"]) if "weight" in entry else entry["text"]
        for entry in [*definition["constraints"], *definition.get("graded", ())]
    }
    objectives = list(zip(definition.get("objectives", ()), definition.get("signs", ()), strict=False))
    arguments: dict[str, Any] = {
        "space": {name: _deserialize_domain(**entry) for name, entry in definition["variables"].items()},
        "constraints": constraints,
        "outputs": definition.get("outputs", ()),
        "minimize": [text for text, sign in objectives if sign > 0] or None,
        "maximize": [text for text, sign in objectives if sign < 0] or definition["maximize"],
        "noisy": definition.get("noisy"),
        "tolerance": definition["tolerance"],
    }
    problem = Problem(**arguments | overrides)
    if retired := definition.get("retired"):
        problem.region = problem.region.retire_levels(retired)
    return problem


def describe_changes(old: Definition, new: Definition) -> Iterator[str]:
    """Yield a phrase for each change that would alter the meaning of the stored evaluations.

    Bounds, steps, labels and what is computed from named outputs may change freely.
    """
    yield from _describe_variable_changes(old["variables"], new["variables"])
    old_constraints, new_constraints = _normalize_constraints(old), _normalize_constraints(new)
    yield from (f"the constraint {text} is gone" for key, text in old_constraints.items() if key not in new_constraints)
    yield from (f"the constraint {text} is new" for key, text in new_constraints.items() if key not in old_constraints)
    is_named = any(side.get("outputs") or side.get("objectives") for side in (old, new))
    for key in () if is_named else ("maximize", "tolerance"):
        if old[key] != new[key]:
            yield f"{key} was {json.dumps(old[key])}, and is now {json.dumps(new[key])}"


def has_other_domains(old: Definition, new: Definition) -> bool:
    """Return whether a bound, a step or a label differs. The labels 1, 1.0 and true differ only as text."""
    old_text, new_text = (json.dumps([side["variables"], side.get("retired", {})]) for side in (old, new))
    return old_text != new_text


def has_other_objective(old: Definition, new: Definition) -> bool:
    """Return whether the optimized expression or its direction differs."""
    return _normalize_objectives(old) != _normalize_objectives(new)


def _normalize_objectives(definition: Definition) -> list[tuple[str, int]]:
    texts = [_UNQUOTED_WHITESPACE.sub(r"\1", text) for text in definition.get("objectives") or ["value"]]
    return list(zip(texts, definition.get("signs") or [-1 if definition["maximize"] else 1], strict=True))


def _serialize_domain(domain: Domain) -> dict[str, Any]:
    entry = {"type": next(name for name, domain_type in _DOMAIN_TYPES.items() if isinstance(domain, domain_type))}
    if isinstance(domain, CategoricalDomain):
        return {**entry, "values": serialize_labels(domain.values), "when": domain.when}
    return {**entry, **attrs.asdict(domain), "log": bool(domain.log)}


def _deserialize_domain(type: str, **fields: Any) -> Domain:
    if "values" in fields:
        fields["values"] = [deserialize_label(entry) for entry in fields["values"]]
    return _DOMAIN_TYPES[type](**fields)


def _describe_variable_changes(old: Definition, new: Definition) -> Iterator[str]:
    yield from (f"the variable {name!r} is gone" for name in old if name not in new)
    for name, entry in new.items():
        if name not in old:
            yield f"the variable {name!r} is new"
            continue
        for key in ("type", "when"):
            old_text, new_text = (json.dumps(side.get(key), ensure_ascii=False) for side in (old[name], entry))
            if old_text != new_text:
                yield f"the variable {name!r} had {key} = {old_text}, and now has {new_text}"
    if old.keys() == new.keys() and list(old) != list(new):
        yield f"the variables were in the order {', '.join(old)}"


def _normalize_constraints(definition: Definition) -> dict[tuple[str, float | None], str]:
    """Return each constraint's description, by a key that ignores its name and whitespace."""
    return {
        (_UNQUOTED_WHITESPACE.sub(r"\1", entry["text"]), entry.get("weight")): (
            f'"{entry["text"]}"' + (f" with weight {entry['weight']}" if "weight" in entry else "")
        )
        for entry in definition["constraints"]
    }
