"""This shows the progress of a run or a training on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from gaze.cli.output import say
from gaze.runs.runner import Progress
from gaze.training.trainer.recipe import TrainingProgress

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None]]:
    runs: list[Progress] = []

    def update(progress: Progress) -> None:
        if not runs or progress is not runs[-1]:  # several models or arms make several runs
            runs.append(progress)
        usage = progress.usage
        cost = "" if usage.cost is None else f", ${usage.cost:.2f}"
        text = f"{progress.failed} failed, {usage.total_tokens:,} tokens{cost}"
        name = f" (run {len(runs)})" if runs[1:] else ""
        show(name, progress.done, progress.total, text + name)

    with _bars("Finished cases") as show:
        yield update


@contextmanager
def training_bar() -> Iterator[Callable[[TrainingProgress], None]]:
    def update(progress: TrainingProgress) -> None:
        what = "GRPO, reward" if progress.stage == "grpo" else "fine-tuning, loss"
        show(progress.stage, progress.step, progress.steps, f"{what} {progress.value:.3f}")

    with _bars("Checkpoints") as show:
        yield update


@contextmanager
def _bars(kept: str) -> Iterator[Callable[[str, int, int, str], None]]:
    """Yield a function that shows progress, as a bar at a terminal or as lines in a log.

    `kept` names what survives an interruption, for the message that says how to resume.
    """
    console = Console(stderr=True)
    columns = bars.BarColumn(), bars.MofNCompleteColumn(), "{task.description}"
    bar = bars.Progress(
        *columns, bars.TimeRemainingColumn(), console=console, disable=not console.is_terminal
    )
    tasks: dict[str, bars.TaskID] = {}
    last_line = 0.0

    def show(name: str, done: int, total: int, text: str) -> None:
        nonlocal last_line
        if name not in tasks:
            tasks[name] = bar.add_task(text, total=total, completed=done)
            bar.start()
        bar.update(tasks[name], description=text, completed=done)
        due = time.monotonic() - last_line > _SECONDS_BETWEEN_LINES
        if bar.disable and (due or done == total):
            left, last_line = bar.tasks[-1].time_remaining, time.monotonic()
            say(f"{done}/{total}: {text}" + (f", {left:.0f} s left" if left else ""))

    try:
        yield show
    except KeyboardInterrupt:
        if tasks:
            say(f"Interrupted. {kept} are kept: run the same command to resume.")
        raise
    finally:
        if not bar.disable:
            bar.stop()
