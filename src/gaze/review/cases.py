"""A case as readers get it: its task, its images, and each run's reading of it."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from gaze.agent.setup import SPECIALIST_ONLY
from gaze.agent.trace.events import Start
from gaze.core.config import get_config
from gaze.core.description import ImageDescription
from gaze.core.errors import InputError
from gaze.core.findings import Finding, Location
from gaze.core.schema.answer_format import answer_format
from gaze.core.types import Display
from gaze.core.util.values import Json, dumps
from gaze.datasets.truth import images_of
from gaze.review.edits import around_outline
from gaze.review.forms import Field, asks_for_boxes, fields_of, texts_of
from gaze.runs.custom_task import CustomTask
from gaze.runs.run import Run
from gaze.scans.patient import Patient
from gaze.scans.registration import registered
from gaze.scoring.case import Case
from gaze.scoring.lesions.parts import EVERY_PART, components
from gaze.scoring.prediction import Row
from gaze.viewer import inputs, recorded


@dataclass(frozen=True)
class Reading:
    """This is what one run said. Unaided, or where the model gave no answer, it is empty."""

    texts: dict[str, str] = field(default_factory=dict)
    findings: dict[str, Finding] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ReviewCase:
    case: Case
    runs: Sequence[Run]
    rows: Sequence[Row]
    """Each run's episode. There are none if the reading is unaided."""
    moved_to: Path | None

    @cached_property
    def digest(self) -> str:
        """This changes if a run is made again, so that no verdict passes to another reading."""
        said = [row.prediction and (row.prediction.raw, row.prediction.boxes) for row in self.rows]
        masks = [run.predicted_mask(row) for run, row in self._episodes]
        masks += [f.mask for row in self.rows if row.prediction for f in row.prediction.findings]
        return hashlib.sha256(dumps([said, [m.runs for m in masks if m]])).hexdigest()[:16]

    @cached_property
    def request(self) -> str:
        """What the model was asked. A case's id can give its diagnosis away, so it is left out."""
        has_id = "id" in CustomTask(self.runs[0].stored.settings.get("prompt")).names
        text = self._task[0]
        return self._unsigned(text.replace(self.case.id, "[case]") if has_id else text)

    @cached_property
    def fields(self) -> list[Field]:
        # A model's confidence is nothing to review, and its habits would tell the model.
        return [each for each in fields_of(self._task[1]) if not self.rows or each.is_opinion]

    @cached_property
    def has_findings(self) -> bool:
        return asks_for_boxes(self._task[1])

    @cached_property
    def readings(self) -> list[Reading]:
        return [self._reading(run, row) for run, row in self._episodes] or [Reading()]

    @cached_property
    def images(self) -> Sequence[ImageDescription]:
        truth = None if self._start.images else self.runs[0].truth_of(self.case)
        return self._start.images or (truth.images if truth else self._loaded()[1])

    def patient(self) -> Patient:
        """Read the scans, with their burned-in text masked as it was for the model."""
        if not (start := self._start).images:
            return registered(self._loaded()[0], get_config().image.registration)
        config = start.settings.image_config if start.settings else get_config().image
        if (
            found := recorded.reopen_images(start.images, self.moved_to, config, Display())
        ) is None:
            raise InputError("its scans have moved. Name their new folder with --images.")
        return recorded.recorded_patient(found, start.images)

    def _loaded(self) -> tuple[Patient, Sequence[ImageDescription]]:
        case, config = self.case, get_config().image
        images = inputs.load_images(images_of(case), case.labels or None, config, Display())
        patient = inputs.patient_of(images)
        return patient, recorded.describe_images(images, patient)

    @property
    def _episodes(self) -> list[tuple[Run, Row]]:
        return list(zip(self.runs, self.rows, strict=False))

    @cached_property
    def _start(self) -> Start:
        # A specialist that works alone is given no task that a person could answer.
        runs = sorted(self.runs, key=lambda run: run.stored.settings.get("arm") == SPECIALIST_ONLY)
        ends = (run.ends(self.case.id, 0) for run in runs)
        return next((each[0] for each in ends if each and each[0].task), Start())

    @cached_property
    def _task(self) -> tuple[str, Json]:
        if task := self._start.task:
            return task.user or "", task.schema or {"properties": {"answer": {"type": "string"}}}
        made = self.runs[0].benchmark().task(self.case.blind())
        return made.user, (answer_format(made.schema) or {}).get("schema", {})

    def _reading(self, run: Run, row: Row) -> Reading:
        if (said := row.prediction) is None:
            return Reading()
        findings = []
        for each in said.findings:
            at = replace(each.location, series=each.location.series or 0)
            label = self._unsigned(each.label or "")
            findings.append(Finding(at, label, lesion=each.lesion, change=each.change))
        if (mask := run.predicted_mask(row)) and (truth := run.truth_of(row.case)):
            home, lesions = Location(series=truth.series), components(mask, EVERY_PART)[0]
            stacks = self.images[truth.series].stacks
            grid = stacks[0].grid if stacks else self.patient()[truth.series].grid
            findings = [Finding(around_outline(home, each, grid)) for each in lesions]
        texts = {key: self._unsigned(text) for key, text in texts_of(said, self.fields).items()}
        return Reading(texts, {str(n): f.placed_on(self.images) for n, f in enumerate(findings)})

    def _unsigned(self, text: str) -> str:
        """Return a text without the name of any of the models or specialists."""
        models = [run.settings.model for run in self.runs if run.has_traces]
        models += (n for run in self.runs for n, _ in run.stored.settings.get("specialists") or ())
        names = [re.escape(each) for name in models for each in (name, name.rpartition("/")[2])]
        pattern = rf"(?<!\w)({'|'.join(filter(None, names))})(?!\w)"
        return re.sub(pattern, "[name]", text, flags=re.IGNORECASE) if any(names) else text
