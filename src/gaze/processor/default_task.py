"""The task of `gaze analyze`: a caption, ranked diagnoses and boxes."""

from gaze._util.values import Json
from gaze.geometry import numbers_schema

SYSTEM = (
    "You are a radiologist reading a study for a research project. Examine it closely, and "
    "report only what the images support. If it looks normal, say so."
)
PROMPT = (
    "Describe the image in a caption, rank the likely diagnoses, and put a box around each "
    "abnormal finding."
)


def record(**fields: Json) -> Json:
    """The schema of an object with just these fields."""
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


CAPTION: Json = {"type": "string", "description": "The modality, the plane and what is seen."}
DIAGNOSES: Json = {
    "type": "array",
    "items": {"type": "string"},
    "minItems": 1,
    "maxItems": 5,
    "description": "One diagnosis each, the most likely first.",
}
BOX: Json = {**numbers_schema(4), "format": "box"}
CONFIDENCE: Json = {"type": "number", "minimum": 0, "maximum": 1}
FINDINGS: Json = {
    "type": "array",
    "items": record(label={"type": "string"}, box=BOX, confidence=CONFIDENCE),
}
SCHEMA = record(caption=CAPTION, diagnoses=DIAGNOSES, findings=FINDINGS, confidence=CONFIDENCE)
