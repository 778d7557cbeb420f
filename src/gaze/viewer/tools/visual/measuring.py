"""These tools report numbers. They describe the source, whatever the view has done to it."""

import math
from itertools import chain
from typing import Annotated, Any

import numpy as np

from gaze.core.errors import ToolExecutionError
from gaze.core.findings import Measurement
from gaze.core.geometry import Box, Point, Position
from gaze.core.types import ToolResult
from gaze.core.util.values import json_text
from gaze.scans.pixels import luminance
from gaze.scans.series import Slice
from gaze.scans.window import Pixels
from gaze.viewer.drawing import Ruler
from gaze.viewer.tools.focus import slice_name
from gaze.viewer.tools.target import Target
from gaze.viewer.tools.viewer import Viewer

_PROFILE_SAMPLES = 64
_INTO_PIXEL = 1e-4
"""A point on a corner names the pixel below and to its right as shown, however that is turned."""


def get_intensity_stats(
    viewer: Viewer, at: Target, box: Annotated[Box | None, "If not the whole view."] = None
) -> ToolResult:
    """Statistics of the source's own values (HU for CT) in a box."""
    x1, y1, x2, y2 = rect = at.view.source_rect(at.box(box)) if box else at.view.rect
    region = _scanned(at)[y1:y2, x1:x2]
    grey = luminance(region)
    values = _finite(grey)
    numbers = {**_summary(values), "median": _rounded(np.median(values)), "pixels": values.size}
    if region.ndim == 3:
        colours = region if values.size == grey.size else region[np.isfinite(grey)]
        numbers["mean_rgb"] = [_rounded(colours[..., c].mean(dtype=np.float64)) for c in range(3)]
    place, view = at.view.grid.place, _view_number(viewer, at)
    measured = Measurement("area", place, rect, numbers["mean"], at.focus.series.units, view)
    return _report(_source_values(at), numbers, measured)


def intensity_profile(viewer: Viewer, at: Target, point1: Position, point2: Position) -> ToolResult:
    """The source's own values along a line."""
    x1, y1, x2, y2 = at.view.rect
    start, end = _in_source(at, point1, point2, _INTO_PIXEL)
    first, last = (np.clip(np.floor(each), (x1, y1), (x2 - 1, y2 - 1)) for each in (start, end))
    columns, rows = np.rint(np.linspace(first, last, int(np.abs(last - first).max()) + 1)).T
    line = luminance(_scanned(at)[rows.astype(int), columns.astype(int)][None])[0]
    picks = np.rint(np.linspace(0, len(line) - 1, min(len(line), _PROFILE_SAMPLES))).astype(int)
    numbers = {
        **_summary(_finite(line)),
        **_distance(at.view.slice, start, end),
        "profile": [_rounded(value) if np.isfinite(value) else None for value in line[picks]],
    }
    title = f"{_source_values(at)}, at even steps from point1 to point2"
    return _report(title, numbers, _line(viewer, at, start, end))


def measure(viewer: Viewer, at: Target, point1: Position, point2: Position) -> ToolResult:
    """The distance between two points, in source pixels and, if known, mm."""
    start, end = _in_source(at, point1, point2)
    line = _line(viewer, at, start, end)
    viewer.mark(Ruler(line.place, (start, end), line.label))
    title = "Distance" if line.unit == "mm" else "Distance (the pixel spacing is unknown)"
    return _report(title, _distance(at.view.slice, start, end), line)


def _scanned(at: Target) -> Pixels:
    """Return the series' own values at the target, whatever the view displays, without padding."""
    _, plane, index, frame = at.view.grid.place
    return at.focus.series.scanned_values(plane, index or 0, frame or 0)


def _report(title: str, numbers: dict[str, Any], measurement: Measurement) -> ToolResult:
    text = f"{title}: {json_text(numbers)}"
    return ToolResult("", text, metadata=numbers, measurements=(measurement,))


def _line(viewer: Viewer, at: Target, start: Point, end: Point) -> Measurement:
    lengths = _distance(at.view.slice, start, end)
    unit = "mm" if "distance_mm" in lengths else "px"
    length = lengths.get("distance_mm", lengths["distance_pixels"])
    x1, y1, x2, y2 = (round(each, 2) for each in (*start, *end))
    place, view = at.view.grid.place, _view_number(viewer, at)
    return Measurement("line", place, (x1, y1, x2, y2), length, unit, view)


def _view_number(viewer: Viewer, at: Target) -> int | None:
    """Return the picture that the model pointed on, or else the last one that shows that slice."""
    panels, shown = (at.picture or at.view).panels, list(enumerate(viewer.views))[::-1]
    exact = (number for number, each in shown if each.panels == panels)
    tiles = (number for number, each in shown if at.view.grid in (p.grid for p in each.panels))
    return next(chain(exact, tiles), None)


def _in_source(at: Target, point1: Position, point2: Position, shift: float = 0.0) -> list[Point]:
    return [at.view.to_source.point(x + shift, y + shift) for x, y in at.points(point1, point2)]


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


def _source_values(at: Target) -> str:
    """Return a title that says what the values are."""
    shown = at.view.slice
    notes = [f"of image {shown.grid.image}"] if len(at.focus.patient.series) > 1 else []
    notes += [f"in {shown.units}"] if shown.units else []
    notes += ["luminance"] if shown.values.ndim == 3 else []
    notes += ["higher values are shown darker"] if shown.window.inverted else []
    notes += [f"of {slice_name(at.view)} alone, not the projection"] if at.shows_a_slab else []
    return f"Source values ({', '.join(notes)})" if notes else "Source values"


def _rounded(value: Any) -> float:
    """Return two decimals, or four significant digits for the small values of a parametric map."""
    number = float(value)
    number = round(number, 2) if abs(number) >= 10 else float(f"{number:.4g}")
    return int(number) if number.is_integer() else number
