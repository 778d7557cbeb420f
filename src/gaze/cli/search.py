from typing import Annotated, Any, Literal, cast

from typer import Argument, Option

from gaze.cli.options import AsJson, CacheDir, IndexFile, Offline, PublishedBefore
from gaze.cli.output import emit_result, say
from gaze.core.errors import InputError


def command(
    service: Annotated[Literal["pubmed", "openi"], Argument(help="Find articles or figures.")],
    query: Annotated[str, Argument(help="What to look for.")],
    index: IndexFile = None,
    limit: Annotated[int, Option(help="The most hits, up to 100.")] = 5,
    search_type: Annotated[
        str,
        Option(
            "--type",
            help="For pubmed: diagnosis, research, guidelines, anatomy, treatment or differential.",
        ),
    ] = "general",
    modality: Annotated[
        str, Option(help="For openi: MRI, CT, X-ray, Ultrasound, PET or Mammography.")
    ] = "any",
    exclude: Annotated[
        list[str] | None, Option(help="A PMID, DOI, URL or site to withhold. May be repeated.")
    ] = None,
    published_before: PublishedBefore = None,
    cache_dir: CacheDir = None,
    offline: Offline = False,
    as_json: AsJson = False,
) -> None:
    """Search the literature as a model would."""
    from gaze.core.config import SearchConfig
    from gaze.core.util.blocking import run_blocking
    from gaze.core.util.values import shorten
    from gaze.literature import Literature, SearchResults

    if service == "openi" and (index or search_type != "general"):
        raise InputError("--index and --type are for pubmed, not openi.")
    if service == "pubmed" and modality != "any":
        raise InputError("--modality is for openi, not pubmed.")
    config = SearchConfig(
        index=index, cache_dir=cache_dir, offline=offline, published_before=published_before
    )

    async def search() -> SearchResults:
        async with Literature(config).excluding(exclude or ()) as literature:
            if service == "openi":
                return await literature.search_images(query, cast("Any", modality), limit=limit)
            return await literature.search_articles(query, cast("Any", search_type), limit)

    found = run_blocking(search())
    if found.relaxed:
        say(f"Nothing matched the query as written, so it was relaxed: {found.relaxed}")
    if found.withheld:
        say(f"{found.withheld} hit(s) were withheld.")
    entries = (
        f"{hit.id}  {'RETRACTED: ' * hit.retracted}{hit.title}\n{hit.url}\n{shorten(hit.text, 300)}"
        for hit in found.hits
    )
    emit_result([hit.to_json() for hit in found.hits], "\n\n".join(entries) or "No hits.", as_json)
