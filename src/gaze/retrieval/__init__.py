"""Literature: PubMed, Open-i and an offline index, behind a cache and a leak guard."""

from gaze.retrieval.hits import Findings, Hit, SearchError
from gaze.retrieval.literature import Literature

__all__ = ["Findings", "Hit", "Literature", "SearchError"]
