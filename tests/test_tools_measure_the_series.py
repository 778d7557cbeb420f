"""Tools measure the series and never the view, and the trace says where and on what."""

import base64
import io

import numpy as np
import pytest
import tifffile
from mask_files import nifti
from PIL import Image
from support import Call, Scripted

import gaze

AROUND = [0.3, 0.3, 0.7, 0.7]
SLAB = Call("project_slab", first=0, last=19)


@pytest.fixture
def volume(tmp_path):
    """It is 10 everywhere, but for a block of 900 on slice 2."""
    voxels = np.full((20, 64, 64), 10, np.int16)
    voxels[2, 24:40, 24:40] = 900
    return nifti(tmp_path / "scan.nii", voxels, np.diag([1, 1, 2, 1]))


def read(image, *turns, **options):
    result = gaze.analyze_sync(image, adapter=Scripted(*turns, {}), **options)
    assert gaze.replay(result.trace)["identical"]
    return result, [each for turn in result.turns for each in turn.tool_results]


@pytest.mark.parametrize(
    "call",
    [
        Call("get_intensity_stats", box=AROUND),
        Call("intensity_profile", point1=[0.1, 0.5], point2=[0.9, 0.5]),
    ],
    ids=lambda call: call.name,
)
def test_values_on_a_projection_are_those_of_its_middle_slice(call, volume):
    _, (*_, measured) = read(volume, [SLAB, Call("zoom", factor=1.2), Call("invert"), call])
    assert (measured.metadata["min"], measured.metadata["max"]) == (10, 10)
    assert "axial slice 9 alone, not the projection" in measured.description


@pytest.mark.parametrize("tool", ["segment_region", "segment_volume"])
def test_nothing_is_outlined_on_a_projection(tool, volume):
    outline = Call(tool, box=AROUND)
    _, (_, refused, _, made) = read(volume, [SLAB, outline, Call("go_to_slice", index=2), outline])
    assert (dict(refused.metadata), refused.findings) == ({"found": False}, ())
    assert "projection" in refused.description
    assert (made.findings[0].place.slice, made.metadata["outline"]) == (2, 1)


def test_nothing_is_outlined_on_an_earlier_picture_of_a_projection(volume):
    later = Call("segment_volume", view=1, box=AROUND)
    _, (*_, refused) = read(volume, [SLAB, Call("go_to_slice", index=9)], later)
    assert refused.metadata["found"] is False


def test_the_trace_records_how_each_picture_was_altered(volume):
    calls = [SLAB, Call("invert"), Call("go_to_slice", index=3), Call("reset")]
    trace = read(volume, calls)[0].trace
    projection = "max projection of axial slices 0-19"
    altered = [each["alterations"] for each in trace.of_type("picture")]
    assert altered == [[], [projection], [projection, "inverted"], ["inverted"], []]


def test_the_trace_records_where_a_tool_measured(volume):
    looks = [Call("look", slice=2), Call("look", slice=7, box=[0, 0, 0.5, 0.5])]
    measuring = [
        Call("measure", view=1, point1=[192, 256], point2=[320, 256]),
        Call("get_intensity_stats", view=1, box=[192, 192, 320, 320]),
    ]
    trace = read(volume, looks, measuring, toolset="viewer")[0].trace
    line, area = (each["measurements"][0] for each in trace.of_type("tool")[2:])
    place = {"image": 0, "plane": "axial", "slice": 2, "frame": None}
    assert [each.pop("place") for each in (line, area)] == [place, place]
    assert line == {
        "kind": "line",
        "corners": [24, 32, 40, 32],
        "value": 16,
        "unit": "mm",
        "view": 1,
    }
    assert (area["corners"], area["value"], area["view"]) == ([24, 24, 40, 40], 900, 1)


def test_the_volume_in_a_tiff_stack_takes_its_slices_own_spacing(tmp_path):
    voxels = np.zeros((12, 64, 64), np.uint8)
    voxels[4:8, 24:40, 24:40] = 200
    about = {"axes": "ZYX", "spacing": 3, "unit": "mm"}
    tifffile.imwrite(tmp_path / "a.tif", voxels, imagej=True, resolution=(2, 2), metadata=about)
    _, (made,) = read(tmp_path / "a.tif", Call("segment_volume", box=[0.36, 0.36, 0.64, 0.64]))
    assert made.metadata["volume_ml"] == pytest.approx(8 * 8 * 12 / 1000, rel=0.1)


def test_an_outline_takes_no_point_from_a_projection(volume):
    outline = [Call("go_to_slice", index=2), Call("segment_volume", box=AROUND)]
    corrected = Call("correct_outline", outline=1, include=[[0.8, 0.8]])
    _, (*_, refused) = read(volume, [*outline, SLAB, corrected])
    assert "projection" in refused.error


def test_a_difference_is_of_two_slices_even_after_a_projection(volume):
    calls = [SLAB, Call("look", window="auto"), Call("look", minus=1), Call("get_intensity_stats")]
    _, (_, windowed, difference, measured) = read([volume, volume], calls)
    assert "max projection" in windowed.description
    picture = Image.open(io.BytesIO(base64.b64decode(difference.image_base64)))
    assert np.ptp(picture) == 0
    assert "of image 0" in measured.description


@pytest.mark.parametrize("kind", [np.float16, np.longdouble])
def test_arrays_of_any_precision_can_be_subtracted(kind):
    values = np.arange(1024).reshape(32, 32).astype(kind)
    _, (difference,) = read([values, values], Call("look", minus=1), toolset="viewer")
    assert difference.success
