"""What pages say about the episodes of a run: their truth, a few scores, and a table of them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from gaze.agent.trace import Trace
from gaze.core.errors import InputError
from gaze.core.report import Report
from gaze.core.util.values import Json, shorten
from gaze.datasets.truth import StudyTruth
from gaze.runs.rows import NOT_RUN, row_of
from gaze.runs.run import Run
from gaze.scoring.case import Case
from gaze.scoring.lesions.result import Match
from gaze.scoring.metrics import case_scores, spec_of
from gaze.scoring.metrics.diagnoses import DiagnosisMatch, match_of
from gaze.scoring.metrics.labels import THRESHOLD
from gaze.scoring.metrics.lesions import OF_OUTLINES
from gaze.scoring.metrics.reports import texts_of
from gaze.scoring.prediction import Row
from gaze.scoring.subgroups import SUBGROUPS, name_of, value_in
from gaze.scoring.text.reports import MarkedStatement, compare_reports

DIGITS = 2
_CELL_CHARS = 140
_GRAVITY = ("unmatched", "matched", "partly", "missed", "false")


@dataclass(frozen=True)
class Truth:
    """What a run knows about an episode that its trace does not."""

    case: Case
    scores: dict[str, float] = field(default_factory=dict)
    match: Match | None = None
    study: StudyTruth | None = None
    diagnosis_match: DiagnosisMatch | None = None
    reports: Json | None = None


def truth_of(row: Row, outlined: bool = False) -> Truth:
    """Return the truth with the headline scores, the best IoU, and a benchmark's or judge's own.

    If the run has `outlined` any case, an episode with no outline gets a Dice too, as in the mean.
    """
    standard = case_scores(row.case, row.prediction, row.matching)
    scores = {
        name: value
        for name, value in standard.items()
        if spec_of(name).headline or name == "best_iou"
    }
    match = row.prediction.match if row.prediction else None
    if not outlined and (not match or match.dice is None):
        scores = {name: value for name, value in scores.items() if name not in OF_OUTLINES}
    if "closed_accuracy" in standard:
        del scores["token_f1"]
    scores |= {name: value for name, value in row.scores.items() if not name.startswith("blind_")}
    return Truth(
        row.case, scores, match, diagnosis_match=match_of(row), reports=_marked_reports(row)
    )


def _marked_reports(row: Row) -> Json | None:
    """Return both reports with each statement marked, and the errors, if there is a true one."""
    if (texts := texts_of(row.case, row.prediction)) is None:
        return None
    compared = compare_reports(*texts)
    return {
        "reference": _pieces(texts[0], compared.reference),
        "candidate": _pieces(texts[1], compared.candidate),
        "errors": dict(compared.errors),
    }


def _pieces(text: str, marked: Sequence[MarkedStatement]) -> list[Json]:
    """Cut a text where its marks change. Words that two statements share take the graver mark."""
    owners: list[MarkedStatement | None] = [None] * len(text)
    for each in sorted(marked, key=lambda each: _GRAVITY.index(each.mark)):
        start, end = each.statement.span
        owners[start:end] = [each] * (end - start)
    runs = groupby(zip(text, owners, strict=True), lambda pair: pair[1])
    return [
        {"text": "".join(letter for letter, _ in run)}
        | ({"mark": owner.mark, "reason": owner.reason} if owner else {})
        for owner, run in runs
    ]


def truth_beside(trace: Trace) -> Truth | None:
    """Return the truth of a trace, if it lies in a run's folder."""
    if trace.path is None or (traces := trace.path.resolve().parent).name != "traces":
        return None
    with suppress(OSError, InputError):
        start, outcome = trace.record.start, trace.record.outcome
        run = Run.open(traces.parent)
        for case in run.cases():
            if start.case and case.id == start.case.id:
                row = run.matched(row_of(case, start.case.repeat, start, outcome or NOT_RUN))
                row = replace(row, matching=run.matching)
                truth = truth_of(row) if outcome else Truth(row.case)
                return replace(truth, study=run.truth_of(case))
    return None


def is_outlined(run: Run) -> bool:
    return "dice" in run.summary["metrics"]


def better_sign(metric: str) -> int:
    """Return the sign of a change in a metric that is for the better."""
    return -1 if spec_of(metric).lower_is_better else 1


def asked(case: Case) -> str | None:
    """Return the question or, if the case has neither a question nor a scan, its history."""
    return case.question or (None if case.images else case.history)


def label_of(case_id: str, repeat: int) -> str:
    return f"{case_id}, repeat {repeat + 1}" if repeat else case_id


def subgroups_of(case: Case, by: Sequence[str]) -> list[str]:
    names = [name for name, rule in SUBGROUPS.items() if case.examples and rule(case.examples)]
    return names + [name_of(column, value_in(case, column)) for column in by]


def scored_by(*runs: Run) -> list[str]:
    """Return the columns by which the scores of any of the runs are broken down."""
    parts = (part for run in runs for part in run.summary["subgroups"].values())
    return list(dict.fromkeys(part["column"] for part in parts if "column" in part))


def expected(case: Case) -> str | None:
    if case.present is not None:
        return _brief("; ".join(filter(case.present.get, case.present)) or "no label")
    return _brief(
        case.diagnosis or case.answer or case.caption or _gist(case.report) or case.response
    )


def said(row: Row) -> str | None:
    """Return the part of a prediction to compare with `expected`, or else its gist."""
    if (prediction := row.prediction) is None:
        return None
    if row.case.present is not None:
        stated = prediction.probabilities or {}
        called = (name for name in prediction.diagnoses if stated.get(name, 1) >= THRESHOLD)
        uncertain = set(row.case.classes) - row.case.present.keys()
        return _brief("; ".join(name for name in called if name not in uncertain) or "no label")
    if row.case.diagnosis:
        return _brief(next(iter(prediction.diagnoses), None))
    if row.case.answer or row.case.caption:
        return _brief(prediction.answer if row.case.answer else prediction.caption)
    if row.case.report:
        return _brief(_gist(prediction.report))
    if row.case.response:
        return prediction.response
    texts = (
        prediction.answer,
        *prediction.diagnoses[:1],
        prediction.caption,
        _gist(prediction.report),
    )
    return _brief(next(filter(None, texts), None) or _own_fields(prediction.raw or {}))


def _gist(report: str | None) -> str:
    read = Report.read(report or "")
    return read.impression or read.body


def _own_fields(answer: Mapping[str, Any]) -> str:
    """Return the fields of a user's own schema that hold a single value, as text."""
    single = ((name, v) for name, v in answer.items() if isinstance(v, str | int | float))
    return "; ".join(f"{name}: {v}" for name, v in single if name not in ("continue", "id", "mask"))


def column(title: str, kind: str = "text", hint: str = "") -> Json:
    """Describe a column to `table.js`: a link, text, passage, status, number, score or change."""
    return {"title": title, "kind": kind, "hint": hint}


def score_columns(names: Iterable[str], kind: str) -> list[Json]:
    return [
        column(spec.title, kind if spec.share or kind == "change" else "number", spec.definition)
        | {"better": better_sign(spec.name)}
        for spec in map(spec_of, names)
    ]


def table(columns: Sequence[Json], lines: Sequence[tuple[Sequence[Any], Sequence[str]]]) -> Json:
    """Return a table without its empty columns. A line is its cells and its tags for filtering."""
    kept = [at for at in range(len(columns)) if any(cells[at] is not None for cells, _ in lines)]
    return {
        "columns": [columns[at] for at in kept],
        "rows": [{"cells": [cells[at] for at in kept], "tags": tags} for cells, tags in lines],
    }


def rounded(scores: Mapping[str, float], names: Iterable[str]) -> list[float | None]:
    """Return the scores to the digits that every page shows, so that none is rounded twice."""
    return [round(scores[name], DIGITS) if name in scores else None for name in names]


def _brief(text: str | None) -> str | None:
    return shorten(text, _CELL_CHARS) if text else None
