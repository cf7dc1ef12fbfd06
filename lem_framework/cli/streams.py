"""Stream redirection: results go to standard output, and all other output to standard error."""

import contextlib
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

_PACKAGE_DIRECTORY = str(Path(__file__).parent.parent)


def print_message(text: object) -> None:
    print(text, file=sys.stderr, flush=True)


@contextlib.contextmanager
def reserve_stdout() -> Iterator[TextIO]:
    """Yield the stream for results, and redirect descriptor 1, which C code and subprocesses use, to stderr."""
    sys.stdout.flush()
    stdout_descriptor = os.dup(1)
    try:
        os.dup2(2, 1)
        with (
            open(
                stdout_descriptor, "w", encoding=sys.stdout.encoding, errors="backslashreplace", closefd=False
            ) as result_stream,
            contextlib.redirect_stdout(sys.stderr),
        ):
            yield result_stream
    finally:
        sys.stdout.flush()
        os.dup2(stdout_descriptor, 1)
        os.close(stdout_descriptor)


@contextlib.contextmanager
def configure_logging(*, verbose: bool) -> Iterator[None]:
    """Send log records to standard error, and print this package's warnings without a source location."""
    logger, handler = logging.getLogger("lem_framework"), logging.StreamHandler(sys.stderr)
    if verbose:
        handler.setFormatter(_create_event_formatter())
    previous_level = logger.level
    logger.setLevel(logging.DEBUG if verbose else logging.WARNING)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("always", category=UserWarning, module="lem_framework")
            warnings.showwarning = _print_warning
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


def _create_event_formatter() -> logging.Formatter:
    from structlog import processors, stdlib  # Slow to import.

    renderer = processors.LogfmtRenderer(key_order=["event"])
    return stdlib.ProcessorFormatter(
        processors=[stdlib.ExtraAdder(), stdlib.ProcessorFormatter.remove_processors_meta, renderer]
    )


def _print_warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any
) -> None:
    is_internal = filename.startswith(_PACKAGE_DIRECTORY)
    print_message(
        f"Warning: {message}" if is_internal else warnings.formatwarning(message, category, filename, lineno).rstrip()
    )
