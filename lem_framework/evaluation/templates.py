"""A command's template files and directories, and their copies in a working directory."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lem_framework.errors import ProblemError
from lem_framework.evaluation.execution import RESERVED_FILES
from lem_framework.evaluation.placeholders import PLACEHOLDER, TemplateText
from lem_framework.files import read_limited_bytes

File = str | os.PathLike[str]

MAX_TEMPLATE_BYTES = 100 * 10**6


class Templates:
    """The templates that `template` names in `base_directory`. A target is a path in the working directory."""

    def __init__(self, template: File | Sequence[File] | None, base_directory: Path) -> None:
        entries: Sequence[Any] = (
            [] if template is None else template if isinstance(template, list | tuple) else [template]
        )
        if not all(isinstance(entry, str | os.PathLike) for entry in entries):
            raise ProblemError(
                f"template must be the path of a file or directory, or a list of paths, not {template!r}"
            )
        self.sources: dict[Path, Path] = {}
        """The source file or directory of each target."""
        self.texts: dict[Path, TemplateText] = {}
        """The content of each source that is substituted. Other sources are copied."""
        self.digests: dict[str, str] = {}
        """A digest of each entry of `template`, by its target."""
        self._modes: dict[Path, int] = {}

        roots = [base_directory / entry for entry in entries]
        targets = [_get_target(root, base_directory) for root in roots]
        file_names = [target.name for target in targets]
        # Files with distinct names are also available under those names, at the top of the working directory.
        is_flat = len({*file_names, *RESERVED_FILES}) == len(roots) + len(RESERVED_FILES)
        is_flat = is_flat and not any(root.is_dir() for root in roots)
        for root, target in zip(roots, targets, strict=True):
            digest = self._add_directory(root, target) if root.is_dir() else self._add_file(root, target)
            self.digests[target.name if is_flat else target.as_posix()] = digest[:12]
            if is_flat and len(target.parts) > 1:
                self.sources[Path(target.name)] = root
                if target.parts[0] in file_names:  # A file and a directory cannot have the same name.
                    del self.sources[target]

    def write_files(self, directory: Path, values: Mapping[str, object]) -> None:
        for target, source in self.sources.items():
            path = directory / target
            path.parent.mkdir(parents=True, exist_ok=True)
            if source not in self._modes:
                path.mkdir(exist_ok=True)
                continue
            if text := self.texts.get(source):
                path.write_bytes(text.substitute_values(values).encode(errors="surrogateescape"))
            else:
                shutil.copyfile(source, path)
            if executable_bits := self._modes[source] & 0o111:
                path.chmod(path.stat().st_mode | executable_bits)

    def _add_directory(self, root: Path, target: Path) -> str:
        digest = hashlib.sha256()
        self.sources[target] = root
        for source in sorted(_walk_directory(root)):
            relative_path = source.relative_to(root)
            digest.update(os.fsencode(relative_path.as_posix()))
            if source.is_dir():
                self.sources[target / relative_path] = source
            else:
                digest.update(self._add_file(source, _strip_suffix(target / relative_path), may_copy=True).encode())
        return digest.hexdigest()

    def _add_file(self, source: Path, target: Path, *, may_copy: bool = False) -> str:
        """Register `source` and return its digest. With `may_copy`, it can be binary and of any size."""
        if self.sources.setdefault(target, source) != source or str(target) in RESERVED_FILES:
            raise ProblemError(f"the template {source} needs another name: the working directory already has {target}")
        if may_copy and source.is_file() and source.stat().st_size > MAX_TEMPLATE_BYTES:
            with source.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
        else:
            content = read_limited_bytes(source, MAX_TEMPLATE_BYTES)
            is_binary = b"\0" in content
            if is_binary and not may_copy:
                raise ProblemError(f"{source}: a template must be plain text. If it is UTF-16, save it as UTF-8")
            digest = hashlib.sha256(content if is_binary else content.replace(b"\r\n", b"\n"))
            text = "" if is_binary else content.decode(errors="surrogateescape")  # Other encodings pass through.
            if not may_copy or PLACEHOLDER.search(text):
                self.texts[source] = TemplateText(text, f"the template {target.as_posix()}", target.name)
        self._modes[source] = source.stat().st_mode
        return digest.hexdigest()


def _get_target(source: Path, base_directory: Path) -> Path:
    """Return the path of `source` relative to `base_directory`, or its name if it is outside."""
    source, base_directory = Path(os.path.normpath(source)), Path(os.path.normpath(base_directory))
    return _strip_suffix(
        source.relative_to(base_directory) if source.is_relative_to(base_directory) else Path(source.name)
    )


def _strip_suffix(path: Path) -> Path:
    return path.parent / re.sub(r"(?<=.)\.(template|tmpl)$", "", path.name)


def _walk_directory(root: Path) -> Iterator[Path]:
    """Follow symbolic links: a copied link would let evaluations write to one shared file."""
    for path in root.iterdir():
        yield path
        if path.is_dir():
            yield from _walk_directory(path)
