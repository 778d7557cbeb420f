"""What the measuring tools were pointed at, and what they reported.

A trace holds the points as the model wrote them, and not the picture that they were read on. So a
measurement is drawn only on a picture where its points give the length or the area that the tool
reported.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gaze._util.parsing import parse_json
from gaze._util.values import Json
from gaze.geometry import Affine, BoxFormat, Panel, Place, Rect, Size, area, intersect, ordered
from gaze.trace import Record
from gaze.trace.events import Shown, ToolRan

_LINES = ("measure", "intensity_profile")
_REPORT = re.compile(r"([^{\n]*): (\{[^{}]*\})\.?([^{}]*)")
_NAMES = {"distance_mm": "length, mm", "distance_pixels": "length, px", "std": "standard deviation"}


@dataclass(frozen=True)
class Measurement:
    kind: str
    """`line` or `area`."""
    place: Place
    corners: Rect
    """In source pixels: a line's two ends, or a box."""
    label: str
    view: int


def measurement_of(ran: ToolRan, shown: Sequence[Shown], record: Record) -> Measurement | None:
    """`shown` are the pictures so far."""
    if ran.error or not record.start.task or ran.call.name not in (*_LINES, "get_intensity_stats"):
        return None
    with suppress(AttributeError, KeyError, TypeError, ValueError):  # a user's tool of that name
        given = ran.call.arguments
        given = parse_json(given or "{}") if isinstance(given, str) else given
        named = [each for each in shown if each.view == given.get("view")]
        single = [each for each in shown if len(each.panels) == 1]
        for picture in (*named, *shown[-1:], *single[-1:], *single[:1]):
            if found := next(_on(picture, ran, given, record.start.task.box_format), None):
                return found
    return None


def reported(ran: ToolRan) -> Json | None:
    """A tool's `Title: {numbers}`, as named values and, for a profile, the points of a plot."""
    if not (match := _REPORT.fullmatch(ran.description or "")) or not ran.metadata:
        return None
    with suppress(ValueError):
        numbers = parse_json(match[2])
        plot = _plot(numbers.get("profile"))
        values = {
            _NAMES.get(name) or _in_words(name): _written(value)
            for name, value in numbers.items()
            if not (plot and name == "profile")
        }
        return {"title": match[1], "numbers": values, "plot": plot, "remark": match[3].strip()}
    return None


def _on(
    picture: Shown, ran: ToolRan, given: Mapping[str, Any], form: BoxFormat
) -> Iterator[Measurement]:
    facts = ran.metadata
    if ran.call.name in _LINES:
        ends = (
            *_point(given["point1"], picture.size, form),
            *_point(given["point2"], picture.size, form),
        )
        for panel in _under(ordered(ends), picture.panels):
            start, end = panel.to_source.point(*ends[:2]), panel.to_source.point(*ends[2:])
            if abs(math.dist(start, end) - facts["distance_pixels"]) < 0.1:
                mm = facts.get("distance_mm")
                label = f"{facts['distance_pixels']:.0f} px" if mm is None else f"{mm:.1f} mm"
                yield Measurement("line", panel.grid.place, (*start, *end), label, picture.view)
    elif box := given.get("box"):
        whole = Affine(a=picture.size[0], e=picture.size[1])
        box = whole.rect(box) if max(box) < 2 else ordered(form.read(box, picture.size))
        for panel in _under(box, picture.panels):
            x1, y1, x2, y2 = rect = panel.to_source.rect(intersect(box, panel.rect))
            if abs(area(rect) - facts["pixels"]) <= 2 * (x2 - x1 + y2 - y1) + 4:  # whole pixels
                label = f"mean {facts['mean']:g}"
                yield Measurement("area", panel.grid.place, rect, label, picture.view)


def _point(values: Sequence[float], size: Size, form: BoxFormat) -> tuple[float, float]:
    x, y = values
    return (x * size[0], y * size[1]) if max(x, y) < 2 else form.read_point(values, size)


def _under(box: Rect, panels: Sequence[Panel]) -> list[Panel]:
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    return [p for p in panels if p.rect[0] <= x <= p.rect[2] and p.rect[1] <= y <= p.rect[3]]


def _plot(profile: object) -> str:
    """Points in a square of 100."""
    if not isinstance(profile, list):
        return ""
    if len(known := [(at, v) for at, v in enumerate(profile) if isinstance(v, int | float)]) < 2:
        return ""
    low, high = min(v for _, v in known), max(v for _, v in known)
    across, down = 100 / (len(profile) - 1), 100 / (high - low or 1)
    return " ".join(f"{at * across:.1f},{100 - (v - low) * down:.1f}" for at, v in known)


def _in_words(name: str) -> str:
    return re.sub(r" (mm2?|ml)$", r", \1", name.replace("_", " "))


def _written(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
