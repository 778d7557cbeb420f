"""This module tells the patient from the empty space around them.

Anatomy is whatever is not black in a window. That is a cautious test: a table or a noisy background
counts too, so a tile may keep some empty space, but never loses what could have been seen on it.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gaze.core.geometry import PixelRect, Size
from gaze.scans.pixels import resized
from gaze.scans.series import Slice
from gaze.scans.window import Pixels, Window
from gaze.specialists.blocks import box_of
from gaze.viewer.view import View

_BLACK = 24
"""The grey level up to which a pixel is background."""
_SIDE = 128
"""Slices are averaged down to this, which also evens out their noise."""
_SAMPLES_ACROSS = 64
_ALL_BUT_AIR = Window(-1000, 0)
"""CT is judged in this window, since lung is black in most, and air is grey in that for lung."""


def is_anatomy(values: Pixels, window: Window) -> Pixels:
    return replace(window, inverted=False).apply(values) > _BLACK


def tissue_values(views: Iterable[View]) -> Pixels:
    """Sample the anatomy's values in these views. CT and colour, with known scales, give none."""
    found = [np.empty(0)]
    for view in views:
        (x1, y1, x2, y2), shown = view.rect, view.slice
        if shown.values.ndim == 2 and shown.units != "HU":
            step = math.ceil(max(x2 - x1, y2 - y1) / _SAMPLES_ACROSS)
            values = shown.values[y1:y2:step, x1:x2:step]
            found.append(values[is_anatomy(values, shown.window) & np.isfinite(values)])
    return np.concatenate(found)


def anatomy_in(shown: Slice, *windows: Window) -> PixelRect | None:
    """Return the box around all that the opening window, or any other given, shows of a slice."""
    width, height = shown.grid.size
    small = resized(shown.values, (min(width, _SIDE), min(height, _SIDE)))
    judged_in = {_ALL_BUT_AIR} if shown.units == "HU" else {shown.window, *windows}
    seen = np.any([is_anatomy(small, each) for each in judged_in], axis=0)
    seen = seen.any(axis=2) if seen.ndim == 3 else seen
    if (box := box_of(seen)) is None:
        return None
    x1, y1, x2, y2 = np.multiply(box, (width, height) * 2) / (seen.shape[::-1] * 2)
    return math.floor(x1), math.floor(y1), math.ceil(x2), math.ceil(y2)


def around(rects: Iterable[PixelRect]) -> PixelRect:
    x1, y1, x2, y2 = zip(*rects, strict=True)
    return min(x1), min(y1), max(x2), max(y2)


def with_context(rect: PixelRect, size: Size) -> PixelRect:
    """Widen a box to a third of each side, so that a lone bright spot does not fill its tile."""
    edges = []
    for low, high, side in zip(rect[:2], rect[2:], size, strict=True):
        length = max(high - low, side // 3)
        start = min(max((low + high - length) // 2, 0), side - length)
        edges.append((start, start + length))
    (x1, x2), (y1, y2) = edges
    return x1, y1, x2, y2
