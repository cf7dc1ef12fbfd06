"""Conversion of SIGINT, SIGTERM and SIGHUP to exceptions, which can be deferred while an outcome is committed."""

import os
import signal
import threading
from typing import Any, Self

from lem_framework.evaluation.processes import terminate_process_trees

_HANDLED_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Terminated(SystemExit):
    """Raised by SIGTERM or SIGHUP during a run. If uncaught, the exit status is 128 plus the signal number."""


class SignalHandler:
    """Installs signal handlers, except for signals that the user's program handles or ignores.

    `terminates_children` is for an in-process objective: a terminal sends SIGINT to its child processes too, but
    SIGTERM reaches only this process.
    """

    def __init__(self, *, terminates_children: bool) -> None:
        self._terminates_children = terminates_children
        self._previous_handlers: dict[int, Any] = {}
        self._pid = os.getpid()
        self._is_deferring = False
        self._deferred_signal: int | None = None
        self._raised_exception: BaseException | None = None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for signal_number in _HANDLED_SIGNALS:
                if signal.getsignal(signal_number) in (signal.SIG_DFL, signal.default_int_handler):
                    self._previous_handlers[signal_number] = signal.signal(signal_number, self._handle_signal)
        return self

    def __exit__(self, *_: object) -> None:
        for signal_number, handler in self._previous_handlers.items():
            signal.signal(signal_number, handler)

    def reraise_interrupt(self) -> None:
        """Re-raise a signal's exception, which a bare `except` in the objective may have suppressed."""
        if self._raised_exception:
            raise self._raised_exception

    def defer_signals(self) -> None:
        """Defer the first signal until `resume_signals`. A second signal is raised immediately."""
        self._is_deferring = True

    def resume_signals(self) -> None:
        """Stop deferring, and raise the exception of a deferred signal."""
        self._is_deferring = False
        if self._deferred_signal is not None:
            self._handle_signal(self._deferred_signal)

    def _handle_signal(self, signal_number: int, _: object = None) -> None:
        if os.getpid() != self._pid and signal_number != signal.SIGINT:  # A forked child gets the default action.
            signal.signal(signal_number, signal.SIG_DFL)
            signal.raise_signal(signal_number)
        if self._is_deferring and self._deferred_signal is None:
            self._deferred_signal = signal_number
            return
        self._deferred_signal = None
        self._raised_exception = (
            KeyboardInterrupt() if signal_number == signal.SIGINT else Terminated(128 + signal_number)
        )
        if self._terminates_children and signal_number != signal.SIGINT:
            import psutil

            terminate_process_trees(child.pid for child in psutil.Process().children())
        raise self._raised_exception
