"""`evaluate` and `score`. They stand above both runs and reports, as each leaves a run's report."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import Any

from gaze._util.blocking import run_blocking
from gaze._util.values import Json
from gaze.benchmarks import find_benchmark
from gaze.benchmarks.base import Benchmark
from gaze.benchmarks.synonyms import GivenSynonyms, match_options
from gaze.config import GazeConfig, config_context, get_config
from gaze.evaluation.subgroups import checked_columns
from gaze.exceptions import InputError
from gaze.models.choice import DEFAULT_MODEL
from gaze.report.pages.writing import write_report
from gaze.runs.arms import choose_arm
from gaze.runs.evaluating import describe_run, run_plan
from gaze.runs.folder import RunFolder
from gaze.runs.judge import Judge
from gaze.runs.plan import make_plan
from gaze.runs.run import Run
from gaze.runs.runner import Caps, Progress
from gaze.runs.scoring import score_predictions, score_run
from gaze.runs.selection import check_images, select
from gaze.runs.workers.placement import Placement

REPORTED_EPISODES = 1000
"""A page is about as large as its trace, so the report that nobody asked for stops at this many."""

_log = logging.getLogger(__name__)


async def evaluate(
    benchmark: str | Path | Benchmark,
    out: Path | str,
    *,
    data: Path | str | None = None,
    benchmark_options: Mapping[str, Any] | None = None,
    model: str = DEFAULT_MODEL,
    arm: str | None = None,
    max_samples: int | None = None,
    sample_seed: int | None = None,
    repeats: int = 1,
    concurrency: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    gpus_per_worker: float = 0,
    max_cost: float | None = None,
    max_total_tokens: int | None = None,
    judge_model: str | None = None,
    judge_base_url: str | None = None,
    by: str | Sequence[str] = (),
    match_rule: str | None = None,
    synonyms: GivenSynonyms | None = None,
    dry_run: bool = False,
    on_progress: Callable[[Progress], object] | None = None,
    **processor_options: Any,
) -> Json:
    """Run a benchmark into the folder `out`, or resume it there, and return its summary.

    `by` names columns of the cases to break the scores down by. `match_rule` and `synonyms`
    (a file, or each name with its synonyms) say how diagnoses are matched, and the run keeps them.
    Further keywords go to `AgenticProcessorBase`.
    """
    if min(repeats, 1 if max_samples is None else max_samples) < 1:
        raise InputError("repeats and max_samples must each be at least 1.")
    placement = Placement(concurrency, workers, ray, gpus_per_worker)
    folder, judge = RunFolder(Path(out)), Judge.named(judge_model, judge_base_url)
    folder.check_usable()
    matching = match_options(match_rule, synonyms, folder.matching())
    options = {"model_name": model, **processor_options}
    offered = choose_arm(arm, options)
    chosen, source = find_benchmark(
        benchmark, Path(data) if data else None, **benchmark_options or {}
    )
    sample_seed = (options.get("seed") or 0) if sample_seed is None else sample_seed
    cases = await asyncio.to_thread(lambda: select(chosen.load(source), max_samples, sample_seed))
    by = checked_columns(cases, by)
    with config_context(_with_cache(get_config(), folder, offered.search)):
        plan, _ = make_plan(chosen, offered, options)
    async with aclosing(plan.harness):
        await asyncio.to_thread(check_images, cases, plan.harness.setup.image, dry_run)
        if dry_run:
            return await describe_run(plan, cases, repeats, folder)
        caps = Caps(max_cost, max_total_tokens)
        summary = await run_plan(
            plan, cases, repeats, folder, placement, caps, judge, on_progress, by, matching
        )
    await asyncio.to_thread(_write_report, folder.path)
    return summary


def evaluate_sync(benchmark: str | Path | Benchmark, out: Path | str, **options: Any) -> Json:
    """`evaluate`, blocking."""
    return run_blocking(evaluate(benchmark, out, **options))


def score(
    target: str | Path | Benchmark,
    *,
    predictions: Path | str | None = None,
    data: Path | str | None = None,
    benchmark: str | Benchmark | None = None,
    benchmark_options: Mapping[str, Any] | None = None,
    judge_model: str | None = None,
    judge_base_url: str | None = None,
    by: str | Sequence[str] = (),
    match_rule: str | None = None,
    synonyms: GivenSynonyms | None = None,
) -> Json:
    """Rescore a run folder from its traces, or score `predictions` on a benchmark.

    A run of a plug-in needs that plug-in as `benchmark`: no code is imported on a folder's word.
    """
    judge = Judge.named(judge_model, judge_base_url)
    if predictions is not None:
        if benchmark is not None:
            raise InputError("--benchmark is for a run. With --predictions, name it first.")
        options = {**(benchmark_options or {}), "check_images": False}
        chosen, source = find_benchmark(target, Path(data) if data else None, **options)
        matching = match_options(match_rule, synonyms)
        return run_blocking(
            score_predictions(chosen, source, Path(predictions), judge, by, matching)
        )
    if isinstance(target, Benchmark) or not Path(target).is_dir():
        raise InputError(f"{target} is not a run folder. To score a benchmark, give --predictions.")
    if data or benchmark_options:
        flag = "data" if data else next(iter(benchmark_options or ())).replace("_", "-")
        raise InputError(f"--{flag} goes with --predictions. A run is scored as it was made.")
    run = Run.open(target)
    if isinstance(benchmark, str):
        benchmark = find_benchmark(benchmark, None, **run.settings.options)[0]
    matching, folder = match_options(match_rule, synonyms, run.matching), RunFolder(run.path)
    chosen, by = benchmark or run.benchmark(), checked_columns(list(run.cases()), by) if by else ()
    with folder.locked():
        summary = run_blocking(score_run(folder.match_by(matching), chosen, judge, by=by))
    _write_report(run.path)
    return summary


def _write_report(run: Path) -> None:
    """The scores are safe by now, and a report that cannot be written must not hide them."""
    try:
        write_report(run, out=run / "report.html", max_episodes=REPORTED_EPISODES)
    except (InputError, OSError) as error:
        _log.warning("The report was not written: %s", error)


def _with_cache(config: GazeConfig, folder: RunFolder, searches: bool) -> GazeConfig:
    """Runs that lie side by side share a search cache, so that arms see the same literature."""
    search = config.search
    if not searches or search.cache_dir or search.index or os.environ.get("GAZE_CACHE_DIR"):
        return config
    shared = folder.path.absolute().parent / ".gaze-search-cache"
    return replace(config, search=replace(search, cache_dir=shared))
