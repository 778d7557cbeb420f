"""Evaluating, scoring, comparing and replaying by name: what the commands of those names call."""

from gaze.runs.auditing import replay
from gaze.runs.evaluating import evaluate, evaluate_sync
from gaze.runs.scoring import compare, score

__all__ = ["compare", "evaluate", "evaluate_sync", "replay", "score"]
