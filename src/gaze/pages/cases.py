"""A run's episodes as a reader meets them: a few scores each, and a line of a table."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gaze.agent.trace import Trace
from gaze.core.errors import InputError
from gaze.core.util.values import Json, shorten
from gaze.pages.episode import Truth
from gaze.runs.rows import NOT_RUN, row_of
from gaze.runs.run import Run
from gaze.scoring.case import Case
from gaze.scoring.metrics import case_scores, spec_of
from gaze.scoring.metrics.diagnoses import match_of
from gaze.scoring.metrics.labels import THRESHOLD
from gaze.scoring.prediction import Row
from gaze.scoring.subgroups import SUBGROUPS, name_of, value_in

_CELL_CHARS = 140


def truth_of(row: Row, outlined: bool = False) -> Truth:
    """The headline scores, the best IoU, and those of the benchmark's own scorer and of a judge.

    In a run that has `outlined` any case, one with no outline has a Dice too, as in the mean.
    """
    standard = case_scores(row.case, row.prediction, row.matching)
    scores = {
        name: value
        for name, value in standard.items()
        if spec_of(name).headline or name == "best_iou"
    }
    match = row.prediction.match if row.prediction else None
    if not outlined and (not match or match.dice is None):
        scores.pop("dice", None)
    if "closed_accuracy" in standard:
        del scores["token_f1"]
    return Truth(row.case, scores | dict(row.scores), match, diagnosis_match=match_of(row))


def truth_beside(trace: Trace) -> Truth | None:
    """The truth of a trace that lies in a run's folder."""
    if trace.path is None or (traces := trace.path.resolve().parent).name != "traces":
        return None
    with suppress(OSError, InputError):
        start, outcome = trace.record.start, trace.record.outcome
        for case in (run := Run.open(traces.parent)).cases():
            if start.case and case.id == start.case.id:
                row = run.matched(row_of(case, start.case.repeat, start, outcome or NOT_RUN))
                truth = (
                    truth_of(replace(row, matching=run.matching)) if outcome else Truth(row.case)
                )
                return replace(truth, study=run.truth_of(case))
    return None


def is_outlined(run: Run) -> bool:
    return "dice" in run.summary["metrics"]


def gains(differences: Mapping[str, float]) -> list[float]:
    """Those that are not zero, with the sign that is positive for the better."""
    return [each * _better(name) for name, each in differences.items() if each]


def _better(name: str) -> int:
    return -1 if spec_of(name).lower_is_better else 1


def asked(case: Case) -> str | None:
    """The question or, where there is neither one nor a scan, the history."""
    return case.question or (None if case.images else case.history)


def label_of(row: Row) -> str:
    return f"{row.case.id}, repeat {row.repeat + 1}" if row.repeat else row.case.id


def subgroups_of(case: Case, by: Sequence[str]) -> list[str]:
    names = [name for name, rule in SUBGROUPS.items() if case.examples and rule(case.examples)]
    return names + [name_of(column, value_in(case, column)) for column in by]


def scored_by(*runs: Run) -> list[str]:
    """The columns by which any of the runs was last scored."""
    parts = (part for run in runs for part in run.summary["subgroups"].values())
    return list(dict.fromkeys(part["column"] for part in parts if "column" in part))


def expected(case: Case) -> str | None:
    if case.present is not None:
        return _brief("; ".join(filter(case.present.get, case.present)) or "no label")
    return _brief(case.diagnosis or case.answer or case.caption)


def said(row: Row) -> str | None:
    """The part of a prediction that answers to `expected` or, with no such truth, its gist."""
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
    texts = prediction.answer, next(iter(prediction.diagnoses), None), prediction.caption
    return _brief(next(filter(None, texts), None) or _own_fields(prediction.raw or {}))


def _own_fields(answer: Mapping[str, Any]) -> str:
    """Those of a user's schema that are a single value."""
    single = ((name, v) for name, v in answer.items() if isinstance(v, str | int | float))
    return "; ".join(f"{name}: {v}" for name, v in single if name not in ("continue", "id", "mask"))


def column(title: str, kind: str = "text", hint: str = "") -> Json:
    """`table.js` draws each kind: link, text, passage, status, number, score and change."""
    return {"title": title, "kind": kind, "hint": hint}


def score_columns(names: Iterable[str], kind: str) -> list[Json]:
    return [
        column(spec.title, kind if spec.share or kind == "change" else "number", spec.definition)
        | {"better": _better(spec.name)}
        for spec in map(spec_of, names)
    ]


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
