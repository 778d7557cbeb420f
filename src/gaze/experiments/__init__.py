"""Evaluating, scoring, comparing and replaying by name: what the commands of those names call."""

from gaze.experiments.auditing import replay
from gaze.experiments.running import evaluate, evaluate_sync
from gaze.experiments.scoring import compare, score

__all__ = ["compare", "evaluate", "evaluate_sync", "replay", "score"]
