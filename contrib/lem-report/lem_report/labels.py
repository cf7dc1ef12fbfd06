"""Users' text as plot labels: wrapped, abbreviated without ambiguity, and escaped."""

import html
import itertools
import os
import re
from collections.abc import Sequence

import numpy as np

_CONTEXT_LENGTH = 5


def format_plot_labels(texts: Sequence[str], width: int = 20, max_lines: int = 3) -> list[str]:
    """Return each of `texts` in lines of at most `width` characters, and abbreviated to about `max_lines` of them."""
    line = re.compile(rf".{{1,{width}}}\Z|.{{{width // 3},{width - 1}}}(?!\.)[\W_]|.{{{width}}}", re.DOTALL)
    abbreviations = (_abbreviate_text(text, texts, width * max_lines) for text in texts)
    return ["<br>".join(map(_escape_text, line.findall(text))) for text in abbreviations]


def format_title(text: str) -> str:
    return format_plot_labels([text], width=36)[0]


def _escape_text(text: str) -> str:
    """Escape `text` for plotly, which interprets HTML tags and TeX between dollars."""
    return html.escape(text, quote=False).replace("$", "&#36;")


def _abbreviate_text(text: str, texts: Sequence[str], max_length: int) -> str:
    """Keep both ends of a long `text`, and each part where it starts to differ from another of `texts`."""
    if len(text) <= max_length:
        return text
    is_kept = np.zeros(len(text), dtype=bool)
    is_kept[: max_length // 3] = is_kept[-max_length // 3 :] = True
    for other in texts:
        index = len(os.path.commonprefix([text, other]))  # noqa: RUF071
        is_kept[max(index - _CONTEXT_LENGTH, 0) : index + _CONTEXT_LENGTH] = True
    runs = itertools.groupby(zip(text, is_kept, strict=True), key=lambda pair: pair[1])
    return "".join("".join(character for character, _ in run) if keep else "…" for keep, run in runs)
