"""This module reads a row's values, whether JSON typed them or a spreadsheet left them as text.

Each reader takes a row and a column, and raises a `ValueError` that names both column and fix.
"""

import ast
import math
import re
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from gaze.core.findings import Finding, Location
from gaze.core.geometry import Rect
from gaze.core.report import report_in
from gaze.core.util.values import loads, shorten
from gaze.scoring.response.result import read_category
from gaze.scoring.written_boxes import read_finding

T = TypeVar("T")
Cells = Mapping[str, Any]

_MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "\\N"})
_QUOTED = "'[^']*'|\"[^\"]*\""
_NUMPY_TEXTS = re.compile(rf"\[(?:(?:{_QUOTED})\s+)+(?:{_QUOTED})\]")
_BOX_FORM = "Write [[x1, y1, x2, y2], ...] in pixels, or [] if there is nothing to find"


def text(row: Cells, column: str) -> str | None:
    """Return the text, or `None` if it is missing. "NA" is text only as an id or an answer."""
    value = row.get(column)
    if value is None:
        return None
    made = _text(value, column)
    return (made or None) if column in ("id", "answer") or made not in _MISSING else None


def any_text(row: Cells, column: str) -> str:
    """Return a cell's text without ever refusing. A list or bytes count as empty."""
    return Faults().read(text, row, column) or ""


def report(row: Cells, column: str) -> str | None:
    """Return a report. That of the column `report` may be in `findings` and `impression`."""
    names = ("findings", "impression") if column == "report" and "impression" in row else ()
    parts = {name: row[name] for name in names if not empty(row.get(name))}
    return report_in({"report": parts if empty(row.get(column)) else row[column]})


def response(row: Cells, column: str) -> str | None:
    return read_category(text(row, column))


def required(row: Cells, column: str) -> str:
    if (value := text(row, column)) is None:
        raise ValueError(f"it has no {column}")
    return value


def number(row: Cells, column: str) -> float | None:
    return None if empty(value := row.get(column)) else _number(value, column)


def texts(row: Cells, column: str, separators: str = r"[;|\n]") -> tuple[str, ...]:
    """Return the items of a list, or of a text that has separators in it."""
    if empty(value := row.get(column)):
        return ()
    if isinstance(value, str):
        listed = _literal(value) if value.lstrip().startswith("[") else None
        if listed is None and re.match(r"""\s*\[\s*["'“‘]""", value):  # noqa: RUF001
            raise ValueError(f'{column} is not a whole list, as in ["a", "b"]: {_shown(value)}')
        value = re.split(separators, value) if listed is None else listed
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(filter(None, (_text(item, column) for item in items if item is not None)))


file_names = partial(texts, separators=r"[|\n]|(?<=\.\w{3});|(?<=\.\w{4});|(?<=\.gz);")
short_names = partial(texts, separators=r"[,;|\n]")
references = partial(texts, separators=r"[,|\n]|;(?!\d-)|(?<!:)\s+")
"""A DOI may hold a semicolon, but then a digit and a dash follow it."""


def numbers(row: Cells, column: str) -> tuple[float, ...]:
    if empty(value := row.get(column)):
        return ()
    if isinstance(value, str):
        value = value.strip().strip("[]()")
        # In a list of numbers from 0 to 1, such as "0,9; 0,25", the commas are decimal commas.
        comma = re.fullmatch(r"\s*(0,\d+|[01])([;|\s]+(0,\d+|[01]))*\s*", value)
        value = re.findall(r"[^;|\s]+" if comma else r"[^,;|\s]+", value)
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(_number(item, column) for item in items)


def mapping(row: Cells, column: str) -> dict[str, Any]:
    if empty(value := row.get(column)):
        return {}
    found = _literal(value) if isinstance(value, str) else value
    if not isinstance(found, dict):
        raise ValueError(f'{column} must be an object, as in {{"a": 0.9}}, not {_shown(value)}')
    return {str(name): each for name, each in found.items()}


def boxes(row: Cells, column: str) -> tuple[Rect, ...] | None:
    """Return the corners of each box in pixels, or `None` for an empty cell."""
    listed = _box_list(row, column)
    return None if listed is None else tuple(box(each, column, flat=False) for each in listed)


def findings(row: Cells, column: str, *, flat: bool = False) -> list[Finding] | None:
    """Return a finding for each box, or `None` for an empty cell. A `flat` box may have no area."""
    if (listed := _box_list(row, column)) is None:
        return None
    return [_finding(each, column, flat) for each in listed]


def _finding(value: Any, column: str, flat: bool) -> Finding:
    if isinstance(value, list) and len(value) == 4:  # The usual form names no image or slice.
        return Finding(Location(box(tuple(value), column, flat)))
    found = read_finding(value)
    corners = box(found.location.box, column, flat)
    return replace(found, location=replace(found.location, box=corners))


def _box_list(row: Cells, column: str) -> Sequence[Any] | None:
    """Return the boxes of a cell as they were written, or `None` for an empty cell."""
    if empty(value := row.get(column)):
        return None
    listed = value
    if isinstance(value, str) and (listed := _literal(value)) is None:
        parts = re.split(r"[;|\n]|[\])]\s*+,?\s*[\[(]", value)
        listed = [found for part in parts if (found := re.findall(r"[^\s,()\[\]]+", part))]
        if not listed or value.count("[") != value.count("]"):
            listed = None
    listed = [listed] if isinstance(listed, dict) and "box" in listed else listed
    if not isinstance(listed, list | tuple):
        raise ValueError(f"{column} is {_shown(value)}. {_BOX_FORM}")
    if listed and not isinstance(listed[0], list | tuple | dict):
        listed = [listed]
    return list(listed)


class Faults(list[str]):
    """This collects the problems of one row, so that one bad cell does not hide the next."""

    def read(self, reader: Callable[[Cells, str], T], row: Cells, column: str) -> T | None:
        try:
            return reader(row, column) if column in row else None
        except ValueError as error:
            self.append(str(error))
            return None

    def identify(self, name: str | None, number: int, seen: dict[str, int]) -> str:
        if name is None:
            self.append("it has no id")
        elif seen.setdefault(name, number) != number:
            self.append(f"its id repeats that of row {seen[name]}")
        return name or ""

    def check(self) -> None:
        if self:
            raise ValueError("; ".join(self))


def box(value: Any, column: str, flat: bool) -> Rect:
    """Check that a value is four corners in pixels. With `flat`, the box may have no area."""
    try:
        if not isinstance(value, list | tuple):
            raise ValueError
        x1, y1, x2, y2 = [_number(each, column) for each in value]
    except ValueError:
        raise ValueError(f"{column}: {_shown(value)} is not four numbers. {_BOX_FORM}") from None
    if x2 < x1 or y2 < y1 or (not flat and (x2 == x1 or y2 == y1)):
        fix = "Give corners, not a width and a height"
        raise ValueError(f"{column}: {_shown(value)} needs x1 < x2 and y1 < y2. {fix}")
    if x1 < x2 <= 1 and y1 < y2 <= 1 and any(each % 1 for each in (x1, y1, x2, y2)):
        raise ValueError(f"{column}: {_shown(value)} looks like fractions. Give pixels")
    return x1, y1, x2, y2


def empty(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and value.strip() in _MISSING)


def _text(value: Any, column: str) -> str:
    if isinstance(value, str):
        return value.strip().replace("\r\n", "\n").replace("\r", "\n")
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and (value != value or value.is_integer()):
        return str(int(value)) if value == value else ""  # pandas writes ids and gaps so.
    if isinstance(value, int | float):
        return str(value)
    raise ValueError(f"{column} must be text, not {_shown(value)}")


def _number(value: Any, column: str) -> float:
    if type(value) in (int, float) and abs(value) <= sys.float_info.max:
        return float(value)
    given, scale = value, 1
    if isinstance(value, str):
        value = value.strip().replace("\N{MINUS SIGN}", "-")
        if value.endswith("%"):
            value, scale = value[:-1], 100
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", value):
            raise ValueError(f"{column}: the comma in {value} is ambiguous. Drop it or use a point")
        value = value.replace(",", ".")
    try:
        if not isinstance(value, bool) and math.isfinite(made := float(value)):
            return made / scale
    except (ValueError, TypeError, OverflowError):
        pass
    raise ValueError(f"{column} must be a number, not {_shown(given)}")


def _literal(value: str) -> Any:
    """Parse a value as JSON, Python or NumPy prints it, or return `None`."""
    value = value.replace("\N{NO-BREAK SPACE}", " ")
    if _NUMPY_TEXTS.fullmatch(value.strip()):
        # NumPy prints no commas, and Python would join the neighbouring strings into one.
        value = f"[{','.join(re.findall(_QUOTED, value))}]"
    try:
        return loads(value)
    except ValueError:
        try:
            with warnings.catch_warnings(action="ignore"):
                # NumPy's "[1 -2]" would otherwise be read as a sum.
                return None if re.search(r"\d\s+-", value) else ast.literal_eval(value.strip())
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return None


def _shown(value: Any) -> str:
    return shorten(repr(value), 60)
