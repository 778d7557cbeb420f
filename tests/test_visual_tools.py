"""The visual tools' documented interface, and what framing and marking do to pixels."""

import nibabel
import numpy as np
import pytest
from PIL import Image, ImageColor
from support import blob, bright_box, decode
from viewing import assert_levels, grey, open_image_fixture, scaled_like, source_fixture, texture  # noqa: F401

import gaze

BOX, POINT = ("array", 4), ("array", 2)
COLOURS = ["red", "green", "yellow", "blue", "white", "cyan", "magenta"]
PRESETS = (
    "ct_brain ct_subdural ct_bone ct_soft_tissue ct_stroke ct_posterior_fossa "
    "ct_lung ct_liver ct_mediastinum "
    "brain mri_brain flair mri_flair t2 mri_t2 stroke posterior_fossa"
)
# A name ending in "?" is optional. Then come its type, and its length, range or choices.
DOCUMENTED = {
    "zoom": {"factor": ("number", 0.5, 4), "center?": POINT},
    "crop": {"box": BOX},
    "adjust_contrast": {"factor": ("number", 0.5, 3)},
    "adjust_brightness": {"factor": ("number", 0.5, 2)},
    "adjust_sharpness": {"factor": ("number", 0.1, 3)},
    "threshold": {"lower": ("integer", 0, 254), "upper": ("integer", 1, 255)},
    "window_level": {
        "center?": ("number",),
        "width?": ("number", 0),
        "preset?": ("string", *PRESETS.split()),
    },
    "adaptive_equalize": {"clip_limit?": ("number", 1, 4), "tile_size?": ("integer", 2, 32)},
    "detect_edges": {"method?": ("string", "sobel", "laplacian")},
    "denoise": {"sigma": ("number", 0.5, 5)},
    "morphological": {
        "operation": ("string", "erode", "dilate", "open", "close"),
        "iterations?": ("integer", 1, 5),
        "threshold_value?": ("integer", 0, 255),
    },
    "rotate": {"clockwise?": ("boolean",)},
    "equalize_histogram": {},
    "symmetry_diff": {},
    "invert": {},
    "flip_horizontal": {},
    "flip_vertical": {},
    "reset": {},
    "get_intensity_stats": {"box?": BOX},
    "intensity_profile": {"point1": POINT, "point2": POINT},
    "measure": {"point1": POINT, "point2": POINT},
    "annotate_region": {"box": BOX, "color?": ("string", *COLOURS), "label?": ("string",)},
    "show_grid": {"divisions": ("integer", 2, 8)},
}
LINE = {"point1": [0, 0], "point2": [1, 1]}
EXTREMES = {name: {} for name in DOCUMENTED if name != "crop"} | {
    "zoom": {"factor": 4},
    "adjust_contrast": {"factor": 3},
    "adjust_brightness": {"factor": 2},
    "adjust_sharpness": {"factor": 3},
    "threshold": {"lower": 0, "upper": 50},
    "window_level": {"preset": "brain"},
    "adaptive_equalize": {"tile_size": 32},
    "denoise": {"sigma": 5},
    "morphological": {"operation": "open", "iterations": 5},
    "intensity_profile": LINE,
    "measure": LINE,
    "annotate_region": {"box": [0, 0, 1, 1], "label": "lésion\n" * 30},
    "show_grid": {"divisions": 8},
}


def test_names_parameters_and_ranges_are_as_documented():
    def summary(schema):
        limits = [schema[key] for key in ("minItems", "minimum", "maximum") if key in schema]
        return schema["type"], *limits, *schema.get("enum", ())

    tools = {tool.name: tool for tool in gaze.create_visual_tools()}
    found = {
        name: {key + "?" * ("default" in s): summary(s) for key, s in tool.parameters.items()}
        for name, tool in tools.items()
    }
    defaults = {
        key: schema["default"]
        for tool in tools.values()
        for key, schema in tool.parameters.items()
        if schema.get("default") is not None
    }
    assert len(found) == 23
    assert found == DOCUMENTED
    assert {(tool.category, tool.requires_image) for tool in tools.values()} == {("visual", True)}
    assert defaults == {
        "clip_limit": 2,
        "tile_size": 8,
        "method": "sobel",
        "iterations": 1,
        "clockwise": True,
        "color": "red",
    }


@pytest.mark.parametrize(
    ("tool", "arguments", "why"),
    [
        ("zoom", {"factor": 4.1}, "factor"),
        ("zoom", {"factor": 2, "center": [500, 20]}, "outside"),
        ("crop", {"box": [20, 20, 29, 60]}, "at least 10"),
        ("crop", {"box": [400, 400, 500, 500]}, "outside"),
        ("threshold", {"lower": 100, "upper": 149}, "at least 50"),
        ("window_level", {"center": 100, "width": 49}, "width"),
        ("window_level", {"center": 100}, "both"),
    ],
)
def test_a_refused_call_says_why_and_changes_nothing(open_image, tool, arguments, why):
    bench = open_image(blob())
    with pytest.raises(gaze.ToolExecutionError, match=why):
        bench(tool, **arguments)
    assert np.array_equal(bench.pixels, blob())


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("rotate", {}, lambda pixels: np.rot90(pixels, -1)),
        ("rotate", {"clockwise": False}, np.rot90),
        ("flip_horizontal", {}, np.fliplr),
        ("flip_vertical", {}, np.flipud),
    ],
)
def test_turns_and_flips_act_on_the_view_as_shown(open_image, source, tool, arguments, expected):
    bench = open_image(source)
    assert np.array_equal(bench(tool, **arguments), expected(source))
    for other in ("rotate", "flip_vertical", "rotate"):
        before = bench(other)
        assert np.array_equal(bench(tool, **arguments), expected(before))


def test_reset_undoes_everything(open_image, source):
    bench = open_image(source)
    for tool in ("zoom", "rotate", "window_level", "invert"):
        bench(tool, **EXTREMES[tool])
    assert np.array_equal(bench("reset"), source)


@pytest.mark.parametrize("box", [[40, 24, 80, 48], [0.25, 0.25, 0.5, 0.5], [80, 48, 40, 24]])
def test_a_small_crop_is_enlarged(open_image, source, box):
    view = open_image(source)("crop", box=box)
    assert view.shape[:2] == (307, 512)
    assert_levels(view, scaled_like(source[24:48, 40:80], view), within=1)


def test_a_crop_of_a_shrunken_view_has_the_sources_detail(open_image):
    source = texture(2048, 200, grain=0)
    bench = open_image(source)
    assert_levels(bench.pixels, source.reshape(100, 2, 1024, 2).mean(axis=(1, 3)))
    assert np.array_equal(bench("crop", box=[0.5, 0, 1.5, 1]), source[:, 1024:])


def test_shrinking_one_axis_while_stretching_the_other_skips_no_pixel(open_image, tmp_path):
    voxels = np.zeros((4096, 16), np.uint8)
    voxels[2::4] = 200
    path = tmp_path / "thick.nii"
    nibabel.save(nibabel.Nifti1Image(voxels[..., None], np.diag([0.1, 1, 1, 1])), path)
    view = open_image(path)("window_level", center=100, width=200)
    assert_levels(view, np.full((40, 1024), 255 / 4))


def test_zoom_enlarges_or_shrinks_what_fits(open_image, source):
    bench = open_image(source)
    view = bench("zoom", factor=2)
    assert view.shape[:2] == (192, 320)
    assert_levels(view, scaled_like(source, view), within=1)
    assert np.array_equal(bench("zoom", factor=0.5), source)
    assert_levels(bench("zoom", factor=0.5), Image.fromarray(source).reduce(2))


@pytest.mark.parametrize(
    ("center", "left", "top"),
    [(None, 272, 172), ([200, 400], 72, 272), ([0.25, 0.5], 72, 172), ([795, 5], 544, 0)],
)
def test_zoom_keeps_what_fits_about_its_center(open_image, center, left, top):
    source = texture(800, 600)
    view = open_image(source)("zoom", factor=4, center=center)
    assert view.shape == (1024, 1024)
    assert_levels(view, scaled_like(source[top : top + 256, left : left + 256], view), within=1)


def test_no_chain_outgrows_the_display(open_image):
    bench, random = open_image(texture(1500, 300)), np.random.default_rng(0)
    calls = [
        *[("zoom", {"factor": 4, "center": [0.9, 0.1]})] * 3,
        ("zoom", {"factor": 0.5}),
        ("crop", {"box": [0.1, 0, 0.9, 1]}),
        ("rotate", {}),
    ]
    sides = [max(bench(calls[at][0], **calls[at][1]).shape) for at in random.integers(6, size=40)]
    assert max(sides) == 1024


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("size", [(1, 1), (1, 4), (3, 1), (3, 2000), (2000, 1)])
def test_tiny_and_thin_images_break_no_tool(open_image, size, colour):
    bench = open_image(texture(*size, colour=colour, grain=0))
    whole = bench.pixels.shape
    with pytest.raises(gaze.ToolExecutionError, match="at least 10 px"):
        bench("crop", box=[0, 0, 1, 1])
    for tool, arguments in EXTREMES.items():
        assert bench("reset").shape == whole
        assert bench.result(tool, **arguments).success
        for later, how in (("zoom", {"factor": 0.5}), ("rotate", {}), ("zoom", {"factor": 4})):
            assert 1 <= max(bench(later, **how).shape[:2]) <= 1024


@pytest.mark.parametrize("colour", COLOURS)
def test_annotate_region_outlines_the_box_on_a_copy(open_image, source, colour):
    bench = open_image(source)
    result = bench.result("annotate_region", box=[40, 24, 120, 72], color=colour)
    marked, plain = decode(result.image_base64), np.asarray(Image.fromarray(source).convert("RGB"))
    edges = [marked[24, 44:116], marked[71, 44:116], marked[28:68, 40], marked[28:68, 119]]
    ink = ImageColor.getrgb("lime" if colour == "green" else colour)
    assert_levels(np.array([edge.mean(axis=0) for edge in edges]), [ink] * 4, within=70)
    assert bright_box(np.abs(marked - plain.astype(int)).max(axis=2), 100) == pytest.approx(
        [40, 24, 120, 72], abs=2
    )
    assert np.abs(marked - plain.astype(int))[32:64, 48:112].mean() < 6
    assert np.array_equal(bench.pixels, source)


@pytest.mark.parametrize("colour", COLOURS)
@pytest.mark.parametrize(("top", "rows"), [(60, slice(0, 56)), (0, slice(104, 200))])
def test_a_label_is_bright_and_clear_of_its_box(open_image, colour, top, rows):
    bench = open_image(np.zeros((200, 300), np.uint8))
    result = bench.result("annotate_region", box=[50, top, 200, 100], color=colour, label="mass")
    assert grey(decode(result.image_base64))[rows].max() > 85


def test_show_grid_draws_even_lines_on_a_copy(open_image, source):
    bench = open_image(source)
    shown = bench("zoom", factor=3)
    result = bench.result("show_grid", divisions=4)
    marked = decode(result.image_base64).astype(float)
    plain = np.asarray(Image.fromarray(shown).convert("RGB"))
    change = np.abs(marked - plain).max(axis=2)
    assert np.nonzero(np.median(change, axis=0) > 40)[0].tolist() == [120, 121, 240, 241, 360, 361]
    assert np.nonzero(np.median(change, axis=1) > 40)[0].tolist() == [72, 73, 144, 145, 216, 217]
    names = grey(marked).reshape(4, 72, 4, 120)[:, 3:14, :, 3:16]
    assert (np.ptp(names, axis=(1, 3)) > 150).all()
    assert "[0, 0, 120, 72]" in result.description
    assert np.array_equal(bench.pixels, shown)


@pytest.mark.parametrize("side", [64, 160, 224])
def test_cell_names_do_not_hide_a_small_picture(open_image, side):
    result = open_image(np.full((side, side), 160, np.uint8)).result("show_grid", divisions=8)
    assert (grey(decode(result.image_base64)) < 80).mean() < 0.25
