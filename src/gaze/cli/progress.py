"""A run's progress, on standard error."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from gaze.cli.output import say
from gaze.runs.runner import Progress

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None]]:
    """A bar at a terminal, and a line now and then in a log."""
    console = Console(stderr=True)
    columns = bars.BarColumn(), bars.MofNCompleteColumn(), "{task.description}"
    bar = bars.Progress(
        *columns, bars.TimeRemainingColumn(), console=console, disable=not console.is_terminal
    )
    last_line = 0.0

    def update(progress: Progress) -> None:
        nonlocal last_line
        usage = progress.usage
        cost = "" if usage.cost is None else f", ${usage.cost:.2f}"
        text = f"{progress.failed} failed, {usage.total_tokens:,} tokens{cost}"
        if not bar.tasks:
            bar.add_task(text, total=progress.total, completed=progress.done)
            bar.start()
        bar.update(bar.task_ids[0], description=text, completed=progress.done)
        due = time.monotonic() - last_line > _SECONDS_BETWEEN_LINES
        if bar.disable and (due or progress.done == progress.total):
            left, last_line = bar.tasks[0].time_remaining, time.monotonic()
            say(
                f"{progress.done}/{progress.total}: {text}"
                + (f", {left:.0f} s left" if left else "")
            )

    try:
        yield update
    except KeyboardInterrupt:
        if bar.tasks:
            say("Interrupted. Finished cases are kept: run the same command to resume.")
        raise
    finally:
        if not bar.disable:
            bar.stop()
