"""The default output directory, and size-limited reading of input files."""

from pathlib import Path

from lem_framework.errors import ProblemError

RUNS_DIRECTORY = Path("lem-runs")


def read_limited_bytes(path: Path, limit: int) -> bytes:
    """Return the content of `path`, up to `limit` bytes. It may be a pipe, whose size is not known in advance."""
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > limit or len(content := file.read(limit + 1)) > limit
    except (OSError, ValueError) as error:
        raise ProblemError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}") from None
    if too_large:
        raise ProblemError(f"{path}: the file is larger than the limit of {limit // 10**6} MB")
    return content
