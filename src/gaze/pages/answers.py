"""An answer of any schema, as a tree that a template can set like a report."""

from collections.abc import Sequence
from typing import Any

from gaze.core.description import ImageDescription
from gaze.core.geometry import Region, compute_iou
from gaze.core.util.values import Json
from gaze.pages.figures import Gallery, name_of
from gaze.pages.steps import text_of
from gaze.scoring.case import Case
from gaze.scoring.lesions.result import Match


def outline(
    answer: Json,
    regions: Sequence[Region],
    images: Sequence[ImageDescription],
    case: Case | None,
    match: Match | None,
    gallery: Gallery,
) -> Json:
    """Each node has a `kind`: `fields`, `list`, `finding`, `share` or `text`."""
    boxes = {
        region.path: _finding(number, region, images, gallery)
        | _verdict(number, region, case, match)
        for number, region in enumerate(regions, 1)
    }

    def node(value: Any, pointer: str) -> Json:
        if pointer in boxes:
            return boxes[pointer]
        if isinstance(value, dict) and value:
            named = [(key, node(item, f"{pointer}/{_token(key)}")) for key, item in value.items()]
            fields = [{"name": key.replace("_", " "), "node": each} for key, each in named]
            return (pointer and _as_finding(fields)) or {"kind": "fields", "fields": fields}
        if isinstance(value, list) and not all(isinstance(item, int | float) for item in value):
            entries = [node(item, f"{pointer}/{at}") for at, item in enumerate(value)]
            return {"kind": "list", "entries": entries}
        is_share = pointer.endswith("confidence") or pointer.startswith("/probabilities/")
        if is_share and type(value) in (int, float) and 0 <= value <= 1:
            return {"kind": "share", "value": value}
        return {"kind": "text", "text": "none" if value in (None, [], {}) else text_of(value)}

    # The loop adds `continue` to every answer, and in one that was accepted it is always false.
    return node({key: value for key, value in answer.items() if key != "continue"}, "")


def _finding(
    number: int, region: Region, images: Sequence[ImageDescription], gallery: Gallery
) -> Json:
    places = gallery.places()
    return {
        "kind": "finding",
        "number": number,
        "box": [round(each) for each in region.box],
        "size_mm": region.size_mm,
        "place": name_of(region.place, images),
        "plate": places.index(region.place) if region.place in places else None,
        "half": gallery.half_with(region),
        "extent": region.extent,
        "volume_ml": region.mask and region.mask.volume_ml,
    }


def _verdict(number: int, region: Region, case: Case | None, match: Match | None) -> Json:
    """How a finding compares with the truth, where that means something."""
    if case and case.lesions is not None and match and number <= len(match.claims):
        return {"claim": match.claims[number - 1], "iou": None}
    truth = () if case is None or case.has_unplaced_boxes else case.findings
    here = (each.box for each in truth if each.place in (None, region.place))
    return {"iou": max((compute_iou(region.box, box) for box in here), default=None)}


def _as_finding(fields: list[Json]) -> Json | None:
    """An object with just one box is a finding, and its first text is its title."""
    boxes = [each for each in fields if each["node"]["kind"] == "finding"]
    if len(boxes) != 1 or "fields" in boxes[0]["node"]:
        return None
    title = next((each for each in fields if each["node"]["kind"] == "text"), None)
    rest = [each for each in fields if each is not title and each is not boxes[0]]
    if boxes[0]["node"]["extent"]:  # which says the same
        rest = [
            each for each in rest if each["name"] not in ("first slice", "last slice", "outline")
        ]
    return {**boxes[0]["node"], "title": title and title["node"]["text"], "fields": rest}


def _token(key: str) -> str:
    """A key as a step of a JSON Pointer."""
    return key.replace("~", "~0").replace("/", "~1")
