"""This tool lists small spots for the model to accept or reject."""

from typing import Annotated, Literal

from gaze.core.geometry import Box
from gaze.core.types import ToolResult
from gaze.specialists.protocol import Hints
from gaze.viewer.tools.target import Target
from gaze.viewer.tools.typed import Range
from gaze.viewer.tools.viewer import Viewer
from gaze.viewer.tools.visual.outline_pictures import box_on, contact_sheets
from gaze.viewer.tools.visual.segmenting import whole_stack


def find_candidates(
    viewer: Viewer,
    at: Target,
    kind: Literal["bright", "dark"] = "bright",
    box: Box | None = None,
    count: Annotated[int, Range(1, 64)] = 60,
) -> ToolResult:
    """List small spots that may be lesions, on all slices."""
    from gaze.specialists.spots import find_spots  # SciPy would slow every start

    stack, view, source = whole_stack(at), at.view, at.focus.series
    within = view.source_rect(at.box(box)) if box else None
    # Bright means bright as the image opens, and some files show low values as white.
    dark = (kind == "dark") != source.window.inverted
    spots = find_spots(stack, count, dark, within, source.units == "HU")
    viewer.candidates = tuple((stack, Hints(s.voxel[0], s.box, s.voxel)) for s in spots)
    if not spots:
        return ToolResult("", f"No {kind} spot stands out.", metadata={"candidates": []})
    sheets = contact_sheets(at.focus, stack, [(spot.voxel[0], spot.box) for spot in spots])
    tiles = [(sheet, tile) for sheet in sheets for tile in range(len(sheet.panels))]
    listed = [
        {
            "candidate": number,
            "slice": spot.voxel[0],
            "box": box_on(sheet, spot.box, at.box_format, tile),
            "source_box": list(spot.box),
            "first_slice": spot.slices[0],
            "last_slice": spot.slices[1],
            "patient_mm": source.slice_grid(stack.place._replace(slice=spot.voxel[0])).patient_mm(
                spot.voxel[2] + 0.5, spot.voxel[1] + 0.5
            ),
            "score": spot.score,
        }
        for number, (spot, (sheet, tile)) in enumerate(zip(spots, tiles, strict=True), 1)
    ]
    lines = [
        "{candidate}: {slice} ({first_slice}-{last_slice}) {box} {score}".format(**each)
        for each in listed
    ]
    text = (
        f"{len(spots)} {kind} spots, the most distinct first. Many are normal tissue, so judge "
        "each. To report one, use its box on the picture that shows it, or give its number to "
        "segment_volume as `candidate`.\nNumber: largest slice (first-last) box score\n"
    )
    return ToolResult(
        "", text + "\n".join(lines), metadata={"candidates": listed}, pictures=tuple(sheets)
    )
