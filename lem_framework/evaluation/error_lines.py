"""Finds the line of a program's log that states why it failed."""

import re

_MAX_LINE_LENGTH = 500
# A keyword that introduces a message, unlike the one in `error = 0.01` or `max error: 3e-5`.
_ERROR_KEYWORD = re.compile(
    r"(?i:error|exception|fatal|panic)(?:\[\w+\])?[:!\]]\s+(?![-+]?[\d.]+(?:[eE][-+]?\d+)?\s*$)\S"
    r"|\b(?:ERROR|FATAL(?: ERROR)?)\b(?![ \t]*[:=]?[ \t]*[-+]?\d*\.\d):?\s*"
    r"|^Error (?:in|on|at|using)\b|\bpanicked at\b",
    re.MULTILINE,
)
_STACK_LINE = re.compile(r"\s\s|\t|\s*(?:#\d|at |from |\d+: |0x)|(?i:.*(?:traceback|backtrace|stack trace).*:\s*$)")


def find_error_line(log: str) -> str:
    """Return the first line of `log` that is marked as an error, or else the last one that is not in a stack trace."""
    if match := _ERROR_KEYWORD.search(log):
        start = max(log.rfind("\n", 0, match.start()) + 1, match.start() - _MAX_LINE_LENGTH // 2)
        line = log[start : match.end()] + log[match.end() :].partition("\n")[0]
    else:
        lines = [line for line in log.splitlines() if line.strip()] or [""]
        line = next((line for line in reversed(lines) if not _STACK_LINE.match(line[:_MAX_LINE_LENGTH])), lines[-1])
    return line.strip()[:_MAX_LINE_LENGTH]
