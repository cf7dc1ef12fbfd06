"""The journal: one SQLite file for each run. This package stores and reads it; `runtime` replays it."""

from lem_framework.journal.database import is_journal
from lem_framework.journal.paths import NumberedPath
from lem_framework.journal.reader import read_initial, read_last_start, read_notes, read_result

__all__ = ["NumberedPath", "is_journal", "read_initial", "read_last_start", "read_notes", "read_result"]
