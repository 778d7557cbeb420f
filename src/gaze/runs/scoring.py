"""Scores from what is on disk: a run's traces, or another system's predictions."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gaze.agent.trace import Trace
from gaze.agent.trace.events import ToolRan
from gaze.core.util.values import Json
from gaze.datasets.base import Benchmark
from gaze.runs.folder import RunFolder
from gaze.runs.judge import Judge
from gaze.runs.observations import observations
from gaze.runs.predicted import predicted_rows
from gaze.runs.rows import ResultLine
from gaze.runs.run import Run
from gaze.scoring.match_options import STRICT, MatchOptions
from gaze.scoring.prediction import Row
from gaze.scoring.subgroups import checked_columns
from gaze.scoring.summary import summarise
from gaze.viewer.tools.search import create_search_tools, outage_in

VERDICTS = "judgements.jsonl"


async def score_run(
    run: Run,
    benchmark: Benchmark,
    judge: Judge | None,
    stopped: str | None = None,
    by: str | Sequence[str] = (),
) -> Json:
    """Write a run's results and summary. With no judge named, its kept verdicts still count."""
    rows, file = run.rows_from_traces(benchmark), run.path / VERDICTS
    by = _checked(by, rows)
    if judge is not None:
        judge = replace(judge, file=file)
        await judge.decide(rows)
    rows, verdicts = _judged(rows, judge or Judge.last_in(file))
    facts = {name: value for name, value in vars(run.settings).items() if name != "options"}
    facts |= {"votes": votes} if (votes := run.stored.settings.get("votes")) else {}
    notes = {"note": run.stored.note, "stopped": stopped, "judge": verdicts}
    summary: Json = facts | notes | summarise(rows, by) | {"searches": _count_searches(run, rows)}
    summary |= observations(run, rows, summary["warnings"])
    folder = RunFolder(run.path)
    (run.path / "report.html").unlink(missing_ok=True)
    folder.write_lines("results.jsonl", (ResultLine.of(row).to_json() for row in rows))
    folder.write_json("summary.json", summary)
    return summary


async def score_predictions(
    benchmark: Benchmark,
    data: Path | None,
    path: Path,
    judge: Judge | None,
    by: str | Sequence[str] = (),
    matching: MatchOptions = STRICT,
) -> Json:
    rows = predicted_rows(benchmark, data, path, by)
    for at, row in enumerate(rows):
        # Only the benchmark's own scorer reads the whole reply, which is much of a row's memory.
        said = row.prediction and replace(row.prediction, raw=None)
        rows[at] = replace(row, prediction=said, matching=matching)
    by = _checked(by, rows)
    if judge is not None:
        judge = replace(judge, file=path.with_name(f"{path.stem}.{VERDICTS}"))
        await judge.decide(rows)
    rows, verdicts = _judged(rows, judge)
    facts = {"benchmark": benchmark.name, "note": benchmark.note, "judge": verdicts}
    return facts | summarise(rows, by)


def _checked(by: str | Sequence[str], rows: Sequence[Row]) -> list[str]:
    return checked_columns([row.case for row in rows], by)


def _judged(rows: Sequence[Row], judge: Judge | None) -> tuple[list[Row], Json | None]:
    if judge is None:
        return list(rows), None
    facts = {"model": judge.model, "undecided": len(judge.undecided(rows)), "error": judge.error}
    return [judge.applied(row) for row in rows], facts


def _count_searches(run: Run, rows: Sequence[Row]) -> Json:
    """An episode goes on when a search fails, so an arm can lose its literature unnoticed."""
    names = {tool.name for tool in create_search_tools()}
    outages = [
        outage_in(ran.error, ran.metadata)
        for row in rows
        if run.has_traces and names.intersection(row.tools)
        for ran in Trace.read(run.trace_path(row.case.id, row.repeat)).record.all(ToolRan)
        if ran.call.name in names
    ]
    failed = list(filter(None, outages))
    return {"calls": len(outages), "failed": len(failed), "error": next(iter(failed), None)}
