"""This offers rewards, and environments in which a policy uses the viewer. Most need no extra."""

from importlib import import_module
from typing import TYPE_CHECKING

from gaze.training.attempt import Attempt, Feedback
from gaze.training.environment import Environment
from gaze.training.rewards.base import BaseRewardFunction, CombinedReward
from gaze.training.rewards.benchmark import BenchmarkReward
from gaze.training.rewards.completions import extract_completion_text
from gaze.training.rewards.overlap import IoUReward
from gaze.training.rewards.text import ExactMatchReward, TokenF1Reward
from gaze.verifiers.processors import GazeAdapter, VerifiableProcessorMixin

if TYPE_CHECKING:
    from gaze.verifiers.v0 import BaseMultiTurnEnv as BaseMultiTurnEnv
    from gaze.verifiers.v0 import load_environment as load_environment

__all__ = [
    "Attempt",
    "BaseRewardFunction",
    "BenchmarkReward",
    "CombinedReward",
    "Environment",
    "ExactMatchReward",
    "Feedback",
    "GazeAdapter",
    "IoUReward",
    "TokenF1Reward",
    "VerifiableProcessorMixin",
    "extract_completion_text",
]


def __getattr__(name: str) -> object:
    """Import the names that need verifiers 0.3 only when they are used."""
    if name not in ("BaseMultiTurnEnv", "load_environment"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("gaze.verifiers.v0"), name)
