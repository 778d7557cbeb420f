"""With these tools a model fixes what it sees is wrong with an outline."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Annotated, Literal

import numpy as np

from gaze.core.errors import ToolExecutionError
from gaze.core.geometry import Point, Position
from gaze.core.mask import Voxels
from gaze.core.types import ToolResult
from gaze.specialists import mask_edits
from gaze.specialists.outline import Outline
from gaze.specialists.protocol import Hints, Slices
from gaze.viewer.encoding import picture_of
from gaze.viewer.tools.target import Target
from gaze.viewer.tools.viewer import Viewer
from gaze.viewer.tools.visual.numbering import show_outlines
from gaze.viewer.tools.visual.segmenting import segmented, voxel_at

_MOST_POINTS, _MOST_STEPS, _MOST_CORNERS = 40, 5, 1000
_MOST_GROWTH = 1.5


def correct_outline(
    viewer: Viewer,
    at: Target,
    outline: int,
    include: list[Position] | None = None,
    exclude: list[Position] | None = None,
    level: Literal["tighter", "looser"] | None = None,
    first_slice: int | None = None,
    last_slice: int | None = None,
    join: list[int] | None = None,
    subtract: list[int] | None = None,
    keep: Annotated[
        list[float] | None, "Only values (HU) in [low, high]. If noisy, add fill_holes."
    ] = None,
    fill_holes: bool | None = None,
    discard: bool | None = None,
) -> ToolResult:
    """Fix an outline, in any of these ways at once. join and subtract take other outlines."""
    old = viewer.outline(outline)
    stack, hints = old.stack, _hints(at, old, include, exclude, level, first_slice, last_slice)
    edits = join or subtract or keep is not None or fill_holes
    if bool(discard) == bool(hints or edits):
        raise ToolExecutionError("Give new points, a level, slices or an edit, or discard alone.")
    if discard:
        viewer.hidden_outlines |= {outline}
        return ToolResult("", f"Outline {outline} is discarded.", metadata={"discarded": outline})
    if keep is not None and (len(keep) != 2 or keep[0] > keep[1]):
        raise ToolExecutionError("keep takes two values, the lowest and then the highest.")
    new = _with_hints(viewer, old, hints) if hints else old
    growth = new.mask.volume / old.mask.volume if new and include else 1
    signs = [f"`include` made it {growth:.1f} times as large"] * (growth > _MOST_GROWTH)
    if new and edits:
        # What is joined to the outline of one slice may lie on others.
        stack = replace(stack, whole=True) if join else stack
        others = [_voxels_of(viewer, number, stack) for number in join or ()]
        voxels = reduce(np.logical_or, others, new.on(stack))
        voxels = mask_edits.within_values(voxels, stack, *keep) if keep else voxels
        voxels = mask_edits.without_holes(voxels) if fill_holes else voxels
        for number in subtract or ():
            voxels &= ~_voxels_of(viewer, number, stack)
        ends = first_slice or 0, len(voxels) if last_slice is None else last_slice
        new = Outline.of(mask_edits.within_slices(voxels, ends), stack)
    return _in_place_of(viewer, at, new, list(dict.fromkeys([outline, *(join or ())])), signs)


def draw_outline(
    viewer: Viewer,
    at: Target,
    polygons: list[list[Position]],
    outline: Annotated[int | None, "Redraw these slices of it."] = None,
) -> ToolResult:
    """Draw by hand. In 3D draw both end slices and a few more; those between are interpolated."""
    if at.shows_a_slab:
        raise ToolExecutionError("A projection is no one slice. Draw on slices.")
    if min(map(len, polygons), default=0) < 3 or sum(map(len, polygons)) > _MOST_CORNERS:
        raise ToolExecutionError(
            f"A polygon has at least 3 corners, and all have {_MOST_CORNERS} at most."
        )
    # The corners share one convention, so that [1, 1] beside [90, 40] is a pixel.
    fractions = all(max(corner) < 2 for polygon in polygons for corner in polygon)
    on = replace(at, picture=at.picture or picture_of(at.view), fractions=fractions)
    places, drawn = [], dict[int, list[list[Point]]]()
    for number, polygon in enumerate(polygons, 1):
        grids, corners = zip(*map(on.source_point, polygon), strict=True)
        if len(set(grids)) > 1:
            raise ToolExecutionError(f"Polygon {number} straddles tiles. Draw each within one.")
        places.append(grids[0].place)
        drawn.setdefault(grids[0].slice or 0, []).append(list(corners))
    if len({place._replace(slice=None) for place in places}) > 1:
        raise ToolExecutionError("Draw all the polygons on slices of one image and one plane.")
    stack = Slices(at.focus.patient[places[0].image], places[0], whole=True)
    before = np.zeros(stack.shape, bool) if outline is None else _voxels_of(viewer, outline, stack)
    voxels = mask_edits.redrawn(before, drawn, stack.grid.depths)
    if voxels.any(axis=(1, 2)).sum() == 1:  # It has an area, and no volume.
        stack, voxels = replace(stack, whole=False), voxels[list(drawn)]
    return _in_place_of(viewer, at, Outline.of(voxels, stack), [outline] if outline else [])


def _hints(
    at: Target,
    old: Outline,
    include: list[Position] | None,
    exclude: list[Position] | None,
    level: str | None,
    first: int | None,
    last: int | None,
) -> Hints | None:
    """Return an outline's hints with these corrections, or `None` if they change nothing."""
    before = old.hints or Hints(old.largest)
    added, dropped = (
        tuple(voxel_at(at, old.stack, point) for point in points or ())
        for points in (include, exclude)
    )
    hints = replace(
        before,
        include=(*(each for each in before.include if each not in dropped), *added),
        exclude=(*(each for each in before.exclude if each not in added), *dropped),
        level=before.level + {"tighter": -1, "looser": 1, None: 0}[level],
        slices=before.slices if first is None and last is None else _range(old, first, last),
    )
    if len(hints.include + hints.exclude) > _MOST_POINTS or abs(hints.level) > _MOST_STEPS:
        limits = f"{_MOST_POINTS} points and {_MOST_STEPS} steps of level"
        raise ToolExecutionError(f"An outline takes at most {limits}. Start again from a box.")
    return None if hints == before else hints


def _range(old: Outline, first: int | None, last: int | None) -> tuple[int, int]:
    if (count := old.stack.shape[0]) == 1:
        raise ToolExecutionError("That outline is of one slice. For more, use segment_volume.")
    first = old.block[0].start if first is None else first
    last = old.block[0].stop - 1 if last is None else last
    if not 0 <= first <= last < count:
        raise ToolExecutionError(f"Slices {first} to {last} are not a range in 0-{count - 1}.")
    return first, last


def _with_hints(viewer: Viewer, old: Outline, hints: Hints) -> Outline | None:
    """Segment again, unless that would lose what a specialist or an edit has made."""
    from gaze.specialists.weightless.edits import corrected  # SciPy would slow every start.

    if old.hints:
        return segmented(viewer, old.stack, hints)
    voxels = corrected(old.stack, old.on(old.stack), hints)
    return Outline.of(mask_edits.within_slices(voxels, hints.slices), old.stack)


def _voxels_of(viewer: Viewer, number: int, stack: Slices) -> Voxels:
    """Return an outline on a stack, provided that it shows the same anatomy at the same visit."""
    outline, image = viewer.outline(number), stack.place.image
    if outline.image not in (image, *viewer.focus.linked_to(image)):
        raise ToolExecutionError(
            f"Outline {number} is on image {outline.image}, which is of another visit than image "
            f"{image} or is not aligned with it. Keep their outlines apart."
        )
    if not (voxels := outline.on(stack)).any():
        raise ToolExecutionError(f"Outline {number} holds no voxel of these slices.")
    return voxels


def _in_place_of(
    viewer: Viewer, at: Target, new: Outline | None, old: list[int], signs: Sequence[str] = ()
) -> ToolResult:
    if new is None:
        text = f"Nothing would be left, so outline {old[0]} stays as it is."
        return ToolResult("", text, metadata={"found": False})
    if old:
        first = viewer.outline(old[0])
        field = first.field if first.stack.grid is new.stack.grid else None
        new = replace(new, label=first.label, field=field)
    return show_outlines(viewer, [new], at.focus, old, signs)
