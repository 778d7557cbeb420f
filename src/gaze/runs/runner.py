"""Run a plan's cases into a folder, or those that an earlier run there left unfinished."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from gaze.agent.processor import harness_of
from gaze.agent.trace.events import Failed, Outcome
from gaze.core.errors import FatalAPIError
from gaze.core.types import Cause, Usage
from gaze.core.util.grouping import grouped
from gaze.core.util.values import Json
from gaze.runs.budget import (
    JUDGE_TRACES,
    RETRIED,
    Budget,
    Caps,
    earlier_attempts,
    keep_attempt,
    usage_in,
    usage_under,
)
from gaze.runs.folder import RunFolder
from gaze.runs.judge import Judge
from gaze.runs.observations import sampling_warnings
from gaze.runs.plan import Plan
from gaze.runs.run import Run, SettingsFile
from gaze.runs.scoring import Scoring, score_run
from gaze.runs.selection import fingerprint, image_hashes
from gaze.runs.studies import store_truths
from gaze.runs.workers.placement import Executor, Placement
from gaze.scoring.case import Case

_MADE_FROM_TRACES = ("summary.json", "results.jsonl", "report.html")
FAILURES_IN_A_ROW = 5

_log = logging.getLogger(__name__)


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


def check_keys(plans: Sequence[Plan], judge: Judge | None) -> None:
    judges = [harness_of(judge.grader())] if judge else []
    for harness in [plan.harness for plan in plans] + judges:
        if harness.model is not None:
            harness.model.check_key()


async def run_plan(
    plan: Plan,
    cases: list[Case],
    repeats: int,
    folder: RunFolder,
    placement: Placement,
    caps: Caps,
    scoring: Scoring,
    on_progress: Callable[[Progress], object] | None,
) -> Json:
    """Run or resume a plan, and return its summary. `cases` is emptied, to free its memory."""
    with TemporaryDirectory() as draft, ExitStack() as held:
        settings, hashes = await asyncio.to_thread(prepare, plan, cases, repeats, Path(draft))
        held.enter_context(folder.locked())
        folder.claim(settings, cases, hashes, Path(draft))
        run = folder.match_by(scoring.matching)
        jobs, progress = _unfinished(run, cases, repeats)
        for warning in sampling_warnings(settings.settings) if jobs else ():
            _log.warning(warning)
        async with placement.executor(plan, len(jobs)) as (executor, in_flight):
            for stale in _MADE_FROM_TRACES if jobs else ():
                (folder.path / stale).unlink(missing_ok=True)
            report = on_progress or (lambda _: None)
            left = caps.after(usage_under(run.path / JUDGE_TRACES))
            await _run_jobs(jobs, executor, run, progress, in_flight, left, report)
        del cases[:], jobs, hashes
        return await score_run(run, scoring, progress.stopped, caps)


def prepare(
    plan: Plan, cases: list[Case], repeats: int, draft: Path
) -> tuple[SettingsFile, dict[str, str]]:
    """Return the settings and the images' hashes, which must be the same for a run to resume.

    `cases` gain their lesions in place, and their truth is written to the folder `draft`.
    """
    setup = plan.harness.setup
    cases[:] = store_truths(cases, setup.image, draft)
    settings = {
        "cases": len(cases),
        "cases_sha256": fingerprint(cases),
        "task_prompts_sha256": plan.check_tasks(cases),
        **plan.custom.to_json(),
        **setup.to_json(),
        "repeats": repeats,
    }
    stored = replace(SettingsFile.of(plan.benchmark, settings), setup_sha256=setup.digest)
    return stored, image_hashes(cases)


class _Outage:
    """Tell a server that fails every case from one that fails a few.

    Failures return sooner than answers, so after a series of them no case starts until one of those
    in flight has a result. If none has, the run stops.
    """

    def __init__(self) -> None:
        self._failures: list[tuple[Failed, Path]] = []

    def is_suspected(self) -> bool:
        return len(self._failures) >= FAILURES_IN_A_ROW

    def reason_to_stop(self) -> str | None:
        if not self.is_suspected():
            return None
        for failure, path in self._failures:
            if failure.cause is Cause.CONTEXT_OVERFLOW:  # It would otherwise count as a result.
                keep_attempt(path)
                path.unlink(missing_ok=True)
        return (
            f"{len(self._failures)} cases in a row failed. Run the same command to resume. "
            f"The last error: {self._failures[-1][0].error}"
        )

    def ended(self, outcome: Outcome, path: Path, any_answered: bool) -> None:
        if not isinstance(outcome, Failed):
            self._failures.clear()
            return
        nothing_fits = outcome.cause is Cause.CONTEXT_OVERFLOW and not outcome.turns
        if outcome.cause in (Cause.MODEL_ERROR, Cause.ERROR) or (nothing_fits and not any_answered):
            self._failures.append((outcome, path))
        elif outcome.cause is not Cause.BAD_INPUT:
            self._failures.clear()


def _unfinished(
    run: Run, cases: Sequence[Case], repeats: int
) -> tuple[list[tuple[Case, int]], Progress]:
    """Return the episodes that are still to run, and the progress that the others make up.

    Untried cases come first, and then those tried longest ago, so that cases that always fail
    cannot keep the others from running. Those on the same images follow one another, so that the
    images are decoded once.
    """
    by_images = grouped(cases, lambda case: tuple(case.images))
    jobs, progress = [], Progress(len(cases) * repeats, usage=usage_under(run.path / RETRIED))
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


async def _run_jobs(
    jobs: Sequence[tuple[Case, int]],
    executor: Executor,
    run: Run,
    progress: Progress,
    concurrency: int,
    caps: Caps,
    report: Callable[[Progress], object],
) -> None:
    waiting, outage = iter(jobs), _Outage()
    budget = Budget(caps, progress.usage, "Give a profile input_price and output_price.")

    async def work() -> None:
        for case, repeat in waiting:
            over_budget = await budget.reason_to_stop(outage.is_suspected)
            if reason := outage.reason_to_stop() or over_budget:
                progress.stopped = reason
                return
            keep_attempt(path := run.trace_path(case.id, repeat))
            counted = len(earlier_attempts(path))
            budget.started()
            progress.add(outcome := await executor.run(case, repeat, path))
            outage.ended(outcome, path, progress.done > progress.failed)
            lost = earlier_attempts(path)[counted:]  # These were lost with a worker.
            budget.ended(sum(map(usage_in, lost), outcome.usage))
            progress.usage = budget.spent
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
