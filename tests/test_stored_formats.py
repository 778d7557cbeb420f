"""What users stored with an earlier release still opens. Never rewrite the files in `stored`."""

import csv
import json
import math
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image
from support import rechained

import gaze
from gaze.literature import Literature


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("stored"), tmp_path / "stored"))


def test_a_trace_of_version_1(stored):
    trace = gaze.Trace.read(next(stored.glob("run-1/traces/found-*")))
    assert (trace.sealed, trace.first_break()) == (True, None)
    assert [view.size for view in trace.views] == [(32, 24), (32, 24)]
    assert trace.outcome["answer"]["findings"][0]["box"] == [4, 6, 14, 16]
    found = gaze.replay(trace, images=stored)
    assert (found["difference"], found["rendered"]) == (None, 1)


OPENING, MARKS = "the opening views", "the marks"


@pytest.mark.parametrize(
    ("name", "holds", "rendered", "revised"),
    [
        ("volume", "max projection", 0, ["project_slab", "show_montage", OPENING]),
        (
            "two-images",
            "left half",
            0,
            ["compare_images", "get_intensity_stats", "select_image", OPENING, "window_level"],
        ),
        ("nudge-and-repair", '"type":"nudge"', 1, [MARKS]),
        ("custom-tool", "made by sketch", 0, ["segment_region"]),
        ("dropped-picture", '"type":"dropped"', 1, []),
        ("failure", "invalid_answer", 1, []),
        ("marks-then-zoom", "The box is drawn", 0, [MARKS]),
        ("outline-then-zoom", "Outlined", 0, ["segment_region"]),
        ("two-pictures", "left half", 0, ["compare_images", "select_image", MARKS]),
        ("slice-then-image", "sagittal slice", 0, ["go_to_slice", OPENING]),
    ],
)
def test_each_kind_of_episode_of_version_1_replays(name, holds, rendered, revised, stored):
    path = stored / "traces-1" / f"{name}.jsonl"
    assert holds in path.read_text()
    found = gaze.replay(path, images=stored)
    assert (found["difference"], found["rendered"]) == (None, rendered)
    assert found["not_run_again"] == {"tools": revised, "readers": [], "metrics": []}
    assert gaze.replay(path)["identical"]
    assert gaze.write_report(path, out=stored / "page.html").exists()


@pytest.mark.parametrize("scan", ["with-seg", "slide", "uids", "labels.png", "lesion.png"])
def test_a_scan_whose_reading_was_corrected_replays_from_its_record(scan, stored):
    found = gaze.replay((stored / "corrected-1" / scan).with_suffix(".jsonl"), images=stored)
    assert (found["difference"], found["rendered"]) == (None, 0)
    assert [Path(path).name for path in found["not_run_again"]["readers"]] == [scan]


def test_a_volume_whose_window_was_corrected_replays_from_its_record(stored):
    found = gaze.replay(stored / "traces-1/montage-then-zoom.jsonl", images=stored)
    assert (found["difference"], len(found["not_run_again"]["readers"])) == (None, 1)


def test_the_tools_after_a_revised_one_are_still_checked(stored):
    def forge(event):
        if event.get("view") == 2:  # the zoom that follows a montage
            event["data"] = gaze.encode_image(Image.new("L", tuple(event["size"]))).data

    forged = rechained(gaze.Trace.read(stored / "traces-1/montage-then-zoom.jsonl"), forge)
    assert gaze.replay(forged, images=stored)["difference"]["kind"] == "changed_picture"


def test_a_run_of_version_1_with_boxes_diagnoses_and_a_judge(stored):
    run = stored / "run-1-tools"
    found = gaze.replay(run, images=stored)
    assert (found["difference"], found["rendered"]) == (None, 3)
    assert [Path(path).name for path in found["not_run_again"]["readers"]] == ["volume.nii.gz"]
    gaze.export(run, stored / "boxes.json")
    boxes = json.loads((stored / "boxes.json").read_text())["annotations"]
    assert [(box["label"], box.get("slice")) for box in boxes][1:] == [
        ("lesion", None),
        ("lesion", 5),
    ]
    assert gaze.write_report(run, run, out=stored / "report.html").exists()
    before, now = json.loads((run / "summary.json").read_text()), gaze.score(run)
    assert now["judge"]["undecided"] == 0
    # One true box of this run is on a volume and names no slice, so nothing finds it any more.
    assert (before["metrics"]["map50"]["value"], now["metrics"]["map50"]["value"]) == (0.5, 0.25)
    assert "is never found" in str(now["warnings"])
    for name, value in {"top1": 0.25, "top5_judged": 0.75}.items():
        assert now["metrics"][name]["value"] == before["metrics"][name]["value"] == value
    assert gaze.replay(run, images=stored)["identical"]


def test_a_run_of_version_1(stored):
    run = stored / "run-1"
    assert gaze.replay(run)["identical"]
    assert gaze.export(run, stored / "cases.csv")["exported"] == 2
    assert gaze.write_report(run, out=stored / "report.html").exists()
    before, now = json.loads((run / "summary.json").read_text()), gaze.score(run)
    assert now["failures"] == before["failures"] == {"no_answer": 1}
    assert now["metrics"]["map50"]["value"] == before["metrics"]["map50"]["value"] == 0.5


async def test_an_index_and_a_search_cache_of_version_1(stored):
    indexed = Literature(gaze.SearchConfig(index=stored / "index-1.sqlite"))
    assert [hit.id for hit in (await indexed.search_articles("chordoma")).hits] == ["a"]
    asked = {"ncbi_base_url": "http://127.0.0.1:46259/eutils", "offline": True}
    cached = Literature(gaze.SearchConfig(cache_dir=stored / "cache-1", **asked))
    assert [hit.title for hit in (await cached.search_articles("chordoma")).hits] == ["Paper 1"]


@pytest.mark.parametrize(("name", "episodes"), [("run-2", 2), ("run-2-predictions", 1)])
def test_a_run_of_version_2_needs_no_data_set(name, episodes, stored):
    run = stored / name
    assert json.loads((run / "settings.json").read_text())["version"] == 2
    assert gaze.replay(run)["identical"]
    assert gaze.export(run, stored / "findings.csv", rows="findings")["exported"] == episodes
    assert gaze.write_report(run, out=stored / "report.html").exists()
    before, now = json.loads((run / "summary.json").read_text()), gaze.score(run)
    for metric in ("lesion_f1", "dice", "box_iou_3d"):
        assert now["metrics"][metric]["value"] == before["metrics"][metric]["value"] > 0.9


def test_the_outlines_of_a_run_of_version_2_replay_from_their_record(stored):
    found = gaze.replay(stored / "run-2", images=stored)
    assert (found["difference"], found["rendered"]) == (None, 0)
    assert {"look", OPENING} <= {*found["not_run_again"]["tools"]}


def test_boxes_that_a_run_of_version_2_took_from_a_file_keep_their_slices(stored):
    run = stored / "run-2-boxes"
    assert gaze.replay(run)["identical"]
    now = gaze.score(run)["metrics"]
    assert (now["lesion_precision"]["value"], now["box_iou_3d"]["value"]) == (0.5, 0.875)
    gaze.export(run, stored / "findings.csv", rows="findings")
    with (stored / "findings.csv").open(encoding="utf-8-sig") as file:
        spans = [(row["first_slice"], row["last_slice"]) for row in csv.DictReader(file)]
    assert spans == [("6", "9"), ("2", "2")]


def test_a_trace_that_measured_a_projection_replays_from_its_record(stored):
    path = stored / "traces-1/slab-then-measure.jsonl"
    found = gaze.replay(path, images=stored)
    assert found["difference"] is None
    assert [Path(path).name for path in found["not_run_again"]["readers"]] == ["flair.nii.gz"]
    assert "74.72" in gaze.write_report(path, out=stored / "page.html").read_text("utf-8")


def test_a_run_of_version_3_keeps_its_visits(stored):
    run = stored / "run-3"
    assert json.loads((run / "settings.json").read_text())["version"] == 3
    found = gaze.replay(run, images=stored)
    assert found["difference"] is None
    assert gaze.export(run, stored / "findings.csv", rows="findings")["exported"] == 1
    assert gaze.write_report(run, out=stored / "report.html").exists()
    now = gaze.score(run)["metrics"]
    # The same box was given at both visits, and the mask says nothing of the earlier one.
    assert (now["lesion_precision"]["value"], now["dice"]["value"]) == (1.0, 1.0)


def test_a_finished_run_that_is_scored_again_takes_the_version_of_its_results(stored):
    before = json.loads((stored / "run-2/settings.json").read_text())
    gaze.score(stored / "run-2")
    assert json.loads((stored / "run-2/settings.json").read_text()) == before | {"version": 3}
    next(stored.glob("run-1/traces/*")).unlink()
    gaze.score(stored / "run-1")
    assert json.loads((stored / "run-1/settings.json").read_text())["version"] == 1


def test_a_run_with_a_case_to_retry_keeps_the_version_that_can_resume_it(stored):
    def fail_at_the_server(event):
        if event.get("cause") == "no_answer":
            event["cause"] = "model_error"

    for path in stored.glob("run-1/traces/*"):
        rechained(gaze.Trace.read(path), fail_at_the_server).save(path)
    assert gaze.score(stored / "run-1")["failures"] == {"model_error": 1}
    assert json.loads((stored / "run-1/settings.json").read_text())["version"] == 1


@pytest.mark.parametrize(("name", "warped"), [("registered-prior", False), ("warped-prior", True)])
def test_a_trace_keeps_how_its_prior_was_registered(name, warped, stored):
    trace = gaze.Trace.read(stored / "traces-1" / f"{name}.jsonl")
    registration = trace.record.start.images[1].registration
    turn = math.acos((sum(registration.matrix[0:11:5]) - 1) / 2)
    assert math.degrees(turn) == pytest.approx(8, abs=0.5)
    assert (registration.warp is not None) == warped
    assert gaze.replay(trace, images=stored)["difference"] is None
    assert "A new mass." in gaze.write_report(trace, out=stored / "page.html").read_text("utf-8")


def test_a_trace_keeps_where_text_was_masked(stored):
    trace = gaze.Trace.read(stored / "traces-1/masked-text.jsonl")
    boxes = [each.box for each in trace.record.start.images[0].masked]
    assert any(x1 < 60 < x2 and y1 < 18 < y2 for x1, y1, x2, y2 in boxes)
    assert gaze.replay(trace, images=stored)["difference"] is None
    assert gaze.write_report(trace, out=stored / "page.html").exists()


@pytest.mark.parametrize(
    ("name", "authors"), [("run-3-specialist", ["bright"]), ("run-3-predictions", [])]
)
def test_a_run_of_version_3_keeps_an_outline_that_no_model_drew(name, authors, stored):
    run = stored / name
    assert gaze.replay(run, images=stored)["difference"] is None
    gaze.export(run, stored / "findings.csv", rows="findings")
    with (stored / "findings.csv").open(encoding="utf-8-sig") as file:
        assert [row["author"] for row in csv.DictReader(file)] == authors
    assert gaze.write_report(run, out=stored / "report.html").exists()
    now = gaze.score(run)["metrics"]
    # The first run's diagnosis is right only by a synonym that the run keeps.
    assert [now[metric]["value"] for metric in ("lesion_f1", "dice", "top1")] == [1, 1, 1]


def test_a_run_of_reports_keeps_its_verdicts_own_metric_and_spending(stored):
    run = stored / "run-3-report"
    assert gaze.replay(run, images=stored)["difference"] is None
    assert all(gaze.replay(each)["identical"] for each in run.glob("judgements/*"))
    page = gaze.write_report(next(run.glob("traces/*")), out=stored / "page.html")
    assert "nodule in the right lung" in page.read_text("utf-8")
    now = gaze.score(run)
    assert [now["metrics"][name]["value"] for name in ("report_judged", "length")] == [0.5, 13]
    assert now["spent"]["tokens"] == 75  # 15 of them in a failed attempt, and 30 by the judge


def test_a_study_in_the_cache_of_a_pacs_is_not_downloaded_again(stored, monkeypatch):
    pytest.importorskip("dicomweb_client")
    monkeypatch.setenv("GAZE_CACHE_DIR", str(stored / "pacs-1"))
    pacs = gaze.Pacs(url := "https://pacs.example/dicom-web", study="1.2.826.77.1")
    # The address is part of a study's key, so a stand-in lists the study, and can send nothing.
    image = {"SeriesInstanceUID": "1.2.826.78.1", "SOPInstanceUID": "1.2.826.79.1"}
    pacs.search = SimpleNamespace(
        client=SimpleNamespace(base_url=url),
        matching=lambda query: [query | {"PatientID": "MADE-UP"}],
        images=lambda _: [image],
    )
    (study,) = pacs.download(stored / "results")
    assert gaze.ImageInput(study).load().source.voxels.max() == 1000
