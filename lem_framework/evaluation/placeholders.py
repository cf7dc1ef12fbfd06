"""Substitution of `{width}` and `{width:8.3f}` in a command's arguments and template files."""

import difflib
import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from lem_framework.errors import ProblemError, format_suggestion, prefix_errors
from lem_framework.evaluation.quoting import detect_syntax, escape_value
from lem_framework.problem.formats import FormatSpec

PLACEHOLDER = re.compile(r"\{\{(?P<escaped>[^{}\n]+)\}\}|\{(?P<field>[^{}\n]+)\}")

# Wider than `FormatSpec`, so that `F8.3` or `%8.3f` is an error. It excludes the mapping `{x: 1}`.
_FORMAT_LIKE = re.compile(r"(?! \d*(\.\d+)?$)(.?[<>=^])?[-+ %]?[#A-Z]?\d*[,_]?(\.\d+)?[a-zA-Z%]?(?<=.)")


@attrs.frozen
class TemplateText:
    """An argument, or the content of the template file `file_name`. Errors name its `location`."""

    text: str = attrs.field(repr=False)
    location: str
    file_name: str = ""

    def substitute_values(self, values: Mapping[str, object]) -> str:
        """Replace the placeholders in one pass, so that braces in a label are preserved."""
        syntax = detect_syntax(self.text, self.file_name)

        def replace_placeholder(match: re.Match[str]) -> str:
            name, spec = _split_field(match, values)
            if match["escaped"]:
                return match[0][1:-1] if name in values or match["escaped"].isidentifier() else match[0]
            if name not in values:
                return match[0]
            value = values[name]
            with prefix_errors(f"{self.location} has {match[0]}"):
                text = FormatSpec.parse_text(spec).format_value(value) if spec else to_text(value)
                is_literal = isinstance(value, int | float) or (isinstance(value, str) and not value)
                return text if is_literal else escape_value(text, syntax, self.text, *match.span())

        return PLACEHOLDER.sub(replace_placeholder, self.text)

    def find_formats(self, names: Collection[str]) -> Iterator[tuple[str, str]]:
        """Yield the name and format specification of each formatted placeholder of the variables `names`."""
        for match in PLACEHOLDER.finditer(self.text):
            name, spec = _split_field(match, names)
            if spec and match["field"] and name in names:
                yield name, spec

    def validate_names(self, names: Collection[str]) -> None:
        """Reject a misspelled name. In a file, a name unlike any of `names` belongs to the file's own syntax."""
        lowercase_names = [name.lower() for name in names]
        fields = dict.fromkeys(
            (match["field"], *_split_field(match, names), self.text.endswith("$", 0, match.start()))
            for match in PLACEHOLDER.finditer(self.text)
            if match["field"]
        )
        for field, name, spec, follows_dollar in fields:
            if name in names and follows_dollar:
                raise ProblemError(
                    f"{self.location} has ${{{field}}}. Write {{{field}}} for the variable's value, "
                    f"or ${{{{{field}}}}} to keep it as it is"
                )
            if name in names or follows_dollar or not name.strip().isidentifier():
                continue
            may_be_literal = self.file_name or spec
            if not may_be_literal or difflib.get_close_matches(name.strip().lower(), lowercase_names, cutoff=0.8):
                raise ProblemError(
                    f"{self.location} has {{{field}}}, which is not a variable. {format_suggestion(name, names)} "
                    f"To keep the braces, write {{{{{field.strip()}}}}}"
                )


def _split_field(match: re.Match[str], names: Collection[str]) -> tuple[str, str]:
    """Return a placeholder's name and its format specification, which may be empty."""
    field = match["escaped"] or match["field"]
    name, _, spec = field.rpartition(":")
    is_shell_expansion = match.string.endswith("$", 0, match.start()) and "." not in spec  # Such as ${name:-1}.
    if field in names or not name or not spec or is_shell_expansion or not _FORMAT_LIKE.fullmatch(spec):
        return field, ""
    return name, spec


def to_text(value: object) -> str:
    """Return a string unchanged, and any other value as JSON, in which numbers have full precision."""
    text = to_json(value)
    return str(json.loads(text)) if text.startswith('"') else text


def to_json(value: object) -> str:
    return json.dumps(value, default=_to_serializable, ensure_ascii=False)


def _to_serializable(value: object) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
