"""`gaze search`"""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Option

from gaze.cli.options import AsJson
from gaze.cli.output import emit, emit_json, say
from gaze.exceptions import InputError

if TYPE_CHECKING:
    from gaze.retrieval import SearchResults


class Service(StrEnum):
    PUBMED = "pubmed"
    OPENI = "openi"


def command(
    service: Annotated[Service, Argument(help="pubmed for articles, openi for figures.")],
    query: Annotated[str, Argument(help="What to look for.")],
    index: Annotated[Path | None, Option(help="Search this offline index, not PubMed.")] = None,
    limit: Annotated[int, Option(help="The most hits, up to 100.")] = 5,
    search_type: Annotated[
        str,
        Option(
            "--type",
            help="pubmed: diagnosis, research, guidelines, anatomy, treatment or differential.",
        ),
    ] = "general",
    modality: Annotated[
        str, Option(help="openi: MRI, CT, X-ray, Ultrasound, PET or Mammography.")
    ] = "any",
    exclude: Annotated[
        list[str] | None, Option(help="A PMID, DOI, URL or site to withhold. May be repeated.")
    ] = None,
    published_before: Annotated[
        str | None, Option(help="Withhold what is not older than this day (YYYY-MM-DD).")
    ] = None,
    cache_dir: Annotated[Path | None, Option(help="Keep replies here; or GAZE_CACHE_DIR.")] = None,
    offline: Annotated[bool, Option("--offline", help="Use the index and cache alone.")] = False,
    as_json: AsJson = False,
) -> None:
    """Search the literature as a model would."""
    import asyncio

    from gaze._util.values import shorten
    from gaze.config import SearchConfig
    from gaze.retrieval import Literature

    if service is Service.OPENI and (index or search_type != "general"):
        raise InputError("--index and --type are for pubmed, not openi.")
    if service is Service.PUBMED and modality != "any":
        raise InputError("--modality is for openi, not pubmed.")
    config = SearchConfig(
        index=index, cache_dir=cache_dir, offline=offline, published_before=published_before
    )

    async def search() -> SearchResults:
        async with Literature(config).excluding(exclude or ()) as literature:
            if service is Service.OPENI:
                return await literature.search_images(query, cast("Any", modality), limit=limit)
            return await literature.search_articles(query, cast("Any", search_type), limit)

    found = asyncio.run(search())
    if found.relaxed:
        say(f"Nothing matched the query as written, so it was relaxed: {found.relaxed}")
    if found.withheld:
        say(f"Hits withheld: {found.withheld}.")
    if as_json:
        emit_json([hit.to_json() for hit in found.hits])
        return
    entries = (
        f"{hit.id}  {'RETRACTED: ' * hit.retracted}{hit.title}\n{hit.url}\n{shorten(hit.text, 300)}"
        for hit in found.hits
    )
    emit("\n\n".join(entries) or "No hits.")
