"""Regex search of a program's output, with detection of reported values that the regex does not match."""

import collections
import itertools
import re

from lem_framework.errors import EvaluationError
from lem_framework.evaluation.number_parsing import UnreadableOutputError, parse_group

_REGEX_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?(?!P<)|.", re.DOTALL)
_TRAILING_WILDCARDS = re.compile(r"(?<!\\)(?:(?:\\[sSdDwWt]|\[[^\]]*\]|[-. ])(?:[*+?]|\{[\d,]*\})*)+$")
_INVALID_VALUE = r"(?i:[-+]?(?:nan|inf|infinity|n/a|none|null|not|undefined|error|fail\w*|diverg\w*)\b)"
_SPLIT_NUMBER = re.compile(r"[\d.]+(?:[edq][-+]?)?[\d.]+", re.IGNORECASE)


class LastMatchSearch:
    """The last match of `pattern` in a stream that is searched in overlapping parts."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self.pattern, self._report_pattern = pattern, _compile_report_pattern(pattern, is_vector=False)
        self._last_match: re.Match[str] | None = None
        self._invalid_line: str | None = None  # A line after `_last_match` that reports the value but does not match.

    def search_text(self, text: str) -> None:
        span = 0, 0
        if matches := collections.deque(self.pattern.finditer(text), maxlen=2):
            self._last_match, span = matches[-1], matches[-1].span()
            self._invalid_line = matches[-1][0] if len(matches) == 2 and _skips_empty_value(*matches) else None
        if self._last_match and (line := _find_invalid_line(self._report_pattern, text, span, len(text))) is not None:
            self._invalid_line = line

    def parse_groups(self) -> list[float]:
        if self._last_match is None:
            raise UnreadableOutputError(f"nothing matches the pattern {self.pattern.pattern}")
        if (line := self._invalid_line) is not None:
            raise UnreadableOutputError(f"the last report of the value does not match the pattern: {line!r}", line)
        return [parse_group(self._last_match, index) for index in range(1, self.pattern.groups + 1) or [0]]


def parse_all_matches(pattern: re.Pattern[str], text: str) -> list[float]:
    """Return the number in each match of `pattern`, which has at most one group. No component may be skipped."""
    if not (matches := list(pattern.finditer(text))):
        raise UnreadableOutputError(f"nothing matches the pattern {pattern.pattern}")
    report_pattern, group_index = _compile_report_pattern(pattern, is_vector=True), pattern.groups
    spans = [(0, 0), *(match.span() for match in matches), (len(text), len(text))]
    for span, (stop, _) in itertools.pairwise(spans):
        if (line := _find_invalid_line(report_pattern, text, span, stop)) is not None:
            raise UnreadableOutputError(f"a component does not match the pattern: {line!r}", line)
    for previous, match in itertools.pairwise(matches):
        if _skips_empty_value(previous, match) or _skips_empty_value(match, previous):
            raise UnreadableOutputError(f"a component is empty near {previous[0]!r}", previous[0])
        if _SPLIT_NUMBER.fullmatch(text, previous.end(group_index) - 1, match.start(group_index) + 1):
            raise EvaluationError(
                f"the pattern {pattern.pattern} matches twice in {text[previous.start() : match.end()]!r}. "
                r"Capture the complete number, as with (\S+)"
            )
    return [parse_group(match, group_index) for match in matches]


def _skips_empty_value(reference: re.Match[str], match: re.Match[str]) -> bool:
    """Return whether `match`, unlike `reference`, has an empty value and captures a number from the next line."""
    return [bool(re.search(r"[=:][ \t]*\n", item[0])) for item in (reference, match)] == [False, True]


def _find_invalid_line(
    report_pattern: re.Pattern[str] | None, text: str, match_span: tuple[int, int], stop: int
) -> str | None:
    """Return the first line from `match_span` to the offset `stop` that reports a value which was not matched."""
    start, end = match_span
    for report in report_pattern.finditer(text, start, stop) if report_pattern else ():
        # A wildcard can also skip an invalid value and capture a number from a later line.
        if report.end() > end or (report["invalid"] and "\n" in text[report.end() : end].rstrip()):
            return text[text.rfind("\n", 0, report.end()) + 1 :].partition("\n")[0]
    return None


def _compile_report_pattern(pattern: re.Pattern[str], *, is_vector: bool) -> re.Pattern[str] | None:
    """Derive a regex that matches wherever the program reports the value, even as `NaN`, `*****` or nothing."""
    source, depth, group_start = pattern.pattern, 0, None
    for token in _REGEX_TOKEN.finditer(source):
        if group_start is None and token[0] == "(":
            group_start, group_depth = token.start(), depth
        depth += token[0].startswith("(") - (token[0] == ")")
        if group_start is not None and depth == group_depth:
            break
    else:
        return None
    prefix, suffix = source[:group_start], source[token.end() :]
    label = _TRAILING_WILDCARDS.sub("", prefix) + ")" * group_depth
    if _has_literal_text(label):
        # After a label without `=` or `:`, other words belong to an unrelated message.
        report = (
            rf"{label}(?:[ \t=:]*(?P<invalid>{_INVALID_VALUE})|(?<=[=:])|(?!\w)[ \t]*(?:[=:*?]|[-+.]?\d)|[ \t]+$)"
            rf"|^[ \t]*{re.sub(r'^[(][?][a-z]+[)]', '', label)}$"
        )
    else:
        overflow = r"|\*+" if _has_literal_text(suffix) or is_vector else ""
        # A vector must not skip a number that the group excludes, nor any cell of a row that begins with a number.
        other = r"[^\n]*?" if prefix.startswith("^") and r"\d" in prefix else r"[-+−]?\.?\d\S*?"
        report = rf"{prefix}(?:(?P<invalid>{_INVALID_VALUE}{overflow}){f'|{other}' if is_vector else ''}){suffix}"
    try:
        return re.compile(report, pattern.flags)
    except re.error:  # The pattern refers back to the group that was removed.
        return None


def _has_literal_text(source: str) -> bool:
    tokens = _REGEX_TOKEN.findall(re.sub(r"\(\?[a-z]*[:)]", "", source))
    return any(token.isalpha() or token in ("=", ":") for token in tokens)
