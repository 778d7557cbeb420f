"""The class through which PubMed, Open-i and the offline index are searched.

Replies are cached before the leak guard sees them, so cases with different exclusions share them.
"""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, Self, get_args

from gaze.core.config import CacheConfig, SearchConfig, check_url, get_config
from gaze.core.errors import InputError
from gaze.core.util.values import dumps, json_text, loads
from gaze.literature import index
from gaze.literature.cache import Cache
from gaze.literature.guard import Guard
from gaze.literature.hits import Hit, SearchResults
from gaze.literature.openi import PAGE, BodyPart, Modality, OpenI
from gaze.literature.pubmed import PubMed, SearchType, wordings
from gaze.literature.text import plain

_MAX_LIMIT = 100
_QUERY_CHARS = 1000
_FEWEST_FETCHED = 20


class Literature:
    """Search for articles and figures. All the episodes of a processor share one instance."""

    def __init__(
        self, search: SearchConfig | None = None, cache: CacheConfig | None = None
    ) -> None:
        self.config = config = search or get_config().search
        self._cache_config = cache or get_config().cache
        folder = config.cache_dir or os.environ.get("GAZE_CACHE_DIR")
        if config.offline and not (folder or config.index):
            raise InputError("Offline search needs an index, or a cache_dir (GAZE_CACHE_DIR).")
        self._index = Path(config.index).expanduser().absolute() if config.index else None
        if self._index:
            index.FORMAT.check(self._index)
        self._cache = Cache(self._cache_config, Path(folder).expanduser() if folder else None)
        self._guard = Guard(str(config.published_before) if config.published_before else None)
        ncbi = _chosen_url(config, "ncbi_base_url", "GAZE_NCBI_URL")
        openi = _chosen_url(config, "openi_base_url", "GAZE_OPENI_URL")
        self._pubmed = PubMed(ncbi or config.ncbi_base_url, config)
        # An index keeps queries on this machine, so Open-i is then used only if it was named.
        offline = config.offline or bool(self._index and not openi)
        self._openi = OpenI(openi or config.openi_base_url, config, offline)

    def excluding(self, ids: Iterable[str]) -> Self:
        """Return a copy that also withholds these PMIDs, DOIs, URLs and sites."""
        # `copy.copy` goes through `__reduce__`, which would give the copy a cache of its own.
        guarded = object.__new__(type(self))
        vars(guarded).update(vars(self))
        guarded._guard = self._guard.excluding([ids] if isinstance(ids, str | int) else ids)
        return guarded

    async def search_articles(
        self, query: str, search_type: SearchType = "general", limit: int = 5
    ) -> SearchResults:
        """Search the index if there is one, or else PubMed. An outage raises `SearchError`."""
        query = _checked(query, limit, (search_type, SearchType))
        withheld: set[str] = set()
        if self._index:
            hits = await asyncio.to_thread(self._search_index, self._index, query, limit, withheld)
            found = await self._cleared(hits, self._guard.links_to_check, withheld)
            return SearchResults(query, tuple(found), len(withheld))
        if not query:
            raise InputError("The query is empty.")
        for step, term in enumerate(wordings(query, search_type)):
            count = max(_FEWEST_FETCHED, 2 * limit)
            request = PubMed.request(term, count, self._guard.published_before)
            found = await self._search(self._pubmed, request)
            found = await self._cleared(found, self._guard.links_to_check, withheld)
            if hits := self._allowed(found, limit, withheld):
                return SearchResults(query, hits, len(withheld), term if step else None)
        return SearchResults(query, (), len(withheld))

    async def search_images(
        self, query: str, modality: Modality = "any", body_part: BodyPart = "any", limit: int = 5
    ) -> SearchResults:
        """Search Open-i for figures. An outage raises `SearchError`."""
        if not (query := _checked(query, limit, (modality, Modality), (body_part, BodyPart))):
            raise InputError("The query is empty.")
        withheld: set[str] = set()
        found: list[Hit] = []
        for page in range(limit // PAGE + 2):  # A spare page makes up for withheld hits.
            request = OpenI.request(query, modality, body_part, page)
            more = await self._search(self._openi, request)
            found += await self._cleared(more, self._guard.source_to_check, withheld)
            hits = self._allowed(found, limit, withheld)
            if len(hits) == limit or len(more) < PAGE:
                break
        return SearchResults(query, hits, len(withheld))

    async def fetch_picture(self, hit: Hit) -> bytes:
        """Return a figure's picture file, or raise `SearchError` if the Open-i host lacks it."""
        url = hit.picture_url
        return await self._cache.get(json_text([url]), lambda: self._openi.picture(url))

    async def aclose(self) -> None:
        """Close this event loop's connections. A later search opens new ones."""
        await self._cache.aclose()
        await self._pubmed.client.aclose()
        await self._openi.client.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.aclose()

    def __reduce__(self) -> tuple[Any, ...]:
        # Locks and connections cannot go to a worker process, which makes its own.
        return type(self), (self.config, self._cache_config), {"_guard": self._guard}

    async def _cleared(
        self, hits: Iterable[Hit], to_check: Callable[[Hit], set[str]], withheld: set[str]
    ) -> list[Hit]:
        """Return the hits whose papers are known not to be excluded, and withhold the others.

        A figure or a comment may name its paper only by PMID while the exclusion is a DOI, so the
        paper's record is looked up for its other ids.
        """
        doubts = {hit: to_check(hit) for hit in hits}
        if not (pmids := sorted({pmid for each in doubts.values() for pmid in each if pmid})):
            papers = []
        elif self._index:
            papers = await asyncio.to_thread(index.records, self._index, pmids)
        else:
            papers = await self._search(self._pubmed, {"id": ",".join(pmids)})
        cleared = {paper.id for paper in papers if self._guard.allows(paper)}
        withheld.update(hit.id for hit in doubts if doubts[hit] - cleared)
        return [hit for hit in doubts if doubts[hit] <= cleared]

    def _search_index(
        self, path: Path, query: str, limit: int, withheld: set[str]
    ) -> tuple[Hit, ...]:
        with closing(index.ranked(path, query)) as found:
            return self._allowed(found, limit, withheld)

    def _allowed(self, found: Iterable[Hit], limit: int, withheld: set[str]) -> tuple[Hit, ...]:
        """Return the first hits that the guard allows, and add the others' ids to `withheld`."""
        hits: dict[str, Hit] = {}
        for hit in found:
            if self._guard.allows(hit):
                hits.setdefault(hit.id or hit.text, hit)
            else:
                withheld.add(hit.id)
            if len(hits) == limit:
                break
        return tuple(hits.values())

    async def _search(self, source: PubMed | OpenI, request: dict[str, str]) -> list[Hit]:
        async def fetch() -> bytes:
            return dumps(await source.search(request))

        reply = await self._cache.get(json_text([source.url, request]), fetch)
        return [Hit(**each) for each in loads(reply)]


def _chosen_url(config: SearchConfig, field: str, variable: str) -> str | None:
    """Return the endpoint that the user chose, in the settings or else in the environment."""
    if (url := str(getattr(config, field))) != getattr(SearchConfig, field):
        return url
    if url := os.environ.get(variable, "").strip():
        check_url(variable, url)
    return url or None


def _checked(query: str, limit: int, *choices: tuple[str, Any]) -> str:
    """Check a search's arguments, each choice against its `Literal`, and return a clean query."""
    if not 1 <= limit <= _MAX_LIMIT:
        raise InputError(f"limit must be from 1 to {_MAX_LIMIT}, not {limit}.")
    for value, kind in choices:
        if value not in get_args(kind):
            raise InputError(f"{value!r} is not one of {', '.join(get_args(kind))}.")
    return plain(query.replace("\0", " "))[:_QUERY_CHARS]
