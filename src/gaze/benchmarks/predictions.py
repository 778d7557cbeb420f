"""Another system's predictions, to be scored as a run's would be."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from gaze.benchmarks import cells
from gaze.benchmarks.cells import Faults
from gaze.benchmarks.tables import Table
from gaze.evaluation.case import Case, Prediction
from gaze.exceptions import InputError
from gaze.values import Json, shorten

_PREDICTED = ("boxes", "diagnoses", "diagnosis", "caption", "answer")


def read_predictions(path: Path | str, cases: Sequence[Case]) -> dict[str, Prediction]:
    """The prediction for each case that the file has a row for."""
    table = Table(Path(path).expanduser(), "id", (*_PREDICTED, "scores", "confidence"))
    if not set(_PREDICTED) & set(table.columns):
        raise InputError(
            f"{path} has none of the columns boxes, diagnoses, caption and answer. "
            f"It has: {shorten(', '.join(table.columns), 200)}."
        )
    known = {case.id: case for case in cases}
    seen: dict[str, int] = {}

    def read(number: int, row: Json) -> tuple[str, Prediction]:
        faults = Faults()
        name = faults.read(cells.text, row, "id")
        if name is not None and name not in known:
            # Other systems often know a case by its image's file name.
            if (stem := PurePosixPath(name).stem) in known and _shows(known[stem], name):
                name = stem
            else:
                faults.append(f"no case has this id (the first is {next(iter(known), '')!r})")
        name = faults.identify(name, number, seen)
        prediction = _prediction(row, known.get(name), faults)
        faults.check()
        return name, prediction

    return dict(table.convert(read))


def _shows(case: Case, file: str) -> bool:
    return any(Path(image).name == PurePosixPath(file).name for image in case.images)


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
