"""Literature: PubMed, Open-i and an offline index, with a cache and exclusions."""

from gaze.retrieval.hits import Hit, SearchError, SearchResults
from gaze.retrieval.literature import Literature

Findings = SearchResults
"""Its name in release 0.1.0."""

__all__ = ["Findings", "Hit", "Literature", "SearchError", "SearchResults"]
