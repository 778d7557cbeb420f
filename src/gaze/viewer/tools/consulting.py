"""This module makes a tool of a specialist. Its outlines are numbered like any other."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from gaze.core.errors import ToolExecutionError
from gaze.core.findings import Finding, Location
from gaze.core.geometry import Place
from gaze.core.mask import Mask
from gaze.core.types import Picture, ToolResult
from gaze.core.util.grouping import grouped
from gaze.core.util.values import Json, json_text
from gaze.scans.window import Pixels
from gaze.specialists.consultant import Consultant
from gaze.specialists.outline import Outline
from gaze.viewer.drawing import BoxMark, with_marks
from gaze.viewer.encoding import picture_of
from gaze.viewer.sheets import in_rows, packed
from gaze.viewer.tools.focus import slice_name
from gaze.viewer.tools.registry import ToolRegistry
from gaze.viewer.tools.tool import Tool
from gaze.viewer.tools.viewer import Viewer
from gaze.viewer.tools.visual.numbering import show_outlines
from gaze.viewer.tools.visual.outline_pictures import box_on
from gaze.viewer.view import View

_FEW_STRUCTURES, _SHEET_TILES = 16, 9
_PARAMETERS: Json = {
    "image": {"type": "integer", "default": None, "description": "By default, one that suits it."},
    "structures": {
        "type": "array",
        "items": {"type": "string"},
        "default": None,
        "description": "Outline just these of the normal structures that it has listed.",
    },
}


def specialist_tool(consultant: Consultant) -> Tool:
    async def execute(registry: ToolRegistry, /, **given: Any) -> ToolResult:
        asked = given.get("image"), given.get("structures")
        return await asyncio.to_thread(_consult, consultant, registry.get_image_manager(), *asked)

    told = f"{consultant.description} It can be wrong, so check it against the scan."
    return Tool(consultant.name, told, _PARAMETERS, execute, True, "specialist")


def _consult(
    consultant: Consultant, viewer: Viewer, image: int | None, structures: Sequence[str] | None
) -> ToolResult:
    patient, name = viewer.focus.patient, consultant.name
    facts: Json = {"specialist": name, "revision": consultant.revision}
    for number in patient.visits[-1].series if image is None else [image]:
        if not (opinion := consultant.consult(patient[number])).declined:
            break
    else:
        error = f"{name} does not read image {number}: {opinion.declined}."
        return ToolResult(name, "It gave no opinion.", error, metadata=facts | {"declined": True})
    if unknown := sorted(set(structures or ()) - opinion.anatomy.keys()):
        found = ", ".join(opinion.anatomy) or "none"
        raise ToolExecutionError(f"It found no structure {unknown[0]!r}. It found: {found}.")
    anatomy = {label: mask for label, mask in opinion.anatomy.items() if isinstance(mask, Mask)}
    volumes = {f"{n}_ml": round(ml, 1) for n, mask in anatomy.items() if (ml := mask.outlined_ml)}
    shown = dict.fromkeys(structures or (anatomy if len(anatomy) <= _FEW_STRUCTURES else ()))
    normal = [Finding(Location(mask=anatomy[label]), label) for label in shown]
    findings = [
        replace(each, location=replace(each.location, series=number), author=name)
        for each in (*(opinion.findings or ()), *normal)
    ]
    result = show_findings(viewer, findings, anatomy)
    ranked = sorted(opinion.scores.items(), key=lambda pair: -pair[1])
    measurements = volumes | dict(opinion.measurements)
    lines = [
        f"{name} read image {number}.",
        ranked and f"Scores from 0 to 1: {json_text({n: round(s, 3) for n, s in ranked})}",
        measurements and f"Measurements: {json_text(measurements)}",
        len(shown) < len(anatomy) and f"It can outline these `structures`: {', '.join(anatomy)}.",
        opinion.findings == [] and "It found no lesion.",
        result.description,
    ]
    facts |= {"image": number, "scores": opinion.scores, "measurements": measurements}
    facts |= {"anatomy": list(anatomy), "localises": opinion.findings is not None}
    text = "\n".join(str(line) for line in lines if line)
    return replace(result, tool_name=name, description=text, metadata={**result.metadata, **facts})


def show_findings(
    viewer: Viewer, findings: Sequence[Finding], anatomy: Collection[str]
) -> ToolResult:
    """Number and draw a specialist's findings. Replay does this with the recorded ones."""
    patient = viewer.focus.patient
    made = (
        Outline.of_mask(f.mask, patient[at.image], Place(at.image), f.label, f.author, f.score)
        for f in findings
        if f.mask and (at := f.place)
    )
    outlines = list(filter(None, made))
    result = show_outlines(viewer, outlines) if outlines else ToolResult("", "")
    # The lines of normal structures would hide lesions on later views.
    numbered = enumerate(outlines, len(viewer.outlines) - len(outlines) + 1)
    viewer.hidden_outlines |= {number for number, each in numbered if each.label in anatomy}
    boxed = tuple(each for each in findings if not each.mask)
    pictures, lines = _show_boxes(viewer, boxed)
    text = "\n".join(filter(None, (result.description, *lines)))
    pictures, findings = [*result.pictures, *pictures], result.findings + boxed
    return ToolResult("", text, None, None, None, result.metadata, tuple(pictures), findings)


def _show_boxes(viewer: Viewer, findings: Sequence[Finding]) -> tuple[list[Picture], list[str]]:
    """Draw boxes on their whole slices. A box has no shape to measure, so it gets no number."""
    by_place = grouped(findings, lambda each: each.place or Place())
    places, pictures, lines = list(by_place), [], []

    def drawn(view: View) -> Pixels:
        place = view.grid.place
        marks = [BoxMark(place, each.box, "yellow", each.label) for each in by_place[place]]
        return with_marks(view, marks, {})

    for at in range(0, len(places), _SHEET_TILES):
        views = list(map(viewer.focus.fresh, places[at : at + _SHEET_TILES]))
        tiles = [(slice_name(view), view) for view in views]
        rows = in_rows(tiles, viewer.display)
        sheet = packed(rows, viewer.display, "boxes", drawn) if tiles[1:] else None
        pictures.append(sheet or picture_of(views[0], drawn(views[0])))
        for tile, view in enumerate(views):
            for each in by_place[view.grid.place]:
                box = box_on(pictures[-1], each.box, viewer.box_format, tile)
                told: Json = {"label": each.label, "score": each.score, "box": box}
                told |= {"slice": each.location.slice, "slices": each.location.slices}
                told = {name: value for name, value in told.items() if value is not None}
                lines.append(f"Yellow box: {json_text(told)}")
    return pictures, lines
