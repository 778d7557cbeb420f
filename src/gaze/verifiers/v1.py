"""The taskset and the harness for verifiers 0.4 and later."""

from gaze.training.verifiers.v1 import GazeHarness, GazeTaskset

__all__ = ["GazeHarness", "GazeTaskset"]
