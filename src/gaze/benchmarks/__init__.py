"""This package reads the built-in benchmarks, users' own cases and other systems' predictions."""

from gaze.benchmarks.lookup import BENCHMARKS, find_benchmark, restore_benchmark
from gaze.benchmarks.predictions import read_predictions

__all__ = ["BENCHMARKS", "find_benchmark", "read_predictions", "restore_benchmark"]
