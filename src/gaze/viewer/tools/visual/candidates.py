"""This tool lists small spots, or changes since a prior, for the model to accept or reject."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, NamedTuple

import numpy as np

from gaze.core.errors import ToolExecutionError
from gaze.core.geometry import Box, PixelRect, Place, Rect, ordered
from gaze.core.space import Points
from gaze.core.types import ToolResult
from gaze.scans.patient import Patient
from gaze.specialists.outline import Outline
from gaze.specialists.protocol import Hints, Slices, Voxel
from gaze.viewer.lesion_pictures import slice_through
from gaze.viewer.tools.focus import Focus
from gaze.viewer.tools.target import Target
from gaze.viewer.tools.typed import Range
from gaze.viewer.tools.viewer import Viewer
from gaze.viewer.tools.visual.numbering import show_outlines
from gaze.viewer.tools.visual.outline_pictures import Spot, box_on, contact_sheets, most_central
from gaze.viewer.tools.visual.segmenting import listed_candidate, segmented

_MOST_SEQUENCES = 4
_THIN_MM = 2.0
_SPOT = "{candidate}: {slice} ({first_slice}-{last_slice}) {box} {score}"
_CHANGE = (
    "{candidate}: {change}, image {image} slice {slice} ({first_slice}-{last_slice}) {box} {score}"
)


class _Candidate(NamedTuple):
    stack: Slices
    voxel: Voxel
    box: PixelRect
    slices: tuple[int, int]
    score: float
    tiles: Sequence[Spot] = ()
    own_tile: int = 0
    """Which of its tiles shows `stack`."""
    change: str | None = None


def find_candidates(
    viewer: Viewer,
    at: Target,
    kind: Annotated[Literal["bright", "dark", "change"], "Change is since a prior."] = "bright",
    box: Box | None = None,
    count: Annotated[int, Range(1, 64)] = 60,
    accept: Annotated[list[int] | None, "Outline these of the last list."] = None,
) -> ToolResult:
    """List small spots that may be lesions, on all slices."""
    if accept:
        return _accepted(viewer, at, accept)
    within = at.view.source_rect(at.box(box)) if box else None
    if kind == "change":
        return _list_changes(viewer, at, within, count)
    return _list_spots(viewer, at, within, count, kind)


def _list_spots(
    viewer: Viewer, at: Target, within: PixelRect | None, count: int, kind: str
) -> ToolResult:
    from gaze.specialists.spots import find_spots  # SciPy would slow every start

    stack, found = Slices(at.focus.series, at.view.grid.place, whole=True), []
    # Bright means bright as the image opens, and some files show low values as white.
    dark = (kind == "dark") != stack.series.window.inverted
    for spot in find_spots(stack, count, dark, within, stack.is_ct):
        place = stack.place._replace(slice=None if stack.place.slice is None else spot.voxel[0])
        tiles = _on_each_sequence(at.focus, place, spot.box)
        found.append(_Candidate(stack, spot.voxel, spot.box, spot.slices, spot.score, tiles))
    text = (
        f"{len(found)} {kind} spots, the most distinct first. Many are normal tissue, so judge "
        "each. Give the numbers of all that are lesions to this tool as `accept`, or use a box on "
        "the picture that shows it.\nNumber: largest slice (first-last) box score"
    )
    return _listed(viewer, at, found, text if found else f"No {kind} spot stands out.")


def _list_changes(viewer: Viewer, at: Target, within: PixelRect | None, count: int) -> ToolResult:
    from gaze.specialists.change import find_changes  # SciPy would slow every start

    patient, shown, found = at.focus.patient, at.view.grid, []
    then, now = _pair(patient, shown.image)
    to_shown, to_prior = patient.link(now, shown.image), patient.link(now, then)
    assert to_shown
    assert to_prior

    def is_within(point: Points) -> bool:
        x, y = shown.to_pixels(to_shown.place_of(point))
        return not within or bool(within[0] <= x <= within[2] and within[1] <= y <= within[3])

    for change in find_changes(patient, now, then, count, is_within):
        before = _sighting(patient, then, to_prior.place_of(change.points), change.score)
        pair = before, _sighting(patient, now, change.points, change.score)
        # A lesion is listed, and outlined, at the visit where it is larger.
        larger = int(change.kind in ("new", "grown"))
        tiles = [(each.stack.place, each.box) for each in pair]
        found.append(pair[larger]._replace(tiles=tiles, own_tile=larger, change=change.kind))
    compared = f"from image {then} to image {now}"
    if not found:
        return _listed(viewer, at, found, f"No change {compared} stands out.")
    text = (
        f"{len(found)} possible changes {compared}, the most distinct first, each shown before "
        "and after. Many come of noise or of slices that lie differently, so judge each. `accept` "
        "outlines a lesion at the visit where it is larger."
    )
    if not patient.look_alike(then, now):
        text += " The two images differ in contrast, so most of these may be false."
    return _listed(viewer, at, found, f"{text}\nNumber: change, where, box, score")


def _listed(viewer: Viewer, at: Target, found: Sequence[_Candidate], heading: str) -> ToolResult:
    """Number and show the candidates, and keep them so that the model can accept some."""
    viewer.candidates = tuple((c.stack, Hints(c.voxel[0], c.box, c.voxel)) for c in found)
    shown = contact_sheets(at.focus, [each.tiles for each in found]) if found else []
    listed, lines = [], [heading]
    for number, (each, (sheet, tile)) in enumerate(zip(found, shown, strict=True), 1):
        (index, row, column), (first, last), stack = each.voxel, each.slices, each.stack
        grid = stack.series.slice_grid(stack.place._replace(slice=index))
        facts = {
            "candidate": number,
            **({"change": each.change, "image": stack.place.image} if each.change else {}),
            "box": box_on(sheet, each.box, at.box_format, tile + each.own_tile),
            "score": each.score,
            "slice": index,
            "source_box": list(each.box),
            "first_slice": first,
            "last_slice": last,
            "patient_mm": grid.patient_mm(column + 0.5, row + 0.5),
        }
        listed.append(facts)
        lines.append((_CHANGE if each.change else _SPOT).format(**facts))
    sheets = tuple(dict.fromkeys(sheet for sheet, _ in shown))
    return ToolResult("", "\n".join(lines), metadata={"candidates": listed}, pictures=sheets)


def _on_each_sequence(focus: Focus, place: Place, box: Rect) -> list[Spot]:
    """Return a spot, and the same place on the other volumes of its visit that cover it.

    With no other volume it is shown in a second plane, which tells a ball from a fold or a vessel.
    """
    own, spots = focus.patient[place.image], [(place, box)]
    grid = own.slice_grid(place)
    middle, corners = grid.middle_of(box), grid.to_world(np.reshape(box, (2, 2)))

    def spot_on(image: int, plane: str | None) -> Spot:
        series = focus.patient[image]
        plane = plane if plane in series.planes else series.opening_plane
        there = Place(image, plane, int(series.plane(plane).grid.nearest_slice(middle)))
        return there, ordered(series.slice_grid(there).to_pixels(corners).ravel().tolist())

    linked = focus.linked_to(place.image)
    spots += [spot_on(each, place.plane) for each in linked if focus.patient[each].covers(middle)]
    if len(spots) == 1 and len(own.planes) == 3 and own.grid.spacing.max() <= _THIN_MM:
        spots.append(spot_on(place.image, "axial" if place.plane == "coronal" else "coronal"))
    return spots[:_MOST_SEQUENCES]


def _accepted(viewer: Viewer, at: Target, numbers: list[int]) -> ToolResult:
    """Outline candidates. One that is part of another's lesion gets no outline of its own."""
    chosen = {number: listed_candidate(viewer, number) for number in numbers}
    made, notes = dict[int, Outline](), []
    for number, (stack, hints) in chosen.items():
        outline = segmented(viewer, stack, hints)
        if outline is None:
            notes.append(f"Candidate {number} has no clear boundary, so report it by its box.")
        elif same := [n for n, each in made.items() if _are_one(each, outline)]:
            notes.append(f"Candidate {number} is part of candidate {same[0]}.")
        else:
            made[number] = replace(outline, label=f"candidate {number}")
    if not made:
        return ToolResult("", "\n".join(notes), metadata={"found": False})
    result = show_outlines(viewer, list(made.values()), at.focus)
    return replace(result, description="\n".join([result.description, *notes]))


def _are_one(earlier: Outline, later: Outline) -> bool:
    return bool(earlier.mask.contains(later.mask.points()).mean() > 0.5)


def _pair(patient: Patient, image: int) -> tuple[int, int]:
    """Return a prior and a current image. One is this, and the other is most like it."""
    latest = len(patient.visits) - 1
    if not patient.visits[latest].role:
        raise ToolExecutionError("There is no prior to compare with.")
    is_current = patient.visit_of(image) == latest
    for visit in reversed(range(latest)) if is_current else [latest]:
        other = patient.counterpart(image, visit)
        if other is not None and patient[image].count() > 1:
            return (other, image) if is_current else (image, other)
    raise ToolExecutionError(
        f"No volume of the same kind at another visit is registered to image {image}, so change "
        "cannot be listed. Compare the visits by eye."
    )


def _sighting(patient: Patient, image: int, points: Points, score: float) -> _Candidate:
    """Return the slice of an image that holds the most of these points, and their box on it."""
    series = patient[image]
    slices = series.plane().grid.nearest_slice(points)
    place = Place(image, series.opening_plane, index := slice_through(series.plane().grid, points))
    grid = series.slice_grid(place)
    pixels = grid.to_pixels(points[slices == index]).clip(0, np.subtract(grid.size, 1))
    x1, y1 = np.maximum(np.floor(pixels.min(axis=0) - 0.5), 0).astype(int).tolist()
    x2, y2 = np.minimum(np.ceil(pixels.max(axis=0) + 0.5), grid.size).astype(int).tolist()
    x, y = most_central(pixels).astype(int).tolist()
    ends = int(slices.min()), int(slices.max())
    return _Candidate(Slices(series, place, True), (index, y, x), (x1, y1, x2, y2), ends, score)
