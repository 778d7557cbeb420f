"""Another system's predictions, to be scored as a run's would be."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from gaze._util.values import Json, shorten
from gaze.benchmarks import cells
from gaze.benchmarks.cells import Faults
from gaze.benchmarks.tables import Table
from gaze.evaluation.case import Case, Prediction
from gaze.exceptions import InputError

logger = logging.getLogger(__name__)

_PREDICTED = ("boxes", "diagnoses", "diagnosis", "caption", "answer")


def read_predictions(path: Path | str, cases: Sequence[Case]) -> dict[str, Prediction]:
    """The prediction for each case that the file has one for. A row of nulls is skipped."""
    table = Table(Path(path).expanduser(), "id", (*_PREDICTED, "scores", "confidence"))
    if not set(_PREDICTED) & set(table.columns):
        raise InputError(
            f"{path} has none of the columns boxes, diagnoses, caption and answer. "
            f"It has: {shorten(', '.join(table.columns), 200)}."
        )
    known = {case.id: case for case in cases}
    # While a case lacks a row, an unknown id may be a misspelling of that case's.
    complete = known.keys() <= {_case_id(row, known, Faults()) for _, row in table.rows}
    seen: dict[str, int] = {}

    def read(number: int, row: Json) -> tuple[str, Prediction | None]:
        faults = Faults()
        name = faults.identify(_case_id(row, known, faults), number, seen)
        if name and name not in known and not complete:
            faults.append(f"no case has this id (the first is {next(iter(known), '')!r})")
        prediction = _prediction(row, known.get(name), faults)
        faults.check()
        return name, prediction if any(row.get(each) is not None for each in _PREDICTED) else None

    found = dict(table.convert(read))
    if others := [name for name in found if name not in known]:
        message = "%s: left out %d row(s) whose id is no case's, the first being %r."
        logger.warning(message, path, len(others), others[0])
    return {name: each for name, each in found.items() if each and name in known}


def _case_id(row: Json, known: Mapping[str, Case], faults: Faults) -> str | None:
    """Other systems often know a case by its image's file name."""
    name = faults.read(cells.text, row, "id")
    if name is None or name in known:
        return name
    file = PurePosixPath(name)
    images = known[file.stem].images if file.stem in known else ()
    return file.stem if any(Path(image).name == file.name for image in images) else name


def _prediction(row: Json, case: Case | None, faults: Faults) -> Prediction:
    before = len(faults)
    boxes = faults.read(partial(cells.boxes, flat=True), row, "boxes") or ()
    scores = faults.read(cells.numbers, row, "scores") or ()
    if scores and len(scores) != len(boxes) and len(faults) == before:
        faults.append(f"it has {len(scores)} scores for {len(boxes)} boxes")
    confidence = faults.read(cells.number, row, "confidence")
    if confidence is not None and not 0 <= confidence <= 1:
        faults.append(f"confidence must be from 0 to 1, not {confidence:g}")
    answer = faults.read(cells.text, row, "answer")
    diagnoses = faults.read(cells.texts, row, "diagnoses") or ()
    if not diagnoses:
        only = faults.read(cells.text, row, "diagnosis")
        if only is None and case and case.question and case.answer is None:
            only = answer  # the question asks for the diagnosis
        diagnoses = (only,) if only else ()
    caption = faults.read(cells.text, row, "caption")
    return Prediction(answer, caption, diagnoses, confidence, boxes, scores, raw=row)
