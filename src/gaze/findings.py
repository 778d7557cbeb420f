"""Findings: the one form of a true or a predicted lesion."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gaze.geometry import Extent, Place, Rect, Region
from gaze.mask import Mask
from gaze.schema.coerce import as_number


@dataclass(frozen=True, slots=True)
class Part:
    """A finding on one slice."""

    place: Place | None
    """`None` where only the box was given."""
    box: Rect
    """Corners in source pixels."""


@dataclass(frozen=True, slots=True)
class Finding:
    parts: tuple[Part, ...]
    label: str | None = None
    score: float | None = None
    extent: Extent | None = None
    """In a volume: its slices, its size in three dimensions and its side."""
    mask: Mask | None = None

    @property
    def box(self) -> Rect:
        return self.parts[0].box

    @property
    def place(self) -> Place | None:
        return self.parts[0].place


def finding_of(part: Part, fields: Mapping[str, Any]) -> Finding:
    """With the `label` and `confidence` among the fields beside its box."""
    label = fields.get("label")
    score = as_number(fields.get("confidence"))
    return Finding((part,), label if isinstance(label, str) else None, score)


def findings_in(answer: Mapping[str, Any], regions: Sequence[Region]) -> tuple[Finding, ...]:
    """A finding for each box of an answer, wherever in it the box sits."""
    return tuple(
        replace(
            finding_of(Part(region.place, region.box), holder_of(answer, region.path)),
            extent=region.extent,
            mask=region.mask,
        )
        for region in regions
    )


def holder_of(value: Any, pointer: str) -> Mapping[str, Any]:
    """The object that holds what a JSON Pointer names."""
    for step in pointer.split("/")[1:-1]:
        if isinstance(value, list | tuple):
            value = {str(index): item for index, item in enumerate(value)}
        key = step.replace("~1", "/").replace("~0", "~")
        value = value.get(key) if isinstance(value, Mapping) else None
    return value if isinstance(value, Mapping) else {}
