"""Numbers describe the source, whatever the view has done to it, and they reach the model."""

import json

import numpy as np
import pytest
from support import DONE, FINDING_SCHEMA, Call, Scripted, text_in
from viewing import grey, open_image_fixture, source_fixture, texture  # noqa: F401

import gaze


def disturb(bench):
    """Afterwards the source's point (x, y) of a 160x96 image is at (2 * (96 - y), 2 * x)."""
    bench("window_level", center=100, width=60)
    bench("invert")
    bench("denoise", sigma=3)
    bench("rotate")
    return bench("zoom", factor=2)


def summary(values):
    return {"mean": values.mean(), "std": values.std(), "min": values.min(), "max": values.max()}


def assert_reports(result, expected):
    told = json.loads(result.description[result.description.index("{") :])
    for name, value in expected.items():
        assert told[name] == pytest.approx(value, abs=0.011), name


def test_get_intensity_stats(open_image, source):
    bench, region = open_image(source), source[20:50, 30:100]
    expected = summary(grey(region)) | {"median": np.median(grey(region)), "pixels": 2100}
    if source.ndim == 3:
        expected["mean_rgb"] = region.mean(axis=(0, 1)).tolist()
    assert_reports(bench.result("get_intensity_stats", box=[30, 20, 100, 50]), expected)
    shown = disturb(bench)
    assert_reports(bench.result("get_intensity_stats", box=[92, 60, 152, 200]), expected)
    assert_reports(bench.result("get_intensity_stats"), summary(grey(source)))
    assert np.array_equal(bench.pixels, shown)


def test_intensity_profile(open_image, source):
    bench, line = open_image(source), grey(source)[np.arange(10, 51), np.arange(30, 71)]
    expected = summary(line) | {"profile": line.tolist(), "distance_pixels": 40 * 2**0.5}
    assert_reports(bench.result("intensity_profile", point1=[30, 10], point2=[70, 50]), expected)
    disturb(bench)
    assert_reports(bench.result("intensity_profile", point1=[171, 61], point2=[91, 141]), expected)


@pytest.mark.parametrize("turn", ["reset", "flip_vertical", "flip_horizontal", "rotate"])
def test_a_profile_reads_the_very_pixels_named(open_image, turn):
    bench = open_image(texture(49, 47, grain=0))
    shown = bench(turn)
    for row in range(2, 45):
        result = bench.result("intensity_profile", point1=[3, row], point2=[40, row])
        assert list(result.metadata["profile"]) == shown[row, 3:41].tolist()


def test_measure(open_image, source):
    bench = open_image(source)
    result = bench.result("measure", point1=[10, 20], point2=[40, 60])
    assert dict(result.metadata) == {"distance_pixels": 50}
    disturb(bench)
    result = bench.result("measure", point1=[152, 20], point2=[72, 80])
    assert_reports(result, {"distance_pixels": 50})
    result = bench.result("measure", point1=[0, 0], point2=[0.5, 1])
    assert_reports(result, {"distance_pixels": np.hypot(48, 160)})


def test_statistics_leave_out_what_is_not_a_number(open_image, source):
    values = source.astype(np.float32)
    values[0], values[1] = np.nan, np.inf
    expected = summary(grey(source[2:]))
    if source.ndim == 3:
        expected["mean_rgb"] = source[2:].mean(axis=(0, 1)).tolist()
    assert_reports(open_image(values).result("get_intensity_stats"), expected)


async def test_the_model_is_told_the_numbers_of_a_deep_shrunken_source():
    source = np.tile(np.arange(40000, 42048, dtype=np.uint16), (64, 1))
    line = {"point1": [100, 10], "point2": [600, 10]}
    calls = [
        Call("get_intensity_stats", box=[100, 0, 600, 32]),
        Call("intensity_profile", **line),
        Call("measure", **line),
    ]
    model = Scripted([Call("invert"), *calls], DONE)
    await gaze.analyze(source, adapter=model, schema=FINDING_SCHEMA)
    told = [text_in(each) for each in model.requests[1]["messages"] if each["role"] == "tool"]
    stats, profile, distance = (json.loads(text[text.index("{") :]) for text in told[1:])
    assert (stats["min"], stats["mean"], stats["max"]) == (40200, 40699.5, 41199)
    assert profile["profile"] == pytest.approx(np.linspace(40200, 41200, 64), abs=0.5)
    assert distance == {"distance_pixels": 1000}
