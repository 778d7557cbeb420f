"""Whether a task's schema asks for what its case is scored on."""

from gaze.core.schema.walk import expand
from gaze.core.util.values import Json, json_text, shorten
from gaze.scoring.case import Case

_READ_FROM = {
    "diagnosis": ("diagnoses", "diagnosis", "probabilities", "text"),
    "present": ("probabilities", "diagnoses", "diagnosis"),
    "answer": ("answer", "text"),
    "caption": ("caption", "text"),
}
"""The fields of an answer that `prediction_of` reads for each kind of truth."""


def truths_of(case: Case) -> list[str]:
    return [name for name in _READ_FROM if getattr(case, name)] + ["boxes"] * (
        case.boxes is not None or case.mask is not None
    )


def missing_fields(case: Case, schema: Json) -> tuple[str, bool] | None:
    """What the schema lacks, in words, and whether that leaves nothing to score."""
    nodes = list(expand(schema, schema))
    fields = dict.fromkeys(name for node in nodes for name in node.get("properties", ()))
    asked = {
        repr(names[0]): any(name in fields for name in names)
        for truth, names in _READ_FROM.items()
        if truth in truths_of(case)
    }
    if "boxes" in truths_of(case):
        asked['an array marked "format": "box"'] = '"format":"box"' in json_text(schema)
    if not fields or all(asked.values()):  # a schema that names no field leaves them to the prompt
        return None
    lacks = " and ".join(name for name, found in asked.items() if not found)
    has = shorten(", ".join(fields), 200)
    return f"is scored on {lacks}, but its task's schema has only: {has}.", not any(asked.values())
