"""Episodes on the same images share one reading of them, and nothing else."""

import asyncio
import copy
import gc
import json
import pickle
import weakref

import nibabel
import numpy as np
import pytest
from dicoms import write_series
from PIL import Image
from support import DONE, Call, Scripted, blob

import gaze
from gaze.verifiers import Environment


class Reader(gaze.SimpleProcessor):
    """Notes the pixels that each episode is given."""

    def __init__(self, *script, **options):
        adapter = Scripted(*script, DONE)
        super().__init__(system_prompt="Read.", user_message="Go.", adapter=adapter, **options)
        self.seen = []

    def get_user_message(self, images, metadata):
        self.seen.append(weakref.ref(images[0].source))
        return "Go."

    def digest(self, images, **options):
        return self.analyze_sync(images, **options).trace.events[0]["images"][0]["sha256"]


def write_volume(path, level):
    voxels = np.full((20, 22, 12), 100, np.int16)
    voxels[4:12, 6:14, 3:9] = level
    nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), path)
    return path


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(blob()).save(tmp_path / "a.png")
    return tmp_path / "a.png"


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("given", [lambda path: path, Image.open, lambda _: blob()])
def test_the_same_image_is_decoded_once(picture, given):
    reader = Reader()
    reader.analyze_sync(given(picture))
    reader.analyze_sync(given(picture))
    assert reader.seen[0]() is reader.seen[1]() is not None


def test_an_episode_does_not_see_the_moves_of_another(tmp_path):
    volume = write_volume(tmp_path / "v.nii.gz", 900)
    script = Call("look", slice=4), Call("invert"), Call("zoom", factor=2), Call("reset")
    shared = Reader(*script)
    views = [each.analyze_sync(volume).trace.views for each in (shared, shared, Reader(*script))]
    assert len(views[0]) == 5
    assert views[0] == views[1] == views[2]


@pytest.mark.parametrize("name", ["v.nii", "v.hdr"])
def test_a_file_that_changed_is_read_again(tmp_path, name):
    reader, path = Reader(), write_volume(tmp_path / name, 900)
    before = reader.digest(path)
    if name == "v.hdr":
        voxels = path.with_suffix(".img")
        voxels.write_bytes(voxels.read_bytes()[::-1])
    else:
        write_volume(path, 901)
    assert before != reader.digest(path) == Reader().digest(path)


def test_a_folder_that_changed_is_read_again(tmp_path):
    volume = np.arange(4 * 16 * 16, dtype=np.int16).reshape(4, 16, 16)
    write_series(tmp_path / "s", volume, [(0, 0, z) for z in range(4)])
    reader = Reader()
    before = reader.digest(tmp_path / "s")
    write_series(tmp_path / "s", volume + 1, [(0, 0, z) for z in range(4)])
    assert reader.digest(tmp_path / "s") != before


def test_pixels_that_changed_and_other_labels_or_sizes_are_not_mixed_up():
    reader, pixels = Reader(), blob()
    before = reader.digest(pixels)
    pixels[0, 0] += 1
    assert reader.digest(pixels) != before
    assert "T2" in reader.analyze_sync(pixels, image_labels=["T2"]).trace.views[0].label
    reader.max_encode_dimension = 150
    assert reader.analyze_sync(pixels, image_labels=["T2"]).trace.views[0].size == (150, 100)


def test_only_the_last_two_scans_are_kept(tmp_path, no_collector):
    reader = Reader(Call("look", slice=4))
    for level in range(4):
        reader.analyze_sync(write_volume(tmp_path / f"{level}.nii", 900 + level))
    assert [each() is not None for each in reader.seen] == [False, False, True, True]
    asyncio.run(reader.aclose())
    assert [each() for each in reader.seen] == [None] * 4


async def test_attempts_share_a_scan_over_the_budget_and_free_it_when_done(picture):
    with gaze.config_context(gaze.GazeConfig(cache=gaze.CacheConfig(max_scan_bytes=0))):
        reader = Reader()
    environment = Environment.of_processor(reader, lambda *_: 1, [{"image": str(picture)}])
    group = await asyncio.gather(*(environment.reset(0) for _ in range(8)))
    assert len({id(each()) for each in reader.seen}) == 1
    call = {"id": "1", "name": "invert", "arguments": "{}"}
    for attempt in group:
        await attempt.step({"tool_calls": [call]})
        assert reader.seen[0]() is not None
        await attempt.step(json.dumps(DONE))
    gc.collect()
    assert reader.seen[0]() is None
    assert len(group[0].trace.views) == 2


def test_a_run_takes_the_questions_on_one_image_together(tmp_path):
    rows = [{"id": n, "image": f"{n % 3}.png", "question": "?", "answer": "yes"} for n in range(6)]
    for n in range(3):
        Image.fromarray(blob()).save(tmp_path / f"{n}.png")
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    events, adapter = [], Scripted({"answer": "yes", "confidence": 1})
    options = {"adapter": adapter, "concurrency": 1, "on_event": events.append}
    gaze.evaluate_sync(tmp_path / "cases.jsonl", tmp_path / "run", **options)
    assert [each["case"]["id"] for each in events if each["type"] == "start"] == list("031425")


def test_a_trace_in_memory_equals_its_file(picture, tmp_path):
    trace = Reader(Call("invert"), trace_dir=tmp_path).analyze_sync(picture).trace
    stored = gaze.Trace.read(trace.path)
    assert stored == trace == pickle.loads(pickle.dumps(trace)) == copy.deepcopy(trace)
    assert hash(stored) == hash(trace)
    assert b"".join(line + b"\n" for line in trace.lines) == trace.path.read_bytes()
