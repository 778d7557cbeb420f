"""The standard scores of one prediction."""

from gaze.scoring.metrics import case_scores

__all__ = ["case_scores"]
