"""The settings that are both keys of the `[run]` table and command-line flags."""

# ruff: noqa: RUF009

from pathlib import Path
from typing import Any

import attrs

from lem_framework.cli import validators

DEFAULT_BUDGET = 100
MAX_WORKERS = 10_000


def _define_setting(
    validator: validators.Validator, metavar: str | None, help_text: str, *, const: object = None
) -> Any:
    """Return a field that defaults to None. `const` is its value when the flag is given without an argument."""
    return attrs.field(
        default=None, metadata={"validator": validator, "metavar": metavar, "help": help_text, "const": const}
    )


def _parse_path_or_boolean(value: object) -> Path | bool:
    return value if isinstance(value, bool) else validators.parse_path(value)


@attrs.frozen(kw_only=True)
class Settings:
    budget: int | None = _define_setting(
        validators.create_integer_validator(1), "N", f"how many evaluations to spend (default {DEFAULT_BUDGET})"
    )
    seed: int | None = _define_setting(
        validators.create_integer_validator(0), "N", "the same seed gives the same run (default: a new one)"
    )
    plugins: list[str] | None = _define_setting(
        validators.parse_name_list, "NAMES", "plugins and presets, such as default,contrast-set,-dci"
    )
    target: float | None = _define_setting(validators.validate_number, "VALUE", "stop at a value as good as this")
    max_checks: int | None = _define_setting(
        validators.create_integer_validator(1), "N", "stop after this many yes/no checks"
    )
    max_time: float | None = _define_setting(
        validators.parse_duration, "TIME", "stop resumably after 90s, 30m, 12h or 11:30:00, say"
    )
    timeout: float | None = _define_setting(
        validators.parse_duration, "TIME", "an evaluation that takes longer has failed"
    )
    catch: list[str] | None = _define_setting(
        validators.parse_name_list, "NAMES", "exceptions that mean a failed design, not a bug"
    )
    workers: int | None = _define_setting(
        validators.create_integer_validator(1, MAX_WORKERS), "N", "how many evaluations to run at once"
    )
    dask: str | None = _define_setting(
        validators.validate_string, "ADDRESS", "evaluate on a Dask cluster; `local` starts one"
    )
    initial: Path | None = _define_setting(
        validators.parse_path, "FILE", "start from the designs in a table or a journal"
    )
    journal: Path | bool | None = _define_setting(
        _parse_path_or_boolean, "FILE", "the new journal (default lem-runs/NAME-N.db)"
    )
    resume: Path | bool | None = _define_setting(
        _parse_path_or_boolean, "FILE", "resume a journal (default: that of --journal, or else the latest)", const=True
    )
    retry_failed: bool | None = _define_setting(
        validators.validate_boolean, None, "evaluate earlier failed designs again"
    )
    export: Path | None = _define_setting(
        validators.parse_path, "FILE", "write every design and its outcome as CSV or .xlsx"
    )
    json: bool | None = _define_setting(validators.validate_boolean, None, "print the result as JSON")
    progress: bool | None = _define_setting(
        validators.validate_boolean, None, "show progress on standard error (default)"
    )

    def override_with(self, other: "Settings") -> "Settings":
        specified = attrs.asdict(other, recurse=False, filter=lambda _, value: value is not None)
        return attrs.evolve(self, **specified)


def read_settings(table: object, base_directory: Path) -> Settings:
    """Parse the `[run]` table. Relative paths are resolved against `base_directory`."""
    specified = validators.validate_table(
        table, {field.name: field.metadata["validator"] for field in attrs.fields(Settings)}, "run"
    )
    resolved_paths: dict[str, Any] = {
        key: base_directory / value for key, value in specified.items() if isinstance(value, Path)
    }
    return Settings(**specified | resolved_paths)
