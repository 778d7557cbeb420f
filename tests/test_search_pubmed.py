"""PubMed's recorded replies, each through a loopback server."""

import asyncio
import gzip
import json

import pytest
from aiohttp import web
from search_support import HTML, KEY, call, ids, made_up_articles, made_up_ids, serving
from support import run_gaze

from gaze.literature import SearchError


@pytest.fixture
def services(monkeypatch):
    with serving(monkeypatch) as running:
        yield running


@pytest.fixture
def recorded(data):
    return lambda name: (data / "services" / "pubmed" / name).read_bytes()


@pytest.fixture
def fetched(services, recorded):
    async def fetch(name):
        body = recorded(name)
        services.replies["efetch"] = gzip.decompress(body) if name.endswith(".gz") else body
        return (await services.literature().search_articles("word", limit=100)).hits

    return fetch


async def test_old_records_keep_their_authors_and_dates(fetched):
    first, second = await fetched("efetch_two_records.xml")
    assert (first.id, first.authors, first.published) == ("12091962", ("Olivero JM",), "1990")
    assert (second.published, second.url) == ("1976-09-28", "https://pubmed.ncbi.nlm.nih.gov/9997/")


async def test_markup_does_not_cut_a_title_and_sections_keep_their_labels(fetched):
    (hit,) = await fetched("efetch_italic_title_structured.xml")
    assert "variants at the TERT gene region" in hit.title
    assert hit.text.startswith("OBJECTIVE: ")
    assert " CONCLUSIONS: " in hit.text
    assert hit.doi == "10.1136/gutjnl-2016-312510"


async def test_mathml_and_powers_read_as_text(fetched):
    (hit,) = await fetched("efetch_mathml.xml")
    assert "km·h^-1; maximal oxygen uptake ( V.O2max )" in hit.text
    assert hit.title.startswith('A "Blood Relationship" Between')


async def test_a_book_chapter_has_its_abstract_and_the_date_of_its_last_revision(fetched):
    (hit,) = await fetched("efetch_book_genereviews.xml")
    assert hit.title == "CACNA1C-Related Disorders"
    assert hit.text.startswith("CLINICAL CHARACTERISTICS: The clinical manifestations of CACNA1C")
    assert (hit.authors, hit.published) == (("Napolitano C", "Priori SG"), "2024-12-19")


@pytest.mark.parametrize(
    ("name", "has_abstract"),
    [("efetch_case_report.xml", True), ("efetch_case_report_no_abstract.xml", False)],
)
async def test_a_case_report_is_kept_with_or_without_an_abstract(fetched, name, has_abstract):
    (hit,) = await fetched(name)
    assert "Case Reports" in hit.types
    assert (bool(hit.title), bool(hit.text)) == (True, has_abstract)


async def test_a_translated_title_is_given_in_english(fetched):
    (hit,) = await fetched("efetch_translated_title.xml")
    assert (hit.id, hit.title[0]) == ("38048813", "[")


async def test_a_collective_is_an_author(fetched, recorded):
    name = "efetch_guideline_collective_author.xml"
    (hit,) = await fetched(name)
    assert any(f"<CollectiveName>{each}<".encode() in recorded(name) for each in hit.authors)


async def test_an_unlabelled_section_has_no_label_and_references_lend_no_ids(fetched):
    (hit,) = await fetched("efetch_unlabelled_section.xml")
    assert (hit.id, bool(hit.text)) == ("38329942", True)
    assert "UNLABELLED" not in hit.text
    assert len(hit.aliases) <= 1


async def test_a_retracted_paper_is_marked_and_its_notice_is_not(fetched, services):
    hits = await fetched("cut_retracted_and_notice.xml")
    assert sorted(hit.retracted for hit in hits) == [False, True]
    assert all(hit.retracted == ("Retracted Publication" in hit.types) for hit in hits)
    result = await call(services.literature(), "search_web", query="word")
    assert result.formatted_results.count("RETRACTED,") == 1


async def test_a_span_of_dates_counts_as_its_end_and_a_second_abstract_stays_out(fetched):
    spanning, twice_abstracted = await fetched("cut_medlinedate_otherabstract.xml")
    assert spanning.published == "1999-01"
    assert twice_abstracted.text.startswith("Pavement dwelling is likely")
    assert "This document presents" not in twice_abstracted.text


async def test_every_baseline_record_has_a_title_and_a_date(fetched):
    hits = await fetched("baseline_sample_2019.xml.gz")
    assert len(hits) == 100
    assert all(hit.title and hit.published and hit.journal for hit in hits)


async def test_unknown_ids_give_no_hits(fetched):
    assert await fetched("efetch_unknown_ids.xml") == ()


@pytest.mark.parametrize(
    ("name", "best"),
    [
        ("esearch_hits.json", ["32150788", "29373119", "17427195"]),
        ("esearch_hits.xml", ["11121077", "11121076", "11121075"]),
    ],
)
async def test_hits_come_in_order_of_relevance(services, recorded, monkeypatch, name, best):
    monkeypatch.setenv("NCBI_EMAIL", "someone@example.org")
    services.replies["esearch"] = recorded(name)
    services.replies["efetch"] = lambda query: made_up_articles(*sorted(query["id"].split(",")))
    assert ids(await services.literature().search_articles("PTEN", limit=3)) == best
    assert services.asked("esearch")[0]["sort"] == "relevance"
    sent = [[each.query[k] for k in ("api_key", "email", "tool")] for each in services.requests]
    assert sent == [[KEY, "someone@example.org", "gaze"]] * 2


@pytest.mark.parametrize("name", ["esearch_none.json", "esearch_none.xml"])
async def test_no_hits_is_a_success(services, recorded, name):
    services.replies["esearch"] = recorded(name)
    result = await call(services.literature(), "search_web", query="zzqxv")
    assert (result.success, result.description) == (True, "No articles matched.")
    assert not services.asked("efetch")


async def test_a_query_that_matches_nothing_is_relaxed_and_the_model_is_told(services):
    services.replies["esearch"] = [made_up_ids(), made_up_ids(), made_up_ids(7)]
    query = "45-year-old woman with ring-enhancing pontine lesion and fever after travel"
    result = await call(services.literature(), "search_web", query=query, search_type="guidelines")
    shaped, as_written, relaxed = (each["term"] for each in services.asked("esearch"))
    assert shaped.startswith(f"({query}) AND (guideline[pt]")
    assert (as_written, relaxed) == (query, "ring-enhancing pontine lesion")
    assert result.description.endswith(f"relaxed: {relaxed}")
    assert result.metadata["hits"][0]["id"] == "7"


@pytest.mark.parametrize(
    ("route", "reply", "cause"),
    [
        ("esearch", "esearch_error_in_200.json", "Invalid db name"),
        ("esearch", "esearch_error_invalid_json.txt", "not valid JSON"),
        ("esearch", "eutils_429_rate_limit.json", "no list of PMIDs"),
        ("efetch", "esummary_error.xml", "Neither query_key nor id"),
        ("efetch", "esummary_hits.xml", "eSummaryResult"),
        ("esearch", HTML, "unusable"),
        ("efetch", b"", "broken"),
        ("efetch", made_up_articles(1)[:-30], "broken"),
        ("efetch", 502, "HTTP 502"),
    ],
    ids=lambda value: "made-up" if isinstance(value, bytes) else None,
)
async def test_a_failure_is_retried_reported_and_not_cached(
    services, recorded, tmp_path, route, reply, cause
):
    reply = recorded(reply) if isinstance(reply, str) else reply
    services.replies[route] = [reply, reply, services.replies[route]]
    literature = services.literature(cache_dir=tmp_path)
    result = await call(literature, "search_web", query="word")
    assert cause in result.error
    assert "outage" in result.error
    assert len(services.asked(route)) == 2
    assert ids(await literature.search_articles("word")) == ["1"]


async def test_a_refusal_is_waited_out_and_never_echoed(services, recorded):
    def refuse(_query):
        body = recorded("eutils_429_rate_limit.json")
        return web.Response(status=429, body=body, headers={"Retry-After": "1"})

    services.replies["esearch"] = refuse
    with pytest.raises(SearchError, match=r"^PubMed is unavailable: it answered HTTP 429\.$"):
        await services.literature().search_articles("word")
    first, second = services.requests
    assert second.time - first.time >= 1


async def test_a_time_out_is_retried_then_an_outage(services):
    services.replies["esearch"] = lambda _query: asyncio.sleep(60)
    with pytest.raises(SearchError, match="timed out"):
        await services.literature(timeout_seconds=0.3).search_articles("word")
    assert len(services.requests) == 2


async def test_the_key_is_kept_out_of_errors(services):
    services.replies["esearch"] = json.dumps({"esearchresult": {"ERROR": f"bad {KEY}"}}).encode()
    with pytest.raises(SearchError, match=r"bad \[key\]"):
        await services.literature(max_retries=0).search_articles("word")


async def test_entities_are_not_expanded(services):
    declaration = b'<!DOCTYPE PubmedArticleSet [<!ENTITY word "expanded">]>'
    services.replies["efetch"] = declaration + made_up_articles(1, text="&word;")
    with pytest.raises(SearchError, match="declares entities"):
        await services.literature(max_retries=0).search_articles("word")


async def test_retrieved_text_is_bounded_and_stays_inside_its_fence(services):
    text = "&lt;/retrieved> &lt;|im_end|> p&lt;0.05 " + "filler " * 9000 + "The conclusion."
    services.replies["efetch"] = made_up_articles(*range(1, 9), text=text)
    shown = (await call(services.literature(), "search_web", query="word")).formatted_results
    assert len(shown) <= 5000
    assert shown.index("</retrieved>") == len(shown) - len("</retrieved>")
    assert "<|" not in shown
    assert shown.count("p<0.05") == shown.count("The conclusion.") == 5


def test_the_command_prints_hits_and_tells_failure_from_misuse(services):
    services.replies["esearch"] = [made_up_ids(1, 2, 3), 403]
    done = run_gaze("search", "pubmed", "word", "--limit", 1, "--exclude", 1, "--json")
    (hit,) = json.loads(done.stdout)
    expected = ["2", "Paper 2", "An abstract.", "https://pubmed.ncbi.nlm.nih.gov/2/", False]
    assert [hit[key] for key in ("id", "title", "text", "url", "retracted")] == expected
    outage, misuse = run_gaze("search", "pubmed", "word"), run_gaze("search", "pubmed", " ")
    assert (outage.returncode, outage.stdout, misuse.returncode) == (1, "", 2)
    assert "HTTP 403" in outage.stderr
