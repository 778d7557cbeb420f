"""Moving to another slice, plane or image without losing the place."""

from dataclasses import replace

import numpy as np

from gaze.geometry import Rect, SliceGrid, area, clip, ordered
from gaze.imaging.view import PixelRect, View
from gaze.tools.viewer import Viewer

_THICK = 2.5
"""Slices that are this many pixels thick make poor pictures in another plane."""


def view_at(
    viewer: Viewer,
    image: int,
    plane: str | None = None,
    index: int | None = None,
    frame: int | None = None,
) -> View:
    """An image with its own window and filters. What is left out follows the cursor."""
    current, own, source = viewer.view, viewer.latest_view_of(image), viewer.source(image)
    follows, grid = is_at_cursor(viewer, image), own.slice.grid
    if plane is None:
        plane = _plane_beside(viewer, image) if follows and own is not current else grid.plane
    if index is None and follows and (own is not current or plane != grid.plane):
        index = int(source.plane(plane).grid.nearest_slice(viewer.cursor))
    elif index is None and plane == grid.plane:
        index = grid.slice
    frame = (grid.frame or 0) if frame is None else frame
    fresh = viewer.view_of(image, plane, index, frame)
    if own is not current and not follows and fresh.slice.grid == grid:
        return own
    if not own.slice.located:
        return fresh
    same_plane = plane == grid.plane
    view = replace(own, slice=fresh.slice) if same_plane else replace(fresh, window=own.window)
    if own is current or not follows or plane != current.slice.grid.plane:
        return view
    rect = None if current.is_whole else rect_on(view.slice.grid, current)
    if (rect or fresh.rect) == view.rect:
        return view
    return view.showing(rect) if rect else view.uncropped()


def view_beside(viewer: Viewer, image: int) -> View:
    """Another image at the current place, or the current view itself."""
    return viewer.view if image == viewer.index else view_at(viewer, image)


def is_at_cursor(viewer: Viewer, image: int) -> bool:
    """Whether an image has the place that the current view shows."""
    linked = viewer.view.slice.located and viewer.are_linked(viewer.index, image)
    return linked and (image == viewer.index or viewer.source(image).covers(viewer.cursor))


def unlinked_note(viewer: Viewer, *images: int) -> str:
    """A sentence for each stack that cannot be shown at the current place."""
    return "".join(
        f" Image {image} does not cover the current place, so it is shown elsewhere."
        for image in images
        if image != viewer.index
        and all(viewer.source(each).is_stack for each in (image, viewer.index))
        and not is_at_cursor(viewer, image)
    )


def rect_on(grid: SliceGrid, view: View) -> PixelRect | None:
    """What a view shows, in the pixels of a parallel slice."""
    corners = view.slice.grid.to_world(np.reshape(view.rect, (2, 2)))
    return whole_pixels(ordered(grid.to_pixels(corners).ravel().tolist()), grid)


def whole_pixels(rect: Rect, grid: SliceGrid) -> PixelRect | None:
    x1, y1, x2, y2 = map(round, clip(rect, grid.size))
    return (x1, y1, x2, y2) if area((x1, y1, x2, y2)) else None


def slice_name(view: View) -> str:
    grid = view.slice.grid
    if grid.slice is None:
        return "the only slice"
    frame = "" if grid.frame is None else f", frame {grid.frame}"
    return f"{grid.plane or ''} slice {grid.slice}{frame}".lstrip()


def _plane_beside(viewer: Viewer, image: int) -> str | None:
    """The current plane, unless it was never chosen and would cut across thick slices."""
    source, plane = viewer.source(image), viewer.view.slice.grid.plane
    step = (source.plane().grid.step or 0) if source.planes else 0
    thick = step > _THICK * min(viewer.view_of(image).slice.grid.spacing_mm or (1.0,))
    chosen = plane != viewer.source(viewer.index).opening_plane
    return plane if plane in source.planes and (chosen or not thick) else source.opening_plane
