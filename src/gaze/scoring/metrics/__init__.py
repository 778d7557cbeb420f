"""This package computes the standard metrics. `docs/metrics.md` defines each one."""

from gaze.scoring.metrics.answers import answer_matches, is_closed, token_f1
from gaze.scoring.metrics.metric import Metric, Weights, mean_of
from gaze.scoring.metrics.specs import SPECS, spec_of
from gaze.scoring.metrics.standard import case_scores, metrics_of
from gaze.scoring.text.matching import diagnosis_matches, why_matched
from gaze.scoring.text.names import normalise_diagnosis

__all__ = [
    "SPECS",
    "Metric",
    "Weights",
    "answer_matches",
    "case_scores",
    "diagnosis_matches",
    "is_closed",
    "mean_of",
    "metrics_of",
    "normalise_diagnosis",
    "spec_of",
    "token_f1",
    "why_matched",
]
