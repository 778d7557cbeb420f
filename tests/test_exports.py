"""COCO, CSV and chat exports, each read back by what would read it, and where they may go."""

import csv
import json
import shutil

import numpy as np
import pytest
from dicoms import write_dicom, write_series
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import (
    BOX_SCHEMA,
    DONE,
    FINDING_SCHEMA,
    Call,
    Scripted,
    blob,
    pictures_in,
    run_gaze,
    serve,
    turn_of,
)

import gaze
from gaze.exceptions import InputError
from gaze.exports import export

TRUE, ELSEWHERE = [60, 40, 120, 90], [200, 100, 260, 150]
CASES = {
    # id: true boxes, then what the model draws with its confidence, or None to fail
    "right": ([TRUE], [(TRUE, 0.9)]),
    "=HYPERLINK(1)": ([TRUE], [(ELSEWHERE, 0.9), ([62, 41, 120, 92], 0.4)]),
    "half": ([TRUE, ELSEWHERE], [(ELSEWHERE, 0.4)]),
    "false alarm": ([], [(TRUE, 0.6)]),
    "normal": ([], []),
    "failed": ([TRUE], None),
    "failed on a normal": ([], None),
    "no truth": (None, [(TRUE, 0.99)]),
}


def reader(request):
    """Tells the cases apart by their pictures' widths."""
    if turn_of(request) == 0:
        return Call("invert")
    _, drawn = list(CASES.values())[pictures_in(request)[0][1].shape[1] - 300]
    if drawn is None:
        return "I cannot say."
    findings = [{"label": "mass", "box": {"view": 0, "box": b}, "confidence": c} for b, c in drawn]
    return {"diagnoses": ["glioma"], "confidence": 0.5, "findings": findings}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("exports"), []
    for number, (name, (boxes, _)) in enumerate(CASES.items()):
        Image.fromarray(blob(300 + number)).save(folder / f"{number}.png")
        diagnosis = "glioma" if name == "half" else "chordoma"
        case = {"id": name, "image": f"{number}.png", "diagnosis": diagnosis}
        lines.append(json.dumps(case if boxes is None else case | {"boxes": boxes}))
    (folder / "cases.jsonl").write_text("\n".join(lines))
    with serve(reader) as server:
        options = {"model": "m", "base_url": server.url, "max_turns": 2}
        gaze.evaluate_sync(folder / "cases.jsonl", folder / "run", **options)
    return folder / "run"


def traced(*script, schema=FINDING_SCHEMA, scan=None):
    scan = blob() if scan is None else scan
    return gaze.analyze_sync(scan, schema=schema, adapter=Scripted(*script)).trace


def rows_in(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def lines_in(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_pycocotools_finds_the_average_precision_that_the_run_reports(run, tmp_path):
    files = export(run, tmp_path / "boxes.json")["files"]
    predicted, true = map(COCO, files)
    scoring = COCOeval(true, predicted, "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    ours = json.loads((run / "summary.json").read_text())["metrics"]["coco_ap50"]["value"]
    assert 0.1 < ours < 0.9
    assert scoring.stats[1] == pytest.approx(ours)
    (image,) = (each for each in predicted.imgs.values() if each["case"] == "right")
    assert Image.open(image["file_name"]).size == (image["width"], image["height"])
    (box,) = predicted.imgToAnns[image["id"]]
    assert (box["bbox"], box["score"], box["label"]) == ([60, 40, 60, 50], 0.9, "mass")


def test_a_box_on_a_volume_gets_a_coco_image_of_its_own_slice(tmp_path):
    origins = [(0, 0, z) for z in range(30)]
    scan = write_series(tmp_path / "ct", np.zeros((30, 20, 40), np.int16), origins)
    look, answer = (
        Call("go_to_slice", plane="coronal", index=3),
        {"view": 1, "box": [64, 64, 128, 320]},
    )
    trace = traced(look, {"box": answer}, schema=BOX_SCHEMA, scan=scan)
    (file,) = export(trace, tmp_path / "boxes.json")["files"]
    boxes = COCO(file)
    (image,) = boxes.imgs.values()
    assert [image[key] for key in ("width", "height", "plane", "slice")] == [40, 30, "coronal", 3]
    assert [each["bbox"] for each in boxes.imgToAnns[image["id"]]] == [[5, 5, 5, 20]]


def test_the_csv_has_every_case_and_its_columns_average_to_the_metrics(run, tmp_path):
    export(run, tmp_path / "cases.csv")
    rows = {row["id"]: row for row in rows_in(tmp_path / "cases.csv")}
    assert set(rows) == CASES.keys() - {"=HYPERLINK(1)"} | {"'=HYPERLINK(1)"}
    metrics = json.loads((run / "summary.json").read_text())["metrics"]
    for name in ("map50", "top1"):
        values = [float(row[name]) for row in rows.values() if row[name]]
        assert np.mean(values) == pytest.approx(metrics[name]["value"])
    assert (rows["failed"]["status"], rows["failed"]["cause"]) == ("failed", "no_answer")
    assert (json.loads(rows["right"]["boxes"]), rows["right"]["tools"]) == ([TRUE], "invert")
    assert (run / "traces" / rows["right"]["trace"]).is_file()


@pytest.mark.parametrize(
    ("said", "cell"),
    [
        *((text, f"'{text}") for text in ("=1+1", "+A1", "-2+3", "@SUM(A1)", "\t1", " \n-1")),
        ("left;=1+1", "left;'=1+1"),
        ('Ödem, "mild"\n- left; -3 HU', 'Ödem, "mild"\n- left; -3 HU'),
        ("a\x00b\ud83d", "a\ufffdb\ufffd"),
        ("x" * 40_000, "x" * 32_766 + "…"),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_a_model_s_text_stays_text_in_a_spreadsheet(said, cell, tmp_path):
    export(traced({"answer": said}, schema=None), tmp_path / "case.csv")
    assert (tmp_path / "case.csv").read_bytes().startswith(b"\xef\xbb\xbfid,")
    assert [row["answer"] for row in rows_in(tmp_path / "case.csv")] == [cell]


def test_a_chat_example_is_the_last_request_and_the_reply_to_it(tmp_path):
    model = Scripted(Call("zoom", factor=2), DONE)
    trace = gaze.analyze_sync(blob(), schema=FINDING_SCHEMA, adapter=model).trace
    export(trace, tmp_path / "chat.jsonl")
    (example,) = lines_in(tmp_path / "chat.jsonl")
    answer = {"role": "assistant", "content": json.dumps(DONE)}
    assert example["messages"] == [*model.requests[-1]["messages"], answer]
    assert example["tools"] == model.requests[-1]["tools"]
    assert [pixels.shape[:2] for _, pixels in pictures_in(example)] == [(200, 300), (400, 600)]


def test_a_chat_example_teaches_no_mistake_and_no_server_s_private_field(tmp_path):
    log = gaze.GenerationLog(1, 1, "stop", json.dumps(DONE), echo={"signature": "abc"})
    trace = traced(Call("zoom", factor=-1), Call("invert"), {"wrong": 1}, ("", None, log))
    export(trace, tmp_path / "chat.jsonl")
    (example,) = lines_in(tmp_path / "chat.jsonl")
    replies = [each for each in example["messages"] if each["role"] == "assistant"]
    assert [each.get("weight") for each in replies] == [0, None, 0, None]
    assert replies[-1] == {"role": "assistant", "content": json.dumps(DONE)}


def test_the_command_filters_by_score_and_says_what_it_left_out(run, tmp_path):
    out = tmp_path / "new" / "chat.jsonl"
    done = run_gaze("export", run, "--out", out, "--min-score", 1, "--json")
    assert json.loads(done.stdout) == {
        "format": "chat",
        "files": [str(out)],
        "metric": "map30",
        "exported": 2,
        "filtered": 6,
        "skipped": [],
    }
    assert {each["id"] for each in lines_in(out)} == {"right", "normal"}
    export(run, out, min_score=1, metric="top1")
    assert [each["id"] for each in lines_in(out)] == ["half"]
    skipped = export(run, out)["skipped"]
    assert {each["id"] for each in skipped} == {"failed", "failed on a normal"}
    assert len(lines_in(out)) == 6


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("x.txt", {}, "Give --format"),
        ("x.csv", {"format": "xml"}, "no format 'xml'"),
        ("x.csv", {"metric": "top1"}, "--min-score"),
        ("x.csv", {"min_score": 50}, "from 0 to 1"),
        ("x.csv", {"min_score": 1, "metric": "brier"}, "one of map30"),
        ("x.csv", {"images": "nowhere"}, "must be a folder"),
        ("x.dcm", {}, "must be a folder"),
        (".", {"format": "csv"}, "is a folder"),
    ],
)
def test_bad_options_are_refused(run, tmp_path, out, options, message):
    with pytest.raises(InputError, match=message):
        export(run, tmp_path / out, **options)
    assert list(tmp_path.iterdir()) == []


def test_a_lone_trace_has_no_score_to_filter_by(tmp_path):
    trace = traced(DONE).save(tmp_path / "trace.jsonl")
    done = run_gaze("export", trace, "--out", tmp_path / "x.csv", "--min-score", 0.5)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("gaze: --min-score needs scores")


def test_no_trace_run_file_or_scan_is_overwritten(run, tmp_path):
    (tmp_path / "link.jsonl").symlink_to(run / "results.jsonl")
    precious = [
        *(run / name for name in ("summary.json", "cases.jsonl", "settings.json")),
        *(run / "judgements.jsonl", run / "traces" / "new.jsonl", tmp_path / "link.jsonl"),
        traced(DONE).save(tmp_path / "trace.jsonl"),
        write_dicom(tmp_path / "scan.dcm", np.zeros((8, 8), np.int16)),
    ]
    for path in precious:
        before = path.exists() and path.read_bytes()
        with pytest.raises(InputError, match="Choose another --out"):
            export(run, path, format="csv")
        assert (path.exists() and path.read_bytes()) == before


def test_an_edited_trace_stops_the_export_and_leaves_no_half_file(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    (trace,) = copy.glob("traces/half-*")
    trace.write_bytes(trace.read_bytes().replace(b"glioma", b"glioza", 1))
    (tmp_path / "old.jsonl").write_text("an earlier export")
    for out in ("old.jsonl", "new/folder/chat.jsonl"):
        with pytest.raises(InputError, match="has been edited"):
            export(copy, tmp_path / out)
    assert {each.name for each in tmp_path.iterdir()} == {"run", "old.jsonl"}
    assert (tmp_path / "old.jsonl").read_text() == "an earlier export"
