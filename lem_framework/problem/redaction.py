"""Masking of secrets: the values of environment variables and flags whose names mark them as secret."""

import functools
import itertools
import json
import os
import re
import urllib.parse
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Number
from typing import Any

import attrs
import numpy as np

from lem_framework.problem.outcome import Outcome

MASK = "***"

# These three match a name in snake case.
_SECRET_NAME = re.compile(
    r"(token|secrets?|passw(or)?d|passphrase|credentials?|(api|access|secret|private|auth|licen[cs]e)_?key)(?![a-z])"
    r"|(^|_)(pass|pw|auth|authorization)$|_(pwd|pat)$"
)
_KEY_NAME = re.compile(r"(^|_)key$")
_NON_SECRET_NAME = re.compile(
    r"_(file|path|dir|url|name|type|id|limit|count|length|size|mode|env|stdin)$"
    r"|(^|_)(no|max|min|num|eos|bos|pad|unk|mask|stop|sort|public|primary|cache)_"
)
_NON_SECRET_VALUE = re.compile(
    r".{0,5}|[-+]?[\d.]+(e[-+]?\d+)?|(en|dis)abled|default|required"
    r"|\*\*\*.*|--.*|\$[a-z_]+|\$?\{\w+(:.*)?\}.*",  # A mask, the next flag, a shell variable or a placeholder.
    re.IGNORECASE,
)
# The text before the value in `NAME=value`, `--name value`, and `'--name', 'value'` in the repr of a list.
_ASSIGNED_NAME = re.compile(r"""(?<![\w-])(?P<name>(?P<flag>-)?[\w-]++)(?:=|(?(flag)(?:[ \t]+|['"], )|(?!)))""")
_ASSIGNED_VALUE = re.compile(r"""["]([^"\n]{1,4096})"|'([^'\n]{1,4096})'|([^\s'"&;,]{1,4096})""")
_NAME_FRAGMENTS = ("token", "secret", "pass", "pw", "credential", "key", "auth", "pat")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)([^\s/]+)(?=@)")
_BEARER_TOKEN = re.compile(r"Bearer ([\w.~+/=-]{12,})")


def redact_secrets(text: str, known_secrets: Collection[str] = ()) -> str:
    """Mask `known_secrets`, the secrets in the environment, and those that `text` itself assigns to a name."""
    if not text:
        return text
    return _mask_text(text, {*known_secrets, *_find_environment_secrets()})


def redact_outcome(outcome: Outcome, known_secrets: Collection[str] = ()) -> Outcome:
    """Mask secrets in `reason`, `detail` and `outputs`. Numbers are never changed."""
    if not outcome.reason and not outcome.detail and all(map(_is_numeric, outcome.outputs.values())):
        return outcome
    secrets = {*known_secrets, *_find_environment_secrets()}
    fields = {name: _mask_value(getattr(outcome, name), secrets) for name in ("reason", "detail", "outputs")}
    return attrs.evolve(outcome, **fields)


def find_argument_secrets(arguments: Sequence[str]) -> set[str]:
    """Return the secrets in a command line, so that they can be masked where a program prints them without a name."""
    assignments = [
        (argument, following)
        for argument, following in itertools.pairwise(arguments)
        if re.fullmatch(r"-[\w-]+", argument)
    ]
    assignments += [(match[1], match[2]) for text in arguments if (match := re.fullmatch(r"(-[\w-]+)=(.+)", text))]
    return _select_secrets(assignments).union(*map(_find_text_secrets, arguments))


def _find_environment_secrets() -> set[str]:
    variables = list(os.environ.items())
    return _select_secrets(variables).union(*(_find_text_secrets(value) for _, value in variables if "://" in value))


def _find_text_secrets(text: str) -> set[str]:
    assignments = [("password", match[2]) for match in _URL_PASSWORD.finditer(text)]
    assignments += [("token", token) for token in _BEARER_TOKEN.findall(text)]
    lowercase_text = text.lower()
    if any(fragment in lowercase_text for fragment in _NAME_FRAGMENTS):  # Much faster than the regex on a long log.
        assignments += [
            (match["name"], "".join(value.groups("")))
            for match in _ASSIGNED_NAME.finditer(text)
            if _get_secret_value_pattern(match["name"]) and (value := _ASSIGNED_VALUE.match(text, match.end()))
        ]
    return _select_secrets(assignments)


def _select_secrets(assignments: Iterable[tuple[str, str]]) -> set[str]:
    return {
        value.strip()
        for name, value in assignments
        if (value_pattern := _get_secret_value_pattern(name))
        and re.search(value_pattern, value)
        and not _NON_SECRET_VALUE.fullmatch(value.strip())
        and not (os.path.isabs(value) and os.path.exists(value))  # noqa: PTH110, PTH117
    }


@functools.lru_cache(maxsize=4096)
def _get_secret_value_pattern(name: str) -> str | None:
    """Return a regex that a value of `name` must contain to be a secret, or None if `name` marks no secret."""
    snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name.lstrip("-")).lower()
    if _NON_SECRET_NAME.search(snake_case):
        return None
    if _SECRET_NAME.search(snake_case):
        return r"\S"
    # `--key=pressure` selects a field, whereas a generated key has digits or is long.
    return r"\d.{7}|.{7}\d|.{20}" if _KEY_NAME.search(snake_case) else None


def _mask_text(text: str, secrets: set[str]) -> str:
    encodings = {
        encoded
        for secret in secrets | _find_text_secrets(text)
        for encoded in (
            secret,
            json.dumps(secret)[1:-1],
            repr(secret)[1:-1],
            urllib.parse.quote(os.fsencode(secret), ""),
        )
    }
    for encoded in sorted(encodings, key=len, reverse=True):  # Longest first, since one may contain another.
        text = text.replace(encoded, MASK)
    return _URL_PASSWORD.sub(rf"\1{MASK}", text)


def _mask_value(value: Any, secrets: set[str]) -> Any:
    """Return `value` itself if it contains no secret, so that its type is preserved."""
    if _is_numeric(value):
        return value
    if isinstance(value, Mapping):
        keys, items = list(value), list(value.values())
        masked_keys, masked_items = _mask_value(keys, secrets), _mask_value(items, secrets)
        is_unchanged = masked_keys is keys and masked_items is items
        return value if is_unchanged else dict(zip(masked_keys, masked_items, strict=True))
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        items = list(value)
        if all(isinstance(item, str) for item in items):  # Possibly a command line.
            secrets = secrets | find_argument_secrets(items)
        masked_items = [_mask_value(item, secrets) for item in items]
        if all(masked is item for masked, item in zip(masked_items, items, strict=True)):
            return value
        return tuple(masked_items) if isinstance(value, tuple) else masked_items
    text = str(value)
    masked_text = _mask_text(text, secrets)
    return value if masked_text == text else masked_text


def _is_numeric(value: object) -> bool:
    return isinstance(value, float | Number) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufc")
