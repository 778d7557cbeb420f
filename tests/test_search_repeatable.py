"""The rate limit, the cache and the leak guard, on made-up replies."""

import asyncio
import json
import pickle
import sqlite3
from contextlib import closing
from datetime import date

import pytest
from search_support import call, ids, made_up_articles, made_up_figures, made_up_ids, serving
from support import DONE, FINDING_SCHEMA, Call, Scripted, last_text, spawn_gaze

import gaze
from gaze.core.config import CacheConfig, GazeConfig, SearchConfig, config_context
from gaze.exceptions import InputError
from gaze.literature import Literature, SearchError
from gaze.viewer.tools.registry import ToolRegistry
from gaze.viewer.tools.search import create_search_tools


@pytest.fixture
def services(monkeypatch):
    with serving(monkeypatch) as running:
        yield running


async def episode(query, **options):
    model = Scripted(Call("search_web", query=query), DONE)
    result = await gaze.analyze(
        schema=FINDING_SCHEMA, adapter=model, use_web_search=True, **options
    )
    return result, last_text(model.requests[1])


def busiest_second(requests):
    times = [request.time for request in requests]
    return max(sum(start <= time < start + 1 for time in times) for start in times)


@pytest.mark.slow
async def test_64_episodes_with_processors_of_their_own_keep_to_the_limit(services):
    services.replies["esearch"] = made_up_ids()
    episodes = await asyncio.gather(*(episode(f"word{number}") for number in range(64)))
    assert {told for _, told in episodes} == {"No articles matched."}
    assert len(services.requests) == 64
    assert 3 < busiest_second(services.requests) <= 10


@pytest.mark.parametrize(("key", "limit"), [("", 3), ("made-up", 10)])
async def test_the_limit_is_lower_without_a_key_and_is_shared_by_threads(
    services, monkeypatch, key, limit
):
    monkeypatch.setenv("NCBI_API_KEY", key)

    def search_in_a_thread(query):
        return asyncio.run(services.literature().search_articles(query))

    await asyncio.gather(*(asyncio.to_thread(search_in_a_thread, query) for query in "xy"))
    assert len(services.requests) == 4
    assert busiest_second(services.requests) <= limit


async def test_identical_queries_make_one_request_even_if_the_first_caller_leaves(services):
    literature = services.literature()
    first, *rest = (
        asyncio.create_task(literature.excluding([f"x{n}"]).search_articles("word"))
        for n in range(64)
    )
    await asyncio.sleep(0)
    first.cancel()
    assert [ids(found) for found in await asyncio.gather(*rest)] == [["1"]] * 63
    assert [request.route for request in services.requests] == ["esearch", "efetch"]


async def test_memory_is_bounded(services):
    literature = Literature(services.config(), CacheConfig(max_cache_size=2))
    for query in "abbca":
        await literature.search_images(query)
    assert [each["query"] for each in services.asked("search")] == list("abca")


async def test_another_process_sees_the_same_literature(services, tmp_path, monkeypatch):
    monkeypatch.setenv("GAZE_CACHE_DIR", str(tmp_path / "cache"))
    services.replies["esearch"] = [made_up_ids(1), made_up_ids(2)]
    await services.literature().search_articles("word")
    assert json.loads(spawn_gaze("search", "pubmed", "word", "--json").stdout)[0]["id"] == "1"
    assert len(services.requests) == 2


async def test_two_arms_that_race_agree_on_one_reply(services, tmp_path):
    services.replies["esearch"] = [made_up_ids(1), made_up_ids(2)]
    arms = (services.literature(cache_dir=tmp_path).search_articles("word") for _ in range(2))
    first, second = await asyncio.gather(*arms)
    assert (len(services.asked("esearch")), first) == (2, second)


async def test_offline_answers_from_the_cache_alone_pictures_included(services, tmp_path):
    services.replies["search"] = made_up_figures(1)
    online = await call(services.literature(cache_dir=tmp_path), "search_images", query="mass")
    offline = services.literature(cache_dir=tmp_path, offline=True)
    assert await call(offline, "search_images", query="mass") == online
    assert len(online.pictures) == 1
    with pytest.raises(SearchError, match="offline, and not in the cache"):
        await offline.search_articles("word")
    assert len(services.requests) == 2


async def test_a_newer_cache_is_refused(services, tmp_path):
    await services.literature(cache_dir=tmp_path).search_images("mass")
    with closing(sqlite3.connect(tmp_path / "literature.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="newer GAZE"):
        services.literature(cache_dir=tmp_path)


def test_it_works_after_closing_in_a_new_loop_and_after_pickling(services):
    services.replies["search"] = made_up_figures(1, 2)
    literature = services.literature().excluding(["PMC1"])

    async def close_and_reuse():
        await literature.search_images("a")
        await literature.aclose()
        return await literature.search_images("b")

    assert ids(asyncio.run(close_and_reuse())) == ["fig2"]
    assert ids(asyncio.run(literature.search_images("c"))) == ["fig2"]
    assert ids(asyncio.run(pickle.loads(pickle.dumps(literature)).search_images("d"))) == ["fig2"]


async def test_a_bare_registry_searches_with_the_settings_it_was_made_under(services):
    with config_context(GazeConfig(search=services.config(published_before="2000-01-01"))):
        registry = ToolRegistry(tools=create_search_tools({"search_images"}))
    result = await registry.execute("search_web", query="word")
    await registry.aclose()
    assert (registry.get_tool_names(), result.metadata["withheld"]) == (["search_web"], 1)
    assert services.asked("esearch")[0]["maxdate"] == "1999/12/31"


async def test_a_paper_is_withheld_under_any_of_its_names(services):
    services.replies["esearch"] = made_up_ids(12, 123)
    literature = services.literature()
    for name in (
        12,
        " PMID: 12",
        "https://pubmed.ncbi.nlm.nih.gov/12/?from=x",
        "http://www.ncbi.nlm.nih.gov/pubmed/12",
        "doi:10.1000/MADE.12",
        "https://dx.doi.org/10.1000%2Fmade.12",
        "https://publisher.example/doi/10.1000/made.12/full",
        "https://pmc.ncbi.nlm.nih.gov/articles/PMC9012/",
    ):
        found = await literature.excluding([name]).search_articles("word")
        assert (ids(found), found.withheld) == (["123"], 1), name
    assert ids(await literature.search_articles("word")) == ["12", "123"]


@pytest.mark.parametrize(
    ("name", "withheld"),
    [
        ("cases.example", 1),
        ("HTTP://cases.example/case/12/", 1),
        ("www.cases.example/case", 1),
        ("https://cases.example/case/12?tab=images#top", 1),
        ("cases.example/case/1", 0),
        ("ases.example", 0),
    ],
)
async def test_a_site_or_a_page_is_withheld_but_not_its_lookalike(services, name, withheld):
    page = "https://www.cases.example/case/12"
    services.replies["search"] = made_up_figures(1, fulltext_html_url=page)
    found = await services.literature().excluding([name]).search_images("mass")
    assert (found.withheld, len(found.hits)) == (withheld, 1 - withheld)


@pytest.mark.parametrize(
    ("published", "allowed"),
    [
        ("2020 Jun 14", True),
        ("2020 Apr-May", True),
        ("2019", True),
        ("2020 Jun 15", False),
        ("2020 Jun", False),
        ("2020 Spring", False),
        ("2019 Dec-2020 Jul", False),
        ("", False),
    ],
)
async def test_a_cut_off_withholds_whatever_may_be_later(services, published, allowed):
    services.replies["efetch"] = made_up_articles(1, date=published)
    found = await services.literature(published_before=date(2020, 6, 15)).search_articles("word")
    assert (len(found.hits), found.withheld) == (allowed, not allowed)


async def test_the_trace_counts_what_was_withheld_and_the_model_is_not_told(services):
    services.replies["esearch"] = made_up_ids(1, 2)
    result, told = await episode("word", exclude=["1"])
    trace = b"".join(result.trace.lines)
    assert b'"withheld":1' in trace
    assert (b"Paper 1" in trace, b"Paper 2" in trace, "Paper 2" in told) == (False, True, True)
    assert "withheld" not in told


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"published_before": "01/02/2020"}, "YYYY-MM-DD"),
        ({"offline": True}, "needs an index"),
        ({"index": "absent.sqlite"}, "no such literature index"),
        ({"cache_dir": __file__}, "must be a folder"),
    ],
)
def test_bad_settings_are_refused_before_any_search(settings, cause):
    with pytest.raises(InputError, match=cause):
        Literature(SearchConfig(**settings))
