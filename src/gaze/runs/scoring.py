"""Scores from what is on disk: a run's traces, or another system's predictions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gaze._util.blocking import run_blocking
from gaze._util.values import Json
from gaze.benchmarks import find_benchmark, read_predictions, restore_benchmark
from gaze.benchmarks.base import Benchmark
from gaze.evaluation.case import Row
from gaze.evaluation.summary import compare_rows, summarise, tally, tool_use
from gaze.exceptions import InputError
from gaze.runs.folder import RunFolder, differences
from gaze.runs.judge import Judge
from gaze.runs.rows import count_searches, load_rows, rows_from_traces, save_rows, scored
from gaze.runs.selection import select

_VERDICTS = "judgements.jsonl"


def score(
    target: str | Path | Benchmark,
    *,
    predictions: Path | str | None = None,
    data: Path | str | None = None,
    benchmark: str | Benchmark | None = None,
    benchmark_options: Mapping[str, Any] | None = None,
    judge_model: str | None = None,
    judge_base_url: str | None = None,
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
        return run_blocking(_score_predictions(chosen, source, Path(predictions), judge))
    if isinstance(target, Benchmark) or not Path(target).is_dir():
        raise InputError(f"{target} is not a run folder. To score a benchmark, give --predictions.")
    if data or benchmark_options:
        flag = "data" if data else next(iter(benchmark_options or ())).replace("_", "-")
        raise InputError(f"--{flag} goes with --predictions. A run is scored as it was made.")
    folder = RunFolder.open(target)
    with folder.locked():
        return run_blocking(score_folder(folder, _benchmark_of(folder, benchmark), judge))


def compare(first: Path | str, *others: Path | str) -> Json:
    """Each further run less the first, case by case."""
    if not others:
        raise InputError("Name at least two runs to compare.")
    folders = [RunFolder.open(path) for path in (first, *others)]
    baseline, *rest = map(rows_of, folders)
    settings = _conditions(folders[0])
    return {
        "baseline": _title(folders[0]) | tally(baseline) | {"tool_use": tool_use(baseline)},
        "runs": [
            _title(folder)
            | {"changes": differences(settings, _conditions(folder))}
            | compare_rows(baseline, rows)
            for folder, rows in zip(folders[1:], rest, strict=True)
        ],
    }


def rows_of(folder: RunFolder) -> list[Row]:
    """A run's rows: as last scored or, if it was interrupted, from the traces that it has."""
    if (folder.path / "results.jsonl").exists():
        return load_rows(folder)
    return rows_from_traces(folder, _benchmark_of(folder, None))


async def score_folder(
    folder: RunFolder, benchmark: Benchmark, judge: Judge | None, stopped: str | None = None
) -> Json:
    """Write a run's results and summary. With no judge named, its kept verdicts still count."""
    rows, file = rows_from_traces(folder, benchmark), folder.path / _VERDICTS
    if judge is not None:
        judge = replace(judge, file=file)
        await judge.decide(rows)
    rows, verdicts = _judged(rows, judge or Judge.last_in(file))
    settings = folder.settings()
    facts = {name: settings["settings"][name] for name in ("benchmark", "model", "arm", "repeats")}
    notes = {"note": settings.get("note"), "stopped": stopped, "judge": verdicts}
    summary = facts | notes | summarise(rows) | {"searches": count_searches(folder, rows)}
    save_rows(folder, rows)
    folder.write_json("summary.json", summary)
    return summary


async def _score_predictions(
    benchmark: Benchmark, data: Path | None, path: Path, judge: Judge | None
) -> Json:
    cases = select(benchmark.load(data))
    given = read_predictions(path, cases)
    rows = [
        scored(
            benchmark, case, given.get(case.id), cause=None if case.id in given else "no_prediction"
        )
        for case in cases
    ]
    if judge is not None:
        judge = replace(judge, file=path.with_name(f"{path.stem}.{_VERDICTS}"))
        await judge.decide(rows)
    rows, verdicts = _judged(rows, judge)
    facts = {"benchmark": benchmark.name, "note": benchmark.note, "judge": verdicts}
    return facts | summarise(rows)


def _judged(rows: Sequence[Row], judge: Judge | None) -> tuple[list[Row], Json | None]:
    if judge is None:
        return list(rows), None
    facts = {"model": judge.model, "undecided": len(judge.undecided(rows)), "error": judge.error}
    return [judge.applied(row) for row in rows], facts


def _benchmark_of(folder: RunFolder, given: str | Benchmark | None) -> Benchmark:
    settings = folder.settings()["settings"]
    if isinstance(given, Benchmark):
        return given
    if given is not None:
        return find_benchmark(given, None, **settings["options"])[0]
    ours = not folder.settings().get("plug_in")  # a subclass of ours inherits its name
    if not ours or not (found := restore_benchmark(settings["benchmark"], settings["options"])):
        raise InputError(
            f"{folder.path} is a run of the plug-in {settings['benchmark']!r}. "
            "Score it with `gaze score RUN --benchmark FILE.py:CLASS`."
        )
    return found


def _conditions(folder: RunFolder) -> Json:
    judge = Judge.last_in(folder.path / _VERDICTS)
    return {**folder.settings()["settings"], "judge": judge and judge.model}


def _title(folder: RunFolder) -> Json:
    settings = folder.settings()["settings"]
    return {"run": str(folder.path), "model": settings["model"], "arm": settings["arm"]}
