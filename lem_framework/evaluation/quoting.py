"""Escaping of substituted text for the syntax of the file that contains the placeholder."""

import html
import json
import re
from pathlib import PurePath

from lem_framework.errors import ProblemError

_SYNTAX_BY_SUFFIX = {
    suffix: syntax
    for syntax, suffixes in {
        "json": ".json .jsonl .jsonc",
        "toml": ".toml",
        "yaml": ".yaml .yml",
        "xml": ".xml .svg .html",
        "script": ".py .js",
        "doubled quotes": ".csv .nml",
    }.items()
    for suffix in suffixes.split()
}
_CLOSED_STRINGS = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\w'|[^"'])*+""")
_YAML_NON_PLAIN = re.compile(r"""^[\s"'#&*!|>%@`,?]|^- |:(\s|$)|\s#|\s$|\n|^(?i:yes|no|on|off)$""")


def detect_syntax(text: str, file_name: str = "") -> str | None:
    if syntax := _SYNTAX_BY_SUFFIX.get(PurePath(file_name).suffix.lower()):
        return syntax
    if re.match(r'\ufeff?[\s\[]*\{\s*"[^"\n]*"\s*:', text):
        return "json"
    return "xml" if re.match(r"\ufeff?\s*<\?xml", text) else None


def escape_value(value: str, syntax: str | None, text: str, start: int, end: int) -> str:
    """Escape `value`, which replaces `text[start:end]`, so that a parser of `syntax` reads it unchanged."""
    if syntax is None:
        return value
    if syntax == "xml":
        is_cdata = text.rfind("<![CDATA[", 0, start) > text.rfind("]]>", 0, start)
        return value if is_cdata else html.escape(value)
    line_prefix = text[text.rfind("\n", 0, start) + 1 : start]
    open_quote = _CLOSED_STRINGS.sub("", line_prefix, count=1)[:1]
    quoted = json.dumps(value, ensure_ascii=False)
    if not open_quote:
        is_whole_value = re.search(r"(:|=|^\s*-)\s*$", line_prefix) and re.match(
            r"\s*([,}#\n]|$)", text[end : end + 80]
        )
        needs_quotes = _YAML_NON_PLAIN.search(value) if syntax == "yaml" else syntax == "json"
        return quoted if is_whole_value and needs_quotes and not _is_json(value) else value
    if syntax == "doubled quotes" or (syntax, open_quote) == ("yaml", "'"):
        return value.replace(open_quote, 2 * open_quote)
    if (syntax, open_quote) == ("toml", "'"):
        if "'" in value or "\n" in value:
            raise ProblemError(f"{value!r} cannot be written in a TOML literal string: use double quotes")
        return value
    return quoted[1:-1].replace("'", r"\'") if open_quote == "'" else quoted[1:-1]


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
