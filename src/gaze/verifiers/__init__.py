"""This offers rewards, and environments in which a policy uses the viewer. Most need no extra."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from gaze.training.attempt import Attempt, Feedback
from gaze.training.environment import Environment
from gaze.training.rewards.base import BaseRewardFunction, CombinedReward
from gaze.training.rewards.benchmark import BenchmarkReward
from gaze.training.rewards.completions import extract_completion_text
from gaze.training.rewards.overlap import IoUReward
from gaze.training.rewards.text import ExactMatchReward, TokenF1Reward
from gaze.training.verifiers.processors import GazeAdapter, VerifiableProcessorMixin

if TYPE_CHECKING:
    from gaze.training.verifiers.v0.base import BaseMultiTurnEnv as BaseMultiTurnEnv
    from gaze.training.verifiers.v0.bound import load_environment as load_environment

_NEED_VERIFIERS = {"BaseMultiTurnEnv": "base", "load_environment": "bound"}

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
    if name not in _NEED_VERIFIERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"gaze.training.verifiers.v0.{_NEED_VERIFIERS[name]}"), name)
