"""A row joins a case, which has its truth, to a prediction for it."""

from gaze.scoring.case import Case
from gaze.scoring.prediction import Prediction, Row

__all__ = ["Case", "Prediction", "Row"]
