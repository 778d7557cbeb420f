"""Searching the literature from Python. The code is in `gaze.literature`."""

from gaze.literature import Literature, SearchError, SearchResults

__all__ = ["Literature", "SearchError", "SearchResults"]
