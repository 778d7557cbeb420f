"""All that a reader's page may ask for or do.

The blinding lives here. A case is known to the page only by its place in the reader's own order,
and a reading only by its side. Each reply is built from named fields, so nothing else slips in.
"""

import threading
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Literal, TypeAlias

from cachetools import LRUCache, cached
from pydantic import BaseModel, Field

from gaze.core.findings import Finding
from gaze.core.util.values import Json
from gaze.review import edits, pictures
from gaze.review.answers import findings_of, texts_of
from gaze.review.cases import ReviewCase
from gaze.review.edits import RefusedError
from gaze.review.log import Entry, Part, Work
from gaze.review.study import ReaderStudy
from gaze.scans.patient import Patient

Scans: TypeAlias = Callable[[ReviewCase], Patient]
_KEPT_BYTES = 2**30
_VALUES: dict[Part, tuple[object, ...]] = {"rating": (1, 2, 3, 4, 5), "complete": (True, False)}


class Action(BaseModel):
    part: Part
    side: int = Field(0, ge=0)
    key: str = Field("", max_length=1000)
    verdict: Literal["accepted", "rejected"] | None = None
    value: bool | int | Annotated[str, Field(max_length=100_000)] | None = None
    """A field's text, a finding's label, a rating, or the side that is preferred."""
    score: float | None = Field(None, ge=0, le=1)
    boxing: edits.Boxing | None = None
    stroke: edits.Stroke | None = None
    undo: bool = False
    seconds: float = Field(0, ge=0, le=3600)


def scan_reader() -> Scans:
    """Return a reader that keeps the scans that were used last, for all the study's readers."""
    # A page asks for many slices at once, and the condition makes them share one reading.
    keep = cached(LRUCache(_KEPT_BYTES, _bytes_of), condition=threading.Condition())
    return keep(ReviewCase.patient)


class Desk:
    """One reader's view of a study."""

    def __init__(self, study: ReaderStudy, reader: str, scans: Scans) -> None:
        self.study, self.reader, self.scans = study, reader, scans
        self.cases, self.log = study.worklist(reader), study.log(reader)

    def worklist(self) -> Json:
        works = map(self.log.work_on, self.cases)
        states = ["done" if w.done else "begun" if w.is_begun else "new" for w in works]
        return {"reader": self.reader, "unaided": self.study.stored.unaided, "cases": states}

    def opened(self, case: ReviewCase) -> Json:
        fields = [vars(each) | {"key": each.key} for each in case.fields]
        patient = self.scans(case)
        images = [pictures.described(patient, number) for number in range(len(patient.series))]
        task = {"request": case.request, "fields": fields, "has_findings": case.has_findings}
        return task | {"images": images, "state": self.state(case)}

    def state(self, case: ReviewCase) -> Json:
        work, runs = self.log.work_on(case), self.study.sides(self.reader, case)
        preferred = work.value("preference")
        return {
            "sides": [_side(case, work, run) for run in runs],
            "preference": runs.index(preferred) if preferred in runs else preferred,
            "comment": work.value("comment") or "",
            "done": work.done,
        }

    def shapes(self, case: ReviewCase, image: int, plane: str | None) -> list[Json]:
        """Return where the findings of each side lie on a plane."""
        work, patient = self.log.work_on(case), self.scans(case)
        sides = (findings_of(case, work, run) for run in self.study.sides(self.reader, case))
        return [
            {key: pictures.shapes_of(f, patient, image, plane) for key, (_, f) in own.items()}
            for own in sides
        ]

    def act(self, case: ReviewCase, action: Action) -> Json:
        """Save an action, and return the state that follows."""
        runs, now = self.study.sides(self.reader, case), datetime.now(UTC).isoformat("T", "seconds")
        run = runs[action.side] if action.part in ("finding", "field", *_VALUES) else 0
        entry = Entry(case.case.id, case.digest, action.part, run, action.key, value=action.value)
        entry = replace(entry, undo=action.undo, seconds=round(action.seconds, 2), time=now)
        with self.log.locked():
            work = self.log.work_on(case)
            entry = entry if action.undo else self._checked(case, work, entry, action)
            self.log.append(entry)
            return self.state(case) | {"changed": entry.part != "time"}

    def _checked(self, case: ReviewCase, work: Work, entry: Entry, action: Action) -> Entry:
        """Return the entry with what the action adds to it, or refuse the action."""
        part, value, runs = action.part, action.value, self.study.sides(self.reader, case)
        if part == "finding":
            return self._with_finding(case, work, entry, action)
        if part == "field":
            original = case.readings[entry.run].texts.get(action.key, "")
            if action.verdict is None and isinstance(value, str) and value != original:
                return replace(entry, verdict="corrected")
            typed = texts_of(case, work, entry.run).get(action.key, (None, original))[1]
            text = typed if action.verdict == "rejected" else original
            return replace(entry, verdict=action.verdict, value=text)
        if part == "preference":
            return replace(entry, value=-1 if value == -1 else runs[int(str(value))])
        if part == "done" and (missing := _missing(case, work, runs)):
            raise RefusedError(f"To finish this case, {missing}.")
        if part in _VALUES and repr(value) not in map(repr, _VALUES[part]):
            raise RefusedError(f"{value!r} is no {part}.")
        return entry

    def _with_finding(self, case: ReviewCase, work: Work, entry: Entry, action: Action) -> Entry:
        original = case.readings[entry.run].findings.get(action.key)
        _, old = findings_of(case, work, entry.run).get(action.key, (None, None))
        if action.verdict and (found := original if action.verdict == "accepted" else old):
            return replace(entry, verdict=action.verdict, finding=found, value=None)
        at, patient = old.location if old else None, self.scans(case)
        if drawn := action.boxing or action.stroke:
            patient[drawn.place.image].slice(*drawn.place[1:])  # It refuses a slice that is absent.
            if old and old.place and drawn.place.image not in _alike(patient, old.place.image):
                raise RefusedError("This finding is on another scan. Correct it there.")
        if action.boxing:
            at = edits.boxed(at, action.boxing, patient, case.images)
        elif action.stroke:
            at = edits.painted(at, action.stroke, patient, case.images)
        if at is None:
            raise RefusedError("Choose a finding first, or draw a new one on the image.")
        new = replace(old, location=at) if old else Finding(at, score=None if case.rows else 1.0)
        new = replace(new, label=action.value) if isinstance(action.value, str) else new
        new = new if action.score is None else replace(new, score=action.score)
        if new == old:
            return replace(entry, part="time", key="", value=None)
        verdict: Literal["corrected", "added"] = "corrected" if original else "added"
        return replace(entry, verdict=verdict, finding=replace(new, author=self.reader), value=None)


def _alike(patient: Patient, image: int) -> list[int]:
    return patient.same_visit_and_space(image) if patient[image].is_stack else [image]


def _side(case: ReviewCase, work: Work, run: int) -> Json:
    findings = [
        {
            "key": key,
            "verdict": verdict,
            "label": each.label or "",
            "score": each.score,
            "notes": [each.lesion and f"lesion {each.lesion}", each.change],
            "place": list(each.place or ()),
            "box": each.box,
            "slices": each.location.slices,
            "volume_ml": each.mask and each.mask.outlined_ml,
        }
        for key, (verdict, each) in findings_of(case, work, run).items()
    ]
    given = texts_of(case, work, run)
    texts = {key: {"verdict": verdict, "text": text} for key, (verdict, text) in given.items()}
    marks: Json = {part: work.value(part, run) for part in _VALUES}
    failed = bool(case.rows) and case.rows[run].prediction is None
    return {"findings": findings, "texts": texts, "failed": failed, **marks}


def _missing(case: ReviewCase, work: Work, runs: list[int]) -> str | None:
    """Say what a reader must still do. A review may leave findings and texts undecided."""
    if not case.rows:
        texts = texts_of(case, work, 0)
        empty = [each.path[-1] for each in case.fields if not texts[each.key][1].strip()]
        return f"fill in {', '.join(empty)}" if empty else None
    if len(runs) > 1:
        return "say which reading you prefer" if work.value("preference") is None else None
    return "rate the reading" if work.value("rating") is None else None


def _bytes_of(patient: Patient) -> int:
    """Return the room that a patient takes. However large its scans are, two patients fit."""
    return min(sum(each.voxels.nbytes for each in patient.series) + 1, _KEPT_BYTES // 2)
