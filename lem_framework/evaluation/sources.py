"""The location of each of a command's outputs, and their conversion to one outcome."""

import re
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np

from lem_framework.errors import EvaluationError, ProblemError, format_suggestion, prefix_errors
from lem_framework.evaluation import output
from lem_framework.evaluation.number_parsing import UnreadableOutputError
from lem_framework.evaluation.output import OutputBuffer
from lem_framework.evaluation.patterns import parse_all_matches
from lem_framework.problem.outcome import AmbiguousKeyError, Outcome, Status, convert_to_floats, validate_keys
from lem_framework.problem.specification import Specification

_KEYS = ("pattern", "file", "vector")
_MAX_MESSAGE_LENGTH = 400
_READ_ERRORS = (UnreadableOutputError, EvaluationError, AmbiguousKeyError, OSError)


@attrs.frozen
class Source:
    """Where a command writes one output."""

    file: Path | None = None
    """None for the command's main output."""
    pattern: re.Pattern[str] | None = None
    is_vector: bool = False

    @classmethod
    def parse_keys(cls, name: str, keys: Mapping[str, Any]) -> Self:
        with prefix_errors(f"outputs.{name}"):
            if unknown_keys := [str(key) for key in keys if key not in _KEYS]:
                raise ProblemError(f"unknown key {unknown_keys[0]!r}. {format_suggestion(unknown_keys[0], _KEYS)}")
            pattern, is_vector = compile_pattern(keys.get("pattern")), keys.get("vector", False)
            if not isinstance(is_vector, bool):
                raise ProblemError(f"vector must be true or false, not {is_vector!r}")
            if is_vector and not pattern:
                raise ProblemError("vector goes with a pattern. A JSON list, or a file of numbers, needs no such key")
            if pattern and pattern.groups > 1:
                raise ProblemError(
                    f"the pattern has {pattern.groups} groups. Capture the number in one, and write others as (?:...)"
                )
            return cls(parse_output_path(keys.get("file"), "file"), pattern, is_vector)

    def describe_keys(self) -> str:
        pattern = f"{'all matches of' if self.is_vector else 'pattern'} {self.pattern.pattern}" if self.pattern else ""
        return " in ".join(filter(None, [pattern, str(self.file or "")]))


@attrs.frozen
class OutputSources:
    """The main output, which is standard output or `main_file`, and the source of each named output."""

    main_file: Path | None
    value_pattern: re.Pattern[str] | None
    named: Mapping[str, Source] = attrs.field(factory=dict)
    needs_value: bool = True

    def bind_specification(self, specification: Specification) -> Self:
        named = {name: Source.parse_keys(name, keys) for name, keys in specification.sources.items()}
        if self.value_pattern and named.pop("value", Source()) != Source():
            raise ProblemError("outputs.value: the command's own pattern already gives 'value'. Remove one of them")
        return attrs.evolve(self, named=named, needs_value="value" in specification.used_outputs)

    @property
    def files(self) -> set[Path]:
        return set(filter(None, [self.main_file, *(source.file for source in self.named.values())]))

    @property
    def has_main_value(self) -> bool:
        """Whether `value` is read from the main output in one of the short forms."""
        return bool(self.value_pattern) or (self.needs_value and "value" not in self.named)

    def describe_sources(self) -> list[str]:
        parts = [f"output {self.main_file}"] if self.main_file else []
        parts += [f"pattern {self.value_pattern.pattern}"] if self.value_pattern else []
        return parts + [
            f"{name} from {keys}" for name in sorted(self.named) if (keys := self.named[name].describe_keys())
        ]

    def create_buffer(self, file: Path | None) -> OutputBuffer:
        """Return a buffer that retains what the outputs in `file`, or in standard output for None, are read from."""
        sources = [source for source in self.named.values() if (source.file or self.main_file) == file]
        patterns = [source.pattern for source in sources if source.pattern and not source.is_vector]
        is_document = len(patterns) < len(sources)
        patterns += [self.value_pattern] if self.value_pattern and file == self.main_file else []
        return OutputBuffer(patterns, output.MAX_DOCUMENT_BYTES if is_document else output.TAIL_BYTES)

    def is_complete(self, outcome: Outcome) -> bool:
        """Return whether `outcome` succeeded and has finite numbers for each named output."""
        arrays = (convert_to_floats(outcome.outputs.get(name)) for name in self.named)
        return outcome.status is Status.OK and all(
            array is not None and array.size and np.isfinite(array).all() for array in arrays
        )


class OutputReader:
    """Reads the outputs of one execution. `open_buffer` returns the contents of a file, or of standard output."""

    def __init__(
        self, sources: OutputSources, open_buffer: Callable[[Path | None], OutputBuffer], redact: Callable[[str], str]
    ) -> None:
        self._sources, self._open_buffer, self._redact = sources, open_buffer, redact
        self._documents: dict[Path | None, dict[str, Any]] = {}

    def read_outcome(self) -> Outcome:
        """Return an underived outcome. An unreadable output is absent or text, and `detail` gives the cause."""
        sources, outcome = self._sources, Outcome(Status.OK)
        if sources.has_main_value:
            try:
                outcome = self._read_value()
            except _READ_ERRORS as error:
                hint = "\nTo optimize a named output and not 'value', set minimize or maximize" if sources.named else ""
                return Outcome.failed("unreadable output", self._format_error(sources.main_file, error) + hint)
        outputs, messages = {}, []
        for name, source in sources.named.items():
            try:
                outputs[name] = self._read_output(name, source)
            except _READ_ERRORS as error:
                messages.append(self._format_error(source.file or sources.main_file, error, name))
                if text := getattr(error, "text", ""):
                    outputs[name] = self._redact(text)[:_MAX_MESSAGE_LENGTH]
        undeclared = {
            key: value
            for file, document in [*self._documents.items(), (sources.main_file, outcome.outputs)]
            for key, value in document.items()
            if key not in sources.named
            and (key not in ("value", "constraints") or (file == sources.main_file and not sources.has_main_value))
        }
        return attrs.evolve(outcome, outputs=undeclared | outputs, detail="\n".join(messages[:5]))

    def _read_value(self) -> Outcome:
        buffer = self._open_buffer(self._sources.main_file)
        if self._sources.value_pattern:
            value, *constraints = buffer.parse_last_match(self._sources.value_pattern)
            return Outcome.read((value, constraints))
        text = buffer.decode_tail()
        return output.parse_json_outcome(text) if text.endswith("}") else Outcome.read(output.parse_last_line(text))

    def _read_output(self, name: str, source: Source) -> Any:
        file = source.file or self._sources.main_file
        buffer = self._open_buffer(file)
        if source.pattern and source.is_vector:
            return np.array(parse_all_matches(source.pattern, buffer.decode_all()))
        if source.pattern:
            return buffer.parse_last_match(source.pattern)[0]
        if file not in self._documents:
            if not (text := buffer.decode_tail()).endswith("}"):
                return self._read_unlabelled(name, file, text)
            document = output.parse_json_object(text)
            if file == self._sources.main_file:
                validate_keys(document, self._sources.named, needs_value=False)
            self._documents[file] = document
        if name not in (document := self._documents[file]):
            raise UnreadableOutputError(f"its JSON has no such key. {format_suggestion(name, document)}")
        array = convert_to_floats(document[name])
        return document[name] if array is None else array if array.ndim else float(array)

    def _read_unlabelled(self, name: str, file: Path | None, text: str) -> Any:
        """Read numbers without a name, which is unambiguous only if no other output is expected in `file`."""
        sources = self._sources
        names = [
            key for key, item in sources.named.items() if not item.pattern and (item.file or sources.main_file) == file
        ]
        if len(names) > 1 or (sources.has_main_value and file == sources.main_file):
            raise UnreadableOutputError("it does not end in a JSON object. Print one, or give the output a pattern")
        if text.endswith("]"):
            return output.parse_json_list(text)
        if file is None:
            return output.parse_last_line(text)
        column = output.parse_column(self._open_buffer(file).decode_all(), name)
        return column if len(column) > 1 else float(column[0])

    def _format_error(self, file: Path | None, error: Exception, name: str = "") -> str:
        """Return the message for a failed evaluation, or raise it if `error` stops the run."""
        cause = self._redact(str(getattr(error, "strerror", error)))[:_MAX_MESSAGE_LENGTH]
        message = f"{name}{' in ' if name else ''}{file or 'standard output'}: {cause}"
        if isinstance(error, EvaluationError | AmbiguousKeyError):
            raise EvaluationError(message) from None
        return message


def parse_output_path(value: object, key: str) -> Path | None:
    if value is None:
        return None
    path = Path(value) if isinstance(value, str | PathLike) and "\0" not in str(value) else Path()
    if not path.parts or path.anchor or ".." in path.parts:
        raise ProblemError(f"{key} must name a file inside the evaluation's own working directory, not {value!r}")
    return path


def compile_pattern(pattern: str | None) -> re.Pattern[str] | None:
    try:
        return None if pattern is None else re.compile(pattern, re.MULTILINE)
    except (re.error, TypeError, OverflowError, RecursionError) as error:
        raise ProblemError(f"the pattern {pattern!r} is not a regular expression: {error}") from None
