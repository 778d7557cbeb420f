"""An answer of any schema, as a tree that a template can lay out like a report."""

from typing import Any

from gaze.agent.trace import Record
from gaze.core.geometry import Region, compute_iou
from gaze.core.schema.walk import pointer_step
from gaze.core.util.values import Json
from gaze.pages.figures import Gallery, name_of
from gaze.pages.steps import text_of
from gaze.scoring.case import Case
from gaze.scoring.lesions.result import Match

_SHOWN_BY_EXTENT = ("first slice", "last slice", "outline")


def box_nodes(
    record: Record, gallery: Gallery, case: Case | None, match: Match | None
) -> dict[str, Json]:
    """Return a node of the kind `finding` for each box of an answer, by its JSON Pointer."""
    places, nodes = gallery.places(), {}
    for number, region in enumerate(record.regions, 1):
        nodes[region.path] = {
            "kind": "finding",
            "number": number,
            "box": [round(each) for each in region.box],
            "region": region,
            "place": name_of(region.place, record.start.images),
            "plate": places.index(region.place) if region.place in places else None,
            "half": gallery.half_with(region.place, region.box),
            **_verdict(number, region, case, match),
        }
    return nodes


def answer_tree(answer: Json, boxes: dict[str, Json]) -> Json:
    """Return nodes that each have a `kind`: `fields`, `list`, `finding`, `share` or `text`."""

    def node(value: Any, pointer: str) -> Json:
        if pointer in boxes:
            return boxes[pointer]
        if isinstance(value, dict) and value:
            fields = [
                {"name": key.replace("_", " "), "node": node(item, pointer + pointer_step(key))}
                for key, item in value.items()
            ]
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


def _verdict(number: int, region: Region, case: Case | None, match: Match | None) -> Json:
    """Return the lesion that a finding claims or else its best IoU, if the truth allows either."""
    if case and case.lesions is not None and match and number <= len(match.claims):
        return {"claim": match.claims[number - 1], "iou": None}
    truth = () if case is None or case.has_unplaced_boxes else case.findings
    here = (each.box for each in truth if each.place in (None, region.place))
    return {"iou": max((compute_iou(region.box, box) for box in here), default=None)}


def _as_finding(fields: list[Json]) -> Json | None:
    """Return an object that has just one box as a finding, whose title is its first text."""
    boxes = [each for each in fields if each["node"]["kind"] == "finding"]
    if len(boxes) != 1 or "fields" in boxes[0]["node"]:
        return None
    title = next((each for each in fields if each["node"]["kind"] == "text"), None)
    rest = [each for each in fields if each is not title and each is not boxes[0]]
    if boxes[0]["node"]["region"].extent:
        rest = [each for each in rest if each["name"] not in _SHOWN_BY_EXTENT]
    return {**boxes[0]["node"], "title": title and title["node"]["text"], "fields": rest}
