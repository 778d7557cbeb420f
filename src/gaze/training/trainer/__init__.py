"""This package trains with TRL and PEFT, which it imports once `train` has checked its input."""

from gaze.training.trainer.job import train
from gaze.training.trainer.recipe import TrainingProgress

__all__ = ["TrainingProgress", "train"]
