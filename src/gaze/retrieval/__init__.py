"""This package searches PubMed, Open-i and an offline index, with a cache and exclusions."""

from gaze.retrieval.hits import Hit, SearchError, SearchResults
from gaze.retrieval.literature import Literature

__all__ = ["Hit", "Literature", "SearchError", "SearchResults"]
