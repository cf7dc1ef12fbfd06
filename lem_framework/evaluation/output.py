"""Buffering of a program's output in bounded memory, and parsing of the JSON or the numbers that it ends in."""

import collections
import json
import re
from collections.abc import Iterable
from typing import IO, Any

import numpy as np

from lem_framework.arrays import Floats
from lem_framework.errors import ProblemError
from lem_framework.evaluation.number_parsing import UnreadableOutputError, parse_number
from lem_framework.evaluation.patterns import LastMatchSearch
from lem_framework.problem.outcome import AmbiguousKeyError, Outcome, convert_to_floats

TAIL_BYTES = 2**20
"""The number of bytes retained from the end of a stream."""
MAX_DOCUMENT_BYTES = 2**25
"""The number of bytes retained from a stream that has named outputs as JSON or as a vector."""

_OVERLAP_BYTES = 2**16  # The longest match of a pattern that is guaranteed to be found.


class OutputBuffer:
    """At least the last `capacity` bytes of a stream, and the last match of each of `patterns` anywhere in it."""

    def __init__(self, patterns: Iterable[re.Pattern[str]] = (), capacity: int = TAIL_BYTES) -> None:
        self._searches = {pattern: LastMatchSearch(pattern) for pattern in patterns}
        self._capacity = capacity
        self._buffer = bytearray()
        self._is_truncated = False

    def read_stream(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := stream.read(2**16):
                self._buffer += chunk
                if len(self._buffer) > self._capacity + TAIL_BYTES + _OVERLAP_BYTES:
                    for search in self._searches.values():
                        search.search_text(self._decode_lines(TAIL_BYTES + _OVERLAP_BYTES))
                    del self._buffer[:TAIL_BYTES]
                    self._is_truncated = True

    @property
    def raw_text(self) -> str:
        """The end of the stream, which is longer than `TAIL_BYTES` if the stream is."""
        return self._buffer[-TAIL_BYTES - _OVERLAP_BYTES :].decode(errors="surrogateescape")

    def parse_last_match(self, pattern: re.Pattern[str]) -> list[float]:
        self._searches[pattern].search_text(self._decode_lines(len(self._buffer)))
        return self._searches[pattern].parse_groups()

    def decode_tail(self) -> str:
        if not (text := self._decode_lines(len(self._buffer)).strip()):
            raise UnreadableOutputError("it is empty")
        return text

    def decode_all(self) -> str:
        if self._is_truncated:
            raise UnreadableOutputError(f"it exceeds the limit of {self._capacity // 2**20} MiB for a vector")
        return self._decode_lines(len(self._buffer))

    def _decode_lines(self, byte_count: int) -> str:
        """Decode the complete lines in the first `byte_count` bytes: a partial number would be a different number."""
        start = self._buffer.find(b"\n", 0, byte_count) + 1 if self._is_truncated else 0
        end = byte_count if byte_count == len(self._buffer) else self._buffer.rfind(b"\n", 0, byte_count) + 1
        return self._buffer[start:end].decode("utf-8-sig", "replace").replace("\r\n", "\n")


def parse_last_line(text: str) -> float:
    return parse_number(text[max(text.rfind("\n"), text.rfind("\r")) + 1 :], "its last line")


def parse_column(text: str, header: str) -> Floats:
    """Parse one number for each line. Blank lines, `# comments` and a first line equal to `header` are skipped."""
    lines = [(number, line.strip()) for number, line in enumerate(text.splitlines(), 1)]
    lines = [(number, line) for number, line in lines if line and line.split()[0] != "#"]  # Not `#DIV/0!`.
    if lines and lines[0][1].strip('"').lower() == header.lower():
        del lines[0]
    if not lines:
        raise UnreadableOutputError("it has no numbers")
    return np.array([parse_number(line, f"line {number}") for number, line in lines])


def parse_json_list(text: str) -> Floats:
    if (array := convert_to_floats(_parse_final_json(text, "["))) is None:
        raise UnreadableOutputError("its JSON list must have only numbers", text)
    return array


def parse_json_object(text: str) -> dict[str, Any]:
    return dict(_parse_final_json(text, "{"))


def parse_json_outcome(text: str) -> Outcome:
    result = parse_json_object(text)
    try:
        return Outcome.read(result)
    except AmbiguousKeyError:
        raise
    except ProblemError:
        if "value" not in result:
            raise UnreadableOutputError(f'its JSON has no key "value", only {list(result)}') from None
        reserved_items = {key: result[key] for key in ("value", "constraints") if key in result}
        raise UnreadableOutputError(f"its JSON must have numbers, and has {reserved_items}") from None


def _parse_final_json(text: str, bracket: str) -> Any:
    """Parse the JSON that begins a line with `bracket`, after any indentation, and extends to the end of `text`."""
    message = f"it does not end in a JSON {'object' if bracket == '{' else 'list'} that begins on a new line"
    decoder = json.JSONDecoder()
    for opening in reversed(list(re.finditer(rf"(?<![^\r\n])([ \t]*)\{bracket}", text))):
        start = opening.end() - 1
        try:
            end = decoder.raw_decode(text, start)[1]
        except (ValueError, RecursionError) as error:
            raise UnreadableOutputError(f"{message}: {error}") from None
        if end == len(text):
            if opening[1] and text[:start].rstrip().endswith(("[", "},", '":')):
                break  # It is nested in an incomplete document.
            return json.loads(text[start:], object_pairs_hook=_reject_duplicate_keys)
    raise UnreadableOutputError(message)


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        key, count = collections.Counter(key for key, _ in pairs).most_common(1)[0]
        raise AmbiguousKeyError(f"the JSON has the key {key!r} {count} times")
    return mapping
