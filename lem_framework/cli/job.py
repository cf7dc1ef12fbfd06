"""A problem file merged with the command line, and converted to the arguments of a search."""

import shlex
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import attrs

from lem_framework.cli import references
from lem_framework.cli.problem_file import ProblemFile
from lem_framework.cli.settings import Settings
from lem_framework.cli.streams import print_message
from lem_framework.errors import ProblemError, prefix_errors
from lem_framework.examples import get_example_path
from lem_framework.journal import NumberedPath, is_journal, read_notes
from lem_framework.journal.definition import has_other_objective, serialize_problem
from lem_framework.journal.reader import read_definition
from lem_framework.plugin_manager import load_plugins
from lem_framework.plugin_manager.dispatch import PluginManager
from lem_framework.problem.problem import Problem

_PERSISTED_SETTINGS = ("budget", "seed", "plugins", "target", "max_checks", "timeout", "catch")


class Job:
    def __init__(self, file: ProblemFile, cli_settings: Settings) -> None:
        self.file = file
        self.problem: Problem = file.problem
        self.settings = file.settings.override_with(cli_settings)
        self.cli_settings = cli_settings

    @property
    def problem_argument(self) -> str:
        """The command-line argument that identifies the problem."""
        path = self.file.path
        return f"--example {path.stem}" if path == get_example_path(path.stem) else shlex.quote(str(path))

    def require_objective(self) -> None:
        if self.problem.objective is None:
            raise ProblemError(
                f"{self.file.path}: objective: give a function, a formula or a command. "
                "For experiments done by hand, use --ask and --tell"
            )

    def resolve_caught_exceptions(self) -> tuple[type[Exception], ...]:
        with prefix_errors("--catch" if self.cli_settings.catch else f"{self.file.path}: run.catch"):
            return tuple(
                references.resolve_exception(name, self.file.path.parent) for name in self.settings.catch or ()
            )

    def build_search_arguments(self) -> dict[str, Any]:
        """Return the arguments common to `Optimizer` and `optimize`. Plugins load here, so that errors name the key."""
        plugin_choice = self.settings.plugins
        with (
            prefix_errors(f"{self.file.path}: run.plugins")
            if plugin_choice and not self.cli_settings.plugins
            else nullcontext()
        ):
            notes = PluginManager(load_plugins(plugin_choice)).notes
        with prefix_errors(f"{self.file.path}: plugins"):
            load_plugins(plugin_choice, self.file.options)
        for note in notes:
            print_message(note)
        names = ("budget", "seed", "plugins", "target", "max_checks", "initial")
        return {name: getattr(self.settings, name) for name in names} | {"options": self.file.options}

    def build_journal_arguments(self, *, is_ask_tell: bool = False) -> dict[str, Any]:
        """Return the `journal`, `resume` and `notes` arguments. On resume, also restore the persisted settings."""
        settings, numbered = self.settings, NumberedPath(self.file.path.stem)
        journal: Path | NumberedPath | bool = numbered if settings.journal in (None, True) else settings.journal
        resume = bool(settings.resume) or is_ask_tell
        if isinstance(settings.resume, Path):
            if not settings.resume.exists():
                raise ProblemError(f"{settings.resume}: there is no such journal to resume")
            if self.cli_settings.journal not in (None, settings.resume):
                raise ProblemError("a resumed run keeps its journal: leave out --journal and --no-journal")
            journal = settings.resume
        elif resume and journal is False:
            raise ProblemError("resuming, --ask and --tell need a journal, and it is disabled")
        elif resume and journal is numbered:
            journal = numbered.find_latest_path() or numbered
            if journal is numbered and self.cli_settings.resume:
                raise ProblemError(f"there is no journal {numbered.directory / numbered.name}-N.db to resume")
        if resume and isinstance(journal, Path) and journal.exists() and is_journal(journal):
            self._restore_settings(journal)
        notes = {"file": _select_persisted(self.file.settings), "used": _select_persisted(self.settings)}
        return {"journal": journal, "resume": resume and isinstance(journal, Path), "notes": notes}

    def _restore_settings(self, journal: Path) -> None:
        """Restore the settings of the previous start, except those whose key in the problem file has changed."""
        notes, file_settings = read_notes(journal), _select_persisted(self.file.settings)
        restored = {
            key: value for key, value in notes.get("used", {}).items() if notes["file"].get(key) == file_settings[key]
        }
        if has_other_objective(read_definition(journal), serialize_problem(self.problem)):
            restored.pop("target", None)
        self.settings = attrs.evolve(self.file.settings, **restored).override_with(self.cli_settings)


def _select_persisted(settings: Settings) -> dict[str, Any]:
    return {key: getattr(settings, key) for key in _PERSISTED_SETTINGS}
