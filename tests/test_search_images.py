"""Open-i. The two recorded replies are second-hand, and all the others are made up."""

import json

import pytest
from aiohttp import web
from PIL import Image
from search_support import HTML, call, ids, made_up_figures, png, serving
from support import BOX_SCHEMA, Call, Scripted, blob, pictures_in, run_gaze

import gaze
from gaze.core.config import GazeConfig, config_context


@pytest.fixture
def services(monkeypatch):
    with serving(monkeypatch) as running:
        yield running


def test_figures_of_one_report_have_their_own_ids_a_link_and_a_licence(services, data):
    services.replies["search"] = (data / "services/openi/search_cxr_two_hits.json").read_bytes()
    first, second = json.loads(run_gaze("search", "openi", "normal chest", "--json").stdout)
    assert (first["id"], second["id"]) == ("CXR1_1_IM-0001-3001", "CXR1_1_IM-0001-4001")
    assert first["text"] == "Xray Chest PA and Lateral"
    assert first["url"].startswith(f"{services.url}/retrieve.php?img=CXR1_1_IM-0001-3001")
    assert first["licence"] == "http://creativecommons.org/licenses/by-nc-nd/4.0/"
    assert "PMC1" not in first["aliases"]


async def test_a_caption_is_plain_text_and_the_figure_goes_with_its_article(services, data):
    services.replies["search"] = (data / "services/openi/search_pmc_abridged.json").read_bytes()
    literature = services.literature()
    (hit,) = (await literature.search_images("pneumonia")).hits
    assert hit.text == "CRP in relation to outcome of chest X-ray..."
    assert hit.url == "http://www.ncbi.nlm.nih.gov/pmc/articles/PMC4911020"
    assert hit.published == "2016-02-05"
    result = await call(literature.excluding(["26849394"]), "search_images", query="pneumonia")
    assert (result.metadata["withheld"], result.pictures, services.asked("imgs")) == (1, (), [])


@pytest.mark.parametrize(
    ("modality", "expected"),
    [
        ("any", {"query": "mass chest"}),
        ("CT", {"query": "mass chest", "it": "c"}),
        ("MRI", {"query": "mass chest", "it": "m"}),
        ("Mammography", {"query": "mass chest mammography", "it": "x"}),
    ],
)
async def test_a_search_starts_at_the_first_hit_with_a_valid_code(services, modality, expected):
    arguments = {"query": "mass", "modality": modality, "body_part": "chest"}
    result = await call(services.literature(), "search_images", **arguments)
    assert services.asked("search") == [{"m": "1", "n": "30"} | expected]
    assert (result.success, result.description) == (True, "No figures matched.")


async def test_pages_follow_on_without_a_gap(services):
    services.replies["search"] = lambda q: made_up_figures(*range(int(q["m"]), int(q["n"]) + 1))
    found = await services.literature().search_images("mass", limit=35)
    assert ids(found) == [f"fig{number}" for number in range(1, 36)]


async def test_odd_fields_are_tolerated_and_comparisons_are_not_tags(services):
    image = {"caption": "T1<T2 and p<0.05 &amp; <i class='x'>n</i>>3<br/>next"}
    odd = {"image": image, "title": None, "journal_date": "?", "authors": ["A", 1], "pmid": 5}
    services.replies["search"] = made_up_figures(1, **odd)
    (hit,) = (await services.literature().search_images("mass")).hits
    assert (hit.text, hit.title, hit.authors) == ("T1<T2 and p<0.05 & n>3 next", "", ("A",))


@pytest.mark.parametrize(
    "reply", [b"", HTML, b"[]", b"{}", b'{"total": 9}', b'{"total":0,"Query-Error":"it"}', 500]
)
async def test_a_failure_is_retried_and_is_not_no_hits(services, reply):
    services.replies["search"] = reply
    result = await call(services.literature(), "search_images", query="mass")
    assert result.error.startswith("Open-i is unavailable")
    assert len(services.requests) == 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: HTML,
        lambda: png()[:-40],
        lambda: png() + bytes(6 * 2**20),
        lambda: png((5000, 5000)),
    ],
    ids=["a page", "cut off", "too many bytes", "too many pixels"],
)
async def test_a_bad_picture_costs_only_itself_and_is_not_cached(services, make):
    services.replies |= {"search": made_up_figures(1), "imgs": make()}
    literature = services.literature()
    result = await call(literature, "search_images", query="mass")
    assert (result.success, result.pictures) == (True, ())
    assert "[1] could not be fetched" in result.description
    assert "Caption 1" in result.formatted_results
    services.replies["imgs"] = png()
    assert len((await call(literature, "search_images", query="mass")).pictures) == 1


async def test_pictures_come_from_the_configured_host_alone(services, monkeypatch):
    literature = services.literature()
    with serving(monkeypatch) as other:
        elsewhere = f"{other.url}/imgs/1.png"
        services.replies["search"] = [made_up_figures(1, imgLarge=elsewhere), made_up_figures(1)]
        services.replies["imgs"] = web.Response(status=302, headers={"Location": elsewhere})
        for query in ("linked", "redirected"):
            assert (await call(literature, "search_images", query=query)).pictures == ()
        assert (len(services.asked("imgs")), other.requests) == (1, [])


async def test_the_model_sees_reference_pictures_and_may_not_box_them(services):
    services.replies["search"] = made_up_figures(1, 2, 3)
    model = Scripted(
        Call("search_images", query="mass"),
        {"box": {"view": 1, "box": [1, 2, 30, 40]}},
        {"box": {"view": 0, "box": [60, 40, 120, 90]}},
    )
    with config_context(GazeConfig(search=services.config())):
        result = await gaze.analyze(
            Image.fromarray(blob()), schema=BOX_SCHEMA, adapter=model, use_web_search=True
        )
    captions = [caption for caption, _ in pictures_in(model.requests[1])]
    assert ["another patient" in caption for caption in captions] == [False, True, True]
    assert list(result.final_response["box"]) == [60, 40, 120, 90]
