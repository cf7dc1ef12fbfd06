"""An external program as an objective."""

import contextlib
import copy
import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal, Self

import attrs

from lem_framework.arrays import Design
from lem_framework.errors import EvaluationError, ProblemError
from lem_framework.evaluation import execution, orphans
from lem_framework.evaluation.placeholders import TemplateText, to_json, to_text
from lem_framework.evaluation.sources import OutputSources, compile_pattern, parse_output_path
from lem_framework.evaluation.templates import File, Templates
from lem_framework.files import RUNS_DIRECTORY
from lem_framework.problem.outcome import Outcome
from lem_framework.problem.redaction import find_argument_secrets, redact_secrets
from lem_framework.problem.specification import Specification

_BUILT_IN_NAMES = ("here", "design_file")


class Command:
    """An objective that runs a program, without a shell, in a new working directory for each design.

    `{name}` or `{name:8.3f}` in `arguments` and in the `template` files or directories is replaced by a variable's
    value. The design is also on standard input and in `design.json`. The value is read from standard output, or from
    the file `output`: the last line if that is one number, or a JSON object at the end. With a `pattern`, the first
    group of its last match is the value, and further groups are graded constraints. A problem's named `outputs`
    are keys of that JSON object, unless they have a `pattern` or a `file` of their own.
    The program, the templates and file arguments are resolved relative to `folder`.
    `keep` selects the working directories that are retained: `"all"`, `"failed"` or `"none"`.
    """

    def __init__(
        self,
        arguments: Sequence[File | float],
        *,
        template: File | Sequence[File] | None = None,
        output: File | None = None,
        pattern: str | None = None,
        folder: File = ".",
        keep: Literal["all", "failed", "none"] = "all",
    ) -> None:
        if keep not in ("all", "failed", "none"):
            raise ProblemError(f"keep must be 'all', 'failed' or 'none', not {keep!r}")
        self.arguments = _parse_arguments(arguments)
        self.folder = Path(folder).absolute()
        self.output, self.pattern, self.keep = parse_output_path(output, "output"), compile_pattern(pattern), keep
        self._sources = OutputSources(self.output, self.pattern)
        self._templates = Templates(template, self.folder)
        self._argument_texts = [
            TemplateText(argument, f"argument {index} of the command") for index, argument in enumerate(self.arguments)
        ]
        self._resolved_paths = self._resolve_paths()
        self._secrets = find_argument_secrets(self.arguments)
        self._variable_names: Collection[str] = ()
        self._work_root = RUNS_DIRECTORY.absolute() / "work"
        self._owner: orphans.ProcessIdentity | None = None

    @property
    def definition(self) -> str:
        """The description by which a journal detects a change of the objective. Secrets are masked."""
        parts = [f"the command {shlex.join(self._redact_arguments())}"]
        parts += [f"template {name} (digest {digest})" for name, digest in self._templates.digests.items()]
        return ", ".join([*parts, *self._sources.describe_sources()])

    @property
    def constraint_count(self) -> int | None:
        """The number of graded constraints if `pattern` determines it, else None."""
        return max(self.pattern.groups - 1, 0) if self.pattern else None

    @property
    def input_paths(self) -> list[Path]:
        """The existing files that the command reads: the program, the file arguments and the template sources."""
        program = self.arguments[0]
        candidates: list[File] = [] if program in self._resolved_paths else [shutil.which(program) or program]
        candidates += [*self._resolved_paths.values(), *self._templates.sources.values()]
        for argument in self.arguments:
            expanded = argument.replace("{here}", str(self.folder))
            candidates += [expanded, expanded.partition("=")[2]]
            candidates += [f"{self.folder}{path}" for path in re.findall(r"""\{here\}([^\s'";,:|&<>)]+)""", argument)]
        return [path for path in dict.fromkeys(map(Path, candidates)) if path.is_absolute() and _is_file(path)]

    def find_formats(self, names: Collection[str]) -> list[tuple[str, str]]:
        """Return the `(name, format specification)` pairs with which the variables `names` are written."""
        return [pair for text in self._get_texts() for pair in text.find_formats(names)]

    def check(self, names: Collection[str]) -> None:
        """Raise `ProblemError` for a placeholder that is not one of the variables `names`."""
        for text in self._get_texts():
            text.validate_names({*names, *_BUILT_IN_NAMES})

    def bind_outputs(self, specification: Specification) -> Self:
        """Return a copy that reads the named outputs of `specification`."""
        bound = copy.copy(self)
        bound._sources = self._sources.bind_specification(specification)
        bound._resolved_paths = bound._resolve_paths()
        return bound

    def for_run(self, names: Collection[str], journal: Path | None) -> Self:
        """Return a copy for a run with the variables `names`, whose working directories are beside `journal`.

        Programs that a killed run left running are terminated first.
        """
        bound = copy.copy(self)
        bound._variable_names, bound._owner = names, orphans.identify_process(os.getpid())
        work_roots = {self._work_root}
        if journal:
            bound._work_root = journal.absolute().with_name(f"{journal.stem}-work")
            work_roots |= {bound._work_root, bound._work_root.with_name("work")}  # It may have begun without a journal.
        if recursive_sources := {*bound._work_root.parents} & {*self._templates.sources.values()}:
            raise ProblemError(
                f"the template {min(recursive_sources)} contains the working directories in {bound._work_root}. "
                "List its files and subdirectories as templates instead"
            )
        for work_root in work_roots:
            orphans.terminate_orphans(work_root)
        return bound

    def __call__(self, design: Design, timeout: float | None = None) -> Outcome:
        directory = execution.create_working_directory(self._work_root)
        is_retained = self.keep == "all"
        try:
            arguments = self._write_inputs(design, directory)
            program = execution.Execution(arguments, directory, self._sources, self._secrets)
            with self._detect_input_changes():
                outcome = program.run_program(self._owner or orphans.identify_process(os.getpid()), timeout)
            is_retained = is_retained or (self.keep == "failed" and not self._sources.is_complete(outcome))
        finally:
            if not is_retained:
                shutil.rmtree(directory, ignore_errors=True)
        return attrs.evolve(outcome, folder=str(directory)) if is_retained else outcome

    def __repr__(self) -> str:
        return f"Command({self._redact_arguments()})"

    def _redact_arguments(self) -> list[str]:
        return [redact_secrets(argument, self._secrets) for argument in self.arguments]

    def _get_texts(self) -> list[TemplateText]:
        return [*self._argument_texts, *self._templates.texts.values()]

    def _write_inputs(self, design: Design, directory: Path) -> list[str]:
        """Write the input files for `design` to `directory`, and return the substituted arguments."""
        design_file = directory / execution.DESIGN_FILE
        values = {"here": str(self.folder), "design_file": str(design_file)}
        values |= dict.fromkeys(self._variable_names, "") | design
        with execution.translate_write_errors(self._work_root):
            self._templates.write_files(directory, values)
            design_file.write_bytes(f"{to_json(design)}\n".encode(errors="surrogateescape"))
        arguments = [
            str(self._resolved_paths.get(argument.text) or argument.substitute_values(values))
            for argument in self._argument_texts
        ]
        if self.arguments[0] in self._resolved_paths:
            arguments[0] = str(directory / arguments[0])  # A relative path is the copy of a template.
        return arguments

    def _resolve_paths(self) -> dict[str, Path]:
        """Map each argument that names a template to its target, and one that names another file to its full path."""
        targets = {source: target for target, source in self._templates.sources.items()}
        local_paths = {*self._templates.sources, *map(Path, execution.RESERVED_FILES), *self._sources.files}
        program, *arguments = self.arguments
        file_arguments = [
            argument
            for argument in arguments
            if Path(argument) not in local_paths
            and (self.folder / argument in targets or _is_file(self.folder / argument))
        ]
        is_path = Path(program).name != program or (not shutil.which(program) and _is_file(self.folder / program))
        if is_path and "{" not in program:
            file_arguments.append(program)
        return {
            argument: Path(argument)
            if Path(argument) in self._templates.sources
            else targets.get(self.folder / argument, self.folder / argument)
            for argument in file_arguments
        }

    @contextlib.contextmanager
    def _detect_input_changes(self) -> Iterator[None]:
        """Raise if a resolved file changes: it may be an output, which evaluations would overwrite for each other."""
        paths = {name: path for name, path in self._resolved_paths.items() if name != str(path) and path.is_absolute()}
        # These template files are read again for each evaluation.
        paths |= {
            str(target): source
            for target, source in self._templates.sources.items()
            if source not in self._templates.texts and source.is_file()
        }

        def get_modification_times() -> dict[str, int]:
            return {name: path.stat().st_mtime_ns for name, path in paths.items() if path.exists()}

        times_before = get_modification_times()
        yield
        for name, _ in times_before.items() - get_modification_times().items():
            raise EvaluationError(
                f"{paths[name]} changed during an evaluation. If the program writes it, move it away, so that each "
                f"evaluation creates its own, or write {{here}}/{name} to share it. If you edited it, resume the run"
            )


def _is_file(path: Path) -> bool:
    """Unlike `Path.is_file`, accept a path that exceeds the system's length limit."""
    return os.path.isfile(path)  # noqa: PTH113


def _parse_arguments(arguments: object) -> list[str]:
    if isinstance(arguments, str) or not isinstance(arguments, Sequence) or not arguments or arguments[0] == "":
        raise ProblemError(
            'a command must be a list of a program and its arguments, like ["./simulate", "{width}"], '
            f"not {redact_secrets(repr(arguments))}"
        )
    for argument in arguments:
        if not isinstance(argument, str | os.PathLike | int | float):
            raise ProblemError(f"a command's argument must be text or a number, not {redact_secrets(repr(argument))}")
    return [to_text(argument) for argument in arguments]
