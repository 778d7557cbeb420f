"""Several views laid out in one picture, each tile keeping its map back to source pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gaze.geometry import Affine, Panel
from gaze.imaging.drawing import canvas, draw_text
from gaze.imaging.encoding import picture
from gaze.imaging.view import Display, View
from gaze.types import Picture

_GUTTER = 4
_GUTTER_GREY = 64


def sheet(tiles: Sequence[tuple[str, View]], display: Display, label: str) -> Picture:
    """Named views in reading order, on a grid that fits the display."""
    columns = math.ceil(math.sqrt(len(tiles)))
    rows = math.ceil(len(tiles) / columns)
    usable = display.size - display.size % display.multiple
    small = Display(max(1, (usable + _GUTTER) // columns - _GUTTER))
    views = [replace(view, display=small) for _, view in tiles]
    cell_width, cell_height = (max(view.size[axis] for view in views) + _GUTTER for axis in (0, 1))
    width, height = (
        math.ceil((side - _GUTTER) / display.multiple) * display.multiple
        for side in (columns * cell_width, rows * cell_height)
    )
    colour = any(view.pixels.ndim == 3 for view in views)
    pixels = np.full((height, width, 3) if colour else (height, width), _GUTTER_GREY, np.uint8)
    panels: list[Panel] = []
    for index, ((name, _), view) in enumerate(zip(tiles, views, strict=True)):
        x, y = index % columns * cell_width, index // columns * cell_height
        tile = canvas(view.render()) if colour else view.render()
        draw_text(tile, (0, 0), name, "white")
        right, bottom = x + view.size[0], y + view.size[1]
        pixels[y:bottom, x:right] = tile
        panels += [
            Panel((x, y, right, bottom), panel.to_source @ Affine(c=-x, f=-y), panel.grid)
            for panel in view.panels
        ]
    return picture(pixels, display, label, tuple(panels))


def spread(first: int, last: int, count: int) -> list[int]:
    """Up to `count` indices at even steps from `first` to `last`."""
    return sorted({round(index) for index in np.linspace(first, last, count).tolist()})
