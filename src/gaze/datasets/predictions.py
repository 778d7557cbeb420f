"""This module reads another system's predictions, to be scored as a run's would be."""

import logging
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from gaze.core.errors import InputError
from gaze.core.util.values import Json, shorten
from gaze.datasets import cells, labels
from gaze.datasets.cells import Faults
from gaze.datasets.ids import id_among
from gaze.datasets.reports import text_or_file
from gaze.datasets.tables import Table
from gaze.scoring.case import Case
from gaze.scoring.prediction import Prediction

logger = logging.getLogger(__name__)

_PREDICTED = (
    *("boxes", "diagnoses", "diagnosis", "caption", "answer", "probabilities", "mask"),
    *("report", "impression", "response"),
)
_READ = ("id", *_PREDICTED, "scores", "confidence", "regions")
_LIKE_BOXES = re.compile(r"(^|_)b?box(es)?($|_)|^(findings|detections|x1|x_?min)$")

_SUFFIX = re.compile(
    r"(\.seg(-\d+)?)?\.(nii(\.gz)?|nrrd|nhdr|mha|mhd|png|tiff?|dcm)$", re.IGNORECASE
)
_ENDING = re.compile(r"[-_](seg|mask|msk|pred|prediction)$", re.IGNORECASE)


def read_predictions(path: Path | str, cases: Sequence[Case]) -> dict[str, Prediction]:
    """Return the prediction for each case that the file has one for.

    A row of empty cells is no prediction. Nor is one with no `boxes`, if boxes are scored.
    """
    if (path := Path(path).expanduser()).is_dir():
        return _read_mask_folder(path, cases)
    known = {case.id: case for case in cases}
    table, meant = Table(path, "id", _READ, real=known), id_among(known)
    names = (name for case in cases for name in case.classes or filter(None, [case.diagnosis]))
    classes = tuple(dict.fromkeys(names))
    columns = labels.probability_columns(table, classes)
    _check_columns(table, cases, columns)
    read_probabilities = partial(labels.probabilities, classes=classes, columns=columns)
    no_boxes: list[str] = []
    # While a case lacks a row, an unknown id may be a misspelling of that case's.
    complete = known.keys() <= {_case_id(row, known, meant, Faults()) for _, row in table.rows}
    seen: dict[str, int] = {}

    def read(number: int, row: Json) -> tuple[str, Prediction | None]:
        faults = Faults()
        name = faults.identify(_case_id(row, known, meant, faults), number, seen)
        if name and name not in known and not complete:
            faults.append(f"no case has this id (the first is {next(iter(known), '')!r})")
        read_report = partial(text_or_file, path_of=lambda name: str(table.path.parent / name))
        row = row | {"report": faults.read(read_report, row, "report")} if "report" in row else row
        prediction = _prediction(row, case := known.get(name), faults)
        stated = faults.read(read_probabilities, {"probabilities": None, **row}, "probabilities")
        mask = faults.read(cells.text, row, "mask")
        faults.check()
        if case is None or not (stated or _says_anything(row, case)):
            return name, None
        if mask is not None:
            file = table.path.parent / Path(mask.replace("\\", "/")).expanduser()
            prediction = replace(prediction, mask=str(file.absolute()))
        localises = not _is_localised(case) or bool(mask) or not cells.empty(row.get("boxes"))
        if not localises and {"boxes", "mask"} & set(table.columns):
            no_boxes.append(name)
            return name, None
        if stated or not localises:
            prediction = replace(prediction, probabilities=stated or None, localises=localises)
        return name, prediction

    found = dict(table.convert(read))
    if no_boxes:
        message = "%s: %d case(s) failed for an empty `boxes`, the first being %r. %s"
        logger.warning(message, path, len(no_boxes), no_boxes[0], "Write [] for no finding.")
    _warn_of_missing_labels(table, found, known)
    if others := [name for name in found if name not in known]:
        message = "%s: left out %d row(s) whose id is no case's, the first being %r."
        logger.warning(message, path, len(others), others[0])
    return {name: each for name, each in found.items() if each and name in known}


def check_fit(path: Path, cases: Sequence[Case], given: Collection[str]) -> None:
    """Refuse predictions whose fields, `given`, hold nothing that the cases are scored on."""
    needs = dict.fromkeys(names for case in cases for names in _fields_for(case))
    lacking = [names[0] for names in needs if not set(names).intersection(given)]
    for_own_scorer = any(case.truth for case in cases) and set(given) - {"id", *_PREDICTED}
    if lacking and len(lacking) == len(needs) and not for_own_scorer:
        raise InputError(
            f"{path} has nothing in the columns that these cases are scored on: "
            f"{', '.join(lacking)}. It fills: {shorten(', '.join(given), 200)}. Rename the column."
        )
    for name in lacking:
        logger.warning("%s has no %r, so those metrics are 0. --task leaves them out.", path, name)


def _fields_for(case: Case) -> Iterator[tuple[str, ...]]:
    """Yield, for each kind of truth that a case has, the fields that can answer it."""
    if _is_localised(case):
        yield "boxes", "mask"
    if case.diagnosis or case.present is not None:
        asked = ["answer"] if case.question and case.answer is None else []
        yield "diagnoses", "diagnosis", "probabilities", *asked
    yield from ((name,) for name in ("answer", "caption") if getattr(case, name))
    if case.report:
        yield "report", "impression"
    if case.response:
        yield ("response",)


def _check_columns(table: Table, cases: Sequence[Case], of_labels: Mapping[str, str]) -> None:
    if not of_labels and not set(_PREDICTED) & set(table.columns):
        raise InputError(
            f"{table.path} has none of the columns boxes, mask, diagnoses, probabilities, "
            "caption, report, response and answer. "
            f"It has: {shorten(', '.join(table.columns), 200)}."
        )
    read = ("", *_READ, *of_labels.values(), *["findings"] * ("impression" in table.columns))
    unread = [each for each in table.columns if each not in read]
    lacks_boxes = not {"boxes", "mask"} & set(table.columns) and any(map(_is_localised, cases))
    if lacks_boxes and (meant := next(filter(_LIKE_BOXES.search, unread), None)):
        raise InputError(
            f"{table.path} has {meant!r} but no column 'boxes'. Give them there as "
            "[[x1, y1, x2, y2], ...], or leave localization out with --task."
        )
    filled = list(filter(table.is_filled, table.columns))
    if {*_PREDICTED, *of_labels.values()}.intersection(filled):  # Otherwise every case has failed.
        check_fit(table.path, cases, [*filled, *["probabilities"] * bool(of_labels)])
    if unread:
        message = "%s: no standard metric reads these columns: %s."
        logger.warning(message, table.path, shorten(", ".join(unread), 200))


def _is_localised(case: Case) -> bool:
    return case.localised or case.mask is not None


def _says_anything(row: Json, case: Case) -> bool:
    """An answer may really be "NA", but only where the case allows that one."""
    filled = (not cells.empty(row.get(each)) for each in _PREDICTED if each != "probabilities")
    return (
        any(filled)
        or bool(cells.report(row, "report"))
        or cells.text(row, "answer") in (case.answer or "", *case.choices)
    )


def _warn_of_missing_labels(
    table: Table, found: Mapping[str, Prediction | None], known: Mapping[str, Case]
) -> None:
    missing = {
        label: None
        for name, said in found.items()
        if said and said.probabilities
        for label in known[name].classes
        if label not in said.probabilities
    }
    if missing:
        message = "%s: some rows have no probability for %s, which counts as wrong."
        logger.warning(message, table.path, shorten(", ".join(missing), 200))


def _case_id(
    row: Json, known: Mapping[str, Case], meant: Callable[[str], str], faults: Faults
) -> str | None:
    """Return the case that a name means. Other systems often use its image's file name."""
    name = faults.read(cells.text, row, "id")
    if name is None or (name := meant(name)) in known:
        return name
    file = PurePosixPath(name)
    images = known[file.stem].images if file.stem in known else ()
    return file.stem if any(Path(image).name == file.name for image in images) else name


def _prediction(row: Json, case: Case | None, faults: Faults) -> Prediction:
    before = len(faults)
    boxes = faults.read(partial(cells.findings, flat=True), row, "boxes") or ()
    scores = faults.read(cells.numbers, row, "scores") or ()
    if scores and len(scores) != len(boxes) and len(faults) == before:
        faults.append(f"it has {len(scores)} scores for {len(boxes)} boxes")
    confidence = faults.read(cells.number, row, "confidence")
    if confidence is not None and not 0 <= confidence <= 1:
        faults.append(f"confidence must be from 0 to 1, not {confidence:g}")
    answer = faults.read(cells.text, row, "answer")
    diagnoses = faults.read(cells.texts, row, "diagnoses") or ()
    if not diagnoses and labels.is_list(row.get("diagnosis")):
        diagnoses = faults.read(labels.listed, row, "diagnosis") or ()
    elif not diagnoses:
        only = faults.read(cells.text, row, "diagnosis")
        if only is None and case and case.question and case.answer is None:
            only = answer  # the question asks for the diagnosis
        diagnoses = (only,) if only else ()
    caption = faults.read(cells.text, row, "caption")
    scores = () if faults else scores
    report = cells.report(row, "report")
    response = faults.read(cells.response, row, "response") if case and case.response else None
    given = answer, caption, diagnoses, confidence, None, scores, row, boxes
    return Prediction(*given, report=report, response=response)


def _read_mask_folder(folder: Path, cases: Sequence[Case]) -> dict[str, Prediction]:
    """Read a folder of predicted masks, in which each file is named after its case."""
    known, found, strays = {case.id for case in cases}, dict[str, Path](), []
    meant = id_among(known)
    for path in sorted(each for each in folder.glob("[!.]*") if _SUFFIX.search(each.name)):
        stem = _SUFFIX.sub("", path.name)
        # `gaze export` percent-encodes the characters that a file's name cannot hold.
        name = next((n for n in (stem, unquote(stem)) if n in known), meant(_ENDING.sub("", stem)))
        if name not in known:
            strays.append(path.name)
        elif found.setdefault(name, path) != path:
            raise InputError(f"{folder} has two masks for {name}: {found[name].name}, {path.name}.")
    if not found:
        raise InputError(f"{folder} has no mask named after a case, such as {cases[0].id}.nii.gz.")
    if strays:
        message = "%s: left out %d file(s) that are not named after a case. The first is %s."
        logger.warning(message, folder, len(strays), strays[0])
    return {name: Prediction(raw={}, mask=str(path.absolute())) for name, path in found.items()}
