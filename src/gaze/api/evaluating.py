"""Run a benchmark or a batch of scans, with one model and arm or with each of several."""

import asyncio
import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from gaze.agent.processor import AgenticProcessorBase
from gaze.agent.processor.base import config_of
from gaze.agent.processor.reporting import Template
from gaze.api.reporting import leave_report
from gaze.core.config import GazeConfig, config_context, get_config
from gaze.core.errors import InputError
from gaze.core.util.blocking import run_blocking
from gaze.core.util.files import input_path
from gaze.core.util.values import Json
from gaze.datasets import find_benchmark
from gaze.datasets.base import Benchmark
from gaze.datasets.batch import Batch
from gaze.datasets.own import OwnCases
from gaze.datasets.pacs import PacsCases
from gaze.datasets.synonyms import GivenSynonyms, match_options
from gaze.models.choice import DEFAULT_MODEL
from gaze.pages.paper import compare
from gaze.pages.sheet import Sheet
from gaze.runs.budget import Caps
from gaze.runs.custom_task import CustomTask
from gaze.runs.dry_run import describe_grid, describe_run
from gaze.runs.grid import Axis, Cell, grid_of, spent_beside
from gaze.runs.judge import Judge
from gaze.runs.own_metrics import GivenMetrics, load_metrics, try_out
from gaze.runs.plan import Plan, make_plan
from gaze.runs.runner import Progress, check_keys, run_plan
from gaze.runs.scoring import Scoring
from gaze.runs.selection import check_images, note_on_sample, select, with_series
from gaze.runs.workers.placement import Placement
from gaze.scans.choosing import WantedSeries
from gaze.scans.dicomweb.pacs import Pacs
from gaze.scoring.case import Case
from gaze.scoring.subgroups import checked_columns, note_for

Inputs: TypeAlias = str | Path | Iterable[str | Path] | Pacs


async def evaluate(
    benchmark: str | Path | Benchmark,
    out: Path | str,
    *,
    data: Path | str | None = None,
    benchmark_options: Mapping[str, Any] | None = None,
    model: str | Sequence[str] = DEFAULT_MODEL,
    arm: str | Sequence[str] | None = None,
    specialist: Axis = None,
    tool: Axis = None,
    prompt: str | None = None,
    system: str | None = None,
    schema: Any = None,
    processor: AgenticProcessorBase | type[AgenticProcessorBase] | None = None,
    series: WantedSeries | None = None,
    dicomweb: Pacs | str | None = None,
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
    metric: GivenMetrics = (),
    match_rule: str | None = None,
    synonyms: GivenSynonyms | None = None,
    dry_run: bool = False,
    on_progress: Callable[[Progress], object] | None = None,
    **processor_options: Any,
) -> Json:
    """Run a benchmark into the folder `out`, or resume it there, and return its summary.

    Several values of `model`, `arm`, `specialist` or `tool` make a run for each combination in
    `out`, and the result is their comparison with their `summaries`. A value of the last two may
    be a list of those to offer together, or "none". `prompt`, `system`, `schema` and a
    `processor` replace those parts of the benchmark's task.
    `series` keeps only some series of each case, as `choose_series` does.
    `dicomweb` is the PACS whose studies a table names, by `study_uid` or `accession_number`.
    `by` names columns of the cases to break the scores down by.
    `match_rule` and `synonyms` (a file, or each name with its synonyms) say how diagnoses are
    matched, and the run keeps them. `metric` adds metrics, each a function of all the cases and
    predictions. Further keywords go to `AgenticProcessorBase`.
    """
    if min(repeats, 1 if max_samples is None else max_samples) < 1:
        raise InputError("repeats and max_samples must each be at least 1.")
    placement = Placement(concurrency, workers, ray, gpus_per_worker)
    judge = Judge.named(judge_model, judge_base_url)
    custom = CustomTask.of(prompt, system, schema, processor)
    axes = model, arm, specialist, tool
    cells = grid_of(Path(out), *axes, processor_options, custom.processor)
    matchings = [match_options(match_rule, synonyms, cell.folder.matching()) for cell in cells]
    chosen, source = find_benchmark(
        benchmark, Path(data) if data else None, **benchmark_options or {}
    )
    sample_seed = (cells[0].options.get("seed") or 0) if sample_seed is None else sample_seed
    archive = None if dicomweb is None else PacsCases(dicomweb, Path(out), _already_read(cells))
    chosen, cases = await asyncio.to_thread(_load, chosen, source, custom, archive)
    if series is not None:
        cases = await archive.with_scans(chosen, cases) if archive else cases
        cases, note = await asyncio.to_thread(with_series, cases, series)
        chosen = copy.copy(chosen)
        chosen.note = " ".join(filter(None, (chosen.note, note)))
    if max_samples is not None:
        chosen = copy.copy(chosen)
        chosen.note = note_on_sample(chosen.note, max_samples, len(cases))
    cases = await asyncio.to_thread(select, cases, max_samples, sample_seed)
    if archive and series is None:
        cases = await archive.with_scans(chosen, cases)
    by, metrics = checked_columns(cases, by), load_metrics(metric)
    try_out(chosen, metrics, cases)
    results: dict[str, Json] = {}
    async with AsyncExitStack() as opened:
        plans = [_plan_of(cell, chosen, custom) for cell in cells]
        for plan in plans:
            await opened.enter_async_context(aclosing(plan.harness))
        await asyncio.to_thread(check_images, cases, plans[0].harness.setup.image, False)
        if not dry_run:
            check_keys(plans, judge)
        for cell, matching in zip(cells, matchings, strict=True):
            # Each plan is let go once it has run, and the last run may empty the list of cases.
            plan, folder = plans.pop(0), cell.folder
            own = list(cases) if plans else cases
            async with aclosing(plan.harness):
                if dry_run:
                    sheet = Sheet(folder.path, len(own))
                    described = await describe_run(plan, own, repeats, folder, sheet.add)
                    results[cell.name] = described | {"sheet": str(sheet.path)}
                    results[cell.name]["note"] = note_for(chosen.note, by)
                    continue
                caps = Caps(max_cost, max_total_tokens, spent_beside(cell, cells))
                scoring = Scoring(chosen, matching, judge, by, metrics)
                results[cell.name] = await run_plan(
                    plan, own, repeats, folder, placement, caps, scoring, on_progress
                )
            await asyncio.to_thread(leave_report, folder.path)
    if len(cells) == 1:
        return results[cells[0].name]
    if dry_run:
        return describe_grid(results)
    if not any(summary["metrics"] for summary in results.values()):
        return {"summaries": results}
    runs = [cell.folder.path for cell in cells]
    await asyncio.to_thread(leave_report, Path(out), *runs)
    return await asyncio.to_thread(lambda: compare(*runs, by=by)) | {"summaries": results}


def evaluate_sync(benchmark: str | Path | Benchmark, out: Path | str, **options: Any) -> Json:
    """Call `evaluate` and wait for its result."""
    return run_blocking(evaluate(benchmark, out, **options))


async def batch(
    inputs: Inputs,
    out: Path | str,
    *,
    image_dir: Path | str | None = None,
    task: str | None = None,
    template: Template | None = None,
    **options: Any,
) -> Json:
    """Read each scan, study or row of a cases file on its own, into the run `out`.

    Nothing is scored. `task="report"` asks for a report, under the headings of any `template`.
    A `Pacs` stands for the studies that match its query. Further keywords are those of `evaluate`.
    """
    if isinstance(inputs, Pacs):
        options["dicomweb"] = inputs
        return await evaluate(Batch((), None, task, template), out, **options)
    named = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not named:
        raise InputError("Name some scans, a folder of them or a cases file.")
    paths = [input_path(os.fspath(each)) for each in named]
    cohort = Batch(paths, Path(image_dir) if image_dir else None, task, template)
    return await evaluate(cohort, out, **options)


def batch_sync(inputs: Inputs, out: Path | str, **options: Any) -> Json:
    """Call `batch` and wait for its result."""
    return run_blocking(batch(inputs, out, **options))


def _load(
    benchmark: Benchmark, data: Path | None, custom: CustomTask, archive: PacsCases | None
) -> tuple[Benchmark, list[Case]]:
    if isinstance(benchmark, OwnCases) and (custom.names or custom.processor):
        benchmark = copy.copy(benchmark)
        benchmark.prompt_columns = None if custom.processor else custom.names
    custom.check(loaded := archive.load(benchmark, data) if archive else list(benchmark.load(data)))
    return benchmark, loaded


def _already_read(cells: Sequence[Cell]) -> list[str]:
    """Return the images on which results in the runs' folders depend."""
    runs = filter(None, (cell.folder.run() for cell in cells))
    return [i for run in runs for c in run.cases() if run.finished(c.id, 0) for i in c.images]


def _plan_of(cell: Cell, benchmark: Benchmark, custom: CustomTask) -> Plan:
    config = config_of(custom.processor) if custom.processor else get_config()
    with config_context(_with_cache(config, cell)):
        return make_plan(benchmark, cell.arm, cell.options, custom=custom)[0]


def _with_cache(config: GazeConfig, cell: Cell) -> GazeConfig:
    """Give neighbouring runs one search cache, so that their arms see the same literature."""
    search = config.search
    if not cell.arm.search or search.cache_dir or search.index or os.environ.get("GAZE_CACHE_DIR"):
        return config
    shared = cell.folder.path.absolute().parent / ".gaze-search-cache"
    return replace(config, search=replace(search, cache_dir=shared))
