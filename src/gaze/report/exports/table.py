"""CSV with a row for each episode."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gaze._util.values import Json
from gaze.evaluation.case import Prediction
from gaze.report.exports.destination import Files
from gaze.report.exports.job import Job
from gaze.report.exports.selection import score_names
from gaze.report.exports.spreadsheet import BYTE_ORDER_MARK, csv_line
from gaze.runs.episodes import StoredEpisode


def files(job: Job) -> Files:
    yield job.out, _lines(job.episodes)


def _lines(episodes: Sequence[StoredEpisode]) -> Iterator[bytes]:
    names, columns = score_names(episodes), _facts(episodes[0])
    yield BYTE_ORDER_MARK
    yield csv_line([*columns, *(f"score_{name}" if name in columns else name for name in names)])
    for episode in episodes:
        yield csv_line([*_facts(episode).values(), *map(episode.scores.get, names)])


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
