"""These tools choose which image and slice is shown, what part of it, and which way up."""

from dataclasses import replace
from typing import Annotated, Literal

from gaze.core.errors import ToolExecutionError
from gaze.core.geometry import Box, Place, Position
from gaze.core.types import ToolResult
from gaze.viewer.encoding import label_of
from gaze.viewer.montages import MontageMaker
from gaze.viewer.rendering import render
from gaze.viewer.sheets import packed
from gaze.viewer.tools.focus import Focus, slice_name
from gaze.viewer.tools.target import Target
from gaze.viewer.tools.typed import Range
from gaze.viewer.tools.viewer import Viewer
from gaze.viewer.view import ANTICLOCKWISE, CLOCKWISE, MIRROR_X, MIRROR_Y, Slab, View

Index = Annotated[int, Range(0)]
Plane = Annotated[Literal["axial", "coronal", "sagittal"] | None, "By default the current plane."]
_UNCHANGED = "Tools still act on the view from before this picture."


def zoom(
    viewer: Viewer,
    at: Target,
    factor: Annotated[float, Range("min_zoom_factor", "max_zoom_factor")],
    center: Annotated[Position | None, "The point to zoom in on, if not the middle."] = None,
) -> ToolResult:
    """Magnify the view. Whatever no longer fits the display falls outside it."""
    before, point = at.view, at.point(center) if center else None
    view = before.zoomed(factor, point)
    if point:
        viewer.focus = at.focus.moved_to(view, view.grid.to_world(before.to_source.point(*point)))
    return viewer.show(view, f"Zoomed by {factor:g}.", factor=factor)


def crop(viewer: Viewer, at: Target, box: Box) -> ToolResult:
    """Show just one region, enlarged from the source."""
    x1, y1, x2, y2 = rect = at.box(box)
    least = viewer.config.min_image_size
    if min(x2 - x1, y2 - y1) < least - 1e-6:
        size = f"{x2 - x1:.0f}x{y2 - y1:.0f} px"
        raise ToolExecutionError(f"The box is {size}. A crop needs at least {least} px a side.")
    view = at.view.cropped(rect)
    return viewer.show(view, "Cropped.", source_box=view.rect)


def rotate(viewer: Viewer, clockwise: bool = True) -> ToolResult:
    """Turn the view by 90 degrees."""
    view = viewer.focus.view.turned(CLOCKWISE if clockwise else ANTICLOCKWISE)
    return viewer.show(view, f"Turned {'clockwise' if clockwise else 'anticlockwise'}.")


def flip_horizontal(viewer: Viewer) -> ToolResult:
    """Mirror the view left to right."""
    return viewer.show(viewer.focus.view.turned(MIRROR_X), "Mirrored left to right.")


def flip_vertical(viewer: Viewer) -> ToolResult:
    """Mirror the view top to bottom."""
    return viewer.show(viewer.focus.view.turned(MIRROR_Y), "Mirrored top to bottom.")


def reset(viewer: Viewer) -> ToolResult:
    """Undo every zoom, crop, turn, window and filter, and clear the marks."""
    viewer.clear_marks()
    view = viewer.focus.fresh(viewer.focus.view.grid.place)
    return viewer.show(view, "Back to the unedited image.")


def select_image(viewer: Viewer, image: Index) -> ToolResult:
    """Work on another of the images, by its number. A volume opens at the current place."""
    focus = viewer.focus
    view, name = focus.view_beside(image), focus.patient.name(image)
    return viewer.show(view, f"Tools now act on {name}.{focus.unlinked_note(image)}")


def compare_images(viewer: Viewer, first: Index, second: Index) -> ToolResult:
    """See two of the images side by side. Volumes are shown at the current place."""
    views = [viewer.focus.view_beside(image) for image in (first, second)]
    tiles = [(f"image {view.grid.image}", view) for view in views]
    label = f"left: {label_of(views[0])}; right: {label_of(views[1])}"
    text = _UNCHANGED + viewer.focus.unlinked_note(first, second)
    return ToolResult("", text, pictures=(packed([tiles], viewer.display, label, viewer.drawn),))


def go_to_slice(
    viewer: Viewer,
    index: Annotated[int | None, Range(0), "By default the one at the current place."] = None,
    plane: Plane = None,
    frame: Annotated[int | None, Range(0), "The time point, in a 4D volume."] = None,
) -> ToolResult:
    """Show another slice. Within a plane, your zoom, window and filters stay as they are."""
    view = viewer.focus.view_at(Place(viewer.focus.image, plane, index, frame))
    return viewer.show(view, f"Showing {slice_name(view)}.")


def show_montage(
    viewer: Viewer,
    first: Index,
    last: Index,
    plane: Plane = None,
    count: Annotated[int, Range(2, 25), "The most tiles."] = 9,
) -> ToolResult:
    """See evenly spaced slices from a range at once, each labelled with its number."""
    maker = MontageMaker(viewer.focus.patient, _middle_of(viewer.focus, plane, first, last))
    return ToolResult("", _UNCHANGED, pictures=(maker.montage(first, last, count, viewer.drawn),))


def project_slab(
    viewer: Viewer,
    first: Index,
    last: Index,
    plane: Plane = None,
    mode: Literal["max", "min", "mean"] = "max",
) -> ToolResult:
    """Flatten a range of slices into one picture. A box on it is placed on the middle slice."""
    middle = _middle_of(viewer.focus, plane, first, last)
    slab = Slab(min(first, last), max(first, last), mode)
    view = render(viewer.focus.patient, replace(middle.spec, slab=slab))
    return viewer.show(view, f"Showing the {slab.describe(view.grid.plane)}.")


def _middle_of(focus: Focus, plane: str | None, first: int, last: int) -> View:
    """Return the slice in the middle of a range, once both its ends are known to be there."""
    if not focus.series.is_stack:
        raise ToolExecutionError("This image is a single slice. Select one that is a stack.")
    focus.series.slice(plane or focus.view.grid.plane, max(first, last))
    return focus.view_at(Place(focus.image, plane, (first + last) // 2))
