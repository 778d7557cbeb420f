"""A case with its truth, what a system predicted for it, and the two together."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import zip_longest
from typing import Any

from gaze._util.values import Json, freeze, json_text
from gaze.evaluation.lesions.result import Match
from gaze.evaluation.match_options import STRICT, MatchOptions
from gaze.exceptions import InputError
from gaze.findings import Finding, Part
from gaze.geometry import Affine, Place, Rect, Size
from gaze.schema.coerce import as_number, clamp_confidence
from gaze.types import Cause, Usage

VISIBLE = (
    *("id", "images", "question", "history", "choices", "context"),
    *("closed", "group", "size", "box_frame", "exclude", "classes", "labels"),
)
"""The fields of a case that a task is given. Any other is hidden, also one that is added later."""
_CONTAINERS = (
    *("choices", "context", "boxes", "truth", "size", "box_frame", "exclude"),
    *("classes", "present", "columns", "labels", "mask_labels", "lesions"),
)
_NOTHING = ()


@dataclass(frozen=True)
class BoxPlace:
    """Where a box lies, as a user writes it."""

    image: int | str = 0
    """Its number or its label."""
    plane: str | None = None
    first_slice: int | None = None
    last_slice: int | None = None

    @property
    def is_3d(self) -> bool:
        return self.first_slice != self.last_slice

    @property
    def middle(self) -> Place:
        first, last = self.first_slice, self.last_slice
        index = None if first is None or last is None else (first + last) // 2
        return Place(self.image if isinstance(self.image, int) else 0, self.plane, index)


def split_box(value: Any) -> tuple[Any, BoxPlace | None]:
    """The corners and the place of a box given as 4 or 6 numbers, or as an object."""
    if isinstance(value, list | tuple) and len(value) == 6:
        x1, y1, first, x2, y2, end = value
        last = None if (beyond := as_number(end)) is None else beyond - 1
        value = {
            "box": (x1, y1, x2, y2),
            "first_slice": first,
            "last_slice": end if last is None else last,
        }
    if not isinstance(value, Mapping) or "box" not in value:
        return value, None
    named = {key: item for key, item in value.items() if key != "box" and item is not None}
    if unknown := named.keys() - {"image", "plane", "slice", "first_slice", "last_slice", "label"}:
        raise InputError(f"a box has no {min(unknown)!r}: just image, plane and slice(s)")
    written = [named.get(key, named.get("slice")) for key in ("first_slice", "last_slice")]
    first, last = map(as_number, written)
    image, plane = named.get("image", 0), named.get("plane")
    if written == [None, None] and plane is None:
        return value["box"], BoxPlace(image) if "image" in named else None
    if first is None or last is None or first % 1 or last % 1 or not 0 <= first <= last:
        raise InputError(f"a box's slices are whole numbers from 0, the first first; not {written}")
    return value["box"], BoxPlace(image, plane and str(plane).lower(), int(first), int(last))


@dataclass(frozen=True, slots=True)
class Case:
    """One item of a benchmark. Each kind of truth that it has brings its own metrics."""

    id: str
    images: Sequence[str] = ()
    """Paths. An `ImageInput` gives its path and its label."""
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
    labels: Sequence[str] = ()
    """The images' names, which the model is told."""
    mask: str | None = None
    """The path of a file that outlines the true lesions."""
    mask_labels: Sequence[str | int] = ()
    """Which of its labels or structures count. By default all that is not zero."""
    min_lesion_ml: float | None = None
    places: Sequence[BoxPlace | None] = ()
    """One for each box. They are taken from `boxes` that are written as in a cases file."""
    lesions: Sequence[float | None] | None = None
    """In a volume, the millilitres of each true lesion. The runner reads them."""
    truth_id: str | None = None
    """Names the file in which a run keeps the mask or the placed boxes."""
    several_slices: bool | None = None
    """Whether it has a volume or several images, once they have been opened."""

    def __post_init__(self) -> None:
        images = self.images if isinstance(self.images, list | tuple) else [self.images]
        object.__setattr__(self, "id", str(self.id))
        object.__setattr__(self, "images", tuple(str(getattr(i, "path", i)) for i in images))
        if not self.labels and any(named := [getattr(each, "label", None) for each in images]):
            object.__setattr__(self, "labels", [label or "" for label in named])
        if self.mask is not None:
            object.__setattr__(self, "mask", str(self.mask))
        boxes, places = zip(*map(split_box, self.boxes), strict=True) if self.boxes else ((), ())
        if any(places):
            object.__setattr__(self, "boxes", boxes)
        stored = (BoxPlace(**at) if isinstance(at, Mapping) else at for at in self.places)
        object.__setattr__(self, "places", places if any(places) else tuple(stored))
        for name in _CONTAINERS:
            if (value := getattr(self, name)) is not None and value is not _NOTHING:
                object.__setattr__(self, name, freeze(value))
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
        pairs = zip_longest(self.boxes or (), self.places)
        return tuple(Finding((Part(at.middle if at else None, box),)) for box, at in pairs)

    @property
    def has_unplaced_boxes(self) -> bool:
        """Whether a true box could be on any of several slices."""
        placed = (at and (at.first_slice is not None or len(self.images) > 1) for at in self.places)
        unplaced = self.boxes and self.lesions is None and not (self.places and all(placed))
        return bool(unplaced and self.several_slices and self.mask is None)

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
        values["places"] = tuple(place and asdict(place) for place in self.places)
        may_be_empty = ("boxes", "lesions")
        return {k: v for k, v in values.items() if v is not None and (v != () or k in may_be_empty)}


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
    mask: str | None = None
    """The path of a predicted mask."""
    places: Sequence[BoxPlace | None] = ()
    """Of boxes read from a file, until they are placed in `findings`."""
    match: Match | None = None
    """How it compares with the case's mask or placed boxes. The runner works it out."""

    def __post_init__(self) -> None:
        if (stated := self.probabilities) and not self.diagnoses:
            ranked = sorted(filter(stated.get, stated), key=lambda name: -stated[name])
            object.__setattr__(self, "diagnoses", tuple(ranked))
        boxes, scores = tuple(f.box for f in self.findings), tuple(f.score for f in self.findings)
        if isinstance(self.boxes, _Unset):
            object.__setattr__(self, "boxes", boxes)
            object.__setattr__(self, "scores", () if None in scores else scores)
        elif boxes != (given := freeze(self.boxes)):
            pairs = zip_longest(given, self.scores[: len(self.boxes)])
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
    usage: Usage = Usage()  # noqa: RUF009
    matching: MatchOptions = STRICT
