"""This module turns a value of the wrong JSON type into the type that its schema asks for."""

import math
from collections.abc import Sequence
from typing import Any

from gaze.core.schema.walk import Node, has_type, rewrite, types_of, unwrap
from gaze.core.util.data_files import read_data
from gaze.core.util.values import Json, json_text, shorten

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_CONFIDENCE_WORDS: dict[str, float] = read_data(__file__, "confidence.toml")


def coerce_json_types(response: Json, schema: Node) -> Json:
    """Coerce a response's values in place, towards a bare or wrapped schema, and return it."""
    coerce(response, unwrap(schema))
    return response


def coerce(value: Json, schema: Node) -> list[str]:
    """Coerce in place, and describe each change."""
    changes = []

    def visit(part: Any, nodes: Sequence[Node], path: str) -> Any:
        names = types_of(nodes)
        in_array = path.rpartition("/")[2].isdigit()
        if any(has_type(part, name) for name in names):
            wanted = in_array and names == ["number"]
            return part if not wanted or (number := as_number(part)) is None else number
        for name in names:
            if (converted := _convert(part, name, in_array)) is not None:
                before, after = (shorten(json_text(each), 60) for each in (part, converted))
                changes.append(f"{path}: read {before} as {after}")
                return converted
        return part

    rewrite(value, schema, visit)
    return changes


def as_number(value: Any) -> float | None:
    """Return a number or numeric text as a finite float, or else `None`."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_bool(value: Any) -> bool | None:
    if isinstance(value, str):
        return _TRUTH.get(value.strip().lower())
    return bool(value) if isinstance(value, int) else None


def clamp_confidence(value: Any) -> float | None:
    """Return a confidence from 0 to 1 for a number or a word such as "high", or else `None`."""
    if (number := as_number(value)) is not None:
        return min(1.0, max(0.0, number))
    return _CONFIDENCE_WORDS.get(value.strip().lower()) if isinstance(value, str) else None


def _convert(value: Any, name: str, in_array: bool) -> Any:
    number = as_number(value)
    if name == "number":
        return number
    if name == "integer" and number is not None:
        return int(number) if isinstance(value, str) or in_array or number.is_integer() else None
    if name == "boolean":
        return as_bool(value)
    if name == "array" and isinstance(value, str):
        return [value] if value else []
    return None
