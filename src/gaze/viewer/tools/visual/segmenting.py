"""These tools outline and measure a lesion in the source, whatever the view has done to it."""

from dataclasses import replace

import numpy as np

from gaze.core.errors import ToolExecutionError
from gaze.core.geometry import Box, Position, area, intersect
from gaze.core.types import ToolResult
from gaze.core.util.values import json_text
from gaze.specialists.mask_edits import within_slices
from gaze.specialists.outline import Outline
from gaze.specialists.protocol import Hints, Slices, Voxel
from gaze.viewer.tools.target import Target
from gaze.viewer.tools.viewer import Viewer
from gaze.viewer.tools.visual import measuring
from gaze.viewer.tools.visual.numbering import axes_and_mean, show_outlines


def segment_region(
    viewer: Viewer, at: Target, box: Box | None = None, point: Position | None = None
) -> ToolResult:
    """Outline and measure a structure on this slice, from a box or point."""
    return _pointed_at(viewer, at, Slices(at.focus.series, at.view.grid.place, False), box, point)


def segment_volume(
    viewer: Viewer,
    at: Target,
    box: Box | None = None,
    point: Position | None = None,
    candidate: int | None = None,
    first_slice: int | None = None,
    last_slice: int | None = None,
) -> ToolResult:
    """Outline and measure a lesion in 3D, best from a box on its largest slice and its ends."""
    if candidate is not None:
        if box or point:
            raise ToolExecutionError("Give a candidate, or else a box or point, but not both.")
        return _outlined(viewer, at, *listed_candidate(viewer, candidate))
    stack = Slices(at.focus.series, at.view.grid.place, whole=True)
    first, index, last = first_slice, stack.place.slice or 0, last_slice
    if (count := stack.shape[0]) == 1 and stack.series.is_stack:
        return segment_region(viewer, at, box, point)  # It is one slice at several times.
    if count == 1:
        raise ToolExecutionError("This image is a single slice. Select one that is a volume.")
    if first is None and last is None:
        return _pointed_at(viewer, at, stack, box, point)
    if first is None or last is None or not 0 <= first <= index <= last < count:
        raise ToolExecutionError(
            f"Give both first_slice and last_slice, around this slice {index} and below {count}."
        )
    return _pointed_at(viewer, at, stack, box, point, (first, last))


def listed_candidate(viewer: Viewer, number: int) -> tuple[Slices, Hints]:
    if not 1 <= number <= len(viewer.candidates):
        listed = len(viewer.candidates)
        raise ToolExecutionError(f"find_candidates has listed {listed}, so there is no {number}.")
    return viewer.candidates[number - 1]


def _pointed_at(
    viewer: Viewer,
    at: Target,
    stack: Slices,
    box: Box | None,
    point: Position | None,
    ends: tuple[int, int] | None = None,
) -> ToolResult:
    if not (box or point):
        raise ToolExecutionError("Give a rough box around the structure, or a point inside it.")
    if at.shows_a_slab:
        text = "A projection does not say which slice a lesion is on, so there is no outline."
        return ToolResult("", f"{text} Go to that slice first.", metadata={"found": False})
    rect = at.view.source_rect(at.box(box)) if box else None
    voxel, index = voxel_at(at, stack, point) if point else None, at.view.grid.slice or 0
    hints = Hints(index - stack.first, rect, voxel, slices=ends, visible=at.view.rect)
    return _outlined(viewer, at, stack, hints)


def voxel_at(at: Target, stack: Slices, point: Position) -> Voxel:
    if at.shows_a_slab:
        raise ToolExecutionError("A point on a projection is on no one slice. Go to a slice first.")
    shown, pixel = at.source_point(point)
    aligned = at.focus.patient.share_a_space(shown.image, stack.place.image)
    if not aligned or (voxel := stack.voxel_at(shown, pixel)) is None:
        raise ToolExecutionError(f"{point} on this view is not on the outline's slices.")
    return voxel


def _outlined(viewer: Viewer, at: Target, stack: Slices, hints: Hints) -> ToolResult:
    if (outline := segmented(viewer, stack, hints)) is None:
        text = "No clear boundary was found there, so there is no outline. Judge it by eye."
        return ToolResult("", text, metadata={"found": False})
    return show_outlines(viewer, [outline], at.focus)


def segmented(viewer: Viewer, stack: Slices, hints: Hints) -> Outline | None:
    """Return the segmenter's outline, unless it finds none in what the model could see."""
    patient, linked = viewer.focus.patient, viewer.focus.linked_to(stack.place.image)
    others = tuple(patient[n] for n in linked if patient[n].frames == 1)
    voxels = np.asarray(viewer.segmenter.segment(replace(stack, others=others), hints))
    if voxels.shape != stack.shape or voxels.dtype != np.bool_:
        raise ToolExecutionError(
            f"The segmenter {viewer.segmenter.name} returned {voxels.dtype} of shape "
            f"{voxels.shape}, not bool of shape {stack.shape}."
        )
    outline = Outline.of(within_slices(voxels, hints.slices), stack, hints)
    seen = outline and area(intersect(outline.footprint, hints.visible or outline.footprint))
    return outline if seen or stack.whole else None


def measure(
    viewer: Viewer,
    at: Target,
    point1: Position | None = None,
    point2: Position | None = None,
    outline: int | None = None,
) -> ToolResult:
    """The distance between two points, or an outline's long and short axis and mean value."""
    if point1 and point2 and outline is None:
        return measuring.measure(viewer, at, point1, point2)
    if point1 or point2 or outline is None:
        raise ToolExecutionError("Give either point1 and point2, or outline.")
    numbers = axes_and_mean(viewer.outline(outline))
    text = f"Outline {outline}, with its axes on its largest slice: {json_text(numbers)}"
    return ToolResult("", text, metadata=numbers)
