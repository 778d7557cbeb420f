"""How each view differs from the plain slice, so that no page passes one off as the other."""

from __future__ import annotations

import re

from gaze.tools.registry import EDITED_VIEW
from gaze.trace import Record
from gaze.trace.events import Shown, ToolRan

_DERIVED = re.compile(r"\w+ projection of [^,]+|(?<=, )minus [^,]+")
"""In a picture's label."""
_FILTERS = {
    "adjust_contrast": "contrast changed",
    "adjust_brightness": "brightness changed",
    "adjust_sharpness": "sharpness changed",
    "threshold": "thresholded",
    "equalize_histogram": "equalised",
    "adaptive_equalize": "equalised locally",
    "invert": "inverted",
    "denoise": "smoothed",
    "detect_edges": "edge map",
    "morphological": "morphologically filtered",
    "symmetry_diff": "asymmetry map",
}


def alterations(record: Record) -> dict[int, list[str]]:
    """By view. An image keeps its filters until a reset or a change of plane."""
    shown = {each.view: each for each in record.all(Shown)}
    found = {view: _DERIVED.findall(each.label) for view, each in shown.items()}
    held: dict[int, tuple[str | None, list[str]]] = {}
    for ran in record.all(ToolRan):
        name = ran.call.name
        change = f"edited by {name}" if ran.metadata.get(EDITED_VIEW) else _FILTERS.get(name)
        for view in (view for view in ran.views if view in shown and shown[view].panels):
            stacks = {panel.grid.place[:2] for panel in shown[view].panels}
            image, plane = shown[view].panels[0].grid.place[:2]
            before, filters = held.get(image, (plane, []))
            filters = filters if before == plane and name != "reset" else []
            if len(stacks) == 1:
                held[image] = plane, (filters := [*filters, change] if change else filters)
            found[view] += dict.fromkeys(filters)
    return found
