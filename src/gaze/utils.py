"""Small helpers for users' own scorers and validators."""

from gaze.core.geometry import compute_iou
from gaze.core.schema.coerce import clamp_confidence, coerce_json_types
from gaze.core.util.parsing import extract_json_from_text

__all__ = ["clamp_confidence", "coerce_json_types", "compute_iou", "extract_json_from_text"]
