"""What a search finds, whichever source answered it."""

from dataclasses import dataclass

from gaze.core.errors import GazeError
from gaze.core.util.values import Json, freeze


class SearchError(GazeError):
    """The source could not answer. This never means that nothing matched."""


class BadReplyError(ValueError):
    """A reply holds no usable answer, whatever its status. Another try may do better."""


@dataclass(frozen=True)
class Hit:
    """An article, or a figure whose caption is its `text`."""

    id: str
    title: str
    text: str
    url: str = ""
    retracted: bool = False
    authors: tuple[str, ...] = ()
    journal: str = ""
    published: str = ""
    """The date as `YYYY`, `YYYY-MM` or `YYYY-MM-DD`. It is empty if the date is unknown."""
    types: tuple[str, ...] = ()
    doi: str = ""
    aliases: tuple[str, ...] = ()
    """Its other ids and links, and those of papers it corrects, repeats or discusses."""
    licence: str = ""
    picture_url: str = ""

    def __post_init__(self) -> None:
        for name in ("authors", "types", "aliases"):
            object.__setattr__(self, name, freeze(getattr(self, name)))

    def to_json(self) -> Json:
        return dict(vars(self))


@dataclass(frozen=True)
class SearchResults:
    """The hits that may be shown, best first."""

    query: str
    hits: tuple[Hit, ...]
    withheld: int = 0
    """How many more hits were excluded."""
    relaxed: str | None = None
    """The looser query that was used, if the query as written found nothing."""


def pubmed_url(pmid: str) -> str:
    return f"https://pubmed.ncbi.nlm.nih.gov/{pmid}/"
