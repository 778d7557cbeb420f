"""A case with its truth, and a prediction for it."""

from gaze.scoring.case import Case
from gaze.scoring.prediction import Prediction

__all__ = ["Case", "Prediction"]
