"""Work through a run's unfinished episodes."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Protocol

from gaze.agent.trace.events import Failed, Outcome
from gaze.core.errors import FatalAPIError
from gaze.core.types import Cause, Usage
from gaze.core.util.grouping import grouped
from gaze.runs.attempts import earlier_attempts, keep_attempt, retried_usage, usage_in
from gaze.runs.run import Run
from gaze.scoring.case import Case

FAILURES_IN_A_ROW = 5


class Executor(Protocol):
    """An executor runs cases in this process, in other processes or on a cluster."""

    async def run(self, case: Case, repeat: int, path: Path, /) -> Outcome:
        """Run a case and return its outcome, once its trace has been written to `path`."""


@dataclass(frozen=True)
class Caps:
    """No case starts once a cap is reached. Those in flight finish. Every attempt counts."""

    cost: float | None = None
    tokens: int | None = None
    elsewhere: Usage = field(default_factory=Usage)
    """What other runs under the same caps have spent."""

    def reached(self, usage: Usage) -> str | None:
        usage += self.elsewhere
        if self.tokens is not None and usage.total_tokens >= self.tokens:
            return f"the cap of {self.tokens:,} tokens was reached. Raise it to go on."
        if self.cost is not None and (usage.cost or 0) >= self.cost:
            return f"the cap of ${self.cost:g} was reached. Raise it to go on."
        return None

    def cannot_count(self, outcome: Outcome) -> str | None:
        """Return why a cap cannot be kept, if the episode's replies report no usage or cost."""
        unpriced = self.cost is not None and outcome.usage.cost is None
        if not outcome.turns or not (unpriced or self.tokens is not None):
            return None
        if not outcome.usage.total_tokens:
            return "the server reports no usage, so the cap cannot be kept. Run without a cap."
        if unpriced:
            return "the server reports no cost to cap. Give a profile input_price and output_price."
        return None


@dataclass
class Progress:
    total: int
    done: int = 0
    failed: int = 0
    usage: Usage = field(default_factory=Usage)
    """All that was spent, including on attempts that failed or were cut off."""
    stopped: str | None = None
    """Why the run ended before its last case."""

    def add(self, outcome: Outcome) -> None:
        self.done += 1
        self.failed += isinstance(outcome, Failed)
        self.usage += outcome.usage


class _Outage:
    """Tell a server that fails every case from one that fails a few.

    Failures return sooner than answers, so after a series of them no case starts until one of those
    in flight has a result. If none has, the run stops.
    """

    def __init__(self) -> None:
        self._failures: list[tuple[Failed, Path]] = []
        self._in_flight = 0
        self._ended = asyncio.Event()

    async def reason_to_stop(self) -> str | None:
        while len(self._failures) >= FAILURES_IN_A_ROW and self._in_flight:
            self._ended.clear()
            await self._ended.wait()
        if len(self._failures) < FAILURES_IN_A_ROW:
            return None
        for failure, path in self._failures:
            if failure.cause is Cause.CONTEXT_OVERFLOW:  # It would otherwise count as a result.
                path.unlink(missing_ok=True)
        return (
            f"{len(self._failures)} cases in a row failed. Run the same command to resume. "
            f"The last error: {self._failures[-1][0].error}"
        )

    def started(self) -> None:
        self._in_flight += 1

    def ended(self, outcome: Outcome, path: Path, any_answered: bool) -> None:
        self._in_flight -= 1
        self._ended.set()
        if not isinstance(outcome, Failed):
            self._failures.clear()
            return
        nothing_fits = outcome.cause is Cause.CONTEXT_OVERFLOW and not outcome.turns
        if outcome.cause in (Cause.MODEL_ERROR, Cause.ERROR) or (nothing_fits and not any_answered):
            self._failures.append((outcome, path))
        elif outcome.cause is not Cause.BAD_INPUT:
            self._failures.clear()


def unfinished(
    run: Run, cases: Sequence[Case], repeats: int
) -> tuple[list[tuple[Case, int]], Progress]:
    """Return the episodes that are still to run, and the progress that the others make up.

    Untried cases come first, and then those tried longest ago, so that cases that always fail
    cannot keep the others from running. Those on the same images follow one another, so that the
    images are decoded once.
    """
    by_images = grouped(cases, lambda case: tuple(case.images))
    jobs, progress = [], Progress(len(cases) * repeats, usage=retried_usage(run.path))
    for repeat in range(repeats):
        for case in chain.from_iterable(by_images.values()):
            if outcome := run.finished(case.id, repeat):
                progress.add(outcome)
            elif (path := run.trace_path(case.id, repeat)).exists():
                progress.usage += usage_in(path)
                jobs.append((path.stat().st_mtime_ns, case, repeat))
            else:
                jobs.append((0, case, repeat))
    return [job[1:] for job in sorted(jobs, key=lambda job: job[0])], progress


async def run_jobs(
    jobs: Sequence[tuple[Case, int]],
    executor: Executor,
    run: Run,
    progress: Progress,
    concurrency: int,
    caps: Caps,
    report: Callable[[Progress], object],
) -> None:
    waiting, outage = iter(jobs), _Outage()
    uncounted: str | None = None

    async def work() -> None:
        nonlocal uncounted
        for case, repeat in waiting:
            if reason := await outage.reason_to_stop() or caps.reached(progress.usage) or uncounted:
                progress.stopped = reason
                return
            keep_attempt(path := run.trace_path(case.id, repeat))
            counted = len(earlier_attempts(path))
            outage.started()
            progress.add(outcome := await executor.run(case, repeat, path))
            outage.ended(outcome, path, progress.done > progress.failed)
            for lost in earlier_attempts(path)[counted:]:  # These were lost with a worker.
                progress.usage += usage_in(lost)
            uncounted = uncounted or caps.cannot_count(outcome)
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
