"""The exceptions that users raise or catch, and the parts that messages share."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator, Sequence


class LemError(Exception):
    """An error that the user can fix. Its message names the cause and the location."""


class ProblemError(LemError, ValueError):
    """A problem, a design, a setting or an objective's return value is invalid."""


class PluginError(LemError):
    """A plugin cannot be found, loaded or used, or broke the contract of a hook."""


class JournalError(LemError):
    """A journal cannot be read, written or resumed."""


class EvaluationError(LemError):
    """No design can be evaluated: a command or a worker cannot be started."""


class Infeasible(Exception):
    """Raised by an objective for a design that has no value. It costs one evaluation and is learned from."""


def format_suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence with the `known` names most similar to `word`, or the first 20 if none is similar."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower()[:100], by_lower_case, n=3, cutoff=0.6)
    if nearest:
        return f"Did you mean {' or '.join(by_lower_case[name] for name in nearest)}?"
    names = list(by_lower_case.values())
    return f"Known: {', '.join(names[:20]) or 'none'}{', …' if len(names) > 20 else ''}."


@contextlib.contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Prefix the message of any `LemError` raised in the block with `location`."""
    try:
        yield
    except LemError as error:
        raise ProblemError(f"{location}: {error}") from None


def truncate_items(items: Sequence[object], max_count: int = 10) -> list[str]:
    """Return the first `max_count` of `items` as text, followed by the number of the others."""
    return [*map(str, items[:max_count]), *[f"and {len(items) - max_count:,} more"] * (len(items) > max_count)]
