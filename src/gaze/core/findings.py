"""A `Finding` is the one form of a lesion, whether the truth, a model or a tool gives it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Literal

from gaze.core.description import ImageDescription
from gaze.core.errors import InputError
from gaze.core.geometry import Extent, Place, Rect, Region, area, clip
from gaze.core.mask import Mask
from gaze.core.schema.coerce import as_number
from gaze.core.util.values import value_at_pointer


def _pickled(instance: Any) -> tuple[Any, ...]:
    """Scoring sends every finding to other processes, and a dataclass's own way is much slower."""
    return type(instance), attrgetter(*instance.__match_args__)(instance)


@dataclass(frozen=True, slots=True)
class Location:
    """This says where a finding is. Whatever a file or a model left unsaid is `None`."""

    box: Rect | None = None
    """The corners in source pixels. Only a lesion that is known by its mask alone has none."""
    series: int | str | None = None
    """The number of its image or, until the images have been opened, that image's label."""
    plane: str | None = None
    slice: int | None = None
    frame: int | None = None
    slices: tuple[int, int] | None = None
    """The first and the last slice that it spans."""
    extent: Extent | None = None
    """In a volume, the space that the box takes up over those slices."""
    mask: Mask | None = None
    visit: int = 0
    space: int = 0
    """The numbers of its image's visit and space, as in `ImageDescription`."""

    __reduce__ = _pickled

    @classmethod
    def of(cls, region: Region) -> Location:
        extent = region.extent
        slices = (extent.first_slice, extent.last_slice) if extent else None
        return cls(region.box, *region.place, slices, extent, region.mask)

    @property
    def place(self) -> Place | None:
        """Its image, plane, slice and frame, or `None` if it names no image."""
        if self.series is None:
            return None
        image = self.series if isinstance(self.series, int) else 0
        return Place(image, self.plane, self.slice, self.frame)

    def is_comparable_with(self, other: Location) -> bool:
        """Return whether both are of one visit and one space, and so could be the same lesion."""
        return (self.visit, self.space) == (other.visit, other.space)

    def at_visit_of(self, image: ImageDescription) -> Location:
        return replace(self, visit=image.visit, space=image.space)

    def placed_on(self, images: Sequence[ImageDescription]) -> Location:
        """Return this location with all that its images add: its number, visit, space and extent.

        Raises `InputError` if it names an image, a plane or a slice that is not there.
        """
        if self.series is None:
            return self
        number = _number_of(self.series, images)
        at, image = replace(self, series=number).at_visit_of(images[number]), images[number]
        if at.extent or at.box is None or at.slice is None:
            return at
        first, last = at.slices or (at.slice, at.slice)
        if not image.stacks:
            if last:
                raise InputError(f"a box names slice {last}, but its image is one slice")
            return replace(at, plane=None, slice=None, slices=None) if at.slices else at
        if (plane := image.plane(at.plane) if at.plane else image.stacks[0]) is None:
            planes = ", ".join(each.plane for each in image.stacks if each.plane) or "none"
            raise InputError(f"a box names the plane {at.plane!r}. Its image has: {planes}")
        if last >= plane.count or not area(clip(at.box, plane.size)):
            size = f"{plane.size[0]}x{plane.size[1]} px, slices 0 to {plane.count - 1}"
            raise InputError(f"the box {list(at.box)} on slice {last} is off its image ({size})")
        extent = image.extent(plane.plane, at.box, first, last)
        return replace(at, plane=plane.plane, slices=(first, last), extent=extent)


@dataclass(frozen=True, slots=True)
class Finding:
    """A finding is a true or a predicted lesion."""

    location: Location
    label: str | None = None
    score: float | None = None
    """How sure its author is."""
    lesion: str | None = None
    """A name that is the same for one lesion's findings at all its visits."""
    author: str | None = None
    """The specialist or the reader who made it. The model and the truth have no name here."""
    change: str | None = None
    """It may be said to be `new` since the visit before, or `gone` at the next."""
    unscored: bool = False
    """Whether the truth says nothing about it, as at a visit that nobody labelled."""

    __reduce__ = _pickled

    @property
    def box(self) -> Rect:
        assert self.location.box is not None, "Cases and predictions hold only boxed findings."
        return self.location.box

    @property
    def place(self) -> Place | None:
        """Its image, plane, slice and frame, or `None` if only a box was given."""
        return self.location.place

    @property
    def extent(self) -> Extent | None:
        """In a volume, its slices, its size in three dimensions and its side."""
        return self.location.extent

    @property
    def mask(self) -> Mask | None:
        """The outline that it cites."""
        return self.location.mask

    def placed_on(self, images: Sequence[ImageDescription]) -> Finding:
        return replace(self, location=self.location.placed_on(images))


@dataclass(frozen=True, slots=True)
class Measurement:
    """This records where a tool measured a series, and what it found."""

    kind: Literal["line", "area"]
    place: Place
    corners: Rect
    """The two ends of a line, or the corners of an area, in source pixels."""
    value: float
    """The length of a line, or the mean value of an area."""
    unit: str | None
    view: int | None
    """The number of the picture that the model pointed on, if it has seen one of that place."""

    @property
    def label(self) -> str:
        if self.kind == "area":
            return f"mean {self.value:g}"
        return f"{self.value:.1f} mm" if self.unit == "mm" else f"{self.value:.0f} px"


def outlines_of(metadata: Mapping[str, Any], findings: Sequence[Finding]) -> dict[Any, Finding]:
    """Return the findings of a tool's result by the numbers that they have as outlines."""
    listed = metadata.get("outlines", [metadata]) if findings else ()
    pairs = zip(listed, findings, strict=False)
    return {facts["outline"]: finding for facts, finding in pairs if "outline" in facts}


def holder_of(value: Any, pointer: str) -> Mapping[str, Any]:
    """Return the object of an answer that holds what a JSON Pointer names."""
    holder = value_at_pointer(value, pointer.rpartition("/")[0])
    return holder if isinstance(holder, Mapping) else {}


def finding_of(location: Location, fields: Mapping[str, Any]) -> Finding:
    """Return a finding with what the fields beside its box say of it."""
    texts = {name: value for name, value in fields.items() if isinstance(value, str)}
    score, lesion = as_number(fields.get("confidence")), texts.get("lesion", "").strip() or None
    return Finding(location, texts.get("label"), score, lesion, change=texts.get("change"))


def findings_in(
    answer: Mapping[str, Any], regions: Sequence[Region], images: Sequence[ImageDescription]
) -> tuple[Finding, ...]:
    """Return a finding for each box of an answer, wherever in the answer the box sits."""
    places = (Location.of(each).at_visit_of(images[each.image]) for each in regions)
    return tuple(
        replace(finding_of(place, holder_of(answer, region.path)), author=region.author)
        for place, region in zip(places, regions, strict=True)
    )


def _number_of(series: int | str, images: Sequence[ImageDescription]) -> int:
    labels = [str(image.label).casefold() for image in images]
    if isinstance(series, str) and series.casefold() in labels:
        return labels.index(series.casefold())
    if not (isinstance(series, int) and 0 <= series < len(images)):
        offered = ", ".join(f"{at} {image.label or ''}".strip() for at, image in enumerate(images))
        raise InputError(f"a box names the image {series!r}. The images are: {offered}")
    return series
