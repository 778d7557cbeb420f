"""Turn readers' answers into runs, and into truth."""

import gzip
import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from gaze.core.errors import InputError
from gaze.core.findings import Finding
from gaze.core.mask import Mask
from gaze.core.space import VoxelGrid
from gaze.core.types import Cause
from gaze.core.util.atomic_write import replacing
from gaze.core.util.values import Json, dumps
from gaze.datasets.layouts.listing import examples
from gaze.exports.nifti import nifti_on
from gaze.review.answers import Answer, agreed, answer_of
from gaze.review.cases import ReviewCase
from gaze.review.forms import answer_from
from gaze.review.study import ReaderStudy
from gaze.runs.corrected_truth import Corrections
from gaze.runs.derived import copy_parts, drafting, write_predictions
from gaze.runs.folder import RunFolder
from gaze.runs.run import MATCHING, VERSION, Origin
from gaze.scoring.case import Case
from gaze.scoring.prediction import Row, prediction_of
from gaze.scoring.written_boxes import written_place

_BIAS = "Its readers began from a model's answers, which favours that model."
_log = logging.getLogger(__name__)


def write_results(study: ReaderStudy) -> Json:
    """Bring the study's runs and its cases file up to date, and return their paths."""
    paths: Json = {"runs": {}, "agreed": None, "truth": None}
    for reader, works in study.finished().items():
        answers = {case: answer_of(case, work) for case, work in works.items()}
        seconds = {case: round(work.seconds, 1) for case, work in works.items()}
        paths["runs"][reader] = _write_run(study, f"runs/{reader}", reader, answers, seconds)
    if paths["runs"]:
        answers = {case: agreed(case, works) for case, works in study.works().items()}
        paths["agreed"] = _write_run(study, "agreed", ", ".join(paths["runs"]), answers, {})
        paths["truth"] = _write_cases(study, answers)
    return paths


def reviewed_truth(study: ReaderStudy) -> Corrections:
    """Return what the readers have agreed on, for `gaze score --truth`."""
    answers = {case: agreed(case, works) for case, works in study.works().items()}
    if disputed := [case.case.id for case, each in answers.items() if each.disputed]:
        message = "The readers disagree on a part of %d case(s), which keeps its old truth: %s."
        _log.warning(message, len(disputed), examples(disputed))
    cases = [truth for each in answers.items() if (truth := _truth(study, *each))]
    if not cases:
        raise InputError(
            f"{study.path} has no truth yet. A case must be finished, and a text accepted or "
            "corrected, or all its findings decided and marked as complete."
        )
    note = f"The truth of {len(cases):,} case(s) is from the reader study {study.path.name}."
    return Corrections(cases, note if study.stored.unaided else f"{note} {_BIAS}")


def _write_run(
    study: ReaderStudy,
    name: str,
    readers: str,
    answers: Mapping[ReviewCase, Answer],
    seconds: Mapping[ReviewCase, float],
) -> Path:
    """Write a run in which a case with no settled answer has not been run."""
    rows, source = [], study.runs[0]
    for case in study.cases:
        row, answer = Row(case.case, None, cause=Cause.NOT_RUN), answers.get(case)
        if answer and (answer.findings is not None if case.has_findings else answer.texts):
            raw = answer_from(answer.texts, case.fields)
            raw |= {"reading_seconds": seconds[case]} if case in seconds else {}
            row = Row(case.case, prediction_of(raw, answer.findings or ()))
        rows.append(row)
    kept = {key: source.stored.settings[key] for key in ("benchmark", "options")}
    arm = "unaided" if study.stored.unaided else "reviewed"
    settings = kept | {"cases": len(rows), "model": readers, "arm": arm, "repeats": 1}
    note = f"The median reading time was {median(seconds.values()):.0f} s." if seconds else None
    origin = Origin("readers", source.name)
    stored = replace(source.stored, version=VERSION, settings=settings, note=note, origin=origin)
    with drafting(study.path / name, origin) as draft:
        copy_parts(source, draft, "truth", MATCHING)
        write_predictions(draft, rows, replace(stored, setup_sha256=None))
    return study.path / name


def _truth(study: ReaderStudy, shown: ReviewCase, answer: Answer) -> Case | None:
    """Return a case that has just the truth that its readers settled, if they settled any."""
    old, raw = shown.case, answer_from(answer.texts, shown.fields)
    if any(each.path[0] == "report" and each.key not in answer.texts for each in shown.fields):
        raw.pop("report", None)  # Half a report would make the other half's findings false.
    said = prediction_of(raw, ())
    truth: Json = {"answer": said.answer, "caption": said.caption, "report": said.report}
    if not old.classes:
        truth["diagnosis"] = next(iter(said.diagnoses), None)
    elif sure := {k: bool(v) for k, v in (said.probabilities or {}).items() if v in (0, 1)}:
        if old.present is not None:
            truth |= {"present": {**old.present, **sure}, "classes": old.classes}
        elif sum(sure.values()) == 1:
            truth |= {"diagnosis": max(sure, key=sure.__getitem__), "classes": old.classes}
    # To accept a finding is not to say that it is new, which is all that such a case's truth holds.
    if answer.findings is not None and not old.new_only:
        truth |= _lesions(study, shown, answer.findings)
    if not any(truth.values()):
        return None
    return Case(old.id, old.images, old.question, closed=old.closed, **truth)


def _lesions(study: ReaderStudy, shown: ReviewCase, findings: Sequence[Finding]) -> Json:
    """Return a mask if one can say all that the findings do, and otherwise their boxes."""
    images, old, masks = shown.images, shown.case, [each.mask for each in findings if each.mask]
    # A mask's file cannot name its image. It is taken to be of the latest visit, and of all of it.
    latest = [n for n, each in enumerate(images) if each.visit == max(i.visit for i in images)]
    places: list[Any] = [*(images[n] for n in latest), *(each.location for each in findings)]
    is_clear = len({(each.visit, each.space) for each in places}) == 1
    is_clear &= len(latest) == 1 or all(images[n].stacks for n in latest)
    if is_clear and len(masks) == len(findings) and (masks or old.mask):
        number = next((each.place.image for each in findings if each.place), latest[0])
        stacks = images[number].stacks
        grid = stacks[0].grid if stacks else shown.patient()[number].grid
        rules = {"min_lesion_ml": old.min_lesion_ml, "challenge": old.challenge}
        return {"mask": _mask_file(study, masks, grid), "mask_labels": ["all"], **rules}
    if len(images) == 1 and not images[0].stacks:
        return {"boxes": [each.box for each in findings], "localised": True}
    return {
        "findings": [Finding(replace(f.location, mask=None), lesion=f.lesion) for f in findings],
        "localised": True,
    }


def _mask_file(study: ReaderStudy, masks: Sequence[Mask], grid: VoxelGrid) -> Path:
    """Write the masks as one file. It is named by its content, so a run's truth never changes."""
    name = hashlib.sha256(dumps([masks, grid.shape, grid.origins])).hexdigest()[:24]
    if not (path := study.path / "truth" / "masks" / f"{name}.nii.gz").exists():
        grid = grid if grid.is_even else grid.evened()
        labels = np.zeros(grid.shape, np.uint8)
        for mask in masks:
            labels[mask.on(grid)] = 1
        with replacing(path) as draft:
            draft.write_bytes(gzip.compress(nifti_on(labels, grid), 1, mtime=0))
    return path


def _write_cases(study: ReaderStudy, answers: Mapping[ReviewCase, Answer]) -> Path | None:
    """Write the agreed truth as a cases file, which `gaze train` and `gaze eval` take."""
    rows, folder = [], study.path / "truth"
    for shown, answer in answers.items():
        # Every row of a cases file is asked for the same things, so each needs its findings.
        has_its_findings = answer.findings is not None and not shown.case.new_only
        if (has_its_findings or not shown.has_findings) and (truth := _truth(study, shown, answer)):
            rows.append(_row(shown.case, truth, folder))
    RunFolder(folder).write_lines("cases.jsonl", rows)
    return folder / "cases.jsonl" if rows else None


def _row(old: Case, truth: Case, folder: Path) -> Json:
    asked = ("id", "images", "visits", "history", "prior_report", "question", "choices", "group")
    row = {name: getattr(old, name) for name in asked} | {"image_labels": old.labels}
    row |= {name: getattr(truth, name) for name in ("answer", "caption", "report", "diagnosis")}
    row = {name: value for name, value in row.items() if value}
    if truth.present:
        row["diagnosis"] = [name for name, holds in truth.present.items() if holds]
    if truth.mask:
        row["mask"] = Path(truth.masks[0]).relative_to(folder).as_posix()
    elif truth.localised:
        row["boxes"] = [{"box": f.box, **(written_place(f) or {})} for f in truth.findings]
    return row
