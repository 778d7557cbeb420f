"""Score what is on disk: a run's traces, or another system's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gaze.core.types import Usage
from gaze.core.util.blocking import run_blocking
from gaze.core.util.files import read_json_object
from gaze.core.util.values import Json
from gaze.datasets.base import Benchmark
from gaze.datasets.synonyms import with_own_synonyms
from gaze.runs.budget import Caps, spending, spent_in_all
from gaze.runs.folder import RunFolder
from gaze.runs.judge import VERDICTS, Judge, questions_of
from gaze.runs.observations import Observations
from gaze.runs.own_metrics import OwnMetric, with_own_metrics
from gaze.runs.predicted import predicted_rows
from gaze.runs.rows import ResultLine
from gaze.runs.run import VERSION, Run
from gaze.scoring.match_options import MatchOptions
from gaze.scoring.prediction import Row
from gaze.scoring.subgroups import checked_columns, note_for
from gaze.scoring.summary import summarise


@dataclass(frozen=True)
class Scoring:
    """The caller's choices of how to score. None of them can change an answer."""

    benchmark: Benchmark
    matching: MatchOptions
    judge: Judge | None
    by: str | Sequence[str]
    """The columns of the cases to break the scores down by."""
    metrics: Sequence[OwnMetric] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "matching", with_own_synonyms(self.matching, self.benchmark))


async def score_run(
    run: Run, scoring: Scoring, stopped: str | None = None, caps: Caps | None = None
) -> Json:
    """Write a run's results and summary. `stopped` says why the run ended early, if it did."""
    observed, file = Observations(), run.path / VERDICTS
    rows = run.rows_from_traces(scoring.benchmark, observed.add)
    by = checked_columns([row.case for row in rows], scoring.by)
    rows, of_corpus = with_own_metrics(rows, scoring.metrics, run.path)
    episodes, judges = spending(run.path)
    if (judge := scoring.judge) is not None:
        judge = replace(judge, file=file, caps=(caps or Caps()).after(episodes))
        await judge.decide(rows)
        judges = judge.usage()
    # If no judge is named, the verdicts of the run's last judge still count.
    rows, verdicts = _judged(rows, judge or Judge.last_in(file))
    facts = {name: value for name, value in vars(run.settings).items() if name != "options"}
    facts |= {"votes": votes} if (votes := run.stored.settings.get("votes")) else {}
    notes = {"note": note_for(run.stored.note, by), "stopped": stopped, "judge": verdicts}
    summary: Json = facts | notes | summarise(rows, by, of_corpus)
    summary |= observed.summary(run, rows, [*summary["warnings"], *_idleness(rows, judge)])
    summary |= {"usage": episodes.to_json()} if run.has_traces else {}
    summary["spent"] = spent_in_all(episodes, judges)
    folder = RunFolder(run.path)
    (run.path / "report.html").unlink(missing_ok=True)
    # An earlier release cannot read these results, but must still be able to finish its own run.
    outcomes = (run.finished(row.case.id, row.repeat) for row in rows)
    if run.stored.version < VERSION and (not run.has_traces or all(outcomes)):
        stored = read_json_object(run.path / "settings.json")
        folder.write_json("settings.json", stored | {"version": VERSION})
    folder.write_lines("results.jsonl", (ResultLine.of(row).to_json() for row in rows))
    folder.write_json("summary.json", summary)
    return summary


def score_predictions(path: Path, data: Path | None, scoring: Scoring) -> Json:
    """Return the summary of another system's predictions, without making a run of them."""
    benchmark, judge = scoring.benchmark, scoring.judge
    rows = predicted_rows(benchmark, data, path, scoring.by)
    rows, of_corpus = with_own_metrics(rows, scoring.metrics)
    for at, row in enumerate(rows):
        # Only users' own metrics read the whole reply, which is much of a row's memory.
        said = row.prediction and replace(row.prediction, raw=None)
        rows[at] = replace(row, prediction=said, matching=scoring.matching)
    by = checked_columns([row.case for row in rows], scoring.by)
    if judge is not None:
        judge = replace(judge, file=path.with_name(f"{path.stem}.{VERDICTS}"))
        run_blocking(judge.decide(rows))
    rows, verdicts = _judged(rows, judge)
    facts = {"benchmark": benchmark.name, "note": note_for(benchmark.note, by), "judge": verdicts}
    spent = spent_in_all(Usage(), judge.usage() if judge else Usage())
    summary: Json = facts | summarise(rows, by, of_corpus) | {"spent": spent}
    return summary | {"warnings": [*summary["warnings"], *_idleness(rows, judge)]}


def _idleness(rows: Sequence[Row], judge: Judge | None) -> list[str]:
    """Return a warning if a judge was named, but there was nothing to ask it."""
    if judge is None or questions_of(rows):
        return []
    return [
        f"The judge {judge.model} had nothing to judge, and was not asked. It grades reports, and "
        "the diagnoses and open answers that the text match rejects."
    ]


def _judged(rows: list[Row], judge: Judge | None) -> tuple[list[Row], Json | None]:
    """Return the rows with their judged scores, and what the summary says of the judge."""
    if judge is None:
        return rows, None
    facts = {"model": judge.model, "undecided": len(judge.undecided(rows)), "error": judge.error}
    return [judge.applied(row) for row in rows], facts
