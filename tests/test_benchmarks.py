"""Finding the benchmarks, and reading each from its published layouts."""

import asyncio
import json
import pickle
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import benchmark_folders as made_up
import pytest
from aiohttp import web
from benchmark_folders import picture, write
from support import serve

from gaze import InputError, score
from gaze.datasets import BENCHMARKS, find_benchmark, restore_benchmark
from gaze.datasets.benchmarks import agentclinic, sources
from gaze.exceptions import MissingExtraError
from gaze.scoring.metrics import answer_matches
from gaze.scoring.prediction import Prediction


@pytest.fixture(autouse=True)
def cache(clean_environment, monkeypatch, tmp_path):
    monkeypatch.setenv("GAZE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", sys.path[:])
    return tmp_path / "cache"


def load(name, folder, **options):
    benchmark, data = find_benchmark(name, folder, **options)
    return benchmark, list(benchmark.load(data))


def cases_of(name, folder, **options):
    return load(name, folder, **options)[1]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("vqarad", {}, "Did you mean 'vqa-rad'"),
        ("missing.csv", {}, "missing.csv does not exist"),
        ("pubmedqa", {"task": "caption"}, "pubmedqa takes no --task. Its options: --split"),
        ("nova", {"task": "captions"}, "--task takes all"),
        ("nova", {"data": Path("nowhere")}, "nowhere does not exist"),
        ("pubmedqa", {"split": "train"}, "test or all"),
        ("gemex", {"box_frame": -1}, "number of pixels"),
        ("no_such_package.module:Mine", {}, "Cannot import no_such_package"),
        ("json:JSONDecoder", {}, "no subclass of gaze.Benchmark"),
    ],
)
def test_a_bad_name_or_option_is_explained(name, options, message):
    with pytest.raises(InputError, match=message):
        find_benchmark(name, **options)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_benchmark_is_restored_from_its_record_and_pickles(name, tmp_path):
    options = {"nova": {"task": "diagnosis,caption", "with_history": True}}.get(name, {})
    benchmark, cases = load(name, made_up.FOLDERS[name](tmp_path), split=None, **options)
    restored = restore_benchmark(benchmark.name, json.loads(json.dumps(benchmark.options())))
    for again in (restored, pickle.loads(pickle.dumps(benchmark))):
        assert again.options() == benchmark.options()
        assert again.task(cases[0].blind()).user == benchmark.task(cases[0].blind()).user
    assert all(Path(image).is_absolute() for case in cases for image in case.images)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_folder_without_the_data_says_what_it_needs(name, tmp_path):
    with pytest.raises(InputError, match="--data needs one of"):
        load(name, tmp_path)


PLUG_IN = """
from pathlib import Path
import gaze
Path(__file__).with_suffix(".ran").touch()

class Mine(gaze.Benchmark):
    def __init__(self, split="a"):
        self.split = split
    def load(self, data):
        return [gaze.Case(self.split)]
    def task(self, case):
        return gaze.CaseTask("", "", {})

class Half(gaze.Benchmark):
    pass
"""


def test_a_plug_in_file_takes_options_and_reaches_another_process(tmp_path):
    file = write(tmp_path / "json.py", PLUG_IN)
    assert restore_benchmark(f"{file}:Mine", {}) is None
    assert not file.with_suffix(".ran").exists()
    benchmark, cases = load(f"{file}:Mine", None, split="b", check_images=False)
    assert cases[0].id == "b"
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).load(None)[0].id)"
    said = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(benchmark))
    assert said.strip() == b"b"
    assert find_benchmark(benchmark, check_images=False) == (benchmark, None)
    with pytest.raises(InputError, match="Half must define load and task"):
        find_benchmark(f"{file}:Half")


def test_a_plug_in_module_is_found_in_the_working_folder(tmp_path, monkeypatch):
    write(tmp_path / "made_up_lab" / "sets.py", PLUG_IN)
    monkeypatch.chdir(tmp_path)
    assert cases_of("made_up_lab.sets:Mine", None)[0].id == "a"


@pytest.mark.parametrize("name", BENCHMARKS[:4])
def test_the_hub_is_asked_by_name_and_its_failure_points_to_data(name, tmp_path, monkeypatch):
    import huggingface_hub
    from huggingface_hub.utils import filter_repo_objects

    published = made_up.FOLDERS[name](tmp_path / "hub")

    def download(repository, repo_type, allow_patterns):
        assert (repository.count("/"), repo_type) == (1, "dataset")
        files = [str(p.relative_to(published)) for p in published.rglob("*") if p.is_file()]
        for file in filter_repo_objects(files, allow_patterns=allow_patterns):
            write(tmp_path / "copy" / file, (published / file).read_bytes())
        return str(tmp_path / "copy")

    def fail(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    cases = cases_of(name, None)
    assert len(cases) == 4
    assert all(Path(image).exists() != (name == "gemex") for c in cases for image in c.images)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", fail)
    with pytest.raises(InputError, match=r"\(no route\).*--data"):
        load(name, None)


def test_only_parquet_needs_the_extra(tmp_path, monkeypatch):
    both, parquet = made_up.nova(tmp_path / "a"), made_up.nova(tmp_path / "b", csvs=False)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert len(cases_of("nova", both)) == 4
    with pytest.raises(MissingExtraError, match=r"gaze-agent\[nova\]"):
        load("nova", parquet)


def test_novas_traps(tmp_path):
    cases = cases_of("nova", made_up.nova(tmp_path, csvs=False), with_history=True)
    assert cases == cases_of("nova", made_up.nova(tmp_path), with_history=True)
    assert [case.id for case in cases] == [
        f"case000{n}" for n in ("1_001", "2_001", "2_002", "3_001")
    ]
    unnamed, two_boxes, broken_lines, _ = cases
    assert unnamed.diagnosis is None
    assert unnamed.boxes == ((0, 70, pytest.approx(51.95), 120),)
    assert two_boxes.boxes == ((5, 5, 35, 35), (60, 60, 100, 100))
    assert broken_lines.caption == "Axial FLAIR shows a bright,\nmottled lesion"
    assert two_boxes.group == broken_lines.group == "case0002"
    assert {case.exclude for case in cases} == {("eurorad.org",)}
    assert "Telltale" not in repr(cases)


def test_the_real_nova_rows_read_alike_from_parquet_and_csv(data):
    folder = data / "benchmarks" / "nova_slice"
    cases = cases_of("nova", folder, with_history=True)
    assert cases == cases_of("nova", folder / "data" / "nova-v1.parquet", with_history=True)
    assert (len(cases), len({case.group for case in cases})) == (51, 17)
    assert sum(len(case.boxes) for case in cases) == 56
    assert {case.group for case in cases if case.diagnosis is None} == {"case0276", "case0263"}
    benchmark, blind = load("nova", folder)
    assert len({benchmark.task(case.blind()).user for case in blind}) == 1


def test_one_nova_task_keeps_only_its_truth(tmp_path):
    case = cases_of("nova", made_up.nova(tmp_path, images=False), task="diagnosis")[-1]
    assert (case.diagnosis, case.caption, case.boxes) == ("Quill cyst", None, None)
    assert (case.history, case.size) == (None, (480, 480))


def test_nova_files_that_disagree_are_refused(tmp_path):
    with (made_up.nova(tmp_path) / "bboxes_gold.csv").open("a") as file:
        file.write("case0009_001.png,case0009,001,1,2,3,4\n")
    with pytest.raises(InputError, match="has boxes for case0009_001"):
        load("nova", tmp_path)


@pytest.mark.parametrize("box", ["10,10,-5,5", "500,10,5,5"])
def test_a_nova_box_that_could_never_be_hit_is_refused(box, tmp_path):
    with (made_up.nova(tmp_path) / "bboxes_gold.csv").open("a") as file:
        file.write(f"case0003_001.png,case0003,001,{box}\n")
    with pytest.raises(InputError, match="covers none of the image"):
        load("nova", tmp_path)


def test_vqa_rad_pictures_are_cached_once_and_never_for_scoring(tmp_path, cache):
    folder = made_up.vqa_rad(tmp_path / "hub")
    unwritten = cases_of("vqa-rad", folder, check_images=False)
    assert not cache.exists()
    assert cases_of("vqa-rad", folder) == unwritten
    written = {path: path.stat().st_mtime_ns for path in cache.rglob("*.png")}
    assert {path.read_bytes() for path in written} == {picture(120), picture(121)}
    assert len(cases_of("vqa-rad", folder, split="train")) == 1
    assert written == {path: path.stat().st_mtime_ns for path in cache.rglob("*.png")}
    assert sorted(Counter(case.group for case in unwritten).values()) == [2, 2]


def test_vqa_rad_files_keep_their_own_closed_marks(tmp_path, data):
    cases = cases_of("vqa-rad", made_up.vqa_rad(tmp_path, parquet=False))
    assert [(case.answer, case.closed) for case in cases[2:]] == [("no", True), ("1", False)]
    real = cases_of("vqa-rad", data / "benchmarks" / "vqa_rad")
    assert Counter(case.closed for case in real) == {True: 272, False: 179}
    assert len({case.group for case in real}) == 203


def test_the_vqa_rad_release_is_split_by_phrase_type(tmp_path):
    rows = [
        {"qid": n, "image_name": "a.jpg", "question": "Made up?", "answer": "no", "phrase_type": p}
        for n, p in enumerate(["freeform", "test_para", "para", "test_freeform"])
    ]
    write(tmp_path / "VQA_RAD Dataset Public.json", json.dumps(rows))
    assert [case.id for case in cases_of("vqa-rad", tmp_path)] == ["1", "3"]
    assert [case.id for case in cases_of("vqa-rad", tmp_path, split="train")] == ["0", "2"]


def test_pubmedqa_is_the_official_500_or_says_that_it_is_not(data):
    benchmark, cases = load("pubmedqa", data / "benchmarks" / "pubmedqa")
    assert Counter(case.answer for case in cases) == {"yes": 276, "no": 169, "maybe": 55}
    assert "the official test set of 500" in benchmark.note
    assert all(case.exclude == (case.id,) for case in cases)
    benchmark, cases = load("pubmedqa", data / "benchmarks" / "pubmedqa", split="all")
    assert len(cases) == 1000
    assert "all 1,000 labelled questions, not the official" in benchmark.note


def test_pubmedqa_reads_alike_from_the_hub_and_from_json(tmp_path):
    hub = made_up.pubmedqa(tmp_path / "hub")
    assert cases_of("pubmedqa", hub) == cases_of(
        "pubmedqa", made_up.pubmedqa(tmp_path, parquet=False)
    )
    with pytest.raises(InputError, match=r"needs test_ground_truth\.json"):
        load("pubmedqa", hub, split="test")
    assert len(cases_of("pubmedqa", made_up.pubmedqa(hub, test_list=True))) == 3
    write(hub / "test_ground_truth.json", '{"90000001": "no"}')
    with pytest.raises(InputError, match="different answers"):
        load("pubmedqa", hub)


def test_gemex_keeps_every_box_and_scales_it_to_the_image(tmp_path):
    cases = cases_of("gemex", made_up.gemex(tmp_path / "a"))
    assert [case.group for case in cases] == ["p10000000"] * 2 + ["p10000001"] * 2
    assert [case.closed for case in cases] == [False, True, True, True]
    made_up.gemex(tmp_path / "b", images=False)

    def hits(boxes, folder, **options):
        path = made_up.write_lines(tmp_path / "said.jsonl", [{"id": "0", "boxes": boxes}])
        scores = score("gemex", predictions=path, data=tmp_path / folder, benchmark_options=options)
        return scores["metrics"]["tp50"]["value"]

    as_written = [[168, 84, 252, 168], [42, 0, 126, 84]]
    scaled = [[84, 168, 126, 336], [21, 0, 63, 168]]  # 336x336 to 168x672
    assert (hits(scaled, "a"), hits(as_written, "a")) == (2, 0)
    assert hits(as_written, "a", box_frame=0) == hits(as_written, "b") == 2
    assert hits(scaled, "b", image_dir=tmp_path / "a" / "files") == 2


def gemex_row(image="a.jpg", kind="open_ended", question="Made up?", answer="x"):
    place = "<location><ref>apex</ref><box>[0, 0, 168, 84]</box></location>"
    row = {"image_path": image, "question": question, "question_type": f"{kind}_questions"}
    return row | {"response": f"<answer>{answer}</answer>{place}"}


def test_gemex_loads_in_linear_time_and_opens_no_image(tmp_path):
    def work(count):
        rows = [gemex_row(write(tmp_path / f"{n}.jpg", b"").name) for n in range(count)]
        made_up.write_parquet(tmp_path / "train.parquet", rows)
        return made_up.work_of(load, "gemex", tmp_path)

    work(1)  # imports
    (few, opened), (many, opened_for_many) = work(50), work(400)
    assert many < 8 * few
    assert 0 < opened == opened_for_many < 5


@pytest.mark.parametrize(
    ("kind", "question", "answer", "right", "wrong"),
    [
        ("single_choice", "Size? A: small, B: very large", "B", "Very large", "small"),
        ("single_choice", "Size? ['A. small', 'B. large']", "B. large", "B", "A"),
        ("multi_choice", "Signs?\n(A) up\n(B) down\n(C) out", "['A', 'C']", "out and up", "up"),
        ("single_choice", "Low in vitamin D. Which of A and B?", "B", "B", "Which"),
        ("closed_ended", "Dense?", "No, it is faint.", "no", "yes"),
    ],
)
def test_gemex_takes_an_option_by_letter_or_text(kind, question, answer, right, wrong, tmp_path):
    row = gemex_row(kind=kind, question=question, answer=answer)
    (case,) = cases_of("gemex", made_up.write_lines(tmp_path / "rows.jsonl", [row]))
    assert (answer_matches(case, right), answer_matches(case, wrong)) == (True, False)


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        (["Right apex", "the left hilum"], 1),
        (["left hilum"], 2 / 3),  # precision 1, recall 1/2
        (["left hilum", "right apex", "heart", "spine"], 2 / 3),
        (["heart"], 0),
        ([], 0),
    ],
)
def test_gemex_scores_region_names_both_ways(named, expected, tmp_path):
    benchmark, cases = load("gemex", made_up.gemex(tmp_path, images=False))
    for raw in ({"findings": [{"label": name} for name in named]}, {"regions": named}):
        scores = benchmark.score(cases[0], Prediction(raw=raw))
        assert scores == {"region_f1": pytest.approx(expected)}


def test_agentclinic_shows_the_vignette_only_on_request(tmp_path):
    plain = cases_of("agentclinic", made_up.agentclinic(tmp_path))[0]
    assert (plain.question, plain.diagnosis) == ("What is the diagnosis?", "Zeta fever")
    assert plain.images == (str(tmp_path / "images" / "IC0.png"),)
    told = cases_of("agentclinic", tmp_path, with_history=True)[0]
    assert told == replace(plain, history="A made-up patient had a telltale vignette.")


def test_agentclinic_fetches_each_picture_once_and_never_for_scoring(tmp_path, monkeypatch):
    def host(request):
        if request["http"].path.endswith(".jsonl"):
            return web.Response(body=(folder / agentclinic.FILE).read_bytes())
        return web.Response(body=picture(120 + int(request["http"].query["id"][2:])))

    with serve(host) as server:
        folder = made_up.agentclinic(tmp_path / "data", images=False, host=server.url)
        unfetched = cases_of("agentclinic", folder, check_images=False)
        assert server.requests == []
        assert cases_of("agentclinic", folder) == cases_of("agentclinic", folder) == unfetched
        assert len(server.requests) == 2
        monkeypatch.setattr(agentclinic, "URL", f"{server.url}/cases.jsonl")
        assert cases_of("agentclinic", None) == unfetched
    assert [Path(case.images[0]).read_bytes() for case in unfetched] == [picture(120), picture(121)]


async def dripping(request):
    reply = web.StreamResponse()
    await reply.prepare(request["http"])
    for _ in range(200):
        await reply.write(b".")
        await asyncio.sleep(0.01)
    return reply


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (lambda _: web.Response(status=404), "404"),
        (lambda _: web.Response(text="<html>Sign in"), "not a picture"),
        (lambda _: web.Response(body=picture(120) + bytes(5000)), "over the limit"),
        (dripping, "took over|timed out"),
    ],
)
def test_a_picture_that_cannot_be_fetched_is_named(reply, message, tmp_path, monkeypatch, cache):
    monkeypatch.setattr(sources, "MAX_REPLY_BYTES", 4000)
    monkeypatch.setattr(sources, "FETCH_SECONDS", 0.3 if reply is dripping else 30)
    with serve(reply) as server:
        folder = made_up.agentclinic(tmp_path / "data", images=False, host=server.url)
        write(folder / "nejm-001.jpg", picture(120))
        with pytest.raises(InputError, match=f"1 image:\n  nejm-002: .*({message}).*\n.*--data"):
            load("agentclinic", folder)
    assert not cache.exists()


def test_only_web_links_are_fetched(tmp_path):
    with pytest.raises(ValueError, match="not an http"):
        sources.download(write(tmp_path / "a.png", picture(120)).as_uri())
