"""This tool lists small spots, or changes since a prior, for the model to accept or reject."""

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
from gaze.viewer.tools.target import Target
from gaze.viewer.tools.typed import Range
from gaze.viewer.tools.viewer import Viewer
from gaze.viewer.tools.visual.numbering import show_outlines
from gaze.viewer.tools.visual.outline_pictures import Spot, box_on, contact_sheets, place_facts
from gaze.viewer.tools.visual.segmenting import listed_candidate, segmented

_MOST_SEQUENCES = 4
_THIN_MM = 2.0
_LINE = (
    "{candidate}: {change}, image {image} slice {slice} ({first_slice}-{last_slice}) {box} {score}"
)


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
    from gaze.specialists.spots import find_spots  # SciPy would slow every start

    view, source = at.view, at.focus.series
    stack = Slices(source, view.grid.place, whole=True)
    within = view.source_rect(at.box(box)) if box else None
    if kind == "change":
        return list_changes(viewer, at, within, count)
    # Bright means bright as the image opens, and some files show low values as white.
    dark = (kind == "dark") != source.window.inverted
    spots = find_spots(stack, count, dark, within, stack.is_ct)
    viewer.candidates = tuple((stack, Hints(s.voxel[0], s.box, s.voxel)) for s in spots)
    if not spots:
        return ToolResult("", f"No {kind} spot stands out.", metadata={"candidates": []})
    flat = stack.place.slice is None
    found = [(stack.place._replace(slice=None if flat else s.voxel[0]), s.box) for s in spots]
    tiles = contact_sheets(at.focus, [_on_each_sequence(at.focus.patient, *each) for each in found])
    listed = [
        {
            "candidate": number,
            "box": box_on(sheet, spot.box, at.box_format, tile),
            "score": spot.score,
        }
        | place_facts(stack, spot.voxel, spot.box, spot.slices)
        for number, (spot, (sheet, tile)) in enumerate(zip(spots, tiles, strict=True), 1)
    ]
    lines = [
        "{candidate}: {slice} ({first_slice}-{last_slice}) {box} {score}".format(**each)
        for each in listed
    ]
    text = (
        f"{len(spots)} {kind} spots, the most distinct first. Many are normal tissue, so judge "
        "each. Give the numbers of all that are lesions to this tool as `accept`, or use a box on "
        "the picture that shows it.\nNumber: largest slice (first-last) box score\n"
    )
    sheets = tuple(dict.fromkeys(sheet for sheet, _ in tiles))
    return ToolResult("", text + "\n".join(lines), metadata={"candidates": listed}, pictures=sheets)


def _on_each_sequence(patient: Patient, place: Place, box: Rect) -> list[Spot]:
    """Return a spot, and the same place on the other volumes of its visit that cover it.

    With no other volume it is shown in a second plane, which tells a ball from a fold or a vessel.
    """
    own, spots = patient[place.image], [(place, box)]
    if not own.is_stack:
        return spots
    grid = own.slice_grid(place)
    middle, corners = grid.middle_of(box), grid.to_world(np.reshape(box, (2, 2)))

    def spot_on(image: int, plane: str | None) -> Spot:
        series = patient[image]
        there = Place(image, plane, int(series.plane(plane).grid.nearest_slice(middle)))
        return there, ordered(series.slice_grid(there).to_pixels(corners).ravel().tolist())

    for image in patient.same_visit_and_space(place.image):
        series = patient[image]
        if (
            image != place.image
            and patient.are_linked(image, place.image)
            and series.covers(middle)
        ):
            spots.append(
                spot_on(
                    image, place.plane if place.plane in series.planes else series.opening_plane
                )
            )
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


class _Sighting(NamedTuple):
    """This is where a change lies in the slices of one visit."""

    stack: Slices
    voxel: Voxel
    box: PixelRect
    slices: tuple[int, int]


def list_changes(viewer: Viewer, at: Target, within: PixelRect | None, count: int) -> ToolResult:
    from gaze.specialists.change import find_changes  # SciPy would slow every start

    patient, shown = at.focus.patient, at.view.grid
    then, now = _pair(patient, shown.image)
    to_shown, to_prior = patient.link(now, shown.image), patient.link(now, then)
    assert to_shown
    assert to_prior

    def is_within(point: Points) -> bool:
        x, y = shown.to_pixels(to_shown.place_of(point))
        return not within or bool(within[0] <= x <= within[2] and within[1] <= y <= within[3])

    changes = find_changes(patient, now, then, count, is_within)
    compared = f"from image {then} to image {now}"
    pairs = [
        (
            _sighting(patient, then, to_prior.place_of(each.points)),
            _sighting(patient, now, each.points),
        )
        for each in changes
    ]
    # A lesion is listed, and outlined, at the visit where it is larger.
    sides = [int(each.kind in ("new", "grown")) for each in changes]
    larger = [pair[side] for pair, side in zip(pairs, sides, strict=True)]
    viewer.candidates = tuple(
        (each.stack, Hints(each.voxel[0], each.box, each.voxel)) for each in larger
    )
    if not changes:
        return ToolResult("", f"No change {compared} stands out.", metadata={"candidates": []})
    tiles = contact_sheets(
        at.focus, [[(each.stack.place, each.box) for each in pair] for pair in pairs]
    )
    listed = [
        {"candidate": number, "change": change.kind, "image": seen.stack.place.image}
        | {"box": box_on(sheet, seen.box, at.box_format, tile + side), "score": change.score}
        | place_facts(seen.stack, seen.voxel, seen.box, seen.slices)
        for number, (change, seen, side, (sheet, tile)) in enumerate(
            zip(changes, larger, sides, tiles, strict=True), 1
        )
    ]
    text = (
        f"{len(changes)} possible changes {compared}, the most distinct first, each shown before "
        "and after. Many come of noise or of slices that lie differently, so judge each. `accept` "
        "outlines a lesion at the visit where it is larger."
    )
    if not patient.look_alike(then, now):
        text += " The two images differ in contrast, so most of these may be false."
    lines = [text, "Number: change, where, box, score", *(_LINE.format(**row) for row in listed)]
    sheets = tuple(dict.fromkeys(sheet for sheet, _ in tiles))
    return ToolResult("", "\n".join(lines), metadata={"candidates": listed}, pictures=sheets)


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


def _sighting(patient: Patient, image: int, points: Points) -> _Sighting:
    """Return the slice of an image that holds the most of these points, and their box on it."""
    series = patient[image]
    slices = series.plane().grid.nearest_slice(points)
    counts = np.bincount(slices)
    fullest = np.flatnonzero(counts == counts.max())
    place = Place(image, series.opening_plane, index := int(fullest[len(fullest) // 2]))
    grid = series.slice_grid(place)
    pixels = grid.to_pixels(points[slices == index]).clip(0, np.subtract(grid.size, 1))
    x1, y1 = np.maximum(np.floor(pixels.min(axis=0) - 0.5), 0).astype(int).tolist()
    x2, y2 = np.minimum(np.ceil(pixels.max(axis=0) + 0.5), grid.size).astype(int).tolist()
    x, y = (
        pixels[np.linalg.norm(pixels - pixels.mean(axis=0), axis=1).argmin()].astype(int).tolist()
    )
    ends = int(slices.min()), int(slices.max())
    return _Sighting(Slices(series, place, True), (index, y, x), (x1, y1, x2, y2), ends)
