"""Small helpers for users' own scorers and validators."""

from gaze._util.parsing import extract_json_from_text
from gaze.geometry import compute_iou
from gaze.schema.coerce import clamp_confidence, coerce_json_types

__all__ = ["clamp_confidence", "coerce_json_types", "compute_iou", "extract_json_from_text"]
