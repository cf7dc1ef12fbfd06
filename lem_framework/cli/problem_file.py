"""Parsing of a TOML problem file into a problem and its settings."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

import attrs

from lem_framework.cli import references, validators
from lem_framework.cli.objective import Formula, read_objective
from lem_framework.cli.settings import Settings, read_settings
from lem_framework.errors import ProblemError, format_suggestion, prefix_errors
from lem_framework.files import read_limited_bytes
from lem_framework.language.domains import Domain, Integer, Nominal, Ordinal, Real
from lem_framework.plugin_manager import load_plugins
from lem_framework.problem.problem import Problem
from lem_framework.problem.region import Soft
from lem_framework.problem.space import Space
from lem_framework.problem.specification import Outputs

MAX_PROBLEM_BYTES = 5 * 10**6
MAX_NESTING = 32

_SECTIONS = ("variables", "outputs", "constraints", "objective", "run", "plugins")
_RANGE_KEYS = {
    "low": validators.validate_number,
    "high": validators.validate_number,
    "log": validators.validate_boolean,
}
_DOMAIN_TYPES: dict[str, tuple[type[Domain], dict[str, validators.Validator], tuple[str, ...]]] = {
    "real": (Real, {**_RANGE_KEYS, "step": validators.validate_number}, ("low", "high")),
    "integer": (Integer, _RANGE_KEYS, ("low", "high")),
    "ordinal": (Ordinal, {"values": validators.validate_list}, ("values",)),
    "nominal": (Nominal, {"values": validators.validate_list}, ("values",)),
}
# tomllib's time and memory are quadratic in the length of a dotted key.
_DEEP_KEY_PATTERN = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{2 * MAX_NESTING}}}"""
)
_FUNCTION_REFERENCE = re.compile(r".+\.py:[\w.]+")
_NESTING_ERROR = f"tables or lists are nested beyond the limit of {MAX_NESTING}"


@attrs.frozen
class ProblemFile:
    path: Path
    problem: Problem
    settings: Settings
    options: dict[str, dict[str, Any]]
    """The options of each plugin, by plugin name."""


def read_problem_file(path: str | os.PathLike[str]) -> ProblemFile:
    """Parse the problem file at `path`. This imports the Python files that it references."""
    path = Path(path)
    content, base_directory = read_limited_bytes(path, MAX_PROBLEM_BYTES), path.parent
    with prefix_errors(path):
        document = _parse_toml(content)
        if unknown_keys := [key for key in document if key not in _SECTIONS]:
            hint = "It belongs under [run]." if unknown_keys[0] in attrs.fields_dict(Settings) else ""
            hint = "It belongs under [objective]." if unknown_keys[0] in ("minimize", "maximize", "noisy") else hint
            raise ProblemError(
                f"unknown key {unknown_keys[0][:100]!r}. {hint or format_suggestion(unknown_keys[0], _SECTIONS)}"
            )
        settings = read_settings(document.get("run", {}), base_directory)
        domains = _parse_domains(document.get("variables", {}))
        constraints = _parse_constraints(document.get("constraints", {}))
        with prefix_errors("variables"):
            space = Space(domains)
        outputs = _parse_outputs(document.get("outputs", {}))
        arguments = read_objective(document.get("objective", {}), space, base_directory)
        if outputs and isinstance(arguments["objective"], Formula):
            raise ProblemError("outputs: a formula has no named outputs. Give a function or a command")
        problem = Problem(domains, constraints=constraints, outputs=outputs, **arguments)
        with prefix_errors("plugins"):
            options = _parse_plugin_options(document.get("plugins", {}), base_directory)
    return ProblemFile(path, problem, settings, options)


def _parse_toml(content: bytes) -> dict[str, Any]:
    try:
        text = content.decode("utf-8-sig")
        if _DEEP_KEY_PATTERN.search(text):
            raise ProblemError(_NESTING_ERROR)
        document = tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise ProblemError(f"line {len(content[: error.start + 1].splitlines())} is not UTF-8 text") from None
    except RecursionError:
        raise ProblemError(_NESTING_ERROR) from None
    except tomllib.TOMLDecodeError as error:
        location = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(location[1]) - 1].strip() if location else ""
        raise ProblemError(f"not valid TOML: {error}" + (f": {line[:200]!r}" if line else "")) from None
    except ValueError as error:
        raise ProblemError(str(error)) from None
    level: list[Any] = [document]
    for _ in range(MAX_NESTING):
        nested = (item.values() if isinstance(item, dict) else item for item in level)
        level = [inner for items in nested for inner in items if isinstance(inner, dict | list)]
    if level:
        raise ProblemError(_NESTING_ERROR)
    return document


def _parse_domains(table: object) -> dict[str, Domain]:
    with prefix_errors("variables"):
        if not (declarations := validators.validate_mapping(table)):
            raise ProblemError('declare at least one, such as: width = { type = "real", low = 0, high = 10 }')
    return {name: _parse_domain(declaration, f"variables.{name}") for name, declaration in declarations.items()}


def _parse_domain(declaration: Any, location: str) -> Domain:
    with prefix_errors(location):
        if not isinstance(declaration, dict) or not isinstance(declaration.get("type"), str):
            raise validators.create_type_error(
                'a table with a type, such as { type = "real", low = 0, high = 10 }', declaration
            )
        if (name := declaration["type"].strip().lower()) not in _DOMAIN_TYPES:
            raise ProblemError(f"unknown type {declaration['type'][:100]!r}. {format_suggestion(name, _DOMAIN_TYPES)}")
    domain_type, keys, required = _DOMAIN_TYPES[name]
    arguments = validators.validate_table(
        declaration,
        {"type": validators.validate_string, **keys, "when": validators.validate_string},
        location,
        required,
    )
    del arguments["type"]
    with prefix_errors(location):
        return domain_type(**arguments)


def _parse_outputs(declaration: object) -> Outputs:
    """Parse a list of names, or a table with the keys of each output, which `Problem` validates."""
    with prefix_errors("outputs"):
        if isinstance(declaration, list):
            return validators.parse_string_list(declaration)
        if not isinstance(declaration, dict):
            raise validators.create_type_error('a table, or a list of names such as ["gain", "power"]', declaration)
    for name, keys in declaration.items():
        with prefix_errors(f"outputs.{name}"):
            if not isinstance(keys, dict):
                raise validators.create_type_error("a table such as {} or { pattern = 'gain = (\\S+)' }", keys)
    return declaration


def _parse_constraints(declaration: object) -> Any:
    """Parse a table of named constraints, or a list of unnamed ones."""
    if isinstance(declaration, list):
        return [_parse_constraint(item, f"constraints, number {number}") for number, item in enumerate(declaration, 1)]
    with prefix_errors("constraints"):
        constraints_by_name = validators.validate_mapping(declaration)
    return {name: _parse_constraint(item, f"constraints.{name}") for name, item in constraints_by_name.items()}


def _parse_constraint(declaration: object, location: str) -> str | Soft:
    if isinstance(declaration, dict):
        soft = validators.validate_table(
            declaration, {"soft": validators.validate_string, "weight": validators.validate_number}, location, ["soft"]
        )
        with prefix_errors(location):
            return Soft(soft.pop("soft"), **soft)
    with prefix_errors(location):
        return str(validators.validate_string(declaration))


def _parse_plugin_options(table: object, base_directory: Path) -> dict[str, dict[str, Any]]:
    if not isinstance(table, dict):
        raise ProblemError("this holds options, such as [plugins.aq]. To choose plugins, put the key under [run]")
    options: dict[str, dict[str, Any]] = _resolve_function_references(table, base_directory)
    load_plugins([], options)
    return options


def _resolve_function_references(value: Any, base_directory: Path) -> Any:
    """Replace each string such as `tools.py:polish` in `value` by the function that it references."""
    if isinstance(value, dict):
        return {key: _resolve_function_references(item, base_directory) for key, item in value.items()}
    if isinstance(value, list):
        return [_resolve_function_references(item, base_directory) for item in value]
    return (
        references.resolve_function(value, base_directory)
        if isinstance(value, str) and _FUNCTION_REFERENCE.fullmatch(value)
        else value
    )
