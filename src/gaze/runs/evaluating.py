"""Running a plan's cases into a folder."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from gaze.agent.processor import harness_of
from gaze.core.util.values import Json
from gaze.datasets.base import Benchmark
from gaze.runs.folder import RunFolder
from gaze.runs.judge import Judge
from gaze.runs.observations import sampling_warnings
from gaze.runs.plan import Plan
from gaze.runs.run import FORMAT, VERSION, SettingsFile
from gaze.runs.runner import Caps, Progress, run_jobs, unfinished
from gaze.runs.scoring import Scoring, score_run
from gaze.runs.selection import fingerprint, image_hashes
from gaze.runs.studies import store_truths
from gaze.runs.workers.placement import Placement
from gaze.scoring.case import Case
from gaze.version import __version__

_MADE_FROM_TRACES = ("summary.json", "results.jsonl", "report.html")
_log = logging.getLogger(__name__)


def check_keys(plans: Sequence[Plan], judge: Judge | None) -> None:
    judges = [harness_of(judge.grader())] if judge else []
    for harness in [plan.harness for plan in plans] + judges:
        assert harness.model is not None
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
    """Run or resume, and score. `cases` is emptied before scoring, which reads its own."""
    with TemporaryDirectory() as truths, ExitStack() as held:
        settings, hashes = await asyncio.to_thread(identify, plan, cases, repeats, Path(truths))
        held.enter_context(folder.locked())
        folder.claim(settings, cases, hashes, Path(truths))
        run = folder.match_by(scoring.matching)
        jobs, progress = unfinished(run, cases, repeats)
        for warning in sampling_warnings(settings.settings) if jobs else ():
            _log.warning(warning)
        async with placement.executor(plan, len(jobs)) as (executor, in_flight):
            for stale in _MADE_FROM_TRACES if jobs else ():
                (folder.path / stale).unlink(missing_ok=True)
            report = on_progress or (lambda _: None)
            await run_jobs(jobs, executor, run, progress, in_flight, caps, report)
        del cases[:], jobs, hashes
        return await score_run(run, scoring, progress.stopped)


def is_plug_in(benchmark: Benchmark) -> bool:
    return not type(benchmark).__module__.startswith("gaze.datasets.")


def identify(
    plan: Plan, cases: list[Case], repeats: int, truths: Path
) -> tuple[SettingsFile, dict[str, str]]:
    """What must be the same for a run to resume. `cases` gain their lesions, kept in `truths`."""
    benchmark, setup = plan.benchmark, plan.harness.setup
    cases[:] = store_truths(cases, setup.image, truths)
    settings = {
        "benchmark": benchmark.name,
        "options": benchmark.options(),
        "cases": len(cases),
        "cases_sha256": fingerprint(cases),
        "task_prompts_sha256": plan.check_tasks(cases),
        **plan.custom.to_json(),
        **setup.to_json(),
        "repeats": repeats,
    }
    notes = __version__, benchmark.note, is_plug_in(benchmark), setup.digest
    return SettingsFile(FORMAT, VERSION, settings, *notes), image_hashes(cases)
