"""SQLite connections, the writer's lock, and the translation of SQLite's errors."""

import contextlib
import os
import sqlite3
import tempfile
import urllib.parse
from collections.abc import Iterator
from pathlib import Path, PurePath

from lem_framework.errors import JournalError
from lem_framework.journal import schema
from lem_framework.journal.records import RunLog

_HEADER_BYTES = 100
_READ_TIMEOUT_SECONDS = 60.0
_LOCK_TIMEOUT_SECONDS = 0.2


def is_journal(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` is an SQLite database, as opposed to a table."""
    # SQLite reads the header, since closing any other handle on the file would release this process's locks on it.
    if not Path(path).is_file() or Path(path).stat().st_size < _HEADER_BYTES:
        return False
    error = _probe_database(Path(path), "ro")
    return _get_error_code(error) not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN)


def is_in_use(path: Path) -> bool:
    """Return whether a live run holds the lock of the journal `path`."""
    return is_busy(_probe_database(_get_lock_path(path), "ro"))


def is_busy(error: Exception | None) -> bool:
    return _get_error_code(error) == sqlite3.SQLITE_BUSY


def format_uri(path: PurePath) -> str:
    """Return a URI with an empty authority. SQLite rejects the server name that `as_uri` puts there for a UNC path."""
    return "file:///" + urllib.parse.quote(os.fsencode(path.as_posix().removeprefix("/")), safe="/:")


def connect(path: Path, mode: str, timeout: float) -> sqlite3.Connection:
    uri = f"{format_uri(path.resolve())}?mode={mode}"
    return sqlite3.connect(uri, timeout=timeout, isolation_level=None, check_same_thread=False, uri=True)


def read_log(path: Path, step_filter: str = schema.ALL_STEPS) -> RunLog | None:
    """Return the content of a journal, or None if nothing was ever committed to it."""
    if not path.is_file():
        raise JournalError(f"{path}: {'this is not a file' if path.exists() else 'there is no such journal'}")
    _check_lock_support(path, _probe_database(path, "ro"))
    # Only a writable connection can roll back the incomplete commit of a killed run.
    with translate_errors(path, "read"), contextlib.closing(connect(path, "rw", _READ_TIMEOUT_SECONDS)) as connection:
        (application_id, version, page_count) = connection.execute(
            "SELECT * FROM pragma_application_id, pragma_user_version, pragma_page_count"
        ).fetchone()
        if not page_count and not path.stat().st_size:
            return None
        if application_id != schema.APPLICATION_ID:
            raise JournalError(f"{path}: this is not a journal of LEM")
        if version > schema.FORMAT:
            raise JournalError(
                f"{path}: the journal has format {version}, and this release reads up to {schema.FORMAT}. Upgrade LEM"
            )
        try:
            return schema.load_log(connection, step_filter)
        except (ValueError, TypeError, LookupError, sqlite3.DatabaseError) as error:
            if is_busy(error):
                raise
            raise _create_corruption_error(path, error) from None


@contextlib.contextmanager
def acquire_lock(path: Path) -> Iterator[None]:
    """Hold SQLite's lock on an empty file beside the journal. It ends with its process, and no child inherits it."""
    lock_path = _get_lock_path(path)
    with contextlib.closing(connect(lock_path, "rwc", _LOCK_TIMEOUT_SECONDS)) as connection:
        try:
            connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            _check_lock_support(path, error)
            if not is_busy(error):
                raise
            raise JournalError(
                f"{path}: the journal is in use by another run. It can be read meanwhile, but not resumed "
                "until that run has ended or its Optimizer is closed"
            ) from None
        yield
    with contextlib.suppress(OSError):
        lock_path.unlink()


@contextlib.contextmanager
def translate_errors(path: Path, participle: str) -> Iterator[None]:
    """Raise the errors of SQLite and of the file system as `JournalError`. `participle` is "read" or "written"."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        code = _get_error_code(error)
        if code == sqlite3.SQLITE_NOTADB:
            raise JournalError(f"{path}: this is not a journal of LEM, or its header is damaged") from None
        if code == sqlite3.SQLITE_CORRUPT:
            raise _create_corruption_error(path, error) from None
        may_be_full = code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR) and participle == "written"
        advice = ". Is the disk full? What was committed is safe: free some space, then resume" if may_be_full else ""
        if may_be_full and (work_directory := path.with_name(f"{path.stem}-work")).is_dir():
            advice += f'. The working directories in {work_directory} can be deleted, and keep = "none" leaves none'
        cause = getattr(error, "strerror", None) or error
        raise JournalError(f"{path}: the journal cannot be {participle}: {cause}{advice}") from None


def _check_lock_support(path: Path, error: sqlite3.Error | None) -> None:
    """SQLite reports ENOLCK as "busy" and ENOSYS as an I/O error. If a new file gives the same, locks are the cause."""
    if _get_error_code(error) not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_IOERR):
        return
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=path.resolve().parent) as directory:
        probe_error = _probe_database(Path(directory, "probe"), "rwc")
        if _get_error_code(probe_error) == _get_error_code(error):
            raise JournalError(
                f"{path}: its file system does not support file locks, which a journal needs. Put the journal on "
                "another file system, such as a local disk (--journal, or journal=), or mount this one with locking"
            ) from None


def _probe_database(path: Path, mode: str) -> sqlite3.Error | None:
    try:
        with contextlib.closing(connect(path, mode, 0)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error
    return None


def _get_error_code(error: Exception | None) -> int:
    """Return SQLite's primary result code, or 0."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _get_lock_path(path: Path) -> Path:
    return Path(f"{path.resolve()}-lock")


def _create_corruption_error(path: Path, error: Exception) -> JournalError:
    return JournalError(f"{path}: the journal is damaged ({error}). It was left as it is")
