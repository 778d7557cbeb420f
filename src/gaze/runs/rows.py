"""From traces to rows, and rows to and from `results.jsonl`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

from gaze._util.values import Json, freeze, json_text
from gaze.benchmarks.base import Benchmark
from gaze.config import get_config
from gaze.evaluation.case import Case, Prediction, Row
from gaze.exceptions import InputError
from gaze.geometry import Size
from gaze.imaging.readers import read_path
from gaze.runs.folder import RunFolder, reading
from gaze.schema.coerce import as_number, clamp_confidence
from gaze.tools.search import create_search_tools
from gaze.trace import Trace
from gaze.types import Usage

_NOT_RUN: Json = {
    "cause": "not_run",
    "error": "The case has not been run.",
    "tools": [],
    "usage": {},
}


def prediction_of(answer: Mapping[str, Any], regions: Sequence[Mapping[str, Any]]) -> Prediction:
    """The standard fields of an answer. Its boxes count wherever in it they sit."""
    prose = answer.get("text")  # the plain arm's reply, which may lack the line asked for
    diagnoses = answer.get("diagnoses") or answer.get("diagnosis") or prose or ()
    if isinstance(diagnoses, Mapping):
        diagnoses = diagnoses.get("primary_diagnosis") or ()
    ranked = diagnoses if isinstance(diagnoses, list | tuple) else [diagnoses]
    scores = [as_number(holder_of(answer, each["path"]).get("confidence")) for each in regions]
    return Prediction(
        _text(answer.get("answer", prose)),
        _text(answer.get("caption", prose)),
        tuple(_text(each) or "" for each in ranked),
        clamp_confidence(answer.get("confidence")),
        tuple(tuple(region["box"]) for region in regions),
        () if None in scores else tuple(score or 0.0 for score in scores),
        answer,
    )


def checked_scores(benchmark: Benchmark, scores: Mapping[str, float]) -> dict[str, float]:
    for name, value in scores.items():
        if not 0 <= value <= 1:
            raise InputError(f"{benchmark.name} scored {name} as {value}; scores run from 0 to 1.")
    return {name: float(value) for name, value in scores.items()}


def scored(benchmark: Benchmark, case: Case, prediction: Prediction | None, **facts: Any) -> Row:
    scores = checked_scores(benchmark, benchmark.score(case, prediction or Prediction(raw={})))
    scores = scores if prediction else dict.fromkeys(scores, 0.0)
    if case.boxes is not None and case.size is None:
        case = case.on_image(_size_of(case.images) or case.box_frame)
    return Row(case, prediction, scores, **facts)


def rows_from_traces(folder: RunFolder, benchmark: Benchmark) -> list[Row]:
    rows = []
    for case, repeat in folder.episodes():
        start, outcome = folder.ends(case.id, repeat) or ({}, _NOT_RUN)
        if start.get("images"):
            case = case.on_image(start["images"][0]["size"])
        rows.append(scored(benchmark, case, repeat=repeat, **facts_of(outcome)))
    return rows


def facts_of(outcome: Json | None) -> Json:
    """The fields of a row that an episode's outcome decides."""
    outcome = outcome or _NOT_RUN
    answered = "answer" in outcome
    return {
        "prediction": prediction_of(outcome["answer"], outcome["regions"]) if answered else None,
        "usage": Usage(**outcome["usage"]),
        **{name: outcome.get(name) for name in ("cause", "error", "tools")},
    }


def count_searches(folder: RunFolder, rows: Iterable[Row]) -> Json:
    """An episode goes on when a search fails, so an arm can lose its literature unnoticed."""
    names = {tool.name for tool in create_search_tools()}
    errors = [
        event["error"]
        for row in rows
        if names.intersection(row.tools)
        for event in Trace.read(folder.trace_path(row.case.id, row.repeat)).of_type("tool")
        if event["call"]["name"] in names
    ]
    failed = list(filter(None, errors))
    return {"calls": len(errors), "failed": len(failed), "error": next(iter(failed), None)}


def save_rows(folder: RunFolder, rows: Iterable[Row]) -> None:
    def line(row: Row) -> Json:
        names = ("repeat", "prediction", "scores", "cause", "error", "tools", "usage")
        return {"id": row.case.id, "size": row.case.size, **{n: getattr(row, n) for n in names}}

    folder.write_lines("results.jsonl", map(line, rows))


def load_rows(folder: RunFolder) -> list[Row]:
    """The saved rows. There must be one for every episode: a failure cannot be left out."""
    file, rows = folder.path / "results.jsonl", list[Row]()
    advice = "`gaze score` writes it again."
    with reading(file, advice):
        for episode, line in zip_longest(folder.episodes(), folder.read_lines(file.name)):
            if not (episode and line and (episode[0].id, episode[1]) == _named(line)):
                raise InputError(f"{file} and the cases part at line {len(rows) + 1}. {advice}")
            case, said = episode[0].on_image(line["size"]), line["prediction"]
            facts = {name: line[name] for name in ("repeat", "scores", "cause", "error", "tools")}
            usage = Usage(**line["usage"])
            rows.append(Row(case, said and Prediction(**freeze(said)), usage=usage, **facts))
    return rows


def holder_of(answer: Any, pointer: str) -> Mapping[str, Any]:
    """The object of an answer that holds the box at a JSON Pointer."""
    holder = answer
    for step in pointer.split("/")[1:-1]:
        key = step.replace("~1", "/").replace("~0", "~")
        holder = holder[key] if isinstance(holder, Mapping) else holder[int(key)]
    return holder if isinstance(holder, Mapping) else {}


def _named(line: Json) -> tuple[str, int]:
    return line["id"], line["repeat"]


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json_text(value)


def _size_of(images: Sequence[str]) -> Size | None:
    try:
        return _size_at(Path(images[0]), Path(images[0]).stat().st_mtime_ns) if images else None
    except (InputError, OSError):
        return None


@lru_cache(maxsize=4096)
def _size_at(path: Path, _changed: int) -> Size:
    """Many cases may share an image."""
    return read_path(path, get_config().image)[0].slice().grid.size
