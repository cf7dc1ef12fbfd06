"""One execution of an external program in its working directory."""

import contextlib
import errno
import functools
import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import attrs

from lem_framework.errors import EvaluationError
from lem_framework.evaluation import orphans, processes
from lem_framework.evaluation.error_lines import find_error_line
from lem_framework.evaluation.number_parsing import UnreadableOutputError
from lem_framework.evaluation.output import TAIL_BYTES, OutputBuffer
from lem_framework.evaluation.sources import OutputReader, OutputSources
from lem_framework.problem.outcome import Outcome
from lem_framework.problem.redaction import redact_outcome, redact_secrets

DESIGN_FILE = "design.json"
RESERVED_FILES = (DESIGN_FILE, "command.json", "stdout.txt", "stderr.txt")

_MAX_DETAIL_BYTES = 2000  # Of standard error, stored with a failure.
_FLUSH_TIMEOUT_SECONDS = 0.25  # For a child such as `tee` to forward the last lines after the program has exited.
_EOF_TIMEOUT_SECONDS = 2.0  # A daemon that the program started may keep the pipes open.
_DISK_PROBE_BYTES = 2**16


def create_working_directory(work_root: Path) -> Path:
    with translate_write_errors(work_root):
        work_root.mkdir(parents=True, exist_ok=True)
        directory = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=work_root))
        # The mode 0o700 of mkdtemp would exclude teammates and container users.
        directory.chmod(work_root.stat().st_mode & 0o2777)
        return directory


@contextlib.contextmanager
def translate_write_errors(work_root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"{error.filename or work_root}: the working directory cannot be written: {error.strerror}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            message += (
                f". The working directories of earlier evaluations are in {work_root}. "
                'Delete them and resume, and set keep = "failed" or "none" so that they do not accumulate'
            )
        raise EvaluationError(message) from None


@attrs.frozen
class Execution:
    """A program to run in `directory`, which already contains its input files."""

    arguments: list[str] = attrs.field(repr=False)
    directory: Path
    sources: OutputSources
    secrets: Collection[str] = attrs.field(repr=False)

    def run_program(self, owner: orphans.ProcessIdentity, timeout: float | None) -> Outcome:
        """Run the program on behalf of the process `owner`, and return its outcome with secrets masked."""
        stdout, stderr = self.sources.create_buffer(None), OutputBuffer()
        work_root = self.directory.parent
        with translate_write_errors(work_root), orphans.create_pid_file(self.directory, owner) as record_process:
            masked_arguments = [redact_secrets(argument, self.secrets) for argument in self.arguments]
            (self.directory / "command.json").write_text(json.dumps(masked_arguments) + "\n")
            # A template directory may contain the output of an earlier run. The timestamp 0 marks it as stale.
            stale_files = {file for file in self.sources.files if os.path.isfile(self.directory / file)}  # noqa: PTH113
            for file in stale_files:
                os.utime(self.directory / file, (0, 0))
            failure_reason = self._run_process(stdout, stderr, timeout, record_process)
        stdout_log, stderr_log = self._write_log("stdout.txt", stdout), self._write_log("stderr.txt", stderr)
        outcome = Outcome.failed(failure_reason) if failure_reason else self._read_outcome(stdout, stale_files)
        if not self.sources.is_complete(outcome):
            # A failure on a full disk is not caused by the design, so it must not be recorded.
            with translate_write_errors(work_root), tempfile.TemporaryFile(dir=work_root) as probe:
                probe.write(bytes(_DISK_PROBE_BYTES))
            excerpt = _extract_excerpt(stderr_log.strip() or stdout_log.strip())
            outcome = attrs.evolve(outcome, detail=f"{outcome.detail}\n{excerpt}".strip())
        return redact_outcome(outcome, self.secrets)

    def _run_process(
        self, stdout: OutputBuffer, stderr: OutputBuffer, timeout: float | None, record_process: Callable[[int], None]
    ) -> str | None:
        """Return the failure reason, or None if the exit status is 0."""
        process = self._start_process()
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(process.wait)
            expired = cleanup.enter_context(processes.enforce_timeout(process.pid, timeout))
            record_process(process.pid)
            readers = [
                threading.Thread(target=buffer.read_stream, args=[pipe], daemon=True)
                for buffer, pipe in ((stdout, process.stdout), (stderr, process.stderr))
            ]
            for reader in readers:
                reader.start()
            exit_status = process.wait()
        _join_threads(readers, _FLUSH_TIMEOUT_SECONDS)
        processes.kill_process_group(process.pid)
        _join_threads(readers, _EOF_TIMEOUT_SECONDS)
        return "timeout" if expired.is_set() else processes.format_exit_status(exit_status) if exit_status else None

    def _start_process(self) -> subprocess.Popen[bytes]:
        try:
            with (self.directory / DESIGN_FILE).open("rb") as design_file:
                return subprocess.Popen(
                    self.arguments,
                    bufsize=0,
                    stdin=design_file,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    cwd=self.directory,
                    env=os.environ | {orphans.DIRECTORY_VARIABLE: str(self.directory)},
                    start_new_session=True,  # Its process tree can be terminated, and Ctrl-C does not reach it.
                )
        except (OSError, ValueError) as error:
            program = Path(self.arguments[0])
            hint = ""
            if isinstance(error, PermissionError):
                hint = ". Make it executable (chmod +x), or name its interpreter first"
            elif program.is_absolute() and isinstance(error, OSError) and program.is_file():
                hint = ". Check its #! line, which must name an installed interpreter and not end in CR LF"
            elif " " in program.name:
                hint = ". No shell is used, so give each argument as a separate list item"
            name, cause = redact_secrets(self.arguments[0], self.secrets), getattr(error, "strerror", error)
            raise EvaluationError(f"the command {name} cannot be started: {cause}{hint}") from None

    def _write_log(self, name: str, buffer: OutputBuffer) -> bytes:
        """Write and return the end of a stream. Masking precedes truncation, which could split a secret."""
        content = redact_secrets(buffer.raw_text, self.secrets).encode(errors="surrogateescape")[-TAIL_BYTES:]
        # A write error must not discard the value, and a file that the program created is not overwritten.
        with contextlib.suppress(OSError), (self.directory / name).open("xb") as log_file:
            log_file.write(content)
        return content

    def _read_outcome(self, stdout: OutputBuffer, stale_files: Collection[Path]) -> Outcome:
        @functools.cache
        def open_buffer(file: Path | None) -> OutputBuffer:
            if file is None:
                return stdout
            if file in stale_files and not (self.directory / file).stat().st_mtime:
                raise UnreadableOutputError("it is an input file, which the program did not write")
            buffer = self.sources.create_buffer(file)
            buffer.read_stream((self.directory / file).open("rb"))
            return buffer

        return OutputReader(self.sources, open_buffer, lambda text: redact_secrets(text, self.secrets)).read_outcome()


def _extract_excerpt(log: bytes) -> str:
    """Return the end of `log`, preceded by its error line if a long stack trace has displaced that."""
    tail, error_line = log[-_MAX_DETAIL_BYTES:].decode(errors="replace"), find_error_line(log.decode(errors="replace"))
    return tail if error_line in tail else f"{error_line}\n...\n{tail}"


def _join_threads(threads: list[threading.Thread], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
