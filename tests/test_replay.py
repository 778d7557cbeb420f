"""A reviewer with only a file can check it."""

import base64
import hashlib
import json
import random
import re
import shutil

import nibabel
import numpy as np
import pytest
from oracles import BrainOracle, better_with_tools, number_in, write_cases
from PIL import Image
from support import BOX_SCHEMA, Call, Scripted, blob, rechained, run_gaze, serve

import gaze
from gaze.exceptions import ContextOverflowError

ANSWER = {"box": {"view": 1, "box": [120, 80, 240, 180]}}


@pytest.fixture
def scan(tmp_path):
    Image.fromarray(blob()).save(tmp_path / "scan.png")
    return tmp_path / "scan.png"


def record(scan, *script, **options):
    script = script or (
        [Call("zoom", factor=2), Call("get_intensity_stats"), Call("crop")],
        "prose",
        ANSWER,
    )
    try:
        return gaze.analyze_sync(
            scan, adapter=Scripted(*script), schema=BOX_SCHEMA, trace_dir=scan.parent, **options
        ).trace
    except gaze.GazeError as error:
        return error.trace


def test_every_episode_of_a_run_replays_and_its_results_rest_on_the_traces(data, tmp_path):
    folder = data / "benchmarks/brain_mri"
    with serve(BrainOracle(folder)) as server:
        gaze.evaluate_sync(folder / "cases.jsonl", tmp_path, model="m", base_url=server.url)
    done = run_gaze("replay", tmp_path, "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["identical"], found["episodes"], found["rendered"]) == (
        0,
        True,
        60,
        60,
    )
    first, second, *_ = sorted(tmp_path.glob("traces/*"))
    first.replace(second)
    found = gaze.replay(tmp_path)
    assert (found["different"], found["difference"]["kind"]) == (2, "missing_trace")


@pytest.fixture(scope="module")
def honest_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("honest")
    model = Scripted(lambda request: better_with_tools(request) if number_in(request) < 2 else "?")
    gaze.evaluate_sync(write_cases(folder, 3), folder / "run", adapter=model, max_turns=2)
    assert gaze.replay(folder / "run")["identical"]
    return folder / "run"


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("summary.json", r'"value": 0\.66', '"value": 0.96', "gives map30 as 0.96"),
        ("summary.json", '"failed": 1', '"failed": 0', "gives failed as 0"),
        ("summary.json", '"metrics"', '"other"', "damaged"),
        ("results.jsonl", r".*no_answer.*\n", "", "Line 3 of"),
        ("results.jsonl", '"no_answer"', '"not_run"', "in its cause"),
        ("results.jsonl", r'\["invert"\]', "[]", "in its tools"),
        ("results.jsonl", '"usage"', '"other"', "damaged"),
        ("cases.jsonl", "chordoma", "abscess", "gives top1"),
        ("settings.json", "support.Scripted", "a-smaller-model", "model support.Scripted"),
        ("traces/c0-*", r"(?s).+", "notes\n", "not a GAZE trace"),
    ],
)
def test_a_run_cannot_claim_what_its_traces_do_not(file, old, new, named, honest_run, tmp_path):
    run = shutil.copytree(honest_run, tmp_path / "run")
    path = next(run.glob(file))
    path.write_text(re.sub(old, new, path.read_text()))
    assert named in gaze.replay(run)["difference"]["message"]


def test_a_misspelt_folder_of_scans_is_refused(honest_run, tmp_path):
    with pytest.raises(gaze.InputError, match="--images"):
        gaze.replay(honest_run, images=tmp_path / "scnas")


def test_changing_any_one_byte_is_caught(scan):
    path = record(scan).path
    whole, chance = path.read_bytes(), random.Random(0)
    line_ends = [at for at, byte in enumerate(whole) if byte == 10]
    for at in (
        *range(110),
        *chance.sample(range(len(whole)), 150),
        *line_ends[1:],
        *range(len(whole) - 100, len(whole)),
    ):
        path.write_bytes(
            whole[:at] + bytes([whole[at] ^ chance.choice([1, 2, 32])]) + whole[at + 1 :]
        )
        assert gaze.replay(path)["difference"]["kind"] == "edited_line", at
    done = run_gaze("replay", path)
    assert (done.returncode, "has been edited" in done.stdout) == (1, True)


def test_changing_one_pixel_of_the_scan_is_caught_wherever_it_now_lies(scan, tmp_path):
    trace = record(scan)
    (tmp_path / "moved").mkdir()
    shutil.move(scan, tmp_path / "moved")
    assert [
        gaze.replay(trace, images=where)["rendered"] for where in (None, tmp_path / "moved")
    ] == [0, 1]
    assert gaze.replay(trace)["identical"]
    pixels = blob()
    pixels[7, 7] += 1
    Image.fromarray(pixels).save(scan)
    assert gaze.replay(trace)["difference"]["kind"] == "different_scan"


@pytest.mark.parametrize(
    ("chosen", "change", "kind", "named"),
    [
        (
            lambda e: e["type"] == "tool" and "mean" in e["metadata"],
            {"description": "mean 0"},
            "changed_tool",
            "get_intensity_stats",
        ),
        (
            lambda e: e["type"] == "picture" and e["view"] == 1,
            {"sha256": "0", "data": gaze.encode_image(Image.new("L", (600, 400))).data},
            "changed_picture",
            "view 1 (zoom)",
        ),
        (
            lambda e: e["type"] == "outcome",
            {"answer": {"box": [0, 0, 9, 9]}},
            "changed_answer",
            "[0,0,9,9]",
        ),
        (
            lambda e: e["type"] == "outcome",
            {"answer": {"box": [0, 0, 9, 9]}, "cause": "cancelled"},
            "changed_answer",
            "[0,0,9,9]",
        ),
    ],
)
def test_a_whole_chain_does_not_hide_what_the_loop_would_not_do(chosen, change, kind, named, scan):
    forged = rechained(record(scan), lambda event: chosen(event) and event.update(change))
    difference = gaze.replay(forged)["difference"]
    assert (forged.first_break(), difference["kind"]) == (None, kind)
    assert named in difference["message"]


def test_users_code_is_answered_from_the_record(scan):
    calls = []

    async def blur(registry: gaze.ToolRegistry) -> np.ndarray:
        calls.append("blur")
        await registry.execute("denoise", sigma=2)
        return blob(40, 30, (1, 1, 9, 9))

    def validate(response):
        calls.append("validate")
        response["note"] = len(calls)
        return len(calls) > 2

    trace = record(
        scan,
        Call("zoom", factor=2),
        [Call("blur"), Call("invert")],
        ANSWER,
        tools=[blur],
        validate=validate,
    )
    found = gaze.replay(trace)
    assert (found["identical"], found["rendered"], trace.outcome["answer"]["note"]) == (True, 0, 3)
    assert calls == ["blur", "validate", "validate"]


@pytest.mark.parametrize("shows_it", [True, False])
def test_a_custom_tool_may_move_the_view_with_one_of_ours(shows_it, scan):
    async def magnify(registry: gaze.ToolRegistry) -> gaze.ToolResult | None:
        zoomed = await registry.execute("zoom", factor=2)
        return zoomed if shows_it else None

    trace = record(scan, Call("magnify"), Call("invert"), ANSWER, tools=[magnify])
    assert [view.size for view in trace.views] == [(300, 200), *[(600, 400)] * (1 + shows_it)]
    assert gaze.replay(trace)["difference"] is None


@pytest.mark.parametrize(
    "ending", ["never valid", gaze.ModelError("made up"), ContextOverflowError("made up")]
)
def test_failed_episodes_replay_too(ending, scan):
    trace = record(scan, Call("invert"), Call("rotate"), ending, max_turns=4)
    assert (trace.outcome["status"], gaze.replay(trace)["identical"]) == ("failed", True)


def test_a_trace_cut_off_anywhere_replays_as_far_as_it_goes(scan):
    trace = record(scan)
    for kept in range(1, len(trace.lines)):
        trace.path.write_bytes(b"\n".join(trace.lines[:kept]) + b"\n" + trace.lines[kept][:25])
        found = gaze.replay(trace.path)
        assert (found["identical"], found["incomplete"]) == (True, 1), kept


def test_a_newer_format_is_refused(scan):
    trace = record(scan)
    rechained(trace, lambda event: "version" in event and event.update(version=2)).save(trace.path)
    done = run_gaze("replay", trace.path)
    assert (done.returncode, "Upgrade GAZE" in done.stderr) == (2, True)


def test_an_edge_map_is_drawn_alike_every_time(tmp_path):
    """On this noisy ball, OpenCV's `magnitude` gave either of two pictures."""
    index, middle = np.indices((70, 80, 24)), np.reshape([35, 40, 12], (3, 1, 1, 1))
    ball = (((index - middle) / (middle * 0.8)) ** 2).sum(0) < 1
    spot = (((index - middle * 1.2) / (middle * 0.25)) ** 2).sum(0) < 1
    values = ball * np.random.default_rng(0).normal(100, 3, ball.shape) + spot * 120
    affine = np.diag([0.9, 0.9, 2.7, 1])
    nibabel.save(nibabel.Nifti1Image(values.astype(np.float32), affine), scan := tmp_path / "a.nii")
    window = Call("window_level", center=90, width=200)
    calls = [Call("adjust_contrast", factor=1), Call("detect_edges"), window]
    traces = [gaze.analyze_sync(scan, adapter=Scripted(calls, {})).trace for _ in range(24)]
    assert len({tuple(view.image.data for view in trace.views) for trace in traces}) == 1


@pytest.mark.parametrize(("view", "difference"), [(2, None), (3, "changed_picture")])
def test_pictures_through_a_revised_filter_come_from_the_record(view, difference, tmp_path):
    Image.fromarray(blob()).save(scan := tmp_path / "scan.png")
    calls = [Call("detect_edges"), Call("zoom", factor=2), Call("reset")]
    trace = gaze.analyze_sync(scan, adapter=Scripted(calls, {})).trace
    other = gaze.encode_image(Image.new("L", trace.views[view].size))

    def as_an_earlier_release(event):
        event.get("revisions", {}).pop("detect_edges", None)
        if event["type"] == "picture" and event["view"] == view:
            digest = hashlib.sha256(base64.b64decode(other.data)).hexdigest()
            event.update(data=other.data, mime_type=other.mime_type, sha256=digest)

    found = gaze.replay(rechained(trace, as_an_earlier_release))
    assert (found["difference"] or {}).get("kind") == difference
    assert found["not_run_again"]["tools"] == ["detect_edges"]
