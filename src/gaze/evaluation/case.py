"""A case with its truth, what a system predicted for it, and the two together."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import zip_longest
from typing import Any

from gaze._util.values import Json, freeze, json_text
from gaze.exceptions import InputError
from gaze.findings import Finding, Part
from gaze.geometry import Affine, Rect, Size
from gaze.schema.coerce import clamp_confidence
from gaze.types import Cause, Usage

VISIBLE = (
    *("id", "images", "question", "history", "choices", "context"),
    *("closed", "group", "size", "box_frame", "exclude", "classes"),
)
"""The fields of a case that a task is given. Any other is hidden, also one that is added later."""


@dataclass(frozen=True, slots=True)
class Case:
    """One item of a benchmark. Each kind of truth that it has brings its own metrics."""

    id: str
    images: Sequence[str] = ()
    """Paths."""
    question: str | None = None
    history: str | None = None
    choices: Sequence[str] = ()
    """The answers that a closed question allows, where it lists them."""
    context: Mapping[str, Any] | None = None
    """Whatever else the benchmark's task may use."""

    answer: str | None = None
    caption: str | None = None
    diagnosis: str | None = None
    boxes: Sequence[Rect] | None = None
    """Corners in source pixels. Empty means that there is nothing to find; `None`, not known."""
    truth: Mapping[str, Any] | None = None
    """Whatever else the benchmark's scorer may use."""

    closed: bool | None = None
    """Whether the question is closed. By default: it has choices, or its answer is yes or no."""
    group: str | None = None
    """The patient. Intervals resample groups, and a case with none is a group of its own."""
    size: Size | None = None
    box_frame: Size | None = None
    """If set, `boxes` lie on a frame of this size, and are stretched to the image when scored."""
    exclude: Sequence[str] = ()
    """PMIDs, DOIs and URLs that searches must withhold."""
    examples: int | None = None
    """How many cases of the whole data set share this diagnosis. The runner counts them."""
    classes: Sequence[str] = ()
    """The labels of a classification. The truth is `present`, or `diagnosis` if just one holds."""
    present: Mapping[str, bool] | None = None
    """Whether each label holds. One that is left out is uncertain, and is not scored."""
    columns: Mapping[str, str] | None = None
    """Whatever else is known of the case, such as sex or site, to break the scores down by."""

    def __post_init__(self) -> None:
        images = self.images if isinstance(self.images, list | tuple) else [self.images]
        object.__setattr__(self, "id", str(self.id))
        object.__setattr__(self, "images", tuple(map(str, images)))
        for name in ("choices", "context", "boxes", "truth", "size", "box_frame", "exclude"):
            object.__setattr__(self, name, freeze(getattr(self, name)))
        for name in ("classes", "present", "columns"):
            object.__setattr__(self, name, freeze(getattr(self, name)))
        if self.present and not self.classes:
            raise InputError(f"Case {self.id} has `present`, so it needs `classes`: every label.")

    def blind(self) -> Case:
        """The case as a task is given it, so that no prompt can hold the truth."""
        hidden = (item for item in fields(self) if item.name not in VISIBLE)
        defaults: Json = {item.name: item.default for item in hidden}
        return replace(self, **defaults)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The true boxes, in the form of a prediction's."""
        return tuple(Finding((Part(None, box),)) for box in self.boxes or ())

    def on_image(self, size: Size | None) -> Case:
        """The case once the size of its image is known, if it is."""
        if size is None or self.box_frame is None:
            return self if self.size or size is None else replace(self, size=size)
        stretch = Affine(a=size[0] / self.box_frame[0], e=size[1] / self.box_frame[1])
        boxes = self.boxes and list(map(stretch.rect, self.boxes))
        return replace(self, boxes=boxes, size=size, box_frame=None)

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Case:
        """Fields that a case does not have are ignored."""
        return cls(**{item.name: values[item.name] for item in fields(cls) if item.name in values})

    def to_json(self) -> Json:
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        return {k: v for k, v in values.items() if v is not None and (v != () or k == "boxes")}


class _Unset(tuple[Any, ...]):
    """An empty default that can be told from an empty argument."""


_UNSET = _Unset()


@dataclass(frozen=True, slots=True)
class Prediction:
    """What a system said about one case. Give `findings`, or `boxes` and perhaps `scores`."""

    answer: str | None = None
    caption: str | None = None
    diagnoses: Sequence[str] = ()
    """The most likely first."""
    confidence: float | None = None
    """In the first diagnosis, or in the answer."""
    boxes: Sequence[Rect] = _UNSET
    scores: Sequence[float] = ()
    """One for each box. With none, the boxes rank in the order given."""
    raw: Mapping[str, Any] | None = None
    """The whole reply, for a benchmark's own scorer."""
    findings: Sequence[Finding] = ()
    """Each box with its place, label and score. Where `boxes` differ from these, they count."""
    probabilities: Mapping[str, float] | None = None
    """For each label of a classification. They rank the `diagnoses`, if none are given."""
    localises: bool = True
    """False for a system that gives no boxes at all, which is not to say that it finds nothing."""

    def __post_init__(self) -> None:
        if (stated := self.probabilities) and not self.diagnoses:
            ranked = sorted(filter(stated.get, stated), key=lambda name: -stated[name])
            object.__setattr__(self, "diagnoses", tuple(ranked))
        boxes, scores = tuple(f.box for f in self.findings), tuple(f.score for f in self.findings)
        if isinstance(self.boxes, _Unset):
            object.__setattr__(self, "boxes", boxes)
            object.__setattr__(self, "scores", () if None in scores else scores)
        elif boxes != freeze(self.boxes):
            pairs = zip_longest(freeze(self.boxes), self.scores[: len(self.boxes)])
            findings = tuple(Finding((Part(None, box),), None, score) for box, score in pairs)
            object.__setattr__(self, "findings", findings)


def prediction_of(answer: Mapping[str, Any], findings: Sequence[Finding]) -> Prediction:
    """The standard fields of an answer."""
    prose = answer.get("text")  # the plain arm's reply, which may lack the line asked for
    probabilities = _probabilities(answer.get("probabilities"))
    diagnoses = answer.get("diagnoses") or answer.get("diagnosis")
    diagnoses = diagnoses or (probabilities is None and prose) or ()
    if isinstance(diagnoses, Mapping):
        diagnoses = diagnoses.get("primary_diagnosis") or ()
    ranked = diagnoses if isinstance(diagnoses, list | tuple) else [diagnoses]
    return Prediction(
        _text(answer.get("answer", prose)),
        _text(answer.get("caption", prose)),
        tuple(_text(each) or "" for each in ranked),
        clamp_confidence(answer.get("confidence")),
        raw=answer,
        findings=tuple(findings),
        probabilities=probabilities,
    )


def _probabilities(value: Any) -> dict[str, float] | None:
    if isinstance(value, str):  # the plain arm's line
        pairs = re.findall(r"([^;\n=:]{1,200})[=:][ *]*(\d*\.?\d+) ?(%?),?", value)
        value = {name.strip(" *-\"'{"): float(n) / (100 if sign else 1) for name, n, sign in pairs}
    if not isinstance(value, Mapping):
        return None
    numbers = {name: clamp_confidence(each) for name, each in value.items()}
    return {name: each for name, each in numbers.items() if each is not None}


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json_text(value)


@dataclass(frozen=True, slots=True)
class Row:
    """One episode of a run. With no prediction it failed, and scores zero."""

    case: Case
    prediction: Prediction | None
    scores: Mapping[str, float] = field(default_factory=dict)
    """From the benchmark's own scorer and from a judge. Each is averaged into a metric."""
    repeat: int = 0
    cause: Cause | None = None
    error: str | None = None
    tools: Sequence[str] = ()
    usage: Usage = field(default_factory=Usage)
