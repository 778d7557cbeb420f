"""`evaluate`, `batch` and `score` each make a run and its report, so they lie above both."""

from gaze.api.evaluating import batch, batch_sync, evaluate, evaluate_sync
from gaze.api.scoring import score

__all__ = ["batch", "batch_sync", "evaluate", "evaluate_sync", "score"]
