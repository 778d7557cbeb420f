"""This package reads the built-in benchmarks, users' own cases and other systems' predictions."""

from gaze.datasets.lookup import BENCHMARKS, find_benchmark, restore_benchmark
from gaze.datasets.predictions import read_predictions

__all__ = ["BENCHMARKS", "find_benchmark", "read_predictions", "restore_benchmark"]
