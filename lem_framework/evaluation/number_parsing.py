"""Numbers in a program's output, and the part of a number that a regex group captured."""

import re

from lem_framework.errors import EvaluationError

_NUMBER = re.compile(
    r"[-+−–]?(?:[0-9]?\.[0-9]{2,}[-+][1-3][0-9]{2}(?![0-9.])"  # Fortran omits the E of a three-digit exponent.
    r"|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[edq][-+−]?[0-9]+)?|nan|inf(?:inity)?)",
    re.IGNORECASE,
)
# Text after a number that changes its value.
_CONTINUATION = re.compile(
    r"[.'’_/:^\u00a0\u2009\u202f][0-9]|#[A-Z]|[-+][0-9]+(?![0-9.])| ?[eEdD] ?[-+ ][0-9]|[eEdD][-+]?$"
    r"| ?[x×*·] ?10|x[0-9a-fA-F]"
    r"|(?!Pa)(?i:meg|mil\b|[tgkmuµμnpf](?:[vafh]|hz|ohms?|Ω)?(?![a-z]))"  # A SPICE scale factor.
)
_AMBIGUOUS_PREFIX = re.compile(r"[0-9][.'’_\u00a0\u2009\u202f]$|10\^$")
_MAX_CONTEXT_LENGTH = 256  # Of the text examined on each side of a group. One line may hold a whole vector.


class UnreadableOutputError(Exception):
    """The program's output contains no value. `text` is what it has instead of a number, if anything."""

    def __init__(self, message: str, text: str = "") -> None:
        super().__init__(message)
        self.text = text


def parse_number(text: str, location: str) -> float:
    if not _NUMBER.fullmatch(number := text.strip()):
        raise UnreadableOutputError(f"{location} is not one number: {text!r}", number)
    normalized = number.lower().translate(str.maketrans("dq−–", "ee--"))
    return float(re.sub(r"(?<=[0-9])(?=[-+])", "e", normalized))


def parse_group(match: re.Match[str], group_index: int) -> float:
    """Parse the complete number that contains the group. Raise `EvaluationError` if its extent is ambiguous."""
    text, captured, source = match.string, match[group_index] or "", match.re.pattern
    location = "a group of the pattern's match"
    start = match.start(group_index) + len(captured) - len(captured.lstrip())
    end = start + len(captured.strip())
    # A number extends neither beyond its line nor into another group: fixed-width fields have no separator.
    spans = [match.span(index) for index in range(1, match.re.groups + 1)]
    left, right = max(start - _MAX_CONTEXT_LENGTH, 0), end + _MAX_CONTEXT_LENGTH
    left = max([left, text.rfind("\n", left, start) + 1, *(span[1] for span in spans if span[1] <= start)])
    right = min([right, text.find("\n", end, right) % (len(text) + 1), *(span[0] for span in spans if span[0] >= end)])
    if "-(" in source and text.endswith("-", 0, start):  # The pattern excludes the sign explicitly.
        left = start
    token = next((token for token in _NUMBER.finditer(text, left, right) if token.end() > start), None)
    if start == end or token is None or token.start() > start or token.end() < end:
        return parse_number(captured, location)

    before, number, after = text[left : token.start()], token[0], text[token.end() : right]
    continuation = _CONTINUATION.match(after)
    if (
        (continuation and not re.search(rf"\)(\\s[*?]| [*?])?\\?{re.escape(continuation[0][0])}", source))
        or (token.start() < start and before[-1:].isalnum())
        or _AMBIGUOUS_PREFIX.search(before[-3:])
        or _has_digit_separator(before, number, after, source)
    ):
        word = re.split(r"\s", before)[-1] + number + re.split(r"(?<=\S)\s", after)[0]
        raise EvaluationError(
            f"the pattern {source} captured {captured.strip()!r}, and its match stopped inside {word!r}. "
            "Make the program print a plain number, or, if the adjacent text is a unit or another field, "
            "write it in the pattern next to the group"
        )
    return parse_number(number, location)


def _has_digit_separator(before: str, number: str, after: str, pattern_source: str) -> bool:
    """Return whether a comma or space next to `number` may be a decimal or thousands separator."""
    is_assigned = before.rstrip().endswith(("=", ":"))
    if is_assigned and re.fullmatch(r"\D?\d{1,3}", number) and re.match(r" \d{3}(?!\d)", after):
        return " " not in pattern_source.rpartition(")")[2]
    if re.search(r",(?!\d*\})", pattern_source) and not is_assigned:  # The pattern describes comma-separated fields.
        return False
    return bool(
        (re.fullmatch(r"\D?\d+", number) and re.match(r",\d", after))
        or (re.fullmatch(r"\D?\d{1,3}\.\d{3}", number) and re.match(r",\d+(?![\d.])", after))
        or (re.fullmatch(r"\d,", before[-2:]) and re.fullmatch(r"\d{3}\..*|\d[^.]*", number))
    )
