"""`evaluate`, `batch` and `score`. They stand above runs and reports, as each leaves a report."""

from gaze.api.evaluating import batch, batch_sync, evaluate, evaluate_sync
from gaze.api.scoring import score

__all__ = ["batch", "batch_sync", "evaluate", "evaluate_sync", "score"]
