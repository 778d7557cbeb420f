"""What is drawn over a figure: boxes, measurements, the patient's sides and a ruler."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from gaze.core.findings import Measurement
from gaze.core.geometry import Affine, Rect, SliceGrid

_TOWARDS = ("RL", "AP", "FH")
"""For each axis of LPS, the letter of its negative end and of its positive one."""
_RULERS_MM = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)
_NUMBER_WIDTH = 44
"""On the canvas."""


@dataclass(frozen=True)
class Mark:
    kind: str
    """`predicted`, `true`, `footprint`, or a measured `line` or `area`."""
    box: Rect
    number: int | None = None
    """Of the answer's box, or of the view whose footprint this is."""
    label: str = ""
    shift: float = 0
    """How far its number is moved along, to clear those of boxes with the same corner."""

    @classmethod
    def of(cls, measured: Measurement) -> Mark:
        return cls(measured.kind, measured.corners, label=measured.label)

    def moved(self, by: Affine) -> Mark:
        """A line keeps which end is which."""
        ends = (*by.point(*self.box[:2]), *by.point(*self.box[2:]))
        box = ends if self.kind == "line" else by.rect(self.box)
        x1, y1, x2, y2 = (round(each, 1) for each in box)
        return replace(self, box=(x1, y1, x2, y2))


def kept_apart(marks: Iterable[Mark]) -> list[Mark]:
    """Numbers stand side by side, and a true box's dashes lie over a predicted box's line."""
    placed: list[Mark] = []
    for mark in sorted(marks, key=lambda each: each.kind == "true"):
        if mark.kind == "predicted":
            near = (m for m in placed if m.kind == mark.kind and abs(m.box[1] - mark.box[1]) < 36)
            x = mark.box[0]
            for taken in sorted(each.box[0] + each.shift for each in near):
                x = taken + _NUMBER_WIDTH if abs(taken - x) < _NUMBER_WIDTH else x
            mark = replace(mark, shift=round(x - mark.box[0], 1))
        placed.append(mark)
    return placed


def sides_of(grid: SliceGrid) -> str:
    letters = ""
    for step in grid.patient[1:] if grid.patient else ():
        lengths = [abs(each) for each in step]
        axis = lengths.index(max(lengths))
        letters += _TOWARDS[axis][:: 1 if step[axis] > 0 else -1]
    return letters


def ruler_for(grid: SliceGrid, canvas_per_pixel: float) -> tuple[float, str] | None:
    if grid.spacing_mm is None:
        return None
    quarter = grid.size[0] * grid.spacing_mm[0] / 4
    length = max((each for each in _RULERS_MM if each <= quarter), default=quarter)
    return round(length / grid.spacing_mm[0] * canvas_per_pixel, 1), f"{length:g} mm"
