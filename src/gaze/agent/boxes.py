"""Asking for boxes on views, and bringing them home to source pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gaze.geometry import (
    BoxFormat,
    Panel,
    Rect,
    Region,
    area,
    intersect,
    numbers_schema,
    ordered,
)
from gaze.schema.coerce import as_number
from gaze.schema.walk import Node, map_schema, rewrite, types_of
from gaze.types import Picture
from gaze.values import Json, json_text, shorten

BOX_ON_VIEW = '{"view": N, "box": [...]}'

_STRAY_SHARE = 0.05
"""So much of a box may spill onto a neighbouring tile before the box counts as on both."""


def wire_schema(schema: Json) -> Json:
    """The schema that the model is given: each box also names the view that it is drawn on."""

    def ask_for_view(node: Json) -> Json:
        if node.get("format") != "box":
            return node
        asked: Json = {
            "type": "object",
            "format": "view-box",
            "properties": {"view": {"type": "integer"}, "box": numbers_schema(4)},
            "required": ["view", "box"],
            "additionalProperties": False,
        }
        if "null" in types_of([node]):
            asked = {"anyOf": [asked, {"type": "null"}]}
        return asked | {key: node[key] for key in ("description",) if key in node}

    wire: Json = map_schema(schema, ask_for_view)
    return wire


class _RefusedError(Exception):
    """Why a box goes back to the model."""


@dataclass
class Homecoming:
    """Rewrites an answer's boxes in place, and keeps what it found on the way."""

    views: Sequence[Picture]
    box_format: BoxFormat
    last_turn: bool
    regions: list[Region] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def bring_home(self, answer: Json, schema: Json) -> None:
        rewrite(answer, schema, self._visit)

    def _visit(self, value: Any, nodes: Sequence[Node], path: str) -> Any:
        marked = next((node for node in nodes if node.get("format") == "box"), None)
        drawn = isinstance(value, list) or (isinstance(value, dict) and "box" in value)
        if marked is None or not drawn:
            return value
        try:
            region = self._region(value, path)
        except _RefusedError as refusal:
            self.problems.append(f"{path}: {refusal}")
            return value
        items = marked.get("items")
        if isinstance(items, dict) and types_of([items]) == ["integer"]:
            x1, y1, x2, y2 = (round(edge) for edge in region.box)
            x1, y1 = min(x1, max(x2 - 1, 0)), min(y1, max(y2 - 1, 0))
            region = replace(region, box=(x1, y1, max(x2, x1 + 1), max(y2, y1 + 1)))
        self.regions.append(region)
        return list(region.box)

    def _region(self, value: Any, path: str) -> Region:
        named, written = (
            (value.get("view"), value["box"]) if isinstance(value, dict) else (None, value)
        )
        numbers = self._numbers(written, path)
        number = self._default_view(path) if named is None else self._view_number(named)
        view = self.views[number]
        if not view.panels:
            raise _RefusedError(f"view {number} is not a view of the scan, so it takes no boxes")
        if max(numbers) <= 1 and min(view.size) > 1:
            raise _RefusedError(f"{numbers} looks like fractions; write {self.box_format} values")
        read = self.box_format.read(numbers, view.size)
        if (box := ordered(read)) != read:
            self.repairs.append(f"{path}: put the corners of {json_text(written)} in order")
        panel = _panel_under(box, view, number)
        if (inside := intersect(box, panel.rect)) != box:
            self.repairs.append(f"{path}: clipped {json_text(written)} to view {number}")
        return panel.region(inside, number, path)

    def _numbers(self, written: Any, path: str) -> list[float]:
        parsed = [as_number(each) for each in written] if isinstance(written, list) else []
        numbers = [number for number in parsed if number is not None]
        if len(parsed) != 4 or len(numbers) != 4:
            raise _RefusedError(f"a box is 4 numbers, not {shorten(json_text(written), 80)}")
        if any(isinstance(each, str) for each in written):
            self.repairs.append(f"{path}: read {json_text(written)} as numbers")
        return numbers

    def _view_number(self, named: Any) -> int:
        number = as_number(named)
        if number is None or not number.is_integer() or not 0 <= number < len(self.views):
            shown = f"views 0 to {len(self.views) - 1}" if self.views else "no views"
            raise _RefusedError(
                f"there is no view {shorten(str(named), 20)}; you have seen {shown}"
            )
        return int(number)

    def _default_view(self, path: str) -> int:
        if not self.views:
            raise _RefusedError("no picture was shown, so there is nothing to draw a box on")
        if len({(view.size, view.panels) for view in self.views}) > 1:
            if not self.last_turn:
                raise _RefusedError(f"say which view the box is drawn on: {BOX_ON_VIEW}")
            self.repairs.append(f"{path}: the box named no view, so it was read on view 0")
        return 0


def _panel_under(box: Rect, view: Picture, number: int) -> Panel:
    overlaps = [area(intersect(box, panel.rect)) for panel in view.panels]
    most = max(overlaps)
    if most == 0:
        width, height = view.size
        raise _RefusedError(
            f"the box is empty or off the image in view {number} ({width}x{height} px)"
        )
    if sum(overlaps) - most > _STRAY_SHARE * sum(overlaps):
        raise _RefusedError(f"the box straddles tiles of view {number}; draw it within one tile")
    return view.panels[overlaps.index(most)]
