"""Progress on standard error: a live bar on a terminal, and plain lines otherwise."""

from __future__ import annotations

import math
import sys
import time
from typing import TYPE_CHECKING, Self

from lem_framework.engine.history import History
from lem_framework.engine.hypervolume import compute_hypervolume
from lem_framework.engine.trial_manager import TrialManager

if TYPE_CHECKING:
    import rich.progress

# The minimum time between plain lines, depending on whether the best value has changed.
_CHANGED_INTERVAL_SECONDS = 1.0
_UNCHANGED_INTERVAL_SECONDS = 30.0
_MAX_TIME_FRACTION = 0.05  # Of the run, spent on computing the status.


class ProgressDisplay:
    """A context manager. Updates are rate-limited, so one may follow every outcome."""

    def __init__(self, budget: int | None, *, enabled: bool) -> None:
        self._budget, self._enabled = budget, enabled
        self._renderer: _BarRenderer | _LineRenderer | None = None
        self._unrendered_trials: TrialManager | None = None
        self._next_render_time = -math.inf

    def __enter__(self) -> Self:
        if self._enabled:
            self._renderer = _BarRenderer() if sys.stderr.isatty() else _LineRenderer()
        return self

    def __exit__(self, *_: object) -> None:
        if self._renderer:
            self._render_run()
            self._renderer.close()
        self._renderer = None

    def show_run(self, trials: TrialManager) -> None:
        self._unrendered_trials = trials
        if time.monotonic() >= self._next_render_time:
            self._render_run()

    def _render_run(self) -> None:
        if self._renderer and (trials := self._unrendered_trials):
            start = time.monotonic()
            counts = f", {trials.failure_count} failed" if trials.failure_count else ""
            counts += f", {trials.rejection_count} turned down" if trials.rejection_count else ""
            status = _describe_progress(trials.search.history)
            self._next_render_time = start + (time.monotonic() - start) / _MAX_TIME_FRACTION
            self._renderer.render_state("evaluated", trials.evaluation_count, self._budget, status, counts)
        self._unrendered_trials = None

    def show_replay(self, completed: int, total: int) -> None:
        if self._renderer:
            self._renderer.render_state("replayed", completed, total, "from the journal", "")


def _describe_progress(history: History) -> str:
    if (row := history.best_feasible) is None:
        return "nothing feasible yet"
    if history.objectives.shape[1] == 1:
        return f"best {'reading ' * history.has_noise}{history.outcomes[row].value:.7g}"
    volume = compute_hypervolume(history.objectives[history.front], history.objectives[history.front_entries])
    return f"front of {len(history.front)}, hypervolume {volume:.4f}"


class _LineRenderer:
    """Prints few enough lines for the log of a long batch job, and always the final state."""

    def __init__(self) -> None:
        self._print_time = -math.inf
        self._printed_status = self._unprinted_line = ""

    def render_state(self, label: str, completed: int, total: int | None, status: str, counts: str) -> None:
        self._unprinted_line = f"{label} {completed}{f'/{total}' if total else ''}: {status}{counts}"
        now = time.monotonic()
        if now - self._print_time >= (
            _UNCHANGED_INTERVAL_SECONDS if status == self._printed_status else _CHANGED_INTERVAL_SECONDS
        ):
            self._print_time, self._printed_status = now, status
            self.close()

    def close(self) -> None:
        if self._unprinted_line:
            print(self._unprinted_line, file=sys.stderr, flush=True)
        self._unprinted_line = ""


class _BarRenderer:
    def __init__(self) -> None:
        from rich import console, progress

        self._bar = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(bar_width=20),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            progress.TextColumn("{task.fields[status]}"),
            console=console.Console(stderr=True),
            refresh_per_second=4,
            speed_estimate_period=24 * 3600,  # An evaluation may take hours.
            redirect_stdout=sys.stdout.isatty(),
        )
        self._tasks: dict[str, rich.progress.TaskID] = {}
        self._bar.start()

    def render_state(self, label: str, completed: int, total: int | None, status: str, counts: str) -> None:
        if label not in self._tasks:
            self._tasks[label] = self._bar.add_task(label, total=total, completed=completed, status=status)
        self._bar.update(self._tasks[label], completed=completed, status=status + counts)

    def close(self) -> None:
        self._bar.stop()
