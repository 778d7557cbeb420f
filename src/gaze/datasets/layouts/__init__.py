"""Each layout turns the files of a data set, as it was published, into rows of a cases file."""

from gaze.datasets.layouts.detection import FoundCases, find_layout

__all__ = ["FoundCases", "find_layout"]
