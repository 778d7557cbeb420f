"""These compute the standard scores of one prediction, and the metrics of many."""

from gaze.scoring.metrics import case_scores, metrics_of

__all__ = ["case_scores", "metrics_of"]
