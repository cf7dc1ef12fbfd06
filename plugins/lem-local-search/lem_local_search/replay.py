"""Steps through a callback-style optimizer by deterministic replay.

Suspending the optimizer in a thread would keep its locks held between designs, and SciPy's COBYQA holds a global one.
Replay leaves no suspended stack, at the cost of repeating the earlier calls for each new one.
"""

import contextlib
from collections.abc import Callable

import numpy as np

from lem_framework import Floats

Objective = Callable[[Floats], float]
Bounds = list[tuple[float, float]]
Operator = Callable[[Objective, Floats, Bounds], object]
"""`operator(function, start, bounds)` calls `function` on vectors in any order. Its return value is ignored."""


class _UnrecordedCall(BaseException):
    """Unwinds the operator's stack. It derives from BaseException so that `except Exception` does not catch it."""


def find_next_call(operator: Operator, start: Floats, calls: list[tuple[Floats, float]]) -> tuple[int, Floats | None]:
    """Run `operator` on the recorded `(vector, value)` pairs in `calls`, until it passes a different vector.

    Return the number of calls that matched, and that vector, or None if the operator returned first.
    """
    match_count, next_vector = 0, None

    def replay_call(vector: Floats) -> float:
        nonlocal match_count, next_vector
        if match_count == len(calls) or not np.array_equal(vector, calls[match_count][0]):
            next_vector = np.array(vector, dtype=float)
            raise _UnrecordedCall
        match_count += 1
        return calls[match_count - 1][1]

    with contextlib.suppress(_UnrecordedCall):
        operator(replay_call, start.copy(), [(0.0, 1.0)] * len(start))
    return match_count, next_vector
