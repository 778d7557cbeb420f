"""Tools that change which part of the image is shown, and which way up."""

from typing import Annotated

from gaze.exceptions import ToolExecutionError
from gaze.geometry import Box, Position
from gaze.imaging.view import ANTICLOCKWISE, CLOCKWISE, MIRROR_X, MIRROR_Y
from gaze.tools.typed import Range
from gaze.tools.viewer import Viewer
from gaze.types import ToolResult


def zoom(
    viewer: Viewer,
    factor: Annotated[float, Range("min_zoom_factor", "max_zoom_factor")],
    center: Annotated[Position | None, "The point to zoom in on, if not the middle."] = None,
) -> ToolResult:
    """Magnify the view. Whatever no longer fits the display falls outside it."""
    before, point = viewer.view, viewer.point(center) if center else None
    view = before.zoomed(factor, point)
    if point:
        viewer.turn_to(view, view.slice.grid.to_world(before.to_source.point(*point)))
    return viewer.show(view, f"Zoomed by {factor:g}.", factor=factor)


def crop(viewer: Viewer, box: Box) -> ToolResult:
    """Show just one region, enlarged from the source."""
    x1, y1, x2, y2 = rect = viewer.box(box)
    least = viewer.config.min_image_size
    if min(x2 - x1, y2 - y1) < least - 1e-6:
        size = f"{x2 - x1:.0f}x{y2 - y1:.0f} px"
        raise ToolExecutionError(f"The box is {size}. A crop needs at least {least} px a side.")
    view = viewer.view.cropped(rect)
    return viewer.show(view, "Cropped.", source_box=view.rect)


def rotate(viewer: Viewer, clockwise: bool = True) -> ToolResult:
    """Turn the view by 90 degrees."""
    view = viewer.view.turned(CLOCKWISE if clockwise else ANTICLOCKWISE)
    return viewer.show(view, f"Turned {'clockwise' if clockwise else 'anticlockwise'}.")


def flip_horizontal(viewer: Viewer) -> ToolResult:
    """Mirror the view left to right."""
    return viewer.show(viewer.view.turned(MIRROR_X), "Mirrored left to right.")


def flip_vertical(viewer: Viewer) -> ToolResult:
    """Mirror the view top to bottom."""
    return viewer.show(viewer.view.turned(MIRROR_Y), "Mirrored top to bottom.")


def reset(viewer: Viewer) -> ToolResult:
    """Undo every zoom, crop, turn, window and filter, and clear the marks."""
    viewer.clear_marks()
    return viewer.show(viewer.reset(), "Back to the unedited image.")
