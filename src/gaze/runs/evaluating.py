"""A benchmark, a model and a folder, put together."""

from __future__ import annotations

import asyncio
import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gaze._util.blocking import run_blocking
from gaze._util.values import Json, dumps
from gaze.agent.driver import profile_of
from gaze.agent.task import answer_format
from gaze.benchmarks import find_benchmark
from gaze.benchmarks.base import Benchmark
from gaze.config import GazeConfig, get_config
from gaze.evaluation.case import Case
from gaze.exceptions import InputError
from gaze.processor import AgenticProcessorBase
from gaze.runs.arms import ARMS, choose_arm
from gaze.runs.episodes import CaseProcessor, Plan
from gaze.runs.folder import RunFolder
from gaze.runs.judge import Judge
from gaze.runs.runner import Caps, Progress, run_jobs, unfinished
from gaze.runs.scoring import score_folder
from gaze.runs.selection import check_images, fingerprint, image_hashes, select
from gaze.runs.workers.placement import Placement
from gaze.version import __version__

_PATIENCE = ("attempts", "first_delay", "timeout", "input_price", "cached_price", "output_price")
"""Fields of a profile that change no reply, and so may change when a run resumes."""
_MADE_FROM_TRACES = ("summary.json", "results.jsonl", "report.html")


async def evaluate(
    benchmark: str | Path | Benchmark,
    out: Path | str,
    *,
    data: Path | str | None = None,
    benchmark_options: Mapping[str, Any] | None = None,
    model: str = "openai/gpt-4o",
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
    dry_run: bool = False,
    on_progress: Callable[[Progress], object] | None = None,
    **processor_options: Any,
) -> Json:
    """Run a benchmark into the folder `out`, or resume it there, and return its summary.

    Further keywords go to `AgenticProcessorBase`.
    """
    if min(repeats, 1 if max_samples is None else max_samples) < 1:
        raise InputError("repeats and max_samples must each be at least 1.")
    placement = Placement(concurrency, workers, ray, gpus_per_worker)
    folder, judge = RunFolder(Path(out)), Judge.named(judge_model, judge_base_url)
    folder.check_usable()
    options = {"model_name": model, **processor_options}
    arm = choose_arm(arm, options)
    chosen, source = find_benchmark(
        benchmark, Path(data) if data else None, **benchmark_options or {}
    )
    sample_seed = (options.get("seed") or 0) if sample_seed is None else sample_seed
    cases = await asyncio.to_thread(lambda: select(chosen.load(source), max_samples, sample_seed))
    plan = Plan(chosen, arm, options, _with_cache(get_config(), folder, ARMS[arm].search))
    await asyncio.to_thread(check_images, cases, plan.config.image, dry_run)
    hashes = await asyncio.to_thread(image_hashes, cases)

    async with aclosing(CaseProcessor(plan)) as processor:
        identity = _identity(plan, processor, cases) | {"repeats": repeats}
        if dry_run:
            folder.check_same(identity, cases, hashes)
            first = await processor.begin(cases[0])
            prompts = first.recorder.trace.of_type("message")
            return {"dry_run": True, "cases": len(cases) * repeats, "settings": identity} | {
                "first_messages": [event["message"] for event in prompts]
            }
        for each in (processor, *([judge.grader()] if judge else [])):
            _check_key(each)
        with folder.locked():
            folder.claim(identity, _notes(chosen), cases, hashes)
            jobs, progress = unfinished(folder, cases, repeats)
            caps, report = Caps(max_cost, max_total_tokens), on_progress or (lambda _: None)
            async with placement.executor(plan, processor, len(jobs)) as (executor, in_flight):
                for stale in _MADE_FROM_TRACES if jobs else ():
                    (folder.path / stale).unlink(missing_ok=True)
                await run_jobs(jobs, executor, folder, progress, in_flight, caps, report)
            del cases, jobs, hashes  # scoring reads its own
            return await score_folder(folder, chosen, judge, progress.stopped)


def evaluate_sync(benchmark: str | Path | Benchmark, out: Path | str, **options: Any) -> Json:
    """`evaluate`, blocking."""
    return run_blocking(evaluate(benchmark, out, **options))


def _with_cache(config: GazeConfig, folder: RunFolder, searches: bool) -> GazeConfig:
    """Runs that lie side by side share a search cache, so that arms see the same literature."""
    search = config.search
    if not searches or search.cache_dir or search.index or os.environ.get("GAZE_CACHE_DIR"):
        return config
    shared = folder.path.absolute().parent / ".gaze-search-cache"
    return replace(config, search=replace(search, cache_dir=shared))


def _check_key(processor: AgenticProcessorBase) -> None:
    """A server's adapter makes its client at first use, and only then misses its key."""
    getattr(processor._model(), "client", None)


def _notes(benchmark: Benchmark) -> Json:
    plug_in = not type(benchmark).__module__.startswith("gaze.benchmarks.")
    return {"gaze": __version__, "note": benchmark.note, "plug_in": plug_in}


def _identity(plan: Plan, processor: CaseProcessor, cases: Sequence[Case]) -> Json:
    """Everything that can change an answer. A run resumes only where all of it is the same."""
    adapter, search = processor._model(), plan.config.search
    profile = profile_of(adapter)
    task = plan.benchmark.task(cases[0].blind())
    prompts = dumps([task.system, task.user, answer_format(task.schema)])
    sampling = asdict(processor._run_config())
    names = (
        "reasoning_enabled",
        "reasoning_effort",
        "box_format",
        "max_encode_dimension",
        "min_tool_calls",
    )
    return {
        "benchmark": plan.benchmark.name,
        "options": plan.benchmark.options(),
        "cases": len(cases),
        "cases_sha256": fingerprint(cases),
        "prompts_sha256": hashlib.sha256(prompts).hexdigest(),
        "arm": plan.arm,
        "model": sampling.pop("model_name"),
        "host": urlsplit(str(getattr(adapter, "base_url", ""))).hostname,
        **sampling,
        **{name: getattr(processor, name) for name in names},
        "tools": [tool.name for tool in processor._catalogue.offer([], False, False)],
        "disabled_tools": sorted(processor._catalogue.disabled),
        "profile": profile and {k: v for k, v in vars(profile).items() if k not in _PATIENCE},
        "index": search.index and Path(search.index).name,
        "published_before": search.published_before,
        "image": plan.config.image,
        "loop": processor._config.agentic,
    }
