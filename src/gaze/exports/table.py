"""CSV with a row for each episode, or for each finding."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from gaze.agent.trace.chain import read_ends
from gaze.core.util.values import Json, freeze
from gaze.exports.destination import Files
from gaze.exports.finding_rows import COLUMNS, finding_rows
from gaze.exports.job import Job
from gaze.exports.selection import score_names
from gaze.exports.spreadsheet import BYTE_ORDER_MARK, csv_line
from gaze.runs.episodes import StoredEpisode
from gaze.scoring.case import Case
from gaze.scoring.prediction import Prediction

_MOST_FIELDS = 1000
"""A model may choose an object's keys. Those past this many are only in `response`."""


def files(job: Job) -> Files:
    facts = list(map(_facts, job.episodes))
    for name in score_names(job.episodes):
        _add_column(facts, name, [each.scores.get(name) for each in job.episodes], "score_")
    _add_columns(facts, [_about(job, each.row.case) for each in job.episodes], "case_")
    answers = [each.row.prediction and each.row.prediction.raw for each in job.episodes]
    asked = dict.fromkeys(_asked(_schema(job.episodes[0]) or {}))
    fields = [dict(_flat(answer or {})) for answer in answers]
    _add_columns(facts, [asked | fields[0], *fields[1:]], "response_")
    _add_columns(facts, [each.row.case.columns or {} for each in job.episodes], "case_")
    yield job.out, _lines(facts[0], facts)


def finding_files(job: Job) -> Files:
    found = [(each.row, *pair) for each in job.episodes for pair in finding_rows(each)]
    run = {"model": job.model, "arm": job.arm}
    facts = [{"id": row.case.id, "repeat": row.repeat} | run | own for row, own, _ in found]
    _add_columns(facts, [dict(_flat(fields)) for _, _, fields in found], "response_")
    _add_columns(facts, [row.case.columns or {} for row, _, _ in found], "case_")
    yield job.out, _lines(facts[0] if facts else ("id", "repeat", *run, *COLUMNS), facts)


def _lines(columns: Iterable[str], rows: Sequence[Json]) -> Iterator[bytes]:
    yield BYTE_ORDER_MARK + csv_line(columns)
    yield from (csv_line(row.values()) for row in rows)


def _add_columns(rows: Sequence[Json], more: Sequence[Mapping[str, Any]], prefix: str) -> None:
    """A field that just repeats the column of its name is left out."""
    for name in islice(dict.fromkeys(name for each in more for name in each), _MOST_FIELDS):
        values = [each.get(name) for each in more]
        given = ((row, v) for row, v in zip(rows, values, strict=True) if v not in (None, (), []))
        if name not in rows[0] or any(freeze(row[name]) != freeze(v) for row, v in given):
            _add_column(rows, name, values, prefix)


def _add_column(rows: Sequence[Json], name: str, values: Sequence[object], prefix: str) -> None:
    while name in rows[0]:
        name = prefix + name
    for row, value in zip(rows, values, strict=True):
        row[name] = value


def _flat(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The fields of nested objects are named as `outer.inner`."""
    for name, value in fields.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        elif prefix or name != "continue":  # which the loop adds
            yield prefix + name, value


def _schema(episode: StoredEpisode) -> Json | None:
    if not episode.in_run:
        task = episode.trace().record.start.task
    else:
        task = ends[0].task if episode.path and (ends := read_ends(episode.path)) else None
    return task.schema if task else None


def _asked(schema: Json, prefix: str = "") -> Iterator[str]:
    """A schema's fields, which get a column even if no answer gave them."""
    for name, field in schema.get("properties", {}).items():
        if not isinstance(field, Mapping) or "$ref" in field or name == "continue":
            continue
        if field.get("type") == "object":
            yield from _asked(dict(field), f"{prefix}{name}.")
        else:
            yield prefix + name


def _about(job: Job, case: Case) -> Json:
    present = case.present
    labels = None if present is None else "|".join(filter(present.__getitem__, present))
    return {
        "model": job.model,
        "arm": job.arm,
        "true_labels": case.diagnosis if labels is None and case.classes else labels,
        "true_lesions_ml": case.lesions,
    }


def _facts(episode: StoredEpisode) -> Json:
    row, case = episode.row, episode.row.case
    said = row.prediction or Prediction()
    return {
        "id": case.id,
        "repeat": row.repeat,
        "group": case.group,
        "status": "answered" if row.prediction else "failed",
        "cause": row.cause,
        "error": row.error,
        "question": case.question,
        "answer": said.answer,
        "true_answer": case.answer,
        "diagnosis": next(iter(said.diagnoses), None),
        "diagnoses": said.diagnoses or None,
        "true_diagnosis": case.diagnosis,
        "caption": said.caption,
        "true_caption": case.caption,
        "boxes": said.boxes if row.prediction else None,
        "true_boxes": case.boxes,
        "confidence": said.confidence,
        "response": said.raw,
        "tool_calls": len(row.tools),
        "tools": " ".join(row.tools),
        "prompt_tokens": row.usage.prompt_tokens,
        "completion_tokens": row.usage.completion_tokens,
        "cost": row.usage.cost,
        "trace": episode.path.name if episode.path and row.cause != "not_run" else None,
    }
