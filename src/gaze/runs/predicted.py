"""Read another system's predictions as rows."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gaze.core.errors import InputError
from gaze.core.types import Cause
from gaze.core.util.files import json_lines, read_text
from gaze.core.util.values import loads
from gaze.datasets import read_predictions
from gaze.datasets.base import Benchmark
from gaze.datasets.ids import id_among
from gaze.datasets.labels import with_classes
from gaze.datasets.predictions import check_fit
from gaze.runs.rows import ResultLine, scored
from gaze.runs.run import Run
from gaze.runs.selection import select
from gaze.runs.studies import match_predictions
from gaze.scoring.case import Case
from gaze.scoring.prediction import Prediction, Row
from gaze.scoring.subgroups import checked_columns

_log = logging.getLogger(__name__)


def predicted_rows(
    benchmark: Benchmark,
    data: Path | None,
    path: Path,
    by: str | Sequence[str],
    into: Path | None = None,
) -> list[Row]:
    """Return a row for each case and repeat. Any masks are written to the run folder `into`."""
    cases = select(benchmark.load(data))
    checked_columns(cases, by)
    run = run_of_results(path)
    if run is not None or _holds_results(path):
        lines = map(ResultLine.of, run.rows) if run else _lines_in(path)
        given = _results_for(cases, list(lines), path)
    else:
        known, read = {case.id: case for case in cases}, read_predictions(path, cases)
        given = {(name, 0): Row(known[name], said) for name, said in read.items()}
    stated = any(row.prediction and row.prediction.probabilities for row in given.values())
    if stated and not any(c.classes for c in cases) and any(c.diagnosis for c in cases):
        cases = with_classes(cases)
    rows = []
    for repeat in range(1 + max((repeat for _, repeat in given), default=0)):
        for case in cases:
            row = given.get((case.id, repeat)) or Row(case, None, {}, repeat, Cause.NO_PREDICTION)
            sized = case.on_image(row.case.size)
            rows.append(row if sized is row.case else replace(row, case=sized))
    return [scored(benchmark, row) for row in match_predictions(rows, run, into)]


def run_of_results(path: Path) -> Run | None:
    """If the file is a run's `results.jsonl`, return that run, which also has the masks."""
    is_own = path.name == "results.jsonl" and path.is_file()
    with suppress(InputError):
        return Run.open(path.parent) if is_own else None
    return None


def _holds_results(path: Path) -> bool:
    with suppress(OSError, ValueError), path.open(encoding="utf-8-sig") as file:
        first = loads(file.readline())
        return isinstance(first, dict) and {"prediction", "repeat", "cause"} <= first.keys()
    return False


def _lines_in(path: Path) -> Iterator[ResultLine]:
    def refuse(number: int, cause: str) -> None:
        raise InputError(f"{path}: line {number} is not valid JSON ({cause}).")

    for number, values in json_lines(read_text(path).split("\n"), refuse):
        where = f"Line {number} of {path}"
        yield ResultLine.parse(values if isinstance(values, dict) else {}, where)


def _results_for(
    cases: Sequence[Case], lines: Sequence[ResultLine], path: Path
) -> dict[tuple[str, int], Row]:
    known, rows = {case.id: case for case in cases}, dict[tuple[str, int], Row]()
    meant = id_among(known)
    lines = [replace(line, id=meant(line.id)) for line in lines]
    for line in lines:
        if (line.id, line.repeat) in rows or not 0 <= line.repeat < len(lines):
            raise InputError(f"{path} has case {line.id} twice, or with a repeat out of order.")
        if line.id in known:
            rows[line.id, line.repeat] = without_scores(line.row(known[line.id]))
    if not rows:
        raise InputError(f"{path} has no result for any case, such as {cases[0].id!r}.")
    if others := [line.id for line in lines if line.id not in known]:
        message = "%s: left out %d row(s) whose id is no case's, the first being %r."
        _log.warning(message, path, len(others), others[0])
    if answers := [row.prediction for row in rows.values() if row.prediction]:
        check_fit(path, cases, dict.fromkeys(name for said in answers for name in _fields_of(said)))
    return rows


def _fields_of(said: Prediction) -> list[str]:
    """Return the fields that a prediction was given, even if it left them empty."""
    names = ("answer", "caption", "report", "diagnoses", "response")
    stated = (name for name in names if getattr(said, name))
    has_boxes = said.findings or said.mask or said.raw is None or "findings" in said.raw
    return [*(said.raw or ()), *stated, *["boxes"] * bool(has_boxes)]


def without_scores(row: Row) -> Row:
    """Return the row without anything that depends on the truth."""
    unmatched = row.prediction and replace(row.prediction, match=None)
    return replace(row, scores={}, prediction=unmatched)
