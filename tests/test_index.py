"""The offline index, from real corpora and from made-up records."""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest
from search_support import call, ids, made_up_articles, made_up_figures, serving
from support import FINDING_SCHEMA, run_gaze

import gaze
from gaze.core.config import GazeConfig, SearchConfig, config_context
from gaze.exceptions import InputError
from gaze.literature import Literature
from gaze.literature.indexing import build_index

RECORDS = [
    {"id": "1", "title": "Sjögren syndrome", "text": "Parotid cysts.", "published": "2001-02"},
    {"id": "note-2", "title": "Glioma", "text": "A glioma with cysts.", "retracted": True},
]
MEDLINE = (
    "PMID- 7\nTI  - Sjögren\n      syndrome\nRIN - J. 2002. PMID: 8\n\nPMID- 8\nTI  - Notice\n"
)
MEDLINE += "ROF - J. 2001. PMID: 7\n"


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def index_of(folder, *contents, **options):
    files = [folder / f"part{number}" for number in range(len(contents))]
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content.encode() if isinstance(content, str) else content)
    build_index(files, folder / "index", **options)
    return Literature(SearchConfig(index=folder / "index"))


@pytest.fixture(scope="module")
def pubmedqa(data, tmp_path_factory):
    cases = json.loads((data / "benchmarks/pubmedqa/ori_pqal.json").read_bytes())
    records = ({"id": k, "title": "", "text": " ".join(v["CONTEXTS"])} for k, v in cases.items())
    literature = index_of(tmp_path_factory.mktemp("pubmedqa"), json_lines(records))
    return literature, {pmid: case["QUESTION"] for pmid, case in cases.items()}


@pytest.mark.slow
async def test_a_question_finds_its_own_abstract_unless_that_is_excluded(pubmedqa):
    literature, questions = pubmedqa
    found = 0
    for pmid, question in questions.items():
        guarded = await literature.excluding([pmid]).search_articles(question)
        assert pmid not in ids(guarded)
        found += guarded.withheld  # it ranked in the top five, and was passed over
    assert len(questions) == 1000
    assert found >= 950
    assert ids(await literature.search_articles(questions["21645374"]))[0] == "21645374"


@pytest.mark.model
async def test_the_embedded_model_searches_the_index(pubmedqa, small_lm):
    literature, questions = pubmedqa
    with config_context(GazeConfig(search=literature.config)):
        result = await gaze.analyze(
            system="Search the literature, then answer.",
            user=questions["21645374"],
            model=f"hf:{small_lm}",
            schema=FINDING_SCHEMA,
            use_web_search=True,
            disabled_tools={"search_images"},
            min_tool_calls=1,
            max_turns=2,
            max_tokens=128,
        )
    search = next(each for turn in result.turns for each in turn.tool_results)
    assert (search.tool_name, search.error) == ("search_web", None)
    assert search.metadata["hits"][0]["id"] in questions


def test_the_commands_index_and_search_real_exports(data, tmp_path):
    baseline = data / "services/pubmed/baseline_sample_2019.xml.gz"
    medline, out = data / "services/corpus/neurology_598_medline.txt", tmp_path / "a b?#.db"
    built = run_gaze("index", baseline, medline, "--out", out, "--json")
    assert json.loads(built.stdout) == {"records": 176 + 598}
    query = "the cellular phase of Alzheimer's disease"
    hit = json.loads(run_gaze("search", "pubmed", query, "--index", out, "--json").stdout)[0]
    assert (hit["id"], hit["doi"]) == ("26871627", "10.1016/j.cell.2015.12.056")
    assert "neuron-centric, linear cascade initiated by Aβ" in hit["text"]


@pytest.mark.parametrize("append", [False, True])
async def test_updates_revise_and_delete(tmp_path, append):
    baseline = gzip.compress(made_up_articles(1, 2, 3, text="old"))
    update = made_up_articles(1, text="new", more="<DeleteCitation><PMID>2</PMID></DeleteCitation>")
    literature = index_of(tmp_path, baseline, *([] if append else [update]))
    if append:
        index_of(tmp_path, update, append=True)
    assert ids(await literature.search_articles("old")) == ["3"]
    assert ids(await literature.search_articles("new")) == ["1"]


async def test_any_text_is_a_query(tmp_path):
    literature = index_of(tmp_path, json_lines(RECORDS))
    for query in ("", '"', "*", "AND OR NOT", "title:", "(", "\0", "\ud800", "脳", "x " * 10**5):
        assert ids(await literature.search_articles(query)) == []
    for query in ('"sjogren', "SJO\u0308GREN*", "NEAR(parotids -", "text:parotid\0^ absent"):
        assert ids(await literature.search_articles(query)) == ["1"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [json_lines(RECORDS), MEDLINE], ids=["jsonl", "medline"])
async def test_files_saved_on_windows_read_the_same(tmp_path, text, encoding):
    literature = index_of(tmp_path, f"\n{text}\n".replace("\n", "\r\n").encode(encoding))
    assert (await literature.search_articles("sjogren")).hits[0].title == "Sjögren syndrome"


@pytest.mark.parametrize("text", [json_lines(RECORDS), MEDLINE], ids=["jsonl", "medline"])
def test_a_code_page_is_refused_rather_than_guessed(tmp_path, text):
    with pytest.raises(InputError, match=r"part0 is not UTF-8 or UTF-16 text\. Save it as UTF-8"):
        index_of(tmp_path, text.encode("cp1252"))


async def test_a_retraction_is_marked_and_its_notice_is_withheld_with_it(tmp_path):
    literature = index_of(tmp_path, MEDLINE)
    hits = (await literature.search_articles("syndrome notice")).hits
    assert {hit.id: hit.retracted for hit in hits} == {"7": True, "8": False}
    assert ids(await literature.excluding(["7"]).search_articles("syndrome notice")) == []


async def test_an_old_record_is_found_behind_many_that_are_withheld(tmp_path):
    late = [{"id": n, "text": "Cysts.", "published": 2024} for n in range(10, 260)]
    index_of(tmp_path, json_lines(RECORDS + late))
    literature = Literature(SearchConfig(index=tmp_path / "index", published_before="2010-01-01"))
    found = await literature.search_articles("cysts")
    assert (ids(found), found.withheld) == (["1"], 251)


async def test_common_words_still_rank_when_there_are_too_many_records_to_read(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("gaze.literature.index._BUDGET", 50)
    crowd = [{"id": n, "text": "Brain lesion."} for n in range(300)]
    rare = [{"id": "a", "text": "Pontine brain lesion."}, {"id": "b", "text": "Pontine."}]
    literature = index_of(tmp_path, json_lines(rare + crowd))
    assert set(ids(await literature.search_articles("brain lesion, pontine"))[:2]) == {"a", "b"}
    assert ids(await literature.search_articles("brain lesion", limit=2)) == ["299", "298"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"id,title\n1,A", "not PubMed XML"),
        (json.dumps(RECORDS), "JSON array"),
        (json_lines(RECORDS) + '{"id": 3,', "line 3 is not"),
        ('{"pmid": 1, "abstract": "A"}', "line 1: .* This has: pmid, abstract"),
        ('{"id": 1, "text": "A", "published": "01/02/2020"}', "year first"),
        (gzip.compress(made_up_articles(1), mtime=0)[:-20], "ended before"),
        (made_up_articles(1)[:-20], "XML is broken"),
        (b"<html></html>", "not <PubmedArticleSet>"),
    ],
    ids=lambda value: str(value)[:16],
)
async def test_a_bad_file_is_named_and_the_old_index_survives(tmp_path, content, cause):
    literature = index_of(tmp_path, json_lines(RECORDS))
    for append in (False, True):
        with pytest.raises(InputError, match=f"part1: .*{cause}"):
            index_of(tmp_path, '{"id": 9, "text": "glioma"}', content, append=append)
    assert ids(await literature.search_articles("glioma")) == ["note-2"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["index", "part0", "part1"]


def test_other_files_are_never_overwritten_and_newer_indexes_are_refused(tmp_path):
    literature, corpus = index_of(tmp_path, json_lines(RECORDS)), tmp_path / "part0"
    with pytest.raises(InputError, match="literature index"):
        build_index([corpus], corpus)
    assert corpus.read_text("utf-8") == json_lines(RECORDS)
    with closing(sqlite3.connect(tmp_path / "index")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="newer GAZE"):
        Literature(literature.config)


async def test_with_an_index_open_i_is_used_only_if_it_is_named(tmp_path, monkeypatch):
    unnamed = index_of(tmp_path, json_lines(RECORDS))
    assert "offline" in (await call(unnamed, "search_images", query="mass")).error
    with serving(monkeypatch) as services:
        services.replies["search"] = made_up_figures(1)
        assert ids(await services.literature(index=tmp_path / "index").search_images("a")) == [
            "fig1"
        ]
