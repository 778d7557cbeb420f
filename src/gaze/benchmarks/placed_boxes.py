"""Cells of boxes that may say where they are.

[x1, y1, x2, y2]                           no place
[x1, y1, z1, x2, y2, z2]                   in the first image's opening plane; z2 is excluded
{"box": [x1, y1, x2, y2], "slice": 80}     also image, plane, or first_slice and last_slice
"""

from __future__ import annotations

from typing import Any

from gaze.benchmarks import cells
from gaze.evaluation.case import BoxPlace, split_box
from gaze.geometry import Rect


def placed_boxes(
    row: cells.Cells, column: str, *, flat: bool = False
) -> tuple[tuple[Rect, ...], tuple[BoxPlace | None, ...]] | None:
    """The boxes and, if any has one, the place of each. `None` for an empty cell."""
    if (listed := cells.box_list(row, column)) is None:
        return None
    pairs: list[tuple[Any, BoxPlace | None]] = list(map(split_box, listed))
    places = tuple(place for _, place in pairs)
    boxes = tuple(cells.box(corners, column, flat) for corners, _ in pairs)
    return boxes, places if any(places) else ()
