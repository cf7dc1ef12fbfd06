"""Records a run's steps in memory, and keeps its journal equal to that record. Any thread may call it."""

import contextlib
import os
import threading
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import attrs

from lem_framework.engine.history import hash_point
from lem_framework.errors import JournalError
from lem_framework.files import RUNS_DIRECTORY
from lem_framework.journal import NumberedPath
from lem_framework.journal.database import translate_errors
from lem_framework.journal.definition import has_other_domains, serialize_problem
from lem_framework.journal.domains import reconcile_domains
from lem_framework.journal.records import RunLog, Start, Step
from lem_framework.journal.writer import JournalWriter
from lem_framework.notices import print_notice
from lem_framework.problem.problem import Problem
from lem_framework.runtime.revalidation import fingerprint_problem
from lem_framework.runtime.settings import JournalChoice

# A run without an explicit journal gets one when a call has taken the first, or all calls together the second.
_SLOW_CALL_SECONDS = 1.0
_SLOW_RUN_SECONDS = 10.0
_COMMIT_DELAY_SECONDS = 0.05


class Recorder:
    def __init__(self, problem: Problem, choice: JournalChoice, *, resume: bool) -> None:
        self.problem, self._choice = problem, choice
        self._writer: JournalWriter | None = None
        if isinstance(choice, str | os.PathLike):
            self._writer = JournalWriter(Path(choice), problem.space, resume=resume)
        self._default_location = NumberedPath(directory=RUNS_DIRECTORY.absolute())  # The objective may call `chdir`.
        self._call_seconds = 0.0
        self._lock = threading.RLock()
        self._commit_timer: threading.Timer | None = None
        self._is_dirty = False
        self._edited_indices: set[int] = set()
        self._provisional_steps: dict[bytes, Step] = {}
        self._start_factories: list[Callable[[], Start]] = []  # Deferred, since most short runs never need them.
        try:
            self.log = (self._writer and self._writer.read_log()) or RunLog()
            self.has_changed_domains = False
            if self._writer and self.log.starts:
                self._reconcile_domains(self._writer)
        except BaseException:
            self.release_journal()
            raise

    @property
    def path(self) -> Path | None:
        return self._writer.path if self._writer else None

    def record_start(self, create_start: Callable[[], Start]) -> None:
        with self._lock:
            self._start_factories.append(create_start)
            self._is_dirty = True

    def record_step(self, step: Step) -> None:
        with self._lock:
            self.log.steps.append(self._stamp_step(step))
            if self._provisional_steps and step.outcome:
                self._provisional_steps.pop(hash_point(step.point), None)
            self._call_seconds += step.seconds or 0.0

    def record_provisional_step(self, step: Step) -> None:
        """Commit an outcome soon, even if the main thread is in a long search step. `record_step` supersedes it."""
        with self._lock:
            self._provisional_steps[hash_point(step.point)] = self._stamp_step(step)
            if self._commit_timer is None and self._choice is not False:
                self._commit_timer = threading.Timer(_COMMIT_DELAY_SECONDS, self._commit_provisional_steps)
                self._commit_timer.start()

    def edit_steps(self, indices: Collection[int], **changes: Any) -> None:
        with self._lock:
            for index in indices:
                self.log.steps[index] = self.log.steps[index]._replace(**changes)
            self._edited_indices.update(indices)
            self._is_dirty = True

    def commit(self) -> None:
        """Write what has changed. This also creates a journal that is due, and restores one whose file is gone."""
        with self._lock:
            if self._writer is None and self._choice is None and self._call_seconds >= _SLOW_RUN_SECONDS:
                try:
                    self._create_journal(self._default_location)
                except JournalError as error:
                    self._choice = False
                    print_notice(f"the run continues without a journal, so it cannot be resumed. {error}")
            elif self._writer is None and isinstance(self._choice, NumberedPath | bool) and self._choice:
                self._create_journal(NumberedPath() if self._choice is True else self._choice)
            elif self._writer and self._is_dirty:
                if self._writer.close.alive and self._writer.is_file_lost:
                    self._restore_journal(self._writer)
                self._write_log(self._writer)

    def close(self, stop_reason: str, error: str = "") -> None:
        with self._lock:
            self._provisional_steps.clear()
            if self._writer and not self._writer.close.alive:
                return
            try:
                self.commit()
                if self._writer:
                    self.log.starts[-1] = attrs.evolve(self.log.starts[-1], stop_reason=stop_reason, error=error)
                    self._is_dirty = True
                    with contextlib.suppress(JournalError):  # Every outcome is committed.
                        self.commit()
            finally:
                self.release_journal()

    def release_journal(self) -> None:
        """Release the journal's lock without writing."""
        self._choice = False
        if self._writer:
            self._writer.close()

    def _reconcile_domains(self, writer: JournalWriter) -> None:
        """The changed points are written in one transaction with the changed definition, by the next commit."""
        definition, steps = self.log.definition, self.log.steps
        self.problem = reconcile_domains(self.log, self.problem)
        writer.change_space(self.problem.space)
        self.has_changed_domains = has_other_domains(definition, self.log.definition)
        self._edited_indices.update(
            index for index, step in enumerate(self.log.steps) if step.point.tobytes() != steps[index].point.tobytes()
        )

    def _stamp_step(self, step: Step) -> Step:
        self._is_dirty = True
        if step.seconds and step.seconds >= _SLOW_CALL_SECONDS:
            self._call_seconds = _SLOW_RUN_SECONDS
        start_number = len(self.log.starts) + len(self._start_factories)
        return step if step.start_number == start_number else step._replace(start_number=start_number)

    def _commit_provisional_steps(self) -> None:
        with self._lock, contextlib.suppress(JournalError):  # The main thread's next commit reports the error.
            self._commit_timer = None
            if self._provisional_steps:
                self.commit()

    def _write_log(self, writer: JournalWriter) -> None:
        if not self.log.definition:
            self.log.definition = serialize_problem(self.problem) | fingerprint_problem(self.problem)
        self.log.starts, self._start_factories = [*self.log.starts, *(create() for create in self._start_factories)], []
        writer.write_log(self.log, self._edited_indices, list(self._provisional_steps.values()))
        self._edited_indices, self._is_dirty = set(), False

    def _create_journal(self, location: NumberedPath) -> None:
        with translate_errors(location.directory, "written"), contextlib.ExitStack() as on_error:
            writer = JournalWriter(location.reserve_path(), self.problem.space, resume=False)
            on_error.callback(writer.close)
            self._write_log(writer)
            on_error.pop_all()
        self._writer = writer
        print_notice(f"the journal of this run is {self.path}")

    def _restore_journal(self, lost: JournalWriter) -> None:
        """Continue at the same path if that is free, else at a numbered one beside it."""
        lost.close()
        path = lost.absolute_path
        with translate_errors(path, "written"):
            if path.exists() and path.stat().st_size:
                path = NumberedPath(path.stem, path.parent).reserve_path()
        self._writer = JournalWriter(path, self.problem.space, resume=False)
        print_notice(
            f"the journal {lost.path} was deleted, moved or replaced. It is written again from memory, to {path}"
        )
