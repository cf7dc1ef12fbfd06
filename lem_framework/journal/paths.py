"""Automatically numbered journal paths."""

import contextlib
import itertools
import re
from pathlib import Path

import attrs

from lem_framework.files import RUNS_DIRECTORY


@attrs.frozen
class NumberedPath:
    """Requests a new journal `directory/name-N.db`, where N is above every number in use."""

    name: str = "run"
    directory: Path = attrs.field(default=RUNS_DIRECTORY, converter=Path)

    def reserve_path(self) -> Path:
        """Create the file, empty, so that no two runs get the same number."""
        self.directory.mkdir(parents=True, exist_ok=True)
        numbers = itertools.count(self._find_highest_number() + 1)
        while True:
            with contextlib.suppress(FileExistsError):
                (path := self._format_path(next(numbers))).touch(exist_ok=False)
                return path

    def find_latest_path(self) -> Path | None:
        return self._format_path(number) if (number := self._find_highest_number()) else None

    def _format_path(self, number: int) -> Path:
        return self.directory / f"{self.name}-{number}.db"

    def _find_highest_number(self) -> int:
        pattern = re.compile(rf"{re.escape(self.name)}-([1-9][0-9]*)\.db")
        return max(
            (int(match[1]) for path in self.directory.glob("*.db") if (match := pattern.fullmatch(path.name))),
            default=0,
        )
