"""Pictures of one place in several slices, images or planes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gaze.exceptions import ToolExecutionError
from gaze.imaging.anatomy import anatomy_in, around, with_context
from gaze.imaging.drawing import canvas, draw_line
from gaze.imaging.encoding import orientation
from gaze.imaging.sheets import Render, best_columns, in_rows, packed
from gaze.imaging.view import View
from gaze.imaging.window import Pixels
from gaze.tools.viewer import Viewer
from gaze.tools.visual.places import is_at_cursor, rect_on, slice_name, view_at, whole_pixels
from gaze.types import Picture

_TILE_SIDE = 500
_TICK = 12


def montage(
    viewer: Viewer, like: View, first: int, last: int, count: int, render: Render | None = None
) -> Picture:
    facts = viewer.caption(like.slice.grid.image, like.slice.grid)
    ends = min(first, last), max(first, last)
    return viewer.montage_maker(like).montage(*ends, count, facts, render or viewer.render)


def views_of_all_images(viewer: Viewer) -> list[View]:
    """Those that are linked to the current one are in its plane, and cropped alike."""
    current, images = viewer.view, range(len(viewer.images))
    plane = current.slice.grid.plane
    linked = [
        n
        for n in images
        if is_at_cursor(viewer, n) and plane in (viewer.source(n).planes or [None])
    ]
    views = [view_at(viewer, n, plane if n in linked else None) for n in images]
    if not current.is_whole:
        return views
    cropped = (_to_anatomy(views[n]) for n in linked)
    rects = [rect for each in cropped if (rect := rect_on(current.slice.grid, each))]
    shared = current.showing(around(rects)) if rects else current
    return [
        view.showing(rect_on(view.slice.grid, shared) or view.rect) if n in linked else view
        for n, view in enumerate(views)
    ]


def side_by_side(viewer: Viewer, views: Sequence[View], render: Render) -> Picture:
    tiles = [
        (viewer.name(view.slice.grid.image), replace(view, scale=_TILE_SIDE / max(view.extent)))
        for view in views
    ]
    sides = {orientation(view) for view in views}
    parts = [f"{name}: {slice_name(view)}" for name, view in tiles]
    parts += filter(None, sides if len(sides) == 1 else ())
    rows = in_rows(tiles, best_columns(tiles, viewer.display))
    return packed(rows, viewer.display, "; ".join(parts), render)


def three_planes(viewer: Viewer, render: Render) -> Picture:
    """Through the cursor, at one scale. Ticks at the edges point to it, and hide nothing."""
    planes, cursor = viewer.source(viewer.index).planes, viewer.cursor
    if len(planes) < 3:
        raise ToolExecutionError("This image is not a positioned volume, so it has only one plane.")
    views = [_to_anatomy(view_across(viewer, plane)) for plane in sorted(planes)]
    finest = [min(view.slice.grid.spacing_mm or (1.0,)) for view in views]
    longest = max(max(view.extent) * mm for view, mm in zip(views, finest, strict=True))
    tiles = [
        (slice_name(view).replace(" slice", ""), replace(view, scale=_TILE_SIDE * mm / longest))
        for view, mm in zip(views, finest, strict=True)
    ]

    def with_ticks(view: View) -> Pixels:
        pixels, (width, height) = canvas(render(view)), view.size
        x, y = view.to_source.inverse().point(*view.slice.grid.to_pixels(cursor))
        for edge in (0, height - _TICK):
            draw_line(pixels, (x, edge), (x, edge + _TICK), "green")
        for edge in (0, width - _TICK):
            draw_line(pixels, (edge, y), (edge + _TICK, y), "green")
        return pixels

    facts = viewer.caption(viewer.index, viewer.view.slice.grid)
    parts = [f"{slice_name(view)} ({orientation(view)})" for view in views]
    label = ", ".join(filter(None, (facts, *parts, "green ticks point to where they cross")))
    return packed([tiles], viewer.display, label, with_ticks)


def view_across(
    viewer: Viewer, plane: str | None, index: int | None = None, frame: int | None = None
) -> View:
    """A slice of the current image. In another plane, a crop becomes a square about the cursor."""
    current, view = viewer.view, view_at(viewer, viewer.index, plane, index, frame)
    grid, before = view.slice.grid, current.slice.grid
    if (
        current.is_whole
        or grid.plane == before.plane
        or not (grid.spacing_mm and before.spacing_mm)
    ):
        return view
    half = max(current.extent) * min(before.spacing_mm) / 2 / np.array(grid.spacing_mm)
    x, y = grid.to_pixels(viewer.cursor)
    rect = whole_pixels((x - half[0], y - half[1], x + half[0], y + half[1]), grid)
    return view.showing(rect) if rect else view


def _to_anatomy(view: View) -> View:
    rect = anatomy_in(view.slice, view.window) if view.is_whole else None
    return view.showing(with_context(rect, view.slice.grid.size)) if rect else view
