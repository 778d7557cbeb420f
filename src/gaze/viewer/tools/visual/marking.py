"""These tools draw on the view. A box stays on its slice, and a grid does not."""

from string import ascii_uppercase
from typing import Annotated, Literal

from gaze.core.geometry import Box
from gaze.core.types import ToolResult
from gaze.core.util.values import shorten
from gaze.viewer.drawing import BoxMark, canvas, draw_box, draw_line, draw_text
from gaze.viewer.encoding import picture_of
from gaze.viewer.tools.target import Target
from gaze.viewer.tools.typed import Range
from gaze.viewer.tools.viewer import Viewer

_ROOMY_CELL = 48
"""In smaller cells, a name in each would hide the picture, so only the margins are labelled."""
_LEGIBLE_CELL = 18


def annotate_region(
    viewer: Viewer,
    at: Target,
    box: Box,
    color: Literal["red", "green", "yellow", "blue", "white", "cyan", "magenta"] = "red",
    label: str | None = None,
) -> ToolResult:
    """Draw a box on the view, to check that it fits before you report it."""
    view, rect, label = at.view, at.box(box), label and shorten(label, 60)
    marked = canvas(viewer.drawn(view))
    draw_box(marked, rect, color, label)
    viewer.mark(BoxMark(view.grid.place, view.to_source.rect(rect), color, label))
    return ToolResult("", "The box is drawn.", pictures=(picture_of(view, marked),))


def show_grid(
    viewer: Viewer, at: Target, divisions: Annotated[int, Range(2, "max_grid_divisions")]
) -> ToolResult:
    """Draw a grid of named cells on the view, to help with positions."""
    marked = canvas(viewer.drawn(at.view))
    width, height = at.view.size
    across, down = width / divisions, height / divisions
    for line in range(1, divisions):
        draw_line(marked, (line * across, 0), (line * across, height), "green")
        draw_line(marked, (0, line * down), (width, line * down), "green")
    cell = min(across, down)
    for row in range(divisions if cell >= _LEGIBLE_CELL else 0):
        for column, letter in enumerate(ascii_uppercase[:divisions]):
            name = f"{letter}{row + 1}"
            if cell < _ROOMY_CELL:
                name = (letter if row == 0 else "") + (str(row + 1) if column == 0 else "")
            if name:
                draw_text(marked, (column * across + 2, row * down + 2), name, "yellow")
    first = viewer.box_format.write((0, 0, across, down), at.shown_size)
    text = f"Columns are lettered and rows numbered. Cell A1 is the box {first}."
    return ToolResult("", text, pictures=(picture_of(at.view, marked),))
