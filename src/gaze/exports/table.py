"""CSV with a row for each episode, or for each finding."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from gaze.agent.trace.events import Answered
from gaze.core.config import ImageProcessingConfig
from gaze.core.findings import Finding, holder_of
from gaze.core.geometry import Place, Region
from gaze.core.util.values import Json, freeze
from gaze.exports.destination import Files
from gaze.exports.job import Job, ends_of, score_names
from gaze.exports.outlined import sizes_of
from gaze.exports.spreadsheet import csv_lines
from gaze.runs.episodes import StoredEpisode
from gaze.scans.readers.study import read_layouts
from gaze.scoring.case import Case
from gaze.scoring.prediction import Prediction
from gaze.viewer.inputs import ImageInput

_MOST_FIELDS = 1000
"""A model may choose an object's keys, so only this many get a column. `response` has them all."""
_CORNERS = ("x1", "y1", "x2", "y2")
_LENGTHS = ("width_mm", "height_mm", "depth_mm")
_CENTRE = ("centre_l_mm", "centre_p_mm", "centre_s_mm")
_FINDING_COLUMNS = (
    *("id", "repeat", "model", "arm"),
    *("finding", "label", "confidence", "image", "image_label", "plane", "slice", "frame"),
    *("first_slice", "last_slice", "side", *_CORNERS, *_LENGTHS, *_CENTRE),
    *("volume_ml", "area_mm2", "long_axis_mm", "short_axis_mm", "verdict", "author"),
    *("visit", "lesion"),
)
_SAID_BY_COLUMNS = ("first_slice", "last_slice", "outline")
_IDENTIFIERS = ("accession_number", "study_uid")
"""With these a table is joined to a hospital's records."""
_Study = tuple[str, str]


def episode_files(job: Job) -> Files:
    rows = [_episode_row(each) | _identifier_cells(_studies_of(job, each)) for each in job.episodes]
    for name in score_names(job.episodes):
        _add_column(rows, name, [each.scores.get(name) for each in job.episodes], "score_")
    _add_columns(rows, [_run_and_truth(job, each.row.case) for each in job.episodes], "case_")
    task = ends_of(job.episodes[0])[0].task
    # The schema's fields get a column even if no answer gave them.
    asked = dict.fromkeys(_field_names((task and task.schema) or {}))
    answers = [each.row.prediction and each.row.prediction.raw for each in job.episodes]
    fields = [dict(_flat(answer or {})) for answer in answers]
    _add_columns(rows, [asked | fields[0], *fields[1:]], "response_")
    _add_columns(rows, [each.row.case.columns or {} for each in job.episodes], "case_")
    yield job.out, csv_lines(rows[0], rows)


def finding_files(job: Job) -> Files:
    rows, fields, case_columns = [], [], []
    for episode in job.episodes:
        studies = _studies_of(job, episode)
        for row, other_fields in _finding_rows(episode):
            own = studies and studies[row["image"] : row["image"] + 1]
            rows.append(row | {"model": job.model, "arm": job.arm} | _identifier_cells(own))
            fields.append(dict(_flat(other_fields)))
            case_columns.append(episode.row.case.columns or {})
    _add_columns(rows, fields, "response_")
    _add_columns(rows, case_columns, "case_")
    columns = (*_FINDING_COLUMNS, *(_IDENTIFIERS if job.identifiers else ()))
    yield job.out, csv_lines(rows[0] if rows else columns, rows)


def _add_columns(rows: Sequence[Json], more: Sequence[Mapping[str, Any]], prefix: str) -> None:
    """Add a column for each field of `more`, unless it repeats the column of the same name."""
    for name in islice(dict.fromkeys(name for each in more for name in each), _MOST_FIELDS):
        values = [each.get(name) for each in more]
        given = ((row, v) for row, v in zip(rows, values, strict=True) if v not in (None, (), []))
        if name not in rows[0] or any(freeze(row[name]) != freeze(v) for row, v in given):
            _add_column(rows, name, values, prefix)


def _add_column(rows: Sequence[Json], name: str, values: Sequence[object], prefix: str) -> None:
    """Add a column, with `prefix` before its name if that is taken."""
    while name in rows[0]:
        name = prefix + name
    for row, value in zip(rows, values, strict=True):
        row[name] = value


def _flat(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each field with its value. Those of nested objects are named `outer.inner`."""
    for name, value in fields.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        elif prefix or name != "continue":  # The loop adds that field to every answer.
            yield prefix + name, value


def _field_names(schema: Json, prefix: str = "") -> Iterator[str]:
    """Yield the names that `_flat` gives to the fields of a schema."""
    for name, field in schema.get("properties", {}).items():
        if not isinstance(field, Mapping) or "$ref" in field or name == "continue":
            continue
        if field.get("type") == "object":
            yield from _field_names(dict(field), f"{prefix}{name}.")
        else:
            yield prefix + name


def _run_and_truth(job: Job, case: Case) -> Json:
    present = case.present
    labels = None if present is None else "|".join(filter(present.__getitem__, present))
    return {
        "model": job.model,
        "arm": job.arm,
        "true_labels": case.diagnosis if labels is None and case.classes else labels,
        "true_lesions_ml": case.lesions,
    }


def _episode_row(episode: StoredEpisode) -> Json:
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
        "report": said.report,
        "true_report": case.report,
        "boxes": said.boxes if row.prediction else None,
        "true_boxes": case.boxes,
        "recist": said.response,
        "true_recist": case.response,
        "confidence": said.confidence,
        "response": said.raw,
        "tool_calls": len(row.tools),
        "tools": " ".join(row.tools),
        "prompt_tokens": row.usage.prompt_tokens,
        "completion_tokens": row.usage.completion_tokens,
        "cost": row.usage.cost,
        "trace": episode.path.name if episode.path and row.cause != "not_run" else None,
    }


def _finding_rows(episode: StoredEpisode) -> Iterator[tuple[Json, Json]]:
    """Yield each finding's standard columns, and the answer's other fields beside its box."""
    case, said = episode.row.case, episode.row.prediction
    if said is None or not said.findings:
        return
    claims = said.match.claims if said.match and case.lesions is not None else ()
    # Only a trace's regions have the millimetres of a box on a single picture.
    outcome = ends_of(episode)[1]
    regions = outcome.regions[: len(said.findings)] if isinstance(outcome, Answered) else ()
    for at, (finding, region) in enumerate(zip_longest(said.findings, regions)):
        place = finding.place or Place()
        known = {
            "id": case.id,
            "repeat": episode.row.repeat,
            "finding": at + 1,
            "label": finding.label,
            "confidence": finding.score,
            "author": finding.author,
            "visit": finding.location.visit,
            "lesion": finding.lesion,
            **place._asdict(),
            "image_label": case.labels[place.image] if place.image < len(case.labels) else None,
            **dict(zip(_CORNERS, finding.box, strict=True)),
            **_measurements(finding, region),
            "verdict": claims[at].kind if len(claims) == len(said.findings) else None,
        }
        beside = holder_of(said.raw or {}, region.path) if region else {}
        left_out = (region.path.rpartition("/")[2], *_SAID_BY_COLUMNS) if region else ()
        fields = {name: value for name, value in beside.items() if name not in left_out}
        yield {name: known.get(name) for name in _FINDING_COLUMNS}, fields


def _measurements(finding: Finding, region: Region | None) -> Json:
    extent, lengths = finding.extent, region.size_mm if region else None
    centre = np.mean(region.patient_mm, axis=0) if region and region.patient_mm else np.array(())
    x1, y1, x2, y2 = finding.box
    pixel_mm = (lengths[0] / (x2 - x1), lengths[1] / (y2 - y1)) if lengths else None
    found: Json = sizes_of(finding.mask, pixel_mm)
    if extent:
        found |= {name: getattr(extent, name) for name in ("first_slice", "last_slice", "side")}
    if extent and extent.mm:
        centre = np.add(extent.corner, np.sum(extent.edges, axis=0) / 2)
    found |= dict(zip(_LENGTHS, (extent and extent.mm) or lengths or (), strict=False))
    return found | dict(zip(_CENTRE, centre.round(2).tolist(), strict=False))


def _studies_of(job: Job, episode: StoredEpisode) -> list[_Study] | None:
    """Return the identifiers of each of an episode's images, or `None` if none were asked for.

    No trace holds them. They are read from the scans, which must be those that the model saw.
    """
    if not job.identifiers:
        return None
    if not any(episode.row.case.images) or episode.row.cause in ("not_run", "bad_input"):
        return []
    images, config = job.images_of(episode)
    return [_study_of(image, config) for image in images]


def _identifier_cells(studies: Sequence[_Study] | None) -> dict[str, str]:
    """Return the two cells. Several studies are joined by `|`, in the same order in both."""
    if studies is None:
        return {}
    known = [each for each in dict.fromkeys(studies) if any(each)]
    return {name: "|".join(each[at] for each in known) for at, name in enumerate(_IDENTIFIERS)}


def _study_of(image: ImageInput, config: ImageProcessingConfig) -> _Study:
    if image.source is None or not (image.source.modality or image.source.study):
        return "", ""
    study = image.source.study or ""
    headers = (layout[0][0].file.header for layout in read_layouts(image.path, config))
    own = (each for each in headers if str(each.get("StudyInstanceUID") or "") == study)
    return next(filter(None, (str(each.get("AccessionNumber") or "") for each in own)), ""), study
