"""A run's episodes as a reader meets them: a few scores each, and a line of a table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from gaze._util.values import Json, shorten
from gaze.evaluation.case import Case, Row
from gaze.evaluation.metrics import case_scores
from gaze.evaluation.summary import HEADLINES, SUBGROUPS
from gaze.report.pages.episode import MALFORMED, Truth
from gaze.report.pages.glossary import definition_of, title_of
from gaze.runs.folder import RunFolder
from gaze.runs.rows import prediction_of
from gaze.trace import Trace

_CELL_CHARS = 140


def truth_of(row: Row) -> Truth:
    """The headline scores, and those of the benchmark's own scorer and of a judge."""
    standard = case_scores(row.case, row.prediction)
    scores = {name: standard[name] for name in HEADLINES if name in standard}
    return Truth(row.case, scores | dict(row.scores))


def truth_beside(trace: Trace) -> Truth | None:
    """The truth of a trace that lies in a run's folder."""
    if trace.path is None or (traces := trace.path.resolve().parent).name != "traces":
        return None
    with suppress(OSError, *MALFORMED):
        start, outcome = trace.events[0], trace.outcome
        for line in RunFolder.open(traces.parent).read_lines("cases.jsonl"):
            if line["id"] != start["case"]["id"]:
                continue
            size = start["images"][0]["size"] if start["images"] else None
            case = Case.from_json(line).on_image(size)
            if outcome is None:
                return Truth(case)
            given = outcome.get("answer")
            said = None if given is None else prediction_of(given, outcome["regions"])
            return truth_of(Row(case, said))
    return None


def headlines(metrics: Iterable[str]) -> list[str]:
    """The few to show first. A benchmark with only scores of its own has those."""
    names = list(metrics)
    return [name for name in names if name.removesuffix("_judged") in HEADLINES] or names[:4]


def label_of(row: Row) -> str:
    return f"{row.case.id}, repeat {row.repeat + 1}" if row.repeat else row.case.id


def subgroups_of(case: Case) -> list[str]:
    return [name for name, rule in SUBGROUPS.items() if case.examples and rule(case.examples)]


def expected(case: Case) -> str | None:
    return _brief(case.diagnosis or case.answer or case.caption)


def said(row: Row) -> str | None:
    """The part of a prediction that answers to `expected`."""
    if (prediction := row.prediction) is None:
        return None
    if row.case.diagnosis:
        return _brief(next(iter(prediction.diagnoses), None))
    return _brief(prediction.answer if row.case.answer else prediction.caption)


def column(title: str, kind: str = "text", hint: str = "") -> Json:
    """`table.js` draws each kind: `link`, `text`, `status`, `number`, `score` and `change`."""
    return {"title": title, "kind": kind, "hint": hint}


def score_columns(names: Iterable[str], kind: str) -> list[Json]:
    return [column(title_of(name), kind, definition_of(name)) for name in names]


def table(columns: Sequence[Json], lines: Sequence[tuple[Sequence[Any], Sequence[str]]]) -> Json:
    """From lines of cells, each with the tags that it can be found by. Empty columns go."""
    kept = [at for at in range(len(columns)) if any(cells[at] is not None for cells, _ in lines)]
    return {
        "columns": [columns[at] for at in kept],
        "rows": [{"cells": [cells[at] for at in kept], "tags": tags} for cells, tags in lines],
    }


def rounded(scores: Mapping[str, float], names: Iterable[str]) -> list[float | None]:
    return [round(scores[name], 3) if name in scores else None for name in names]


def _brief(text: str | None) -> str | None:
    return shorten(text, _CELL_CHARS) if text else None
