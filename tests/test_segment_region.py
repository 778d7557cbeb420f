"""`segment_region` outlines drawn shapes whose boxes, areas and axes are known from geometry."""

import json
import math

import nibabel
import numpy as np
import pytest
from support import blob, decode

from gaze.core.config import get_config
from gaze.core.geometry import BoxFormat, compute_iou
from gaze.core.util.values import thaw
from gaze.exceptions import ToolExecutionError
from gaze.viewer.tools.registry import ToolRegistry
from gaze.viewer.tools.toolsets import create_visual_tools
from gaze.viewer.tools.typed import tool_from_function
from gaze.viewer.tools.visual.segmenting import segment_region

TIGHT, LOOSE = [110, 70, 170, 110], [95, 72, 160, 130]
"""An ellipse with half-axes of 30 and 20 pixels, and a box that overlaps its own by 0.44."""


def ellipse(x=140, y=90, across=30, down=20, size=(300, 200)):
    rows, columns = np.ogrid[: size[1], : size[0]]
    return ((columns + 0.5 - x) / across) ** 2 + ((rows + 0.5 - y) / down) ** 2 <= 1


def noise(seed=0):
    return np.random.default_rng(seed).normal(size=(200, 300))


def tools_on(image, box_format=BoxFormat.XYXY_PX):
    config = get_config().image
    tools = [*create_visual_tools(), tool_from_function(segment_region, config)]
    registry = ToolRegistry(image, tools)
    registry.get_image_manager().box_format = box_format
    return registry


async def segment(image, **prompt):
    return thaw((await tools_on(image).execute("segment_region", **prompt)).metadata)


def speckled_with_nan():
    return np.where(noise(1) > 2.8, np.nan, np.where(ellipse(), 5.0, 1.0))


PICTURES = {
    "bright": lambda: np.where(ellipse(), 200, 40).astype(np.uint8),
    "dark": lambda: np.where(ellipse(), 40, 200).astype(np.uint8),
    "faint in 16 bits": lambda: np.where(ellipse(), 60_003, 60_000).astype(np.uint16),
    "noisy and negative": lambda: (ellipse() * 60 + noise() * 10 - 900).astype(np.int16),
    "tiny values": lambda: ellipse() * 1e-9,
    "on a slope": lambda: ellipse() * 60.0 + np.arange(300) / 2,
    "amid NaN": lambda: np.where(ellipse(), 3.0, np.nan),
    "speckled with NaN": speckled_with_nan,
    "ring": lambda: ellipse() & ~ellipse(across=26, down=16),
    "equally bright colours": lambda: np.uint8([[0, 102, 0], [200, 0, 0]])[ellipse().astype(int)],
}


@pytest.mark.parametrize(
    ("kind", "hint"),
    [(kind, "box") for kind in PICTURES]
    + [(kind, "point") for kind in ("dark", "noisy and negative", "ring")],
)
async def test_an_ellipse_is_measured_in_any_kind_of_picture(kind, hint):
    found = await segment(PICTURES[kind](), **{hint: LOOSE if hint == "box" else [150, 85]})
    assert found["source_box"] == pytest.approx(TIGHT, abs=1)
    assert found["area_pixels"] == pytest.approx(math.pi * 30 * 20, rel=0.03)
    assert found["long_axis_pixels"] == pytest.approx(60, abs=1.5)
    assert found.keys().isdisjoint({"area_mm2", "long_axis_mm"})


@pytest.mark.parametrize("box", [[60, 40, 120, 90], [40, 25, 135, 110], [70, 45, 108, 80]])
async def test_a_rectangle_is_exact_from_a_box_that_is_right_large_or_small(box):
    found = await segment(blob(), box=box)
    assert found["box"] == found["source_box"] == [60, 40, 120, 90]
    assert found["area_pixels"] == pytest.approx(60 * 50, rel=0.005)
    assert found["long_axis_pixels"] == pytest.approx(math.hypot(60, 50), abs=1.5)


async def test_a_hollow_in_the_side_is_no_part_of_the_area():
    pixels = blob(box=(100, 60, 180, 140))
    pixels[85:115, 125:180] = 20
    found = await segment(pixels, box=[90, 55, 195, 150])
    assert found["area_pixels"] == pytest.approx(80 * 80 - 30 * 55, rel=0.02)


async def test_a_thin_structure_keeps_its_length():
    found = await segment(blob(box=(60, 95, 220, 105)), box=[50, 88, 240, 115])
    assert found["source_box"] == [60, 95, 220, 105]


async def test_a_structure_cut_by_the_border_ends_there():
    found = await segment(ellipse(x=0, across=30, down=30), box=[0, 50, 45, 135])
    assert found["source_box"] == [0, 60, 30, 120]
    assert found["area_pixels"] == pytest.approx(math.pi * 30**2 / 2, rel=0.03)


@pytest.mark.parametrize(("x", "tight"), [(120, [105, 75, 135, 105]), (165, [150, 75, 180, 105])])
async def test_a_point_picks_between_two_structures_in_the_box(x, tight):
    pair = ellipse(120, 90, 15, 15) | ellipse(165, 90, 15, 15)
    assert (await segment(pair, box=[115, 68, 170, 112], point=[x, 90]))["source_box"] == tight


async def test_millimetres_follow_pixels_that_are_not_square(tmp_path):
    voxels = np.repeat(ellipse().T[..., None] * np.int16(500), 3, axis=2)
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([-0.5, -2, 5, 1])), tmp_path / "scan.nii")
    found = await segment(tmp_path / "scan.nii", box=[0.33, 0.33, 0.6, 0.6])
    assert found["source_box"] == TIGHT
    assert found["area_mm2"] == pytest.approx(math.pi * 15 * 40, rel=0.02)
    assert found["long_axis_mm"] == pytest.approx(80, abs=1)
    assert found["long_axis_pixels"] == pytest.approx(60, abs=1)


async def test_a_huge_structure_is_measured_in_source_pixels():
    found = await segment(blob(3000, 2000, (700, 500, 2100, 1500)), box=[0.15, 0.2, 0.8, 0.9])
    assert found["source_box"] == pytest.approx([700, 500, 2100, 1500], abs=8)
    assert found["area_pixels"] == pytest.approx(1400 * 1000, rel=0.02)


async def test_the_source_is_outlined_on_a_turned_and_blanked_view_which_stays_as_it_was():
    tools = tools_on(blob(), BoxFormat.YXYX_1000)
    await tools.execute("rotate")
    await tools.execute("window_level", center=400, width=100)
    before = tools.get_image_manager().focus.view
    result = await tools.execute("segment_region", box=[150, 500, 450, 900])
    # A clockwise turn puts the rectangle at x 110 to 160 of 200, and y 60 to 120 of 300.
    assert '"box":[200,550,400,800]' in result.description.replace(" ", "")
    assert list(result.metadata["source_box"]) == [60, 40, 120, 90]
    assert tools.get_image_manager().focus.view is before
    assert before.render().max() == 0

    (picture,) = result.pictures
    red, green, _ = np.moveaxis(decode(picture.image.data).astype(int), 2, 0)
    rows, columns = np.nonzero(red - green > 60)
    drawn = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    assert picture.panels[0].region(drawn, 1).box == pytest.approx((60, 40, 120, 90), abs=2)


async def test_a_structure_that_runs_out_of_a_crop_is_measured_whole():
    tools = tools_on(blob())
    await tools.execute("crop", box=[46, 30, 110, 94])
    result = await tools.execute("segment_region", box=[60, 40, 512, 500])
    assert list(result.metadata["box"]) == [14 * 8, 10 * 8, 512, 60 * 8]
    assert list(result.metadata["source_box"]) == [60, 40, 120, 90]
    assert "beyond this view" in result.description


NOTHING = {
    "flat": lambda: np.full((200, 300), 90, np.uint8),
    "noise": noise,
    "slope": lambda: np.tile(np.arange(300.0), (200, 1)),
    "one straight edge": lambda: np.tile(np.arange(300) > 140, (200, 1)),
    "NaN": lambda: np.where(ellipse(290, 190, 5, 5), 1.0, np.nan),
}


@pytest.mark.parametrize("prompt", [{"box": LOOSE}, {"point": [130, 85]}], ids=["box", "point"])
@pytest.mark.parametrize("kind", NOTHING)
async def test_no_box_is_given_where_nothing_has_a_boundary(kind, prompt):
    result = await tools_on(NOTHING[kind]()).execute("segment_region", **prompt)
    assert dict(result.metadata) == {"found": False}
    assert "No clear boundary" in result.description
    assert not result.pictures


async def test_good_boxes_on_real_tumours_come_back_better(data):
    folder, random, gains = data / "benchmarks/brain_mri", np.random.default_rng(0), []
    for case in map(json.loads, (folder / "cases.jsonl").read_text().splitlines()[1::2]):
        truth = box = np.array(case["boxes"][0], float)
        while not 0.6 <= compute_iou(box, truth) <= 0.9:
            box = truth + random.uniform(-0.2, 0.2, 4) * np.tile(truth[2:] - truth[:2], 2)
        found = (await segment(folder / case["image"], box=box.tolist())).get("source_box", box)
        gains.append(compute_iou(found, truth) - compute_iou(box, truth))
    assert np.mean(gains) > 0


async def test_the_same_call_gives_the_same_result():
    tools = tools_on(ellipse() * 3 + noise())
    first, second = [await tools.execute("segment_region", box=LOOSE) for _ in range(2)]
    assert first.metadata["found"]
    assert first.metadata["mask"] == second.metadata["mask"]
    assert (first.metadata["outline"], second.metadata["outline"]) == (1, 2)


async def test_a_call_with_no_hint_is_told_what_to_give():
    with pytest.raises(ToolExecutionError, match="Give a rough box"):
        await segment(blob())
