"""The problems that `lem-run --example` runs. Each is a directory with a problem file of the same name."""

from pathlib import Path

_EXAMPLES_DIRECTORY = Path(__file__).parent


def list_example_names() -> list[str]:
    return sorted(path.stem for path in _EXAMPLES_DIRECTORY.glob("*/*.toml"))


def get_example_path(name: str) -> Path:
    return _EXAMPLES_DIRECTORY / name / f"{name}.toml"
