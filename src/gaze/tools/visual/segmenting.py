"""A tool that outlines a structure. It reads the source, whatever the view has done to it."""

from typing import Annotated, Any

import numpy as np

from gaze._util.values import json_text
from gaze.exceptions import ToolExecutionError
from gaze.geometry import Box, Position, area, intersect
from gaze.imaging.drawing import canvas, draw_outline
from gaze.imaging.encoding import picture_of
from gaze.imaging.segmentation import Outline, outline_around, outline_near
from gaze.tools.viewer import Viewer
from gaze.types import ToolResult


def segment_region(
    viewer: Viewer,
    box: Annotated[Box | None, "A rough box around the structure."] = None,
    point: Annotated[Position | None, "A point inside the structure."] = None,
) -> ToolResult:
    """Outline one structure from a rough box or a point; get its tight box, area and long axis."""
    view = viewer.view
    values, spacing = view.slice.values, view.slice.grid.spacing_mm
    pixel = spacing or (1.0, 1.0)  # only its proportions matter
    inside = view.to_source.point(*viewer.point(point)) if point else None
    if box:
        outline = outline_near(values, view.source_rect(viewer.box(box)), pixel, inside)
    elif inside:
        outline = outline_around(values, inside, view.rect, pixel)
    else:
        raise ToolExecutionError("Give a rough box around the structure, or a point inside it.")
    if outline is None or area(visible := intersect(outline.box, view.rect)) == 0:
        text = "No clear boundary was found there, so there is no outline. Judge it by eye."
        return ToolResult("", text, metadata={"found": False})

    to_view = view.to_source.inverse()
    marked = canvas(view.render())
    draw_outline(marked, np.array([to_view.point(x, y) for x, y in outline.points]), "red")
    tight = viewer.box_format.write(to_view.rect(visible), view.size)
    numbers = {"box": tight, **_sizes(outline, spacing)}
    notes = ["Check that the red outline fits before you use its box."]
    if visible != outline.box:
        notes.append("It runs beyond this view: the box is of the visible part, the sizes of all.")
    notes.append("Sizes are in source pixels" + ("." if spacing else "; the spacing is unknown."))
    return ToolResult(
        "",
        f"Outlined: {json_text(numbers)}. {' '.join(notes)}",
        metadata={"found": True, **numbers, "source_box": list(outline.box)},
        pictures=(picture_of(view, marked),),
    )


def _sizes(outline: Outline, spacing: tuple[float, float] | None) -> dict[str, Any]:
    sizes = {"area_pixels": round(outline.area), "long_axis_pixels": round(outline.long_axis(), 1)}
    if spacing:
        sizes["area_mm2"] = _rounded(outline.area * spacing[0] * spacing[1])
        sizes["long_axis_mm"] = _rounded(outline.long_axis(spacing))
    return sizes


def _rounded(number: float) -> float:
    """One decimal, or three significant digits for what is microscopic."""
    return round(number, 1) if number >= 10 else float(f"{number:.3g}")
