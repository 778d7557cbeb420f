"""This module narrows a schema for the grammar, so that a reply ends and its boxes are valid.

A small greedy model repeats itself for as long as it may. Narrowing only removes choices: what
the narrow schema admits, the caller's admits too, and the caller's own limits are left alone.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from gaze.core.geometry import BoxFormat, Rect, Size
from gaze.core.schema.walk import Node, map_schema, resolve, subschemas, types_of
from gaze.core.types import Picture
from gaze.core.util.values import Json, without
from gaze.models.embedded.family import FAMILIES
from gaze.models.envelope import object_schema

_MIN_TOOL_BOX = 10
"""A tool's box is at least this many view pixels a side, which is the least that `crop` takes."""
_MIN_ANSWER_BOX = 4
"""An answer's box may be smaller, because a finding can be."""

_FREE_KEY = r"^[A-Za-z0-9_][A-Za-z0-9_ -]{0,39}$"
_FREE_DEPTH = 3
_PATTERN_ROOM = 256
_COMBINED = ("allOf", "anyOf", "oneOf", "$ref")
_ANNOTATIONS = {"title", "description", "default", "examples"}
_FIELDS = {"type", "properties", "required", *_ANNOTATIONS}


@dataclass(frozen=True)
class Bounds:
    """These limits apply where a schema sets none."""

    max_string_length: int
    max_array_length: int
    """This also limits the keys of an object whose keys the model chooses."""
    max_digits: int
    max_decimals: int

    @classmethod
    def for_model(cls, parameters: int) -> Bounds:
        size = next(each for each in FAMILIES["sizes"] if parameters < each["parameters"])
        return cls(**size["bounds"])


def bound(schema: Node, bounds: Bounds) -> Json:
    """Limit every string, array, number and object that the schema leaves open."""
    schema = map_schema(schema, partial(_merge_halves, root=schema))
    # Closing one half of a combined object would forbid the other half's fields.
    close = not any(map(_combines_objects, subschemas(schema)))

    def change(node: Json) -> Json:
        if "enum" in node or "const" in node:
            return node
        if close and node.keys() <= _ANNOTATIONS:
            return _anything(bounds, _FREE_DEPTH)
        kinds = types_of([node])
        if "string" in kinds:
            room = _PATTERN_ROOM if "pattern" in node or "format" in node else 0
            least = 2 * node.get("minLength", 0)
            node.setdefault("maxLength", max(bounds.max_string_length, least, room))
        if "array" in kinds or "items" in node:
            _bound_array(node, bounds)
        if "number" in kinds or "integer" in kinds:
            _bound_number(node, bounds)
        if close and ("object" in kinds or "properties" in node):
            _bound_object(node, bounds)
        return node

    narrow: Json = map_schema(schema, change)
    return narrow


def place_boxes(
    schema: Node, views: Mapping[int, Size], montages: Mapping[int, Picture], box_format: BoxFormat
) -> Json:
    """Tie each box and point to a real view: a tool's to the latest, an answer's to its own."""

    def on_view(number: int) -> Json:
        if montage := montages.get(number):
            box = {"anyOf": [_tile_box(p.rect, montage.size, box_format) for p in montage.panels]}
        else:
            box = _box(views[number], box_format, _MIN_ANSWER_BOX)
        return object_schema(view={"const": number}, box=box)

    def change(node: Json) -> Json:
        shape = node.get("format")
        if shape not in ("box", "point", "view-box"):
            return node
        if not (views or (montages and shape == "view-box")):
            return without(node, "format")
        if shape == "view-box":
            placed: Json = {"anyOf": [on_view(number) for number in (*montages, *views)]}
        elif shape == "box":
            placed = _box(views[max(views)], box_format, _MIN_TOOL_BOX)
        else:
            placed = _integers(*((0, side - 1) for side in _extent(views[max(views)], box_format)))
        return {"anyOf": [placed, {"type": "null"}]} if "null" in types_of([node]) else placed

    placed: Json = map_schema(schema, change)
    return placed


def _extent(size: Size, box_format: BoxFormat) -> Size:
    return (1000, 1000) if box_format.endswith("1000") else size


def _box(size: Size, box_format: BoxFormat, least: int) -> Json:
    """Return a box's schema: a corner with `least` to spare, then two values of `least` or more.

    As a width and height these cannot make an empty box. As a second corner they can, because
    a schema cannot compare one number with another.
    """
    sides = _extent(size, box_format)
    starts = [(0, max(side - least, 0)) for side in sides]
    return _integers(*starts, *((min(least, side), side) for side in sides))


def _tile_box(tile: Rect, size: Size, box_format: BoxFormat) -> Json:
    """Return the schema of a box that starts in a tile. Given as a size, it may end in the next."""
    least, as_size = _MIN_ANSWER_BOX, box_format is BoxFormat.XYWH_PX
    x1, y1, x2, y2 = (BoxFormat.XYXY_PX if as_size else box_format).write(tile, size)
    starts = [(low, max(low, high - least)) for low, high in ((x1, x2), (y1, y2))]
    spans = ((0, x2 - x1), (0, y2 - y1)) if as_size else ((x1, x2), (y1, y2))
    return _integers(*starts, *((min(low + least, high), high) for low, high in spans))


def _integers(*ranges: tuple[int, int]) -> Json:
    items = [{"type": "integer", "minimum": low, "maximum": high} for low, high in ranges]
    return {"type": "array", "prefixItems": items, "minItems": len(items), "maxItems": len(items)}


def _merge_halves(node: Json, root: Node) -> Json:
    """Write an `allOf` of objects with separate fields as one object, which can be closed."""
    if "allOf" not in node:
        return node
    halves = [without(node, "allOf", "$defs", "definitions", "$schema")]
    for half in node["allOf"]:
        linked = isinstance(half, Mapping) and half.keys() == {"$ref"}
        halves.append(resolve(half["$ref"], root) if linked else half)
    if not all(isinstance(half, Mapping) and half.keys() <= _FIELDS for half in halves):
        return node
    fields = [field for half in halves for field in half.get("properties", {}).items()]
    if not fields or len(dict(fields)) < len(fields):
        return node
    required = list(dict.fromkeys(name for half in halves for name in half.get("required", ())))
    rest = without(node, "allOf")
    return {**rest, "type": "object", "properties": dict(fields), "required": required}


def _combines_objects(node: Json) -> bool:
    beside = "properties" in node and any(key in node for key in _COMBINED)
    return beside or len(node.get("allOf", ())) > 1


def _bound_array(node: Json, bounds: Bounds) -> None:
    fixed = len(node.get("prefixItems", ()))
    node.setdefault("maxItems", max(bounds.max_array_length, node.get("minItems", 0), fixed))
    if node.get("items", True) is True:
        node["items"] = _anything(bounds, _FREE_DEPTH - 1)


def _bound_number(node: Json, bounds: Bounds) -> None:
    low = node.get("minimum", node.get("exclusiveMinimum"))
    high = node.get("maximum", node.get("exclusiveMaximum"))
    reach = max(10**bounds.max_digits - 1, 10 * abs(low or high or node.get("multipleOf", 0)))
    if low is None:
        node["minimum"] = -reach
    if high is None:
        node["maximum"] = reach


def _bound_object(node: Json, bounds: Bounds) -> None:
    if "patternProperties" in node or any(key in node for key in _COMBINED):
        return
    extra = node.get("additionalProperties", True)
    value: Any = _anything(bounds, _FREE_DEPTH) if extra is True else extra
    fields = dict(node.get("properties", {}))
    fields |= {name: value for name in node.get("required", ()) if name not in fields}
    if fields:
        if node.get("minProperties", 0) <= len(fields):
            node.update(properties=fields, additionalProperties=False)
    elif extra is not False:
        node.setdefault("maxProperties", max(bounds.max_array_length, node.get("minProperties", 0)))
        node.update(patternProperties={_FREE_KEY: value}, additionalProperties=False)


def _anything(bounds: Bounds, depth: int) -> Json:
    reach = 10**bounds.max_digits - 1
    kinds: list[Json] = [
        {"type": "string", "maxLength": bounds.max_string_length},
        {"type": "number", "minimum": -reach, "maximum": reach},
        {"type": ["boolean", "null"]},
    ]
    if depth:
        inner, most = _anything(bounds, depth - 1), bounds.max_array_length
        keys = {"patternProperties": {_FREE_KEY: inner}, "additionalProperties": False}
        kinds.append({"type": "array", "items": inner, "maxItems": most})
        kinds.append({"type": "object", "maxProperties": most, **keys})
    return {"anyOf": kinds}
