"""Letting a tool take its box or points on any picture of the episode, or on a tile of one.

That tile's slice is made the current view, and the coordinates are rewritten for it, so the tool
itself knows nothing of this.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gaze._util.values import Json, thaw
from gaze.exceptions import ToolExecutionError
from gaze.geometry import Affine, Panel, intersect, ordered
from gaze.imaging.view import View
from gaze.schema.check import violations
from gaze.schema.walk import Node, map_schema, rewrite
from gaze.tools.registry import ToolRegistry
from gaze.tools.tool import Tool
from gaze.tools.viewer import Viewer
from gaze.tools.visual.places import view_at, whole_pixels
from gaze.tools.visual.pointing import corners_on, panel_under
from gaze.types import Picture, ToolResult

_SHAPES = ("box", "point")


def on_any_view(tool: Tool, needs_slice: bool, reads_tiles: bool) -> Tool:
    """The tool with one more argument, `view`. Unless it `needs_slice`, a montage will do.

    One that `reads_tiles` places each point itself, on `viewer.tiled`, so they may be on several.
    """

    async def execute(
        registry: ToolRegistry, /, view: int | None = None, **given: Any
    ) -> ToolResult:
        viewer, arguments = registry.get_image_manager(), thaw(given)
        if wrong := violations(arguments, tool.schema):
            raise ToolExecutionError(f"Bad arguments for {tool.name}: {'; '.join(wrong)}")
        shapes = _boxes_and_points(arguments, tool.schema)
        picture = _numbered(viewer, view) if view is not None else viewer.tiled if shapes else None
        if picture is None or picture.panels == viewer.view.panels:
            return await tool.execute(registry, **given)
        if reads_tiles and len(picture.panels) > 1:
            with viewer.trying() as undo:
                viewer.tiled = picture
                result = await tool.execute(registry, **given)
            undo()
            return result
        meant = {each.grid.place if needs_slice else each.grid.image for each in picture.panels}
        says_where = any(arguments.get(name) is not None for name in ("image", "slice"))
        if len(meant) > 1 and not (shapes or says_where):
            raise ToolExecutionError(f"View {view} has several tiles. Give a box or point on one.")
        with viewer.trying() as undo:
            _move(viewer, picture, shapes)
            moved = viewer.view
            result = await tool.execute(registry, **arguments)
        seen = any(each.panels == moved.panels for each in result.pictures)
        if viewer.view is moved and not (seen or viewer.tiled):
            undo()
        return result

    parameters = {name: map_schema(thaw(each), _brief) for name, each in tool.parameters.items()}
    parameters["view"] = {"type": "integer", "default": None}
    return replace(tool, parameters=parameters, execute=execute)


def _brief(node: Json) -> Json:
    """The prompt says how many numbers a box or point has, so each tool need not."""
    said = ("minItems", "maxItems") if node.get("format") in _SHAPES else ()
    return {key: value for key, value in node.items() if key not in said}


def _boxes_and_points(arguments: Json, schema: Json) -> list[list[float]]:
    found = []

    def visit(value: Any, nodes: Sequence[Node], _path: str) -> Any:
        if any(node.get("format") in _SHAPES for node in nodes):
            found.append(value)
        return value

    rewrite(arguments, schema, visit)
    return found


def _numbered(viewer: Viewer, number: int) -> Picture:
    if not 0 <= number < len(viewer.views):
        seen = f"views 0 to {len(viewer.views) - 1}" if viewer.views else "no views"
        raise ToolExecutionError(f"There is no view {number}: you have seen {seen}.")
    if not viewer.views[number].panels:
        raise ToolExecutionError(f"View {number} is not a view of the scan.")
    return viewer.views[number]


def _move(viewer: Viewer, picture: Picture, shapes: list[list[float]]) -> None:
    """Go to the slice under the shapes, and rewrite each in place as fractions of that view."""
    fractions = all(max(shape) < 2 for shape in shapes)
    read = [corners_on(viewer, shape, picture, fractions) for shape in shapes]
    panels = {panel_under(corners, picture) for corners in read} or {_main_panel(viewer, picture)}
    if len(panels) > 1:
        raise ToolExecutionError("The points lie on different tiles. Give those of one at a time.")
    (panel,) = panels
    view = _view_of(viewer, panel, alone=len(picture.panels) == 1)
    width, height = viewer.display.padded(view.size)
    to_fractions = Affine(1 / width, e=1 / height) @ view.to_source.inverse()
    for shape, corners in zip(shapes, read, strict=True):
        within = np.clip(corners, panel.rect[:2], panel.rect[2:]).tolist()
        moved = [
            value for each in within for value in (to_fractions @ panel.to_source).point(*each)
        ]
        shape[:] = ordered(moved) if len(moved) == 4 else moved
    viewer.turn_to(view)


def _main_panel(viewer: Viewer, picture: Picture) -> Panel:
    """Of the current image if it is there: the current slice, or else the middle one."""
    panels = [each for each in picture.panels if each.grid.image == viewer.index] or picture.panels
    first = panels[0].grid
    panels = [each for each in panels if each.grid.place[:2] == first.place[:2]]
    current = (each for each in panels if each.grid == viewer.view.slice.grid)
    return next(current, panels[len(panels) // 2])


def _view_of(viewer: Viewer, panel: Panel, alone: bool) -> View:
    """A lone picture comes back with its crop. A tile has the current one, if it fits in that."""
    view = view_at(viewer, *panel.grid.place)
    rect = whole_pixels(panel.to_source.rect(panel.rect), panel.grid) or view.rect
    if rect == view.rect or (not alone and intersect(rect, view.rect) == rect):
        return view
    return view.showing(rect) if alone and rect != (0, 0, *panel.grid.size) else view.uncropped()
