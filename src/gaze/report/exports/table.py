"""CSV with a row for each episode, written for a spreadsheet.

A spreadsheet runs text that looks like a formula, and models and data sets write the text. An
apostrophe before it keeps it text. Numbers are written bare, so that they stay numbers.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

from gaze._util.values import Json, json_text, shorten
from gaze.evaluation.case import Prediction
from gaze.report.exports.destination import Files
from gaze.report.exports.job import Job
from gaze.report.exports.selection import score_names
from gaze.runs.episodes import StoredEpisode

_CELL_BYTES = 2 * 32_767
"""Excel's limit, which counts UTF-16."""
_FORMULA = re.compile(
    r"\A(?=[\t\r]|\s*[-+=@\uff0b\uff0d\uff1d\uff20])"
    # Where the list separator is not a comma, a new cell starts after any of these.
    r'|(?<=[;\t\r\n])(?=[ "]*(?:=|[-+@][^;\t\r\n]*[(|!]))'
)
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")


def files(job: Job) -> Files:
    yield job.out, _lines(job.episodes)


def _lines(episodes: Sequence[StoredEpisode]) -> Iterator[bytes]:
    names, columns = score_names(episodes), _facts(episodes[0])
    yield "\ufeff".encode()  # without the mark, Excel does not read UTF-8
    yield _line([*columns, *(f"score_{name}" if name in columns else name for name in names)])
    for episode in episodes:
        yield _line([*_facts(episode).values(), *map(episode.scores.get, names)])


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


def _line(values: Iterable[object]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, values))
    return text.getvalue().encode()


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = _UNWRITABLE.sub("\ufffd", value if isinstance(value, str) else json_text(value))
    text = _FORMULA.sub("'", text)
    fits = text.encode("utf-16-le")[:_CELL_BYTES].decode("utf-16-le", "ignore")
    return shorten(text, len(fits))
