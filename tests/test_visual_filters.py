"""Filters and windows against independent computations, alone and under later framing."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageEnhance, ImageOps
from pydicom import dcmread, examples
from scipy import ndimage
from skimage import exposure
from support import DONE, FINDING_SCHEMA, Call, Scripted, pictures_in
from viewing import assert_levels, grey, open_image_fixture, scaled_like, source_fixture, texture  # noqa: F401

import gaze

CT_PRESETS = {
    "ct_brain": (40, 80),
    "ct_subdural": (75, 215),
    "ct_bone": (400, 1800),
    "ct_soft_tissue": (40, 400),
    "ct_stroke": (32, 80),
    "ct_posterior_fossa": (36, 120),
    "ct_lung": (-600, 1500),
    "ct_liver": (60, 160),
    "ct_mediastinum": (50, 350),
}
MRI_PRESETS = {
    "brain": (128, 230),
    "mri_brain": (128, 230),
    "flair": (110, 200),
    "mri_flair": (110, 200),
    "t2": (140, 220),
    "mri_t2": (140, 220),
    "stroke": (100, 180),
    "posterior_fossa": (120, 210),
}
FILTERS = {
    "adjust_contrast": {"factor": 1.3},
    "adjust_brightness": {"factor": 0.7},
    "adjust_sharpness": {"factor": 3},
    "threshold": {"lower": 20, "upper": 230},
    "equalize_histogram": {},
    "adaptive_equalize": {"tile_size": 5},
    "invert": {},
    "denoise": {"sigma": 3},
    "detect_edges": {},
    "morphological": {"operation": "open", "iterations": 3},
    "symmetry_diff": {},
}


def windowed(values, center, width):
    return (values.astype(float) - center + width / 2) * 255 / width


def full_scale(values):
    return values * 255 / values.max()


def asymmetry(pixels):
    return full_scale(np.abs(grey(pixels) - np.fliplr(grey(pixels))))


@pytest.mark.parametrize("factor", [0.5, 1.7])
@pytest.mark.parametrize("name", ["Contrast", "Brightness", "Sharpness"])
def test_adjustments_match_pillow(open_image, source, name, factor):
    expected = np.asarray(getattr(ImageEnhance, name)(Image.fromarray(source)).enhance(factor))
    view = open_image(source)(f"adjust_{name.lower()}", factor=factor)
    assert_levels(view[1:-1, 1:-1], expected[1:-1, 1:-1], within=1)  # Pillow skips the border
    assert np.abs(view - source.astype(int)).max() > 1


def test_threshold(open_image, source):
    expected = exposure.rescale_intensity(source.astype(float), (90, 150), (0, 255))
    assert_levels(open_image(source)("threshold", lower=90, upper=150), expected)


def test_invert(open_image, source):
    assert_levels(open_image(source)("invert"), ImageOps.invert(Image.fromarray(source)))


@pytest.mark.parametrize("sigma", [0.5, 5])
def test_denoise(open_image, source, sigma):
    expected = ndimage.gaussian_filter(source.astype(float), sigma, mode="mirror", axes=(0, 1))
    assert_levels(open_image(source)("denoise", sigma=sigma), expected)


def test_detect_edges(open_image, source):
    sobel = np.hypot(*(ndimage.sobel(grey(source), axis, mode="mirror") for axis in (0, 1)))
    laplacian = np.abs(ndimage.laplace(grey(source), mode="mirror"))
    assert_levels(open_image(source)("detect_edges"), full_scale(sobel))
    assert_levels(open_image(source)("detect_edges", method="laplacian"), full_scale(laplacian))


def test_edges_of_an_enlarged_crop_are_not_the_seams_between_its_pixels(open_image):
    bowl = np.tile(np.arange(16) ** 2, (16, 1)).astype(np.uint8)
    bench = open_image(bowl)
    bench("crop", box=[0, 0, 1, 1])
    inner = bench("detect_edges", method="laplacian")[:, 96:-96]
    assert inner.min() > 0
    assert np.ptp(inner) <= 1  # a parabola curves alike everywhere


@pytest.mark.parametrize("threshold", [None, 128])
@pytest.mark.parametrize(
    ("operation", "reference"),
    [
        ("erode", ndimage.grey_erosion),
        ("dilate", ndimage.grey_dilation),
        ("open", ndimage.grey_opening),
        ("close", ndimage.grey_closing),
    ],
)
def test_morphological(open_image, source, operation, reference, threshold):
    start = source if threshold is None else (grey(source) >= threshold - 0.5) * 255
    arguments = {"operation": operation, "iterations": 2, "threshold_value": threshold}
    view = open_image(source)("morphological", **arguments)
    assert_levels(view, reference(start, size=(5, 5, 1)[: start.ndim]))


def relit(source, levels):
    return levels if source.ndim == 2 else source + (levels - grey(source))[..., None]


def test_equalize_histogram(open_image, source):
    levels = np.searchsorted(np.sort(grey(source), axis=None), grey(source), "right")
    expected = relit(source, levels / levels.size * 255)
    assert_levels(open_image(source)("equalize_histogram"), expected, within=1.5)


def clahe(levels, clip_limit, tiles):
    """Zuiderveld's method, on sides that the tiles divide."""
    height, width = (side // tiles for side in levels.shape)
    curves = np.empty((tiles, tiles, 256))
    for row, column in np.ndindex(tiles, tiles):
        tile = levels[row * height :, column * width :][:height, :width]
        counts = np.minimum(np.bincount(tile.ravel(), minlength=256), clip_limit * tile.size // 256)
        curves[row, column] = np.cumsum(counts + (tile.size - counts.sum()) / 256) * 255 / tile.size
    y, x = np.indices(levels.shape)
    at = [y / height - 0.5, x / width - 0.5, levels]
    return ndimage.map_coordinates(curves, at, order=1, mode="nearest")


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(("clip_limit", "tiles"), [(2.0, 4), (4.0, 2)])
def test_adaptive_equalize(open_image, colour, clip_limit, tiles):
    source = texture(512, 384, colour)
    expected = relit(source, clahe(np.rint(grey(source)).astype(int), clip_limit, tiles))
    view = open_image(source)("adaptive_equalize", clip_limit=clip_limit, tile_size=tiles)
    assert_levels(view, expected, within=5)  # counts are whole, so the excess is spread unevenly
    assert np.abs(view - source.astype(int)).max() > 30


def test_symmetry_diff(open_image, source):
    assert_levels(open_image(source)("symmetry_diff"), asymmetry(source))


@pytest.mark.parametrize("first", ["reset", "rotate", "flip_horizontal"])
def test_symmetry_diff_keeps_its_axis_in_a_crop_of_one_side(open_image, source, first):
    bench = open_image(source)
    expected = np.rot90(asymmetry(bench(first)), -1)[8:40, 16:48].astype(np.float32)
    bench("symmetry_diff")
    bench("rotate")
    view = bench("crop", box=[16, 8, 48, 40])
    difference = np.abs(view - scaled_like(expected, view))
    assert difference.mean() < 1.5


def test_symmetry_diff_of_a_shrunken_view_sharpens_when_cropped(open_image):
    source = texture(2048, 64, grain=1)
    bench = open_image(source)
    bench("symmetry_diff")
    view = bench("crop", box=[0, 0, 0.25, 1])
    assert np.corrcoef(view.ravel(), asymmetry(source)[:, :512].ravel())[0, 1] > 0.99


@pytest.mark.parametrize("tools", [*([name] for name in FILTERS), ["symmetry_diff", "rotate"] * 2])
def test_later_framing_shows_the_same_filtered_picture(open_image, source, tools):
    bench = open_image(source)
    for tool in tools:
        seen = bench(tool, **FILTERS.get(tool, {}))
    assert_levels(bench("rotate"), np.rot90(seen, -1), within=1)
    seen = np.flipud(np.rot90(seen, -1))
    assert_levels(bench("flip_vertical"), seen, within=1)
    enlarged = bench("zoom", factor=2)
    assert np.abs(enlarged - scaled_like(seen, enlarged).astype(int)).mean() < 2
    cropped = bench("crop", box=[20, 40, 100, 160])
    assert np.abs(cropped - scaled_like(seen[20:80, 10:50], cropped).astype(int)).mean() < 2


def test_a_removed_speck_stays_removed(open_image):
    source = np.zeros((600, 800), np.uint8)
    source[20:600:40, 20:800:40] = 255
    bench = open_image(source)
    assert bench("zoom", factor=2).max() > 100
    assert bench("morphological", operation="open", iterations=2).max() == 0
    assert bench("zoom", factor=4, center=[0.0, 0.0]).max() == 0  # beyond the filtered view
    assert bench("crop", box=[0.1, 0.1, 0.3, 0.3]).max() == 0


def test_a_crop_after_local_equalising_keeps_its_shades_and_gains_detail(open_image):
    stripes = np.tile([0, 20], (64, 1024))
    bench = open_image((texture(2048, 64, grain=8) + stripes).astype(np.uint8))
    seen = bench("adaptive_equalize", tile_size=2)[:, :256]
    view = bench("crop", box=[0, 0, 0.25, 1]).astype(float)
    assert np.abs(view.reshape(32, 2, 256, 2).mean(axis=(1, 3)) - seen).mean() < 1
    assert (view[:, 1::2] - view[:, ::2]).mean() == pytest.approx(20, abs=1)


@pytest.mark.parametrize("tool", FILTERS)
def test_filters_are_made_again_for_a_new_window(open_image, source, tool):
    early, late = open_image(source), open_image(source)
    early("window_level", center=100, width=120)
    for bench in (early, late):
        bench(tool, **FILTERS[tool])
        bench("crop", box=[10, 20, 70, 60])
        bench("equalize_histogram")
    assert "filters still apply" in late.result("window_level", center=100, width=120).description
    assert np.array_equal(late.pixels, early.pixels)


@pytest.mark.parametrize("tool", FILTERS)
async def test_filters_are_made_again_for_another_slice(tool):
    stack = np.stack([np.roll(texture(160, 96), 30 * at, axis=1) for at in range(5)])
    edit, move = Call(tool, **FILTERS[tool]), Call("go_to_slice", index=0)
    model = Scripted([edit, move, Call("reset"), edit], DONE)
    await gaze.analyze(stack, adapter=model, schema=FINDING_SCHEMA)
    before, carried, _, afresh = (pixels for _, pixels in pictures_in(model.requests[1])[1:])
    assert np.array_equal(carried, afresh)
    assert not np.array_equal(carried, before)


@pytest.mark.parametrize("tool", FILTERS)
async def test_a_filtered_view_looks_the_same_as_a_tile(tool):
    model = Scripted([Call(tool, **FILTERS[tool]), Call("compare_images", first=0, second=1)], DONE)
    images = [texture(400, 240, grain=8)] * 2
    await gaze.analyze(images, adapter=model, schema=FINDING_SCHEMA, max_encode_dimension=406)
    seen, sheet = (pixels for _, pixels in pictures_in(model.requests[1])[2:])
    halved = seen.reshape(120, 2, 200, 2).mean(axis=(1, 3))
    assert np.abs(sheet[16:136, :199] - halved[:, :199]).mean() < 4  # below the tile's name


def test_window_level_and_its_presets_on_8_bit_pictures(open_image, source):
    bench = open_image(source)
    assert_levels(bench("window_level", center=90, width=60), windowed(source, 90, 60))
    for preset, window in (CT_PRESETS | MRI_PRESETS).items():
        view = bench("window_level", preset=preset, center=10, width=50)
        assert_levels(view, windowed(source, *window))


def test_a_narrow_window_on_16_bits_keeps_every_level(open_image):
    source = np.tile(np.arange(30000, 30256, dtype=np.uint16), (20, 1))
    source[:5], source[-5:] = 0, 65535
    bench = open_image(source)
    assert len(np.unique(bench.pixels[10])) <= 2
    view = bench("window_level", center=30128, width=256)
    assert_levels(view, windowed(source, 30128, 256))
    assert len(np.unique(bench("zoom", factor=2)[20])) >= 255


def test_filters_lose_no_depth_between_them(open_image, source):
    bench = open_image(source)
    for factor in (0.5, 0.5, 0.5, 0.5, 2, 2, 2, 2):
        view = bench("adjust_brightness", factor=factor)
    assert np.array_equal(view, source)


def test_a_long_run_of_filters_ends(open_image, source):
    """If each filter doubled the work of the next, this would not."""
    bench = open_image(source)
    for _ in range(60):
        view = bench("invert")
    assert np.array_equal(view, source)


def test_ct_presets_and_statistics_are_in_hounsfield_units(open_image):
    path = examples.get_path("ct")
    scan = dcmread(path)
    hounsfield = scan.pixel_array * float(scan.RescaleSlope) + float(scan.RescaleIntercept)
    bench = open_image(path)
    for preset, window in CT_PRESETS.items():
        assert_levels(bench("window_level", preset=preset), windowed(hounsfield, *window))
    stats = bench.result("get_intensity_stats")
    assert "HU" in stats.description
    assert stats.metadata["mean"] == pytest.approx(hounsfield.mean(), abs=0.01)
    distance = bench.result("measure", point1=[10, 10], point2=[40, 50]).metadata["distance_mm"]
    assert distance == pytest.approx(50 * scan.PixelSpacing[0], abs=0.01)


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_mri_presets_act_on_the_grey_levels_first_shown(open_image, tmp_path, photometric):
    path = tmp_path / "deep.tif"
    tifffile.imwrite(path, texture(160, 96).astype(np.uint16) * 9, photometric=photometric)
    bench = open_image(path)
    opening = bench.pixels
    assert_levels(bench("window_level", preset="flair"), windowed(opening, 110, 200), within=1.2)
