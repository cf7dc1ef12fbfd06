"""Digests the files, programs and environment variables that words in a program's code refer to."""

import contextlib
import hashlib
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lem_framework.problem.redaction import redact_secrets

SCRIPT_PREFIX = "the script "

_MAX_FILES = 2_000
_MAX_HASHED_BYTES = 2**24  # For a larger file, its size and modification time replace its content.
_MAX_SCANNED_BYTES = 2**18
_SCRIPT_SUFFIXES = (".py", ".sh", ".m", ".jl", ".R")
_DATABASE_SUFFIXES = (".db", "-lock", "-journal")  # Closing a handle on one would release this process's locks on it.
_WORD = re.compile(r"[\w./\\+-]{2,255}")
_COMPUTED_NAME_SUFFIX = re.compile(r"(?:^|[}*]|[%$]\w+)(\.[a-z]{1,5})\b")  # As in f"case{index}.csv".


class ReferenceResolver:
    def __init__(self) -> None:
        self.digests: dict[str, Any] = defaultdict(hashlib.sha256)
        self.words: set[str] = set()
        self.directories = {Path.cwd()}
        """The directories in which relative paths are looked up."""
        self.files: set[Path] = set()
        self._suffixes: set[str] = set()

    def update_digest(self, key: str, value: object) -> None:
        self.digests[key].update(ascii(value).encode())

    def add_text(self, text: str) -> None:
        self.words.update([text[:255], *_WORD.findall(text[:_MAX_SCANNED_BYTES])])
        self._suffixes.update(_COMPUTED_NAME_SUFFIX.findall(text[:_MAX_SCANNED_BYTES]))

    def resolve_words(self) -> None:
        """Digest what each word names, until the scripts found on the way contain no new word."""
        programs = {name: Path(entry, name) for entry in reversed(os.get_exec_path()) for name in _list_names(entry)}
        resolved: set[str] = set()
        while words := sorted(self.words - resolved):
            resolved.update(words)
            listings = {directory: _list_names(directory) for directory in sorted(self.directories)}
            for word in words:
                if word.isidentifier() and len(word) > 1 and word in os.environ:
                    # Even the digest of a secret could be reversed by guessing.
                    self.update_digest(f"the environment variable {word}", redact_secrets(os.environ[word]))
                if word in programs:
                    self.digest_status(f"the program {word}", programs[word])
                for path in _find_paths(word, listings):
                    self.digest_path(path)
        for directory in sorted(self.directories) if self._suffixes else ():
            for name in sorted(name for name in _list_names(directory) if name.endswith(tuple(self._suffixes))):
                self.digest_path(directory / name)

    def digest_path(self, path: Path) -> None:
        if path in self.files:
            return
        self.files.add(path)
        with contextlib.suppress(OSError):
            if path.is_dir():
                for child in sorted(itertools.islice(path.rglob("*"), _MAX_FILES)):
                    if child.is_file() and child.suffix != ".pyc":
                        self.digest_status(f"the directory {path.name}", child)
                return
            is_script = path.suffix in _SCRIPT_SUFFIXES or os.access(path, os.X_OK)
            key = f"{SCRIPT_PREFIX if is_script else 'the file '}{path.name}"
            is_small = 0 < path.stat().st_size <= _MAX_HASHED_BYTES and len(self.files) <= _MAX_FILES
            if not is_small or path.name.endswith(_DATABASE_SUFFIXES):
                self.digest_status(key, path)
                return
            self.digests[key].update(content := path.read_bytes())
            if is_script and b"\0" not in content:
                self.directories.add(path.parent)
                self.add_text(content.decode(errors="replace"))

    def digest_status(self, key: str, path: Path) -> None:
        with contextlib.suppress(OSError):
            status = path.stat()
            self.update_digest(key, (path.name, status.st_size, status.st_mtime_ns))


def _find_paths(word: str, listings: Mapping[Path, set[str]]) -> Iterator[Path]:
    """Yield what `word` names as an absolute path, as the end of a path such as `$here/word`, or as a module."""
    if os.path.isabs(word) and os.path.isfile(word):  # noqa: PTH113, PTH117
        yield Path(word)
    relative_path = word.removeprefix("./").strip("/")
    module = relative_path.lstrip(".").partition(".")[0]
    for directory, names in listings.items():
        for candidate in (relative_path, module, *(module + suffix for suffix in _SCRIPT_SUFFIXES)):
            is_listed = candidate.partition("/")[0] in names or candidate.startswith("../")
            if is_listed and os.path.exists(directory / candidate):  # noqa: PTH110
                yield directory / candidate


def _list_names(directory: str | Path) -> set[str]:
    try:
        return set(os.listdir(directory))  # noqa: PTH208
    except OSError:
        return set()
