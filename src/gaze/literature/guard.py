"""The leak guard withholds hits that could give away a case's answer.

One paper has many names, so exclusions and hits are both reduced to the same keys. A link to
PubMed, PubMed Central or a DOI yields that id as well as the link.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from urllib.parse import unquote

from gaze.literature.dates import last_day
from gaze.literature.hits import Hit
from gaze.literature.text import VOCABULARY

_LINK = re.compile(r"(?:https?://)?(?:www\.)?((?:[\w-]+\.)+[a-z]{2,})(?::\d+)?([/?][^#]*)?(?:#.*)?")


@dataclass(frozen=True)
class Guard:
    published_before: str | None = None
    excluded: frozenset[str] = frozenset()

    def excluding(self, names: Iterable[str]) -> Guard:
        keys = {key for name in names for key in _keys(str(name), parents=False)}
        return replace(self, excluded=self.excluded | keys)

    def allows(self, hit: Hit) -> bool:
        if self.published_before and last_day(hit.published) >= self.published_before:
            return False
        names = (hit.id, hit.url, hit.doi, hit.picture_url, *hit.aliases)
        keys = (key for name in names for key in _keys(name, parents=True))
        return not self.excluded or self.excluded.isdisjoint(keys)


def _keys(name: str, *, parents: bool) -> Iterator[str]:
    """Yield the keys of a name. With `parents`, add the folders and sites that hold a link."""
    if not (name := unquote(name).strip().lower()):
        return
    yield name
    for kind, pattern in VOCABULARY["ids"].items():
        if match := re.search(pattern, name):
            yield f"{kind}:{match[1]}"
    if link := _LINK.fullmatch(name):
        host, path = link[1], link[2] or ""
        yield host + path.rstrip("/")
        if "=" in path and re.search(r"/\d+/?\?", path):  # The number alone names the page.
            yield host + path.partition("?")[0].rstrip("/")
        if parents:
            yield from (host + path[: mark.start()] for mark in re.finditer("[/?&]", path))
            yield from (host.split(".", depth)[-1] for depth in range(host.count(".")))
