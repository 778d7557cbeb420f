"""Data sets as they are published. Each layout turns a folder's files into rows of a cases file."""

from gaze.benchmarks.layouts.detection import FoundCases, find_layout

__all__ = ["FoundCases", "find_layout"]
