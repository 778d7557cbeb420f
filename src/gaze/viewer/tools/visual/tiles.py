"""These pictures show one place in several slices, images or planes."""

from collections.abc import Sequence

import numpy as np

from gaze.core.errors import ToolExecutionError
from gaze.core.geometry import Place
from gaze.core.types import Picture
from gaze.scans.patient import Patient
from gaze.scans.window import Pixels
from gaze.viewer.anatomy import anatomy_in, around, with_context
from gaze.viewer.drawing import canvas, draw_line, draw_text
from gaze.viewer.encoding import orientation
from gaze.viewer.rendering import caption
from gaze.viewer.sheets import Render, in_rows, packed
from gaze.viewer.tools.focus import Focus, slice_name
from gaze.viewer.view import View

_TILE_SIDE = 500
_TICK = 12
_NUMBERS_APART = 36


def views_of_all_images(focus: Focus) -> list[View]:
    """Return a view of each image. Those linked to the current one share its plane and crop."""
    current, images = focus.view, range(len(focus.patient.series))
    plane = current.grid.plane
    linked = [
        n for n in images if focus.is_at_cursor(n) and plane in (focus.patient[n].planes or [None])
    ]
    views = [focus.view_at(Place(n, plane if n in linked else None)) for n in images]
    if not current.is_whole:
        return views
    cropped = (_to_anatomy(views[n]) for n in linked)
    rects = [rect for each in cropped if (rect := focus.rect_on(current.grid, each))]
    shared = current.showing(around(rects)) if rects else current
    return [
        view.showing(focus.rect_on(view.grid, shared) or view.rect) if n in linked else view
        for n, view in enumerate(views)
    ]


def side_by_side(focus: Focus, views: Sequence[View], draw: Render) -> Picture:
    """Show images in the order of their visits, so that time runs from left to right."""
    views = sorted(views, key=lambda view: focus.patient.visit_of(view.grid.image))
    tiles = [
        (focus.patient.name(view.grid.image), view.changed(scale=_TILE_SIDE / max(view.extent)))
        for view in views
    ]
    sides = {orientation(view) for view in views}
    parts = [f"{name}: {slice_name(view)}" for name, view in tiles]
    parts += filter(None, sides if len(sides) == 1 else ())
    rows = in_rows(tiles, focus.view.display)
    return packed(rows, focus.view.display, "; ".join(parts), draw)


def three_planes(focus: Focus, draw: Render) -> Picture:
    """Show three planes through the cursor, at one scale. Ticks at the edges point to it."""
    planes, cursor = focus.series.planes, focus.cursor
    if len(planes) < 3:
        raise ToolExecutionError("This image is not a positioned volume, so it has only one plane.")
    views = [_to_anatomy(focus.view_across(plane, None, None)) for plane in sorted(planes)]
    finest = [min(view.grid.spacing_mm or (1.0,)) for view in views]
    longest = max(max(view.extent) * mm for view, mm in zip(views, finest, strict=True))
    tiles = [
        (slice_name(view).replace(" slice", ""), view.changed(scale=_TILE_SIDE * mm / longest))
        for view, mm in zip(views, finest, strict=True)
    ]

    def with_ticks(view: View) -> Pixels:
        pixels, (width, height) = canvas(draw(view)), view.size
        x, y = view.to_source.inverse().point(*view.grid.to_pixels(cursor))
        for edge in (0, height - _TICK):
            draw_line(pixels, (x, edge), (x, edge + _TICK), "green")
        for edge in (0, width - _TICK):
            draw_line(pixels, (edge, y), (edge + _TICK, y), "green")
        return pixels

    facts = caption(focus.patient, focus.view.grid)
    parts = [f"{slice_name(view)} ({orientation(view)})" for view in views]
    label = ", ".join(filter(None, (facts, *parts, "green ticks point to where they cross")))
    return packed([tiles], focus.view.display, label, with_ticks)


def with_axial_numbers(patient: Patient, draw: Render) -> Render:
    """Return a way to draw that numbers the axial slices down the left edge of another plane."""

    def numbered(view: View) -> Pixels:
        series, pixels = patient[view.grid.image], draw(view)
        if view.grid.plane == "axial" or "axial" not in series.planes:
            return pixels
        pixels, rows = canvas(pixels), np.arange(view.size[1])
        edge = np.array([view.to_source.point(0, row + 0.5) for row in rows])
        slices = series.plane("axial").grid.nearest_slice(view.grid.to_world(edge))
        least = _NUMBERS_APART * (np.ptp(slices) + 1) / len(rows)
        step = next((each for each in (1, 2, 5, 10, 20, 50) if each >= least), 100)
        for number in np.unique(slices[slices % step == 0]):
            draw_text(pixels, (0, rows[slices == number].mean() - 8), f"{number}-", "green", 0.4)
        return pixels

    return numbered


def _to_anatomy(view: View) -> View:
    rect = anatomy_in(view.slice, view.window) if view.is_whole else None
    return view.showing(with_context(rect, view.grid.size)) if rect else view
