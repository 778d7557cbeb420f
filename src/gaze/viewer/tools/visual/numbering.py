"""Every outline gets its number here, and the model is shown it and told its sizes."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from gaze.core.geometry import area, intersect
from gaze.core.mask import Mask
from gaze.core.types import ToolResult
from gaze.core.util.grouping import grouped
from gaze.core.util.values import Json, json_text
from gaze.specialists.outline import Outline
from gaze.viewer.drawing import colour_of
from gaze.viewer.encoding import noting
from gaze.viewer.tools.focus import Focus
from gaze.viewer.tools.viewer import Viewer
from gaze.viewer.tools.visual.outline_pictures import (
    box_on,
    outline_pictures,
    steady_field,
    view_of,
)


def show_outlines(
    viewer: Viewer,
    outlines: Sequence[Outline],
    focus: Focus | None = None,
    in_place_of: Sequence[int] = (),
    signs: Sequence[str] = (),
) -> ToolResult:
    """Give outlines the viewer's next numbers, draw them, and return them for an answer to cite.

    The result has a finding for each. The metadata of one outline has its facts, and that of
    several has a list of these under `outlines`. `signs` are reasons to suspect a leak that only
    the caller knows.
    """
    focus = focus or viewer.focus
    framed = tuple(replace(each, field=steady_field(each)) for each in outlines)
    numbered = dict(enumerate(framed, len(viewer.outlines) + 1))
    before, hidden = viewer.hidden_outlines, viewer.hidden_outlines | set(in_place_of)
    after = replace(viewer, outlines=viewer.outlines + framed, hidden_outlines=hidden, marks=())
    shown, listed, lines = outline_pictures(focus, numbered, after.drawn), [], []
    replaced = f", in place of {' and '.join(map(str, in_place_of))}" * bool(in_place_of)
    for number, outline in numbered.items():
        picture, tile = shown[number]
        told: Json = {k: v for k in ("label", "author", "score") if (v := getattr(outline, k))}
        told["box"] = box_on(picture, outline.footprint, viewer.box_format, tile)
        told |= (_areas if outline.stack.shape[0] == 1 else _volumes)(outline) | _mean(outline)
        leaks, doubts = _doubts(outline, signs)
        more = {"outline": number, "source_box": list(outline.footprint), "leaks": leaks}
        listed.append(told | more)
        notes = [*_notes(outline, focus), *doubts]
        lines.append(" ".join([f"Outline {number}{replaced}: {json_text(told)}.", *notes]))
    leaking = [each["outline"] for each in listed if each["leaks"]]
    pictures = tuple(
        noting(picture, *(f"outline {number} may leak" for number in numbers if number in leaking))
        for picture, numbers in grouped(shown, lambda number: shown[number][0]).items()
    )
    viewer.outlines, viewer.hidden_outlines = after.outlines, hidden
    if [each.panels for each in pictures] == [focus.view.panels]:
        viewer.focus = focus
    if len(outlines) == 1:
        facts = listed[0] | {"mask": asdict(outlines[0].mask)}
        fits = f"If the {colour_of(number)} line fits, you may cite {number}"
    else:
        facts, fits = {"outlines": listed}, "If a line fits, you may cite its number"
    if stale := [number for number in in_place_of if number in before]:
        lines.append(f"This starts from outline {stale[0]}, without any later edit of that one.")
    if len(outlines) == 1 and outlines[0].hints and outlines[0].stack.shape[0] > 1 and not leaking:
        lines.append("Check that no lesion lies outside it, also beyond its ends.")
    lines.append(f"{fits} as `outline` in a finding, which then needs no box or slices.")
    facts["found"], findings = bool(outlines), tuple(each.finding for each in outlines)
    return ToolResult("", "\n".join(lines), metadata=facts, pictures=pictures, findings=findings)


def _areas(outline: Outline) -> Json:
    pixels, spacing = int(outline.voxels.sum()), outline.stack.pixel_mm
    sizes = {"area_pixels": pixels} | _axes(outline, None)
    if spacing:
        sizes |= {"area_mm2": _rounded(pixels * spacing[0] * spacing[1])} | _axes(outline, spacing)
    return sizes


def _volumes(outline: Outline) -> Json:
    stack, mask, slices = outline.stack, outline.mask, outline.block[0]
    sizes: Json = {
        "volume_ml": None,
        "first_slice": slices.start,
        "last_slice": slices.stop - 1,
        "largest_slice": outline.largest,
    }
    if not stack.in_millimetres:
        return sizes | {"voxels": mask.count, "diameters_voxels": list(mask.shape[::-1])}
    steps = mask.grid.spacing if mask.in_patient else stack.spacing
    sizes["volume_ml"] = _rounded(mask.volume_ml or mask.count * float(np.prod(steps)) / 1000)
    sizes["diameters_mm"] = list(map(_rounded, np.multiply(mask.shape, steps)[::-1].tolist()))
    return sizes | _axes(outline, stack.pixel_mm)


def axes_and_mean(outline: Outline) -> Json:
    return _axes(outline, outline.stack.pixel_mm) | _mean(outline)


def _axes(outline: Outline, pixel_mm: Sequence[float] | None) -> Json:
    long, short = Mask.of(outline.voxels).axes(pixel_mm)
    unit = "mm" if pixel_mm else "pixels"
    return {f"long_axis_{unit}": _rounded(long), f"short_axis_{unit}": _rounded(short)}


def _mean(outline: Outline) -> Json:
    values, units = outline.stack.read(outline.block)[outline.voxels], outline.stack.series.units
    values = values[np.isfinite(values)]
    name = f"mean_{units}".lower() if units in ("HU", "SUV") else "mean"
    return {name: _rounded(float(values.mean(dtype=np.float64)))} if values.size else {}


def _notes(outline: Outline, focus: Focus) -> list[str]:
    stack, slices = outline.stack, outline.block[0]
    if stack.shape[0] > 1:
        cut = slices.start == 0 or slices.stop == stack.shape[0]
        return ["It reaches the end of the scan, so it may be larger."] * cut
    notes = [] if stack.pixel_mm else ["Sizes are in source pixels; the spacing is unknown."]
    visible = area(intersect(outline.footprint, view_of(focus, outline).rect))
    if visible < area(outline.footprint):
        notes.append("It runs beyond this view: the box is of the visible part, the sizes of all.")
    return notes


def _doubts(outline: Outline, known: Sequence[str]) -> tuple[bool, list[str]]:
    """Return whether an outline may leak, and what to check. Only a segmenter's is examined."""
    signs, notes = list(known), []
    if outline.hints:
        signs += outline.leaks()
        if sides := outline.open_sides() if outline.stack.shape[0] > 1 else []:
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
    return round(number, 1) if abs(number) >= 10 else float(f"{number:.3g}")
