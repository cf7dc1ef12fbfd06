"""Logs search events through structlog to the standard logger `lem_framework`."""

import functools
import logging
from typing import Any

from lem_framework.engine.search import Event

_logger = logging.getLogger("lem_framework")
_logger.addHandler(logging.NullHandler())

# `logging` raises for these keys, and structlog takes them as its own parameters.
_RESERVED_KEYS = {*vars(logging.makeLogRecord({})), "message", "asctime", "event", "method_name", "self", "stacklevel"}


def log_event(event: Event) -> None:
    if _logger.isEnabledFor(logging.DEBUG):
        facts = {f"{key}_" if key in _RESERVED_KEYS else key: value for key, value in event.facts.items()}
        _get_structured_logger().debug(event.kind, **facts)


@functools.cache
def _get_structured_logger() -> Any:
    import structlog  # It would add a quarter to the import time, and most runs log nothing.

    return structlog.wrap_logger(_logger, [structlog.stdlib.render_to_log_kwargs], structlog.stdlib.BoundLogger)
