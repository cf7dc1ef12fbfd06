"""Keeps a journal file equal to a `RunLog` in memory."""

import contextlib
import itertools
import json
import sqlite3
import weakref
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

from lem_framework.errors import JournalError
from lem_framework.journal import database, schema
from lem_framework.journal.labels import create_design_encoder
from lem_framework.journal.records import RunLog, Step
from lem_framework.notices import print_notice
from lem_framework.problem.space import Space

_BUSY_TIMEOUT_SECONDS = 0.5  # Signals are not handled while SQLite waits for a reader.
_ATTEMPTS_BEFORE_NOTICE = 10


class JournalWriter:
    """Holds the lock from its creation, and does not touch the file before `write_log`."""

    def __init__(self, path: Path, space: Space, *, resume: bool) -> None:
        self.path = path
        self.absolute_path = path.resolve()  # The objective may change the working directory.
        self._encode_design = create_design_encoder(space)
        self._step_count = self._start_count = 0
        self._header: tuple[object, ...] = ()
        self._inode: int | None = None
        self._resources = contextlib.ExitStack()
        self.close = weakref.finalize(self, self._resources.close)
        with database.translate_errors(path, "written"):
            if path.is_dir():
                raise JournalError(f"{path}: this is a directory, and a journal is a file")
            self.absolute_path.parent.mkdir(parents=True, exist_ok=True)
            self._resources.enter_context(database.acquire_lock(path))
            if not resume and path.exists() and path.stat().st_size:
                self.close()
                raise JournalError(
                    f"{path}: the file exists, and a run never overwrites one. "
                    "Resume it (--resume, or resume=True), or name another"
                )

    def read_log(self) -> RunLog | None:
        """Return the stored run, if any. `write_log` then continues it."""
        if log := database.read_log(self.path) if self.path.exists() else None:
            # The rows of an older format are all written again, in the transaction that migrates the tables.
            self._step_count = len(log.steps) if log.format == schema.FORMAT else 0
            self._start_count = len(log.starts)
        return log

    def change_space(self, space: Space) -> None:
        """Encode the designs of later writes with `space`."""
        self._encode_design = create_design_encoder(space)

    @property
    def is_file_lost(self) -> bool:
        """Whether the file was deleted, moved, replaced or emptied since it was last written."""
        try:
            status = self.absolute_path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return self._inode is not None
        return self._inode is not None and (status.st_ino != self._inode or not status.st_size)

    def write_log(self, log: RunLog, edited_indices: Collection[int], provisional_steps: Sequence[Step]) -> None:
        """Commit what is new in `log`, and its steps at `edited_indices`, in one transaction.

        `provisional_steps` are stored after the log's own, and are replaced by the next call.
        """
        if not self.close.alive:
            raise JournalError(f"{self.path}: the journal is closed. Open it again with resume=True")
        indices = [*edited_indices, *range(self._step_count, len(log.steps))]
        steps = [*((index, log.steps[index]) for index in indices), *enumerate(provisional_steps, len(log.steps))]
        header = log.definition, len(log.starts), log.starts[-1].stop_reason
        with database.translate_errors(self.path, "written"), self._connection as connection:
            self._begin_transaction()
            if migrations := schema.MIGRATIONS[connection.execute("PRAGMA user_version").fetchone()[0] :]:
                for statement in (*itertools.chain(*migrations), f"PRAGMA user_version = {schema.FORMAT}"):
                    connection.execute(statement)
            if connection.execute("SELECT count(*) FROM starts").fetchone()[0] > self._start_count:
                raise JournalError(f"{self.path}: another run has taken over the journal")  # The lock was deleted.
            if header != self._header:
                connection.execute("DELETE FROM run")
                connection.execute("INSERT INTO run VALUES (?, ?)", (json.dumps(log.definition), str(log.seed)))
                connection.executemany(schema.UPSERT_START, map(schema.encode_start, itertools.count(1), log.starts))
            connection.execute("DELETE FROM steps WHERE number > ?", [len(log.steps) + len(provisional_steps)])
            rows = (schema.encode_step(index + 1, step, self._encode_design) for index, step in steps)
            connection.executemany(schema.UPSERT_STEP, rows)
            self._inode, self._start_count = self._inode or self.absolute_path.stat().st_ino, len(log.starts)
        self._step_count, self._header = len(log.steps), header

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        connection = database.connect(self.absolute_path, "rwc", _BUSY_TIMEOUT_SECONDS)
        return self._resources.enter_context(contextlib.closing(connection))

    def _begin_transaction(self) -> None:
        """Wait for readers: the journal has no write-ahead log, which network file systems do not support."""
        for attempt in itertools.count(1):
            try:
                # To survive a power cut, EXTRA also syncs the deletion of the rollback journal. macOS needs fullfsync.
                self._connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; BEGIN EXCLUSIVE")
                return
            except sqlite3.OperationalError as error:
                if not database.is_busy(error):
                    raise
            if attempt == _ATTEMPTS_BEFORE_NOTICE:
                print_notice(f"waiting for a program that keeps a transaction open on {self.path}")
