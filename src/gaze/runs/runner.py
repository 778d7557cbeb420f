"""Working through a run's unfinished episodes."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from gaze.evaluation.case import Case
from gaze.exceptions import FatalAPIError
from gaze.runs.run import Run
from gaze.trace.events import Failed, Outcome
from gaze.types import Usage


class Executor(Protocol):
    """Somewhere to run cases: this process, others, or a cluster."""

    async def run(self, case: Case, repeat: int, path: Path, /) -> Outcome:
        """The case's outcome. Its trace is at `path` by the time that this returns."""


@dataclass(frozen=True)
class Caps:
    """No case starts once a cap is reached. Those in flight finish. All finished cases count."""

    cost: float | None = None
    tokens: int | None = None

    def reached(self, usage: Usage) -> str | None:
        if self.tokens is not None and usage.total_tokens >= self.tokens:
            return f"the cap of {self.tokens:,} tokens was reached. Raise it to go on."
        if self.cost is not None and usage.cost is None and usage.total_tokens:
            return "the server reports no cost to cap. Give a profile input_price and output_price."
        if self.cost is not None and (usage.cost or 0) >= self.cost:
            return f"the cap of ${self.cost:g} was reached. Raise it to go on."
        return None


@dataclass
class Progress:
    total: int
    done: int = 0
    failed: int = 0
    usage: Usage = field(default_factory=Usage)
    stopped: str | None = None
    """Why the run ended before its last case."""

    def add(self, outcome: Outcome) -> None:
        self.done += 1
        self.failed += isinstance(outcome, Failed)
        self.usage += outcome.usage


def unfinished(
    run: Run, cases: Sequence[Case], repeats: int
) -> tuple[list[tuple[Case, int]], Progress]:
    """The episodes still to run, and the tally of the rest."""
    jobs, progress = [], Progress(len(cases) * repeats)
    for repeat in range(repeats):
        for case in cases:
            if outcome := run.finished(case.id, repeat):
                progress.add(outcome)
            else:
                jobs.append((case, repeat))
    return jobs, progress


async def run_jobs(
    jobs: Sequence[tuple[Case, int]],
    executor: Executor,
    run: Run,
    progress: Progress,
    concurrency: int,
    caps: Caps,
    report: Callable[[Progress], object],
) -> None:
    waiting = iter(jobs)

    async def work() -> None:
        for case, repeat in waiting:
            if reason := caps.reached(progress.usage):
                progress.stopped = reason
                return
            progress.add(await executor.run(case, repeat, run.trace_path(case.id, repeat)))
            report(progress)

    report(progress)
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(concurrency, len(jobs))):
                group.create_task(work())
    except ExceptionGroup as errors:
        if not isinstance(first := errors.exceptions[0], FatalAPIError):
            raise first from None
        progress.stopped = str(first)
