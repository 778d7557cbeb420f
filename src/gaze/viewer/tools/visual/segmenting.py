"""These tools outline a lesion. They read the source, whatever the view has done to it."""

from dataclasses import asdict, replace
from typing import Any, Literal

import numpy as np

from gaze.core.errors import ToolExecutionError
from gaze.core.geometry import Box, Position, area, intersect
from gaze.core.mask import Mask, bounds
from gaze.core.types import ToolResult
from gaze.core.util.values import json_text
from gaze.specialists.outline import Outline
from gaze.specialists.protocol import Hints, Voxel
from gaze.specialists.slices import Slices
from gaze.viewer.tools.focus import Focus
from gaze.viewer.tools.target import Target
from gaze.viewer.tools.viewer import Viewer
from gaze.viewer.tools.visual.outline_pictures import box_on, flat_picture, solid_picture
from gaze.viewer.view import View

_MOST_POINTS, _MOST_STEPS = 40, 5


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
) -> ToolResult:
    """Outline and measure a lesion in 3D, best from a tight box on its largest slice."""
    if candidate is None:
        series = at.focus.series
        if series.is_stack and series.count(at.view.grid.plane) == 1:
            return segment_region(viewer, at, box, point)  # It is one slice at several times.
        return _pointed_at(viewer, at, whole_stack(at), box, point)
    if box or point:
        raise ToolExecutionError("Give a candidate, or else a box or point, but not both.")
    if not 1 <= candidate <= len(viewer.candidates):
        listed = len(viewer.candidates)
        raise ToolExecutionError(f"find_candidates has listed {listed}, so there is no such one.")
    return _outlined(viewer, at, *viewer.candidates[candidate - 1])


def correct_outline(
    viewer: Viewer,
    at: Target,
    outline: int,
    include: list[Position] | None = None,
    exclude: list[Position] | None = None,
    level: Literal["tighter", "looser"] | None = None,
    first_slice: int | None = None,
    last_slice: int | None = None,
) -> ToolResult:
    """Redo an outline with corrections."""
    if not 1 <= outline <= len(viewer.outlines):
        made = f"1 to {len(viewer.outlines)}" if viewer.outlines else "none yet"
        raise ToolExecutionError(f"There is no outline {outline}. Outlines: {made}.")
    old = viewer.outlines[outline - 1]
    added, dropped = (
        tuple(_voxel(at, old.stack, point) for point in points or ())
        for points in (include, exclude)
    )
    hints = replace(
        old.hints,
        include=(*(each for each in old.hints.include if each not in dropped), *added),
        exclude=(*(each for each in old.hints.exclude if each not in added), *dropped),
        level=old.hints.level + {"tighter": -1, "looser": 1, None: 0}[level],
        slices=_range(old, first_slice, last_slice),
    )
    if hints == old.hints:
        raise ToolExecutionError("Give new points, a level, or a first or last slice.")
    if len(hints.include + hints.exclude) > _MOST_POINTS or abs(hints.level) > _MOST_STEPS:
        limits = f"{_MOST_POINTS} points and {_MOST_STEPS} steps of level"
        raise ToolExecutionError(f"An outline takes at most {limits}. Start again from a box.")
    return _outlined(viewer, at, old.stack, hints, outline)


def whole_stack(at: Target) -> Slices:
    """Return every slice of the target's plane."""
    stack = Slices(at.focus.series, at.view.grid.place, True)
    if stack.shape[0] == 1:
        raise ToolExecutionError("This image is a single slice. Select one that is a volume.")
    return stack


def _pointed_at(
    viewer: Viewer, at: Target, stack: Slices, box: Box | None, point: Position | None
) -> ToolResult:
    if not (box or point):
        raise ToolExecutionError("Give a rough box around the structure, or a point inside it.")
    if at.shows_a_slab:
        text = "A projection does not say which slice a lesion is on, so there is no outline."
        return ToolResult("", f"{text} Go to that slice first.", metadata={"found": False})
    rect = at.view.source_rect(at.box(box)) if box else None
    voxel, index = _voxel(at, stack, point) if point else None, at.view.grid.slice or 0
    return _outlined(
        viewer, at, stack, Hints(index - stack.first, rect, voxel, visible=at.view.rect)
    )


def _voxel(at: Target, stack: Slices, point: Position) -> Voxel:
    if at.shows_a_slab:
        raise ToolExecutionError("A point on a projection is on no one slice. Go to a slice first.")
    shown, pixel = at.source_point(point)
    aligned = at.focus.patient.share_a_space(shown.image, stack.place.image)
    if not aligned or (voxel := stack.voxel_at(shown, pixel)) is None:
        raise ToolExecutionError(f"{point} on this view is not on the outline's slices.")
    return voxel


def _range(old: Outline, first: int | None, last: int | None) -> tuple[int, int] | None:
    if first is None and last is None:
        return old.hints.slices
    if (count := old.stack.shape[0]) == 1:
        raise ToolExecutionError("That outline is of one slice. For more, use segment_volume.")
    first = old.block[0].start if first is None else first
    last = old.block[0].stop - 1 if last is None else last
    if not 0 <= first <= last < count:
        raise ToolExecutionError(f"Slices {first} to {last} are not a range in 0-{count - 1}.")
    return first, last


def _outlined(
    viewer: Viewer, at: Target, stack: Slices, hints: Hints, corrects: int | None = None
) -> ToolResult:
    outline = _segment(viewer, stack, hints)
    view, flat = _view_of(at.focus, stack), stack.shape[0] == 1
    if outline is None or (flat and area(intersect(outline.footprint, view.rect)) == 0):
        text = "No clear boundary was found there, so there is no outline. Judge it by eye."
        if corrects:
            text = f"Nothing would be left, so outline {corrects} stays as it is."
        return ToolResult("", text, metadata={"found": False})

    number = len(viewer.outlines) + 1
    picture = (
        flat_picture(view, outline, number)
        if flat
        else solid_picture(at.focus, view, outline, number)
    )
    numbers = {"box": box_on(picture, outline.footprint, at.box_format)}
    numbers |= _areas(outline) if flat else _volumes(outline)
    leaks, doubts = _doubts(outline)
    facts = {"found": True, **numbers, "source_box": list(outline.footprint), "outline": number}
    facts |= {"mask": asdict(outline.mask), "leaks": leaks}
    notes = [*_notes(outline, view), *doubts]
    notes.append(f"If the red line fits, you may cite {number} as `outline` in a finding.")
    name = f"Outline {number}, in place of {corrects}" if corrects else f"Outline {number}"
    viewer.outlines += (outline,)
    viewer.hidden_outlines |= {corrects} if corrects else set()
    if picture.panels == at.view.panels:
        viewer.focus = at.focus
    text = f"{name}: {json_text(numbers)}. {' '.join(notes)}"
    return ToolResult("", text, metadata=facts, pictures=(picture,), findings=(outline.finding,))


def _segment(viewer: Viewer, stack: Slices, hints: Hints) -> Outline | None:
    voxels = np.asarray(viewer.segmenter.segment(stack, hints))
    if voxels.shape != stack.shape or voxels.dtype != np.bool_:
        raise ToolExecutionError(
            f"The segmenter {viewer.segmenter.name} returned {voxels.dtype} of shape "
            f"{voxels.shape}, not bool of shape {stack.shape}."
        )
    first, last = hints.slices or (0, len(voxels) - 1)
    if (block := bounds(voxels[first : last + 1])) is None:
        return None
    block = slice(block[0].start + first, block[0].stop + first), block[1], block[2]
    kept, start = (
        voxels[block].copy(),
        (block[0].start + stack.first, block[1].start, block[2].start),
    )
    return Outline(Mask.of(kept, stack.grid, start), stack, hints, block, kept)


def _view_of(focus: Focus, stack: Slices) -> View:
    """Return the current view if it is of these slices, and otherwise a new one."""
    now, then = focus.view.grid.place, stack.place
    same = now == then or (stack.shape[0] > 1 and now._replace(slice=then.slice) == then)
    if same and not focus.view.spec.slab:
        return focus.view
    return focus.fresh(then).changed(window=focus.latest(then.image).spec.window)


def _areas(outline: Outline) -> dict[str, Any]:
    pixels = int(outline.voxels.sum())
    sizes = {"area_pixels": pixels, "long_axis_pixels": round(outline.long_axis(0), 1)}
    if spacing := outline.stack.pixel_mm:
        sizes["area_mm2"] = _rounded(pixels * spacing[0] * spacing[1])
        sizes["long_axis_mm"] = _rounded(outline.long_axis(0, spacing))
    return sizes


def _volumes(outline: Outline) -> dict[str, Any]:
    stack, mask, slices = outline.stack, outline.mask, outline.block[0]
    sizes: dict[str, Any] = {
        "volume_ml": None,
        "first_slice": slices.start,
        "last_slice": slices.stop - 1,
        "largest_slice": outline.largest,
    }
    if not stack.in_millimetres:
        return sizes | {"voxels": mask.count, "diameters_voxels": list(mask.shape[::-1])}
    steps = mask.grid.spacing if mask.in_patient else stack.spacing
    return sizes | {
        "volume_ml": _rounded(mask.volume_ml or mask.count * float(np.prod(steps)) / 1000),
        "diameters_mm": list(map(_rounded, np.multiply(mask.shape, steps)[::-1].tolist())),
        "long_axis_mm": _rounded(outline.long_axis(outline.largest, stack.spacing[:0:-1])),
    }


def _notes(outline: Outline, view: View) -> list[str]:
    stack, slices = outline.stack, outline.block[0]
    if stack.shape[0] > 1:
        notes = [
            f"The box is on {stack.place.plane or 'the'} slice {outline.largest} in this picture, "
            "and is wide enough for all its slices.",
            "Diameters are width, height and depth through the slices.",
        ]
        cut = slices.start == 0 or slices.stop == stack.shape[0]
        return notes + ["It reaches the end of the scan, so it may be larger."] * cut
    notes = [] if stack.pixel_mm else ["Sizes are in source pixels; the spacing is unknown."]
    if intersect(outline.footprint, view.rect) != outline.footprint:
        notes.append("It runs beyond this view: the box is of the visible part, the sizes of all.")
    return notes


def _doubts(outline: Outline) -> tuple[bool, list[str]]:
    """Return whether the outline may leak, and what the model should check."""
    signs, notes = outline.leaks(), []
    sides = outline.open_sides() if outline.stack.shape[0] > 1 else []
    if sides:
        notes.append(
            f"On slice {outline.hints.slice} the same signal goes on past the box's "
            f"{' and '.join(sides)}: if that is lesion, widen the box."
        )
        signs.append("it touches like tissue")
    share = outline.share_without_edge()
    guess = f"{share:.0%} of its rim has no edge, and is a guess from its shape"
    if share > 0.5:
        signs.append(guess)
    elif share > 0.25:
        notes.append(f"{guess}.")
    return bool(signs), [f"Warning, it may leak: {'; '.join(signs)}."] * bool(signs) + notes


def _rounded(number: float) -> float:
    """Return one decimal, or three significant digits for what is small."""
    return round(number, 1) if number >= 10 else float(f"{number:.3g}")
