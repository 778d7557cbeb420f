"""Reading a box or point on a picture that may have several tiles."""

from collections.abc import Sequence

import numpy as np

from gaze.exceptions import ToolExecutionError
from gaze.geometry import Panel, Point, SliceGrid, area, intersect, ordered
from gaze.tools.viewer import Viewer
from gaze.types import Picture


def source_point(viewer: Viewer, point: Sequence[float]) -> tuple[SliceGrid, Point]:
    """The slice under a point, and its place there: on any tile, if the view is one of several."""
    view, picture = viewer.view, viewer.tiled
    if picture is None:
        return view.slice.grid, view.to_source.point(*viewer.point(point))
    corners = corners_on(viewer, point, picture, max(point) < 2)
    panel = panel_under(corners, picture)
    return panel.grid, panel.to_source.point(*np.clip(corners[0], panel.rect[:2], panel.rect[2:]))


def corners_on(
    viewer: Viewer, shape: Sequence[float], picture: Picture, fractions: bool
) -> list[Point]:
    width, height = size = picture.size
    if fractions:
        return [(x * width, y * height) for x, y in zip(shape[::2], shape[1::2], strict=True)]
    if len(shape) == 2:
        return [viewer.box_format.read_point(shape, size)]
    x1, y1, x2, y2 = viewer.box_format.read(shape, size)
    return [(x1, y1), (x2, y2)]


def panel_under(corners: list[Point], picture: Picture) -> Panel:
    x1, y1, x2, y2 = ordered((*corners[0], *corners[-1]))
    box = x1 - 0.5, y1 - 0.5, x2 + 0.5, y2 + 0.5
    panel = max(picture.panels, key=lambda each: area(intersect(box, each.rect)))
    if area(intersect(box, panel.rect)) == 0:
        width, height = picture.size
        raise ToolExecutionError(f"That is off the image in the {width}x{height} px view.")
    return panel
