"""Tools that report numbers. They describe the source, whatever the view has done to it."""

import math
from typing import Annotated, Any

import numpy as np

from gaze._util.values import json_text
from gaze.exceptions import ToolExecutionError
from gaze.geometry import Box, Point, Position
from gaze.imaging.filters import luminance
from gaze.imaging.marks import Ruler
from gaze.imaging.series import Slice
from gaze.imaging.window import Pixels
from gaze.tools.viewer import Viewer
from gaze.types import ToolResult

_PROFILE_SAMPLES = 64
_INTO_PIXEL = 1e-4
"""A point on a corner names the pixel below and to its right as shown, however that is turned."""


def get_intensity_stats(
    viewer: Viewer, box: Annotated[Box | None, "If not the whole view."] = None
) -> ToolResult:
    """Statistics of the source's own values (HU for CT) in a box."""
    view = viewer.view
    x1, y1, x2, y2 = view.source_rect(viewer.box(box)) if box else view.rect
    region = view.slice.values[y1:y2, x1:x2]
    grey = luminance(region)
    values = _finite(grey)
    numbers = {**_summary(values), "median": _rounded(np.median(values)), "pixels": values.size}
    if region.ndim == 3:
        colours = region if values.size == grey.size else region[np.isfinite(grey)]
        numbers["mean_rgb"] = [_rounded(colours[..., c].mean(dtype=np.float64)) for c in range(3)]
    return report(f"Source values{_scale_of(view.slice)}", numbers)


def intensity_profile(viewer: Viewer, point1: Position, point2: Position) -> ToolResult:
    """The source's own values along a line."""
    shown = viewer.view.slice
    start, end = _in_source(viewer, point1, point2, _INTO_PIXEL)
    x1, y1, x2, y2 = viewer.view.rect
    first, last = (np.clip(np.floor(at), (x1, y1), (x2 - 1, y2 - 1)) for at in (start, end))
    columns, rows = np.rint(np.linspace(first, last, int(np.abs(last - first).max()) + 1)).T
    line = luminance(shown.values[rows.astype(int), columns.astype(int)][None])[0]
    picks = np.rint(np.linspace(0, len(line) - 1, min(len(line), _PROFILE_SAMPLES))).astype(int)
    numbers = {
        **_summary(_finite(line)),
        **_distance(shown, start, end),
        "profile": [_rounded(value) if np.isfinite(value) else None for value in line[picks]],
    }
    return report(f"Source values{_scale_of(shown)}, at even steps from point1 to point2", numbers)


def measure(viewer: Viewer, point1: Position, point2: Position) -> ToolResult:
    """The distance between two points, in source pixels and, if known, mm."""
    shown, (start, end) = viewer.view.slice, _in_source(viewer, point1, point2)
    numbers = _distance(shown, start, end)
    known = "distance_mm" in numbers
    length = f"{numbers['distance_mm']:.1f} mm" if known else f"{numbers['distance_pixels']:.0f} px"
    viewer.mark(Ruler(shown.grid.place, (start, end), length))
    return report("Distance" if known else "Distance (the pixel spacing is unknown)", numbers)


def report(title: str, numbers: dict[str, Any]) -> ToolResult:
    return ToolResult("", f"{title}: {json_text(numbers)}", metadata=numbers)


def _in_source(
    viewer: Viewer, point1: list[float], point2: list[float], shift: float = 0.0
) -> list[Point]:
    home = viewer.view.to_source
    return [home.point(x + shift, y + shift) for x, y in viewer.points(point1, point2)]


def _distance(shown: Slice, start: Point, end: Point) -> dict[str, float]:
    across, down = end[0] - start[0], end[1] - start[1]
    numbers = {"distance_pixels": round(math.hypot(across, down), 2)}
    if spacing := shown.grid.spacing_mm:
        numbers["distance_mm"] = round(math.hypot(across * spacing[0], down * spacing[1]), 2)
    return numbers


def _finite(values: Pixels) -> Pixels:
    finite: Pixels = values[np.isfinite(values)]
    if finite.size == 0:
        raise ToolExecutionError("The source has no values there.")
    return finite


def _summary(values: Pixels) -> dict[str, Any]:
    spread = {"mean": values.mean(dtype=np.float64), "std": values.std(dtype=np.float64)}
    extremes = {"min": values.min(), "max": values.max()}
    return {name: _rounded(value) for name, value in (spread | extremes).items()}


def _scale_of(shown: Slice) -> str:
    notes = [f"in {shown.units}"] if shown.units else []
    notes += ["luminance"] if shown.values.ndim == 3 else []
    notes += ["higher values are shown darker"] if shown.window.inverted else []
    return f" ({', '.join(notes)})" if notes else ""


def _rounded(value: Any) -> float:
    """Two decimals, or four significant digits for the small values of a parametric map."""
    number = float(value)
    number = round(number, 2) if abs(number) >= 10 else float(f"{number:.4g}")
    return int(number) if number.is_integer() else number
