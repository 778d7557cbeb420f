"""Train a model with TRL and PEFT, which are imported only once `train` has checked its input."""

from gaze.training.trainer.job import train
from gaze.training.trainer.recipe import TrainingProgress

__all__ = ["TrainingProgress", "train"]
