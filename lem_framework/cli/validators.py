"""Validators for flags and keys. Each returns the converted value, or raises an error that names the expected type."""

import math
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from lem_framework.errors import ProblemError, format_suggestion, prefix_errors

Validator: TypeAlias = Callable[[Any], Any]

_MAX_INTEGER = 2**63 - 1
_SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def validate_table(
    raw_table: object, validators: Mapping[str, Validator], location: str, required: Iterable[str] = ()
) -> dict[str, Any]:
    """Return the TOML table `raw_table` with each value validated. Reject unknown keys and missing `required` keys."""
    values = {}
    with prefix_errors(location):
        items = {key.replace("-", "_"): value for key, value in validate_mapping(raw_table).items()}
        if len(items) < len(validate_mapping(raw_table)):
            raise ProblemError("duplicate key, spelled once with - and once with _")
        if unknown_keys := [key for key in items if key not in validators]:
            raise ProblemError(
                f"unknown key {reprlib.repr(unknown_keys[0])}. {format_suggestion(unknown_keys[0], validators)}"
            )
        if missing_keys := [key for key in required if key not in items]:
            raise ProblemError(f"the key {missing_keys[0]!r} is missing")
    for key, value in items.items():
        with prefix_errors(f"{location}.{key}"):
            values[key] = validators[key](value)
    return values


def create_type_error(expected: str, value: object) -> ProblemError:
    return ProblemError(f"must be {expected}, not {reprlib.repr(value)}")


def _create_type_validator(expected_type: type, expected: str) -> Validator:
    def validate_value(value: object) -> object:
        if not isinstance(value, expected_type):
            raise create_type_error(expected, value)
        return value

    return validate_value


validate_mapping = _create_type_validator(dict, "a table")
validate_list = _create_type_validator(list, "a list in square brackets")
validate_string = _create_type_validator(str, "text in quotes")
validate_boolean = _create_type_validator(bool, "true or false")


def validate_number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e308:
        raise create_type_error("a finite number", value)
    return value


def create_integer_validator(minimum: int, maximum: int = _MAX_INTEGER) -> Validator:
    def validate_value(value: object) -> int:
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not minimum <= value <= maximum
            or value % 1
        ):
            raise create_type_error(
                f"a whole number from {minimum} {'up' if maximum == _MAX_INTEGER else f'to {maximum:,}'}", value
            )
        return int(value)

    return validate_value


def parse_string_list(value: object) -> list[str]:
    """Return a string or a list of strings as a list."""
    return [validate_string(item) for item in (value if isinstance(value, list) else [value])]


def parse_name_list(value: object) -> list[str]:
    """Return the names in a string or a list of strings, splitting at commas."""
    return [name for item in parse_string_list(value) for part in item.split(",") if (name := part.strip())]


def parse_path(value: object) -> Path:
    if not isinstance(value, str) or not value or "\0" in value:
        raise create_type_error("the name of a file", value)
    path = Path(value).expanduser() if value.startswith("~/") else Path(value)
    try:
        path.exists()  # Raises OSError if the name is too long or a parent directory is inaccessible.
    except OSError as error:
        raise ProblemError(f"{reprlib.repr(value)} cannot be used: {error.strerror}") from None
    return path


def parse_duration(value: object) -> float:
    """Return the seconds in a number, or in a string such as `90s`, `30m`, `12h`, `7d` or `11:30:00`."""
    seconds, text = math.nan, str(value).strip().lower()
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d*)?(?:e-\d+)?) ?(s|m|min|h|d|)", text):
        seconds = float(match[1]) * _SECONDS_PER_UNIT[match[2]]
    elif match := re.fullmatch(r"(\d{1,6}):([0-5]\d):([0-5]\d)", text):
        seconds = 3600 * int(match[1]) + 60 * int(match[2]) + int(match[3])
    if not seconds > 0:
        raise create_type_error("a time above 0, such as 90 (seconds), 30m, 12h, 7d or 11:30:00", value)
    return seconds
