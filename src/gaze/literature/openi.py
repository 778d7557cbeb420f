"""Open-i is the US National Library of Medicine's search engine for figures.

Its replies are known only from others' descriptions, so any field may be absent or of another type.
"""

import io
from pathlib import PurePosixPath
from typing import Any, Literal, TypeAlias
from urllib.parse import quote, urljoin, urlsplit

from gaze.core.config import SearchConfig
from gaze.core.util.values import Json, loads
from gaze.literature.client import SearchClient
from gaze.literature.dates import read_date
from gaze.literature.hits import BadReplyError, Hit, SearchError
from gaze.literature.text import VOCABULARY, from_html, plain

Modality: TypeAlias = Literal["any", "MRI", "CT", "X-ray", "Ultrasound", "PET", "Mammography"]
BodyPart: TypeAlias = Literal[
    "any", "brain", "head", "chest", "abdomen", "spine", "pelvis", "cardiac"
]

_CODES = VOCABULARY["openi"]["modalities"]
_PICTURE_BYTES = 5 * 2**20
_PICTURE_PIXELS = 4096 * 4096
PAGE = 30
"""One request is known to give at most this many hits."""


class OpenI:
    def __init__(self, url: str, config: SearchConfig, offline: bool) -> None:
        self.url = url if urlsplit(url).path.strip("/") else urljoin(url, "/api/search")
        self.client = SearchClient("Open-i", url, config.rate_limit_delay_seconds, config, offline)

    @staticmethod
    def request(query: str, modality: str, body_part: str, page: int) -> dict[str, str]:
        # Open-i has no field for the body part, and files mammograms under X-ray.
        hints = (body_part, "mammography" if modality == "Mammography" else "any")
        words = [hint for hint in hints if hint != "any" and hint not in query.lower()]
        first, last = page * PAGE + 1, (page + 1) * PAGE
        request = {"query": " ".join([query, *words]), "m": str(first), "n": str(last)}
        return request | ({"it": _CODES[modality]} if modality in _CODES else {})

    async def search(self, request: dict[str, str]) -> list[Hit]:
        return await self.client.get(self.url, request, self._hits)

    async def picture(self, url: str) -> bytes:
        if urlsplit(url)[:2] != urlsplit(self.url)[:2]:
            raise SearchError("The picture is not on the Open-i host.")
        return await self.client.get(url, {}, _picture, _PICTURE_BYTES)

    def _hits(self, body: bytes) -> list[Hit]:
        reply = _mapping(loads(body))
        if "Query-Error" in reply:
            raise BadReplyError(f"it reports an error: {reply['Query-Error']}")
        items = reply.get("list") or []
        items = [items] if isinstance(items, dict) else items
        hits = [self._hit(each) for each in items if _mapping(each)] if type(items) is list else []
        past_the_end = str(reply.get("min", 1)) not in ("0", "1")
        if not hits and not past_the_end and str(reply.get("total", reply.get("count"))) != "0":
            raise BadReplyError("it has no list of results")
        return hits

    def _hit(self, item: Json) -> Hit:
        image, date = _mapping(item.get("image")), _mapping(item.get("journal_date"))
        picture = self._link(item.get("imgLarge")) or self._link(item.get("imgThumb"))
        # The `uid` is shared by an article's figures; the picture's name is the figure's own.
        uid, name = _text(item.get("uid")), PurePosixPath(urlsplit(picture).path).stem
        pmcid = _text(item.get("pmcid")).removeprefix("PMC")
        pmcid = f"PMC{pmcid}" if pmcid and item.get("docSource") == "PMC" else ""
        fields = ("pmc_url", "pubMed_url", "fulltext_html_url", "medpixArticleURL")
        links = [self._link(item.get(field)) for field in fields]
        links.append(pmcid and f"https://pmc.ncbi.nlm.nih.gov/articles/{pmcid}/")
        links.append(self._link(item.get("detailedQueryURL")))
        links.append(name and self._link(f"/detailedresult?img={quote(name)}"))
        url, *others = [*filter(None, links), ""]
        return Hit(
            name or "_".join(filter(None, (uid, _text(image.get("id"))))),
            _text(item.get("title")),
            _text(image.get("caption")) or _text(image.get("mention")),
            url,
            authors=tuple(filter(None, _text(item.get("authors")).split(", "))),
            journal=_text(item.get("journal_abbr")) or _text(item.get("journal_title")),
            published=read_date(" ".join(_text(date.get(k)) for k in ("year", "month", "day"))),
            doi=_text(item.get("doi")),
            aliases=tuple(filter(None, (uid, pmcid, _text(item.get("pmid")), *others))),
            licence=self._link(item.get("licenseURL")) or _text(item.get("ccLicense")),
            picture_url=picture,
        )

    def _link(self, value: Any) -> str:
        if not isinstance(value, str) or not (value := plain(value)):
            return ""
        try:
            link = urljoin(urljoin(self.url, "/"), value)
        except ValueError:
            return ""
        return link if link.startswith(("http://", "https://")) and len(link) < 2000 else ""


def _mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(_text(each) for each in value if isinstance(each, str))
    return from_html(str(value)[:20_000]) if isinstance(value, str | int) else ""


def _picture(body: bytes) -> bytes:
    """Decode a picture once, so that an error page or half a file is never cached as one."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(body), formats=("PNG", "JPEG", "WEBP")) as image:
            if image.width * image.height > _PICTURE_PIXELS:
                raise SearchError("The picture has too many pixels.")
            image.load()
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise BadReplyError("it is not a whole PNG, JPEG or WebP picture") from None
    return body
