"""Searching PubMed, Open-i and an offline index, with a cache and exclusions."""

from gaze.literature.hits import Hit, SearchError, SearchResults
from gaze.literature.literature import Literature

__all__ = ["Hit", "Literature", "SearchError", "SearchResults"]
