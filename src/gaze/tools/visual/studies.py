"""Tools for moving through several images, and through the slices of one."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np

from gaze.exceptions import ToolExecutionError
from gaze.imaging.encoding import label_of
from gaze.imaging.sheets import sheet
from gaze.imaging.view import View
from gaze.imaging.window import Pixels
from gaze.tools.typed import Range
from gaze.tools.viewer import Viewer
from gaze.tools.visual.places import slice_name, unlinked_note, view_at, view_beside
from gaze.tools.visual.tiles import montage
from gaze.types import ToolResult

Index = Annotated[int, Range(0)]
Plane = Annotated[Literal["axial", "coronal", "sagittal"] | None, "By default the current plane."]

_UNCHANGED = "Tools still act on the view from before this picture."


def select_image(viewer: Viewer, image: Index) -> ToolResult:
    """Work on another of the images, by its number. A volume opens at the current place."""
    text = f"Tools now act on {viewer.name(image)}.{unlinked_note(viewer, image)}"
    return viewer.show(view_beside(viewer, image), text)


def compare_images(viewer: Viewer, first: Index, second: Index) -> ToolResult:
    """See two of the images side by side. Volumes are shown at the current place."""
    views = [view_beside(viewer, image) for image in (first, second)]
    tiles = [(f"image {view.slice.grid.image}", view) for view in views]
    label = f"left half: {label_of(views[0])}; right half: {label_of(views[1])}"
    text = _UNCHANGED + unlinked_note(viewer, first, second)
    return ToolResult("", text, pictures=(sheet(tiles, viewer.display, label, viewer.render),))


def go_to_slice(
    viewer: Viewer,
    index: Annotated[int | None, Range(0), "By default the one at the current place."] = None,
    plane: Plane = None,
    frame: Annotated[int | None, Range(0), "The time point, in a 4D volume."] = None,
) -> ToolResult:
    """Show another slice. Within a plane, your zoom, window and filters stay as they are."""
    view = view_at(viewer, viewer.index, plane, index, frame)
    return viewer.show(view, f"Showing {slice_name(view)}.")


def show_montage(
    viewer: Viewer,
    first: Index,
    last: Index,
    plane: Plane = None,
    count: Annotated[int, Range(2, 25), "The most tiles."] = 9,
) -> ToolResult:
    """See evenly spaced slices from a range at once, each labelled with its number."""
    ends = _ends(viewer, plane, first, last)
    return ToolResult("", _UNCHANGED, pictures=(montage(viewer, ends[0], first, last, count),))


def project_slab(
    viewer: Viewer,
    first: Index,
    last: Index,
    plane: Plane = None,
    mode: Literal["max", "min", "mean"] = "max",
) -> ToolResult:
    """Flatten a range of slices into one picture. A box on it is placed on the middle slice."""
    _ends(viewer, plane, first, last)
    first, last = sorted((first, last))
    middle = view_at(viewer, viewer.index, plane, (first + last) // 2)
    grid, source = middle.slice.grid, viewer.source(viewer.index)
    slices = (source.slice(grid.plane, at, grid.frame or 0).values for at in range(first, last + 1))
    flat: Pixels = np.full(middle.slice.values.shape, np.nan, np.float32)
    seen = np.zeros_like(flat)
    for values in slices:
        if mode == "mean":
            seen += (known := np.isfinite(values))
            flat = np.where(known, np.nan_to_num(flat) + values, flat)
        else:
            flat = (np.fmax if mode == "max" else np.fmin)(flat, values)
    flat = flat / np.maximum(seen, 1)
    contents = f"{mode} projection of {grid.plane or 'stored'} slices {first}-{last}"
    title = ", ".join(filter(None, (viewer.caption(grid.image, grid), contents)))
    window = source.window_of(grid.frame or 0)
    view = replace(middle, slice=replace(middle.slice, values=flat, title=title, window=window))
    return viewer.show(view, f"Showing the {contents}.")


def _ends(viewer: Viewer, plane: str | None, first: int, last: int) -> list[View]:
    if not viewer.source(viewer.index).is_stack:
        raise ToolExecutionError("This image is a single slice. Select one that is a stack.")
    return [view_at(viewer, viewer.index, plane, index) for index in (first, last)]
