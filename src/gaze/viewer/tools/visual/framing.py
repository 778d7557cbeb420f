"""These tools change which part of the image is shown, and which way up."""

from typing import Annotated

from gaze.core.errors import ToolExecutionError
from gaze.core.geometry import Box, Position
from gaze.core.types import ToolResult
from gaze.viewer.tools.target import Target
from gaze.viewer.tools.typed import Range
from gaze.viewer.tools.viewer import Viewer
from gaze.viewer.view import ANTICLOCKWISE, CLOCKWISE, MIRROR_X, MIRROR_Y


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
    return viewer.show(
        viewer.focus.fresh(viewer.focus.view.grid.place), "Back to the unedited image."
    )
