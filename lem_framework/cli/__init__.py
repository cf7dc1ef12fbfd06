"""`lem-run`: optimize a problem that a TOML file describes. Imports are deferred so that `main` handles Ctrl-C."""

import importlib
import signal
from collections.abc import Sequence
from typing import TYPE_CHECKING

__all__ = ["ProblemFile", "main", "read_problem_file"]

if TYPE_CHECKING:
    from lem_framework.cli.problem_file import ProblemFile, read_problem_file
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.problem_file"), name)


def main(argv: Sequence[str] | None = None) -> int:
    """Run `lem-run` with the arguments `argv`, and return its exit status."""
    try:
        from lem_framework.cli.entry import run_command_line

        return run_command_line(argv)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
