"""A sheet lays out several views in one picture. Each tile keeps its map to source pixels."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from gaze.core.geometry import Affine, Panel
from gaze.core.types import Display, Picture
from gaze.scans.window import Pixels
from gaze.viewer.drawing import canvas, draw_text
from gaze.viewer.encoding import picture
from gaze.viewer.view import View

Tile: TypeAlias = tuple[str, View]
"""A view, and the name written above it."""
Rows: TypeAlias = Sequence[Sequence[Tile]]
Render: TypeAlias = Callable[[View], Pixels]

_GUTTER = 4
_GUTTER_GREY = 64
_LEGIBLE_TYPE = 0.45
_HEADING = 16
"""The height of the strip above a tile that holds its name, which so covers no anatomy."""


def packed(
    rows: Rows, display: Display, label: str, draw: Render, most_pixels: float = math.inf
) -> Picture:
    """Lay out rows of named views close together, all shrunk alike until they fit."""
    shrink = _shrinkage(rows, display, most_pixels)
    placed: list[tuple[str, View, int, int]] = []
    width = y = 0
    for row in rows:
        x, y, height = 0, y + _HEADING, 0
        for name, view in row:
            tile = view.changed(scale=view.scale * shrink, display=Display(display.size))
            placed.append((name, tile, x, y))
            x, height = x + tile.size[0] + _GUTTER, max(height, tile.size[1])
        width, y = max(width, x), y + height + _GUTTER
    views = [view for _, view, _, _ in placed]
    drawn, panels = list(map(draw, views)), []
    shape = [math.ceil((end - _GUTTER) / display.multiple) * display.multiple for end in (y, width)]
    colour = any(each.ndim == 3 for each in drawn)
    pixels = np.full((*shape, 3) if colour else shape, _GUTTER_GREY, np.uint8)
    for (name, view, x, y), each in zip(placed, drawn, strict=True):
        right, bottom = x + view.size[0], y + view.size[1]
        pixels[y:bottom, x:right] = canvas(each) if colour else each
        heading = np.zeros_like(pixels[y - _HEADING : y, x:right])
        draw_text(heading, (0, 0), name, "white", min(_LEGIBLE_TYPE, max(0.3, view.size[0] / 250)))
        pixels[y - _HEADING : y, x:right] = heading
        panels.append(Panel((x, y, right, bottom), view.to_source @ Affine(c=-x, f=-y), view.grid))
    return picture(pixels, display, label, tuple(panels), views)


def _shrinkage(rows: Rows, display: Display, most_pixels: float) -> float:
    """Return what `packed` multiplies each view's scale by; at most 1."""
    sizes = [np.array([np.multiply(view.extent, view.scale) for _, view in row]) for row in rows]
    width, height = max(row[:, 0].sum() for row in sizes), sum(row[:, 1].max() for row in sizes)
    # Each tile has a gutter, and may be rounded up by a pixel.
    gaps = [(_GUTTER + 1) * count - _GUTTER for count in (max(map(len, rows)), len(rows))]
    gaps[1] += _HEADING * len(rows)
    across, down = (max(1, display.size - display.size % display.multiple - gap) for gap in gaps)
    shrink = min(1.0, across / width, down / height, math.sqrt(most_pixels / (width * height)))
    used = (width * shrink + gaps[0]) * (height * shrink + gaps[1])
    return float(shrink * min(1.0, math.sqrt(most_pixels / used)))


def in_rows(tiles: Sequence[Tile], display: Display, most_pixels: float = math.inf) -> Rows:
    """Return the rows that give large tiles, few gaps and a nearly square picture."""

    def rows_of(columns: int) -> Rows:
        return [tiles[at : at + columns] for at in range(0, len(tiles), columns)]

    def merit(rows: Rows) -> tuple[float, float]:
        filled = len(tiles) / (len(rows[0]) * len(rows))
        size = round(_shrinkage(rows, display, most_pixels) * filled**2, 2)
        return size, -abs(len(rows[0]) - len(rows))

    return max(map(rows_of, range(len(tiles), 0, -1)), key=merit)


def spread(first: int, last: int, count: int) -> list[int]:
    """Return up to `count` indices at even steps from `first` to `last`."""
    return sorted({round(index) for index in np.linspace(first, last, count).tolist()})
