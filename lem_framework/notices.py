"""Messages that the user must see during a run, such as its journal's path."""

import contextlib
import sys


def print_notice(text: str) -> None:
    """Print to standard error. A warning could be filtered or raised, and a log record may have no handler."""
    with contextlib.suppress(OSError, ValueError):  # A closed terminal must not end a run.
        print(f"lem: {text}", file=sys.stderr, flush=True)
