"""The lexer, and errors that show their position in the source text."""

import re
from typing import NamedTuple

from lem_framework.errors import ProblemError

MAX_LENGTH = 500_000
KEYWORDS = frozenset({"and", "or", "not", "in", "if", "then", "else", "implies"})
_CONTEXT_LENGTH = 40  # Characters shown on each side of an error.

_NAME_PATTERN = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*(?:\[\d+\])?"
# The text that a result prints around a rule is tokenized too, so that a whole line can be pasted.
_TOKEN_PATTERN = re.compile(
    rf"""(?P<space>\s+|:\ [0-9,]+\ of\ [0-9,]+\ such\ .*)
    |(?P<consequent>\[design\s*=[\w -]{{1,40}}\]\s*(?:<=|⇐)|good\ when\ |to\ avoid\ it:)
    |(?P<failure>(?:fails|turned\ down)\ when\ )
    |(?P<number>(?:[0-9]+(?:_[0-9]+)*(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    |(?P<name>{_NAME_PATTERN})
    |(?P<quoted>`(?:[^`]|``)*+`)
    |(?P<string>'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|[‘“][^’”]*[’”])
    |(?P<sign>\*\*|\.\.|<=|>=|==|!=|<>|=>|->|&&|\|\||[-+*/%<>=()\[\],&|!≤≥≠∧∨¬−×·⇒→∈])
    |(?P<stray>.)""",
    re.VERBOSE,
)
_CANONICAL_OPERATORS = {
    "=": "==", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">=", "−": "-", "×": "*", "·": "*", "∈": "in",
    "&": "and", "&&": "and", "∧": "and", "|": "or", "||": "or", "∨": "or", "!": "not", "¬": "not",
    "=>": "implies", "->": "implies", "⇒": "implies", "→": "implies",
}  # fmt: skip
_INVALID_CHARACTER_HINTS = {"^": "write a power as **, not ^"} | dict.fromkeys("'\"`‘“", "this quote is never closed")
_match_name = re.compile(_NAME_PATTERN).fullmatch


class Token(NamedTuple):
    kind: str
    """A canonical operator or keyword, or one of number, name, quoted, string, consequent and end."""
    text: str
    start: int
    end: int


def make_syntax_error(text: str, start: int, end: int, message: str) -> ProblemError:
    """Return an error with `message`, an excerpt of `text`, and carets from `start` to `end`."""
    before = ("…" if start > _CONTEXT_LENGTH else "") + text[max(start - _CONTEXT_LENGTH, 0) : start]
    after = text[start : start + _CONTEXT_LENGTH] + ("…" if len(text) > start + _CONTEXT_LENGTH else "")
    excerpt = "".join(character if character.isprintable() else " " for character in before + after)
    carets = " " * len(before) + "^" * max(1, min(end - start, _CONTEXT_LENGTH))
    return ProblemError(f"{message}\n    {excerpt}\n    {carets}")


def tokenize(text: str) -> list[Token]:
    if not isinstance(text, str):
        raise ProblemError(f"expected text such as 'x + y <= 10', not {type(text).__name__}")
    if len(text) > MAX_LENGTH:
        raise ProblemError(f"the text has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    tokens = []
    for match in _TOKEN_PATTERN.finditer(text):
        kind, lexeme = str(match.lastgroup), match[0]
        if kind == "stray":
            raise make_syntax_error(
                text, *match.span(), _INVALID_CHARACTER_HINTS.get(lexeme, f"{lexeme!r} has no meaning here")
            )
        if kind == "failure":
            raise make_syntax_error(
                text, *match.span(), "this describes designs that fail. Use the rule's `constraint` instead"
            )
        if kind == "sign":
            kind = _CANONICAL_OPERATORS.get(lexeme, lexeme)
        elif kind == "name" and (lexeme in KEYWORDS or (lexeme.isupper() and lexeme.lower() in KEYWORDS)):
            kind = lexeme.lower()
        if kind != "space":
            tokens.append(Token(kind, lexeme, *match.span()))
    return [*tokens, Token("end", "", len(text), len(text))]


def is_identifier(lexeme: str) -> bool:
    """Return whether `lexeme` can be parsed as a name without quotes."""
    return bool(_match_name(lexeme)) and lexeme.lower() not in KEYWORDS


def quote_identifier(lexeme: str) -> str:
    return f"`{lexeme.replace('`', '``')}`"
