"""A later release, made by editing a copy of the source, opens what earlier ones stored."""

import json
import os
import shutil
from pathlib import Path

import pytest
from oracles import better_with_tools, write_cases
from PIL import Image
from support import BOX_SCHEMA, Call, Scripted, blob, rechained, run_gaze, serve, spawn_gaze

import gaze

STORED = Path(__file__).with_name("stored")
EDITS = {
    "agent/wording.py": ("Answer with one JSON", "Reply with one JSON"),
    "viewer/tools/visual/framing.py": ("Zoomed by {factor:g}.", "The view is magnified."),
    "viewer/tools/visual/marking.py": ("(marked, rect, color,", '(marked, rect, "blue",'),
    "core/geometry.py": (
        "    mask: Mask | None = None",
        "    mask: Mask | None = None\n    added: int = 7",
    ),
    "viewer/tools/revisions.py": (
        '"window_level": 2,',
        '"window_level": 2, "annotate_region": 99,',
    ),
    "scoring/metrics/boxes.py": ("overlaps.hit(0.3),", "overlaps.hit(0.3) / 2,"),
    "scoring/metrics/specs.py": (
        "\ndef spec_of",
        "\nSPECS['hit30'] = replace(SPECS['hit30'], revision=99)\ndef spec_of",
    ),
    "scans/readers/__init__.py": (
        "[read(file, path, config)",
        "[__import__('dataclasses').replace(read(file, path, config), inverted=kind == 'tiff')",
    ),
    "runs/judge.toml": ("You grade replies", "You mark replies"),
    "version.py": ('= "', '= "99.'),
}


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """Runs the `gaze` command of the later release."""
    source = tmp_path_factory.mktemp("later")
    package = shutil.copytree(Path(gaze.__file__).parent, source / "gaze")
    for name, (old, new) in EDITS.items():
        text = (package / name).read_text("utf-8")
        assert old in text, name
        (package / name).write_text(text.replace(old, new, 1), "utf-8")
    revisions = package / "viewer/tools/revisions.py"
    revisions.write_text(revisions.read_text().replace("READERS: ", "READERS: 9"))
    path = os.pathsep.join([str(source), os.environ["PYTHONPATH"]])
    return lambda *arguments: spawn_gaze(*arguments, env={"PYTHONPATH": path})


def record(scan):
    Image.fromarray(blob()).save(scan)
    calls = [
        Call("zoom", factor=2),
        Call("annotate_region", box=[120, 80, 240, 180]),
        Call("measure", point1=[120, 80], point2=[240, 80]),
    ]
    model = Scripted(calls, {"box": {"view": 1, "box": [120, 80, 240, 180]}})
    return gaze.analyze_sync(scan, adapter=model, schema=BOX_SCHEMA, trace_dir=scan.parent).trace


def test_an_honest_trace_replays_and_says_what_was_not_run_again(later, tmp_path):
    trace = record(tmp_path / "scan.png")
    done = later("replay", trace.path, "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["reworded"], found["rendered"]) == (0, 1, 0)
    assert found["not_run_again"] == {"tools": ["annotate_region"], "readers": [], "metrics": []}
    done = later("replay", STORED / "traces-1/nudge-and-repair.jsonl", "--images", STORED)
    assert (done.returncode, "annotate_region" in done.stdout) == (0, True)
    assert "reworded" in done.stdout


def test_a_file_that_is_now_read_otherwise_replays_from_its_record(later, tmp_path):
    done = later("replay", record(tmp_path / "scan.tif").path, "--json")
    assert done.returncode == 0
    assert json.loads(done.stdout)["not_run_again"]["readers"] == [str(tmp_path / "scan.tif")]


def forge_answer(event):
    event.get("answer", {}).pop("continue", None)


def forge_picture(event):
    if event.get("view") == 1:
        event["data"] = gaze.encode_image(Image.new("L", (600, 400))).data


def forge_number(event):
    if "distance_pixels" in event.get("metadata", ()):
        event["metadata"]["distance_pixels"] = 61


def forge_number_in_words(event):
    if "distance_pixels" in event.get("metadata", ()):
        event["description"] = event["description"].replace("60", "61")


@pytest.mark.parametrize(
    ("forge", "kind"),
    [
        (forge_answer, "changed_answer"),
        (forge_picture, "changed_picture"),
        (forge_number, "changed_tool"),
        (forge_number_in_words, "changed_tool"),
    ],
)
def test_an_edited_fact_is_still_caught(forge, kind, later, tmp_path):
    forged = rechained(record(tmp_path / "scan.png"), forge).save(tmp_path / "forged.jsonl")
    done = later("replay", forged, "--json")
    assert (done.returncode, json.loads(done.stdout)["difference"]["kind"]) == (1, kind)


def test_a_corrected_metric_is_named_and_an_edited_score_is_caught(later, tmp_path):
    run = shutil.copytree(STORED / "run-1-tools", tmp_path / "run")
    done = later("replay", run, "--json")
    assert done.returncode == 0
    assert "hit30" in json.loads(done.stdout)["not_run_again"]["metrics"]
    assert later("report", run, "--out", tmp_path / "page.html").returncode == 0
    assert "have been corrected since" in (tmp_path / "page.html").read_text("utf-8")
    summary = json.loads((run / "summary.json").read_text())
    summary["metrics"]["blind_hit50"]["value"] = 0.75
    (run / "summary.json").write_text(json.dumps(summary))
    done = later("replay", run)
    assert (done.returncode, "gives blind_hit50 as 0.75" in done.stdout) == (1, True)


def test_verdicts_given_under_another_prompt_do_not_count(later, tmp_path):
    run = shutil.copytree(STORED / "run-1-tools", tmp_path / "run")
    summary = json.loads(later("score", run, "--json").stdout)
    assert summary["judge"]["undecided"] > 0
    assert summary["metrics"]["top5_judged"]["value"] == summary["metrics"]["top5"]["value"]


def test_a_run_is_not_resumed_under_other_wording_and_keeps_its_release(later, tmp_path):
    run, cases = tmp_path / "run", write_cases(tmp_path, 3)
    with serve(better_with_tools) as server:
        command = "eval", cases, "--out", run, "--model", "m", "--base-url", server.url
        run_gaze(*command, "--concurrency", 1, "--max-total-tokens", 1)
        settings, asked = (run / "settings.json").read_bytes(), len(server.requests)
        refused = later(*command)
        assert (refused.returncode, len(server.requests)) == (2, asked)
        assert f"begun by GAZE {gaze.__version__}" in refused.stderr
        assert "other wording" in refused.stderr
        assert run_gaze(*command).returncode == 0
        assert later(*command).returncode == 0  # nothing is left to run, so it is only scored
    assert (run / "settings.json").read_bytes() == settings
