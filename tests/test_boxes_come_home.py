"""A box drawn on any view reaches the caller in source pixels."""

import asyncio
import json
from typing import Literal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel
from pydicom import dcmread, examples
from support import BOX, BOX_SCHEMA, Call, Scripted, blob, bright_box, last_text, pictures_in

import gaze
from gaze.models.profiles import Profile

FORMATS = ["xyxy-px", "xywh-px", "xyxy-1000", "yxyx-1000"]
MARKER = [60, 40, 120, 90]
FLIP = Call("flip_horizontal")
FLIPPED = {"view": 1, "box": [180, 40, 240, 90]}
"""Where `blob`'s marker is after `FLIP`."""


def written(corners, shape, box_format):
    """Corners, or a point, as a model of this convention writes them."""
    pairs = np.reshape(corners, (-1, 2)).astype(float)
    if box_format.endswith("1000"):
        pairs = pairs * 1000 / shape[1::-1]
    if box_format == "xywh-px":
        pairs[1:] -= pairs[0]
    return (pairs[:, ::-1] if box_format == "yxyx-1000" else pairs).ravel().tolist()


def find_marker(pixels):
    """Its edges to a fraction of a pixel, from how much of each row and column it covers."""
    x1, y1, x2, y2 = bright_box(pixels)
    covered = np.clip((pixels - 20.0) / 210, 0, 1)
    edges = []
    for line, low, high in (
        (np.median(covered[y1:y2], axis=0), x1, x2),
        (np.median(covered[:, x1:x2], axis=1), y1, y2),
    ):
        middle = (low + high) // 2
        line = np.where(line > 0.04, line, 0)
        edges.append((middle - line[:middle].sum(), middle + line[middle:].sum()))
    return np.transpose(edges).ravel()


def looking_model(chain, box_format):
    """A model that knows nothing but the pictures it gets, and keeps the marker in sight."""

    def act(request):
        pictures = pictures_in({"messages": request["messages"][-1:]})
        caption, pixels = pictures[-1]
        number, size = int(caption.split()[1].rstrip(":")), np.array(pixels.shape[::-1])
        marker = find_marker(pixels)
        if number == len(chain):
            return {"box": {"view": number, "box": written(marker, pixels.shape, box_format)}}
        tool, amount = chain[number]
        if tool == "crop":
            room = np.abs(np.array([0, 0, *size]) - marker) * amount
            box = np.clip(marker + np.maximum(room, 6) * [-1, -1, 1, 1], 0, [*size, *size])
            return Call("crop", box=written(box, pixels.shape, box_format))
        if tool == "zoom":
            span = (marker[2:] - marker[:2]).max()
            factor = max(0.5, min(max(amount, 48 / span), 4, 0.7 * size.max() / span))
            center = written((marker[:2] + marker[2:]) / 2, pixels.shape, box_format)
            return Call("zoom", factor=factor, center=center)
        return Call("rotate", clockwise=amount) if tool == "rotate" else Call(tool)

    return Scripted(act)


STEPS = st.one_of(
    st.tuples(st.just("zoom"), st.floats(0.5, 4)),
    st.tuples(st.just("crop"), st.tuples(*[st.floats(0.1, 1)] * 4)),
    st.tuples(st.just("rotate"), st.booleans()),
    st.tuples(st.sampled_from(["flip_horizontal", "flip_vertical"]), st.none()),
)


@pytest.mark.parametrize("box_format", FORMATS)
@settings(max_examples=30)
@given(
    size=st.tuples(st.integers(200, 900), st.integers(200, 900)).filter(lambda s: s[0] != s[1]),
    corner=st.tuples(st.floats(0.02, 0.7), st.floats(0.02, 0.7)),
    extent=st.tuples(st.floats(0.1, 0.25), st.floats(0.1, 0.25)),
    display=st.sampled_from([300, 448, 640]),
    multiple=st.sampled_from([1, 28]),
    chain=st.lists(STEPS, max_size=7),
)
def test_boxes_return_within_one_source_pixel(
    box_format, size, corner, extent, display, multiple, chain
):
    marker = np.rint(np.array([corner, np.add(corner, extent)]) * size).astype(int).ravel().tolist()
    model = Profiled(looking_model(chain, box_format), Profile(size_multiple=multiple))
    options = {"box_format": box_format, "max_encode_dimension": display, "max_turns": 10}
    episode = gaze.analyze(blob(*size, marker), adapter=model, schema=BOX_SCHEMA, **options)
    result = asyncio.run(episode)
    assert list(result.final_response["box"]) == pytest.approx(marker, abs=1)
    assert result.regions[0].view == len(chain)
    assert max(max(pixels.shape) for _, pixels in pictures_in(model.requests[-1])) <= display


class Profiled:
    """A scripted model that declares a profile."""

    def __init__(self, model, profile):
        self.requests, self.aclose, self.profile = model.requests, model.aclose, profile
        self._model, self.supports_multipart_tool_content = model, False

    async def generate_chat(self, *arguments, tool_choice=None, **keywords):
        return await self._model.generate_chat(*arguments, **keywords)


async def run(*script, schema=BOX_SCHEMA, image=None, **options):
    """The result, and what the model was last told."""
    model = Scripted(*script)
    image = blob() if image is None else image
    result = await gaze.analyze(image, adapter=model, schema=schema, **options)
    return result, last_text(model.requests[-1])


def plain(result):
    answer = json.loads(json.dumps(result.final_response))
    del answer["continue"]
    return answer


def with_box(box):
    return {**BOX_SCHEMA, "properties": {"box": box}}


async def test_a_bare_list_is_taken_while_all_views_share_one_geometry():
    result, _ = await run(Call("invert"), {"box": MARKER})
    assert (plain(result), list(result.repairs)) == ({"box": MARKER}, [])


async def test_a_bare_list_among_different_views_is_sent_back():
    result, told = await run(FLIP, {"box": FLIPPED["box"]}, {"box": FLIPPED})
    assert "which view" in told
    assert plain(result) == {"box": MARKER}


async def test_on_the_last_turn_a_bare_list_counts_as_view_0():
    result, _ = await run(FLIP, {"box": MARKER}, max_turns=2)
    assert plain(result) == {"box": MARKER}
    assert "view 0" in result.repairs[0]


async def test_a_view_written_beside_a_field_named_box_is_honoured():
    result, _ = await run(FLIP, FLIPPED, max_turns=2)
    assert plain(result) == {"box": MARKER}
    assert "beside" in result.repairs[0]


async def test_a_users_own_field_named_view_is_left_alone():
    schema = {"type": "object", "properties": {"view": {"type": "integer"}, "box": BOX}}
    result, _ = await run({"view": 7, "box": MARKER}, schema=schema)
    assert plain(result) == {"view": 7, "box": MARKER}


async def test_an_earlier_view_still_takes_boxes():
    result, _ = await run(FLIP, Call("crop", box=[0, 0, 50, 50]), {"box": FLIPPED})
    assert (plain(result), result.regions[0].view) == ({"box": MARKER}, 1)


async def test_a_box_on_a_custom_tools_picture_is_sent_back():
    def atlas() -> np.ndarray:
        """A reference picture."""
        return blob()

    answers = [{"box": {"view": view, "box": MARKER}} for view in (1, 0)]
    result, told = await run(Call("atlas"), *answers, tools=[atlas])
    assert "view 1 is not a view of the scan" in told
    assert [region.view for region in result.regions] == [0]


@pytest.mark.parametrize(
    ("box", "home", "repair"),
    [
        ([-20, 40, 400, 90], [0, 40, 300, 90], "clipped"),
        ([120, 90, 60, 40], MARKER, "in order"),
        ([120, 40, 60, 90], MARKER, "in order"),
        (["60", "40", "120", "90"], MARKER, "as numbers"),
    ],
)
async def test_a_mended_box_is_on_the_record(box, home, repair):
    result, _ = await run({"box": {"view": 0, "box": box}})
    assert plain(result) == {"box": home}
    assert [repair in each for each in result.repairs] == [True]


async def test_an_overrun_stops_at_the_edge_of_the_crop():
    result, _ = await run(Call("crop", box=MARKER), {"box": {"view": 1, "box": [-9, -9, 900, 900]}})
    assert plain(result) == {"box": MARKER}


@pytest.mark.parametrize(
    ("box", "why"),
    [
        ({"view": 3, "box": MARKER}, "no view 3"),
        ({"view": -1, "box": MARKER}, "no view -1"),
        ([400, 10, 500, 50], "off the image"),
        ([60, 40, 60, 90], "empty"),
        ([0, 0, 0, 0], "empty"),
        ([0.2, 0.2, 0.4, 0.45], "fractions"),
        ([0.2, 0.2, 1.03, 0.45], "fractions"),
        ([60, 40, 120], "4 numbers"),
        ([60, 40, 120, True], "4 numbers"),
        ("60, 40, 120, 90", '"view": N'),
        ({"view": 0, "bbox": MARKER}, '"view": N'),
    ],
)
async def test_a_box_that_cannot_be_placed_is_sent_back(box, why):
    loose = with_box({"type": "array", "format": "box"})
    result, told = await run({"box": box}, {"box": MARKER}, schema=loose)
    assert why in told
    assert plain(result) == {"box": MARKER}


@pytest.mark.parametrize(
    "items",
    [
        {"items": {"type": "integer"}},
        {"items": {"$ref": "#/$defs/whole"}},
        {"prefixItems": [{"type": "integer"}] * 4},
    ],
)
async def test_integer_boxes_are_rounded_and_never_empty(items):
    schema = with_box({"type": "array", "format": "box", **items})
    schema["$defs"] = {"whole": {"type": "integer"}}
    result, _ = await run({"box": [59.7, 199.8, 119.6, 199.9]}, schema=schema)
    box = plain(result)["box"]
    assert box == list(result.regions[0].box) == [60, 199, 120, 200]
    assert {type(edge) for edge in box} == {int}


async def test_millimetres_agree_with_the_rounded_box():
    path, schema = examples.get_path("ct"), with_box({**BOX, "items": {"type": "integer"}})
    result, _ = await run({"box": [10.4, 10.4, 19.6, 29.6]}, schema=schema, image=path)
    spacing = dcmread(path).PixelSpacing[0]
    assert result.regions[0].size_mm == pytest.approx((10 * spacing, 20 * spacing), abs=0.01)


class Mass(BaseModel):
    kind: Literal["mass"]
    box: gaze.Box


class Series(BaseModel):
    kind: Literal["series"]
    box: list[float]


class Report(BaseModel):
    findings: list[Mass | Series]
    by_name: dict[str, gaze.Box]
    present: gaze.Box | None
    absent: gaze.Box | None
    several: gaze.Box | list[gaze.Box]
    whole: gaze.Box | Mass
    words: gaze.Box | str
    bbox: list[float]


async def test_boxes_come_home_from_anywhere_in_a_pydantic_model_and_nothing_else_moves():
    def report(box):
        unmarked = FLIPPED["box"]
        return {
            "findings": [{"kind": "mass", "box": box}, {"kind": "series", "box": unmarked}],
            "by_name": {"a/b": box},
            "present": box,
            "absent": None,
            "several": [box, box],
            "whole": {"kind": "mass", "box": box},
            "words": "diffuse",
            "bbox": unmarked,
        }

    seen = []
    result, _ = await run(
        FLIP,
        report(FLIPPED),
        schema=Report,
        validate=lambda answer: not seen.append(list(answer["present"])),
    )
    assert plain(result) == report(MARKER)
    assert seen == [MARKER]
    paths = "/findings/0/box /by_name/a~1b /present /several/0 /several/1 /whole/box"
    assert [region.path for region in result.regions] == paths.split()


async def test_a_box_in_pixels_of_a_resized_input_is_rescaled_and_clipped():
    model = Profiled(Scripted({"box": [19, 300, 154, 476]}), Profile(size_multiple=28))
    result = await gaze.analyze(blob(368, 434), adapter=model, schema=BOX_SCHEMA)
    assert pictures_in(model.requests[0])[0][1].shape == (448, 364)
    expected = [19 * 368 / 364, 300 * 434 / 448, 154 * 368 / 364, 434]
    assert plain(result)["box"] == pytest.approx(expected, abs=0.01)
    assert "clipped" in result.repairs[0]


@pytest.mark.parametrize(
    ("box_format", "home"),
    [("xyxy-1000", [120, 135, 360, 607.5]), ("yxyx-1000", [240, 67.5, 1080, 202.5])],
)
async def test_the_same_numbers_are_a_tall_box_or_a_wide_one(box_format, home):
    answer = {"box": [100, 200, 300, 900]}
    result, _ = await run(answer, image=blob(1200, 675), box_format=box_format)
    assert plain(result) == {"box": home}


async def test_a_cut_off_list_of_boxes_is_not_taken_in_part():
    schema = {"type": "object", "properties": {"boxes": {"type": "array", "items": BOX}}}
    cut = '{"boxes": [{"view": 0, "box": [60, 40, 120, 90]}, {"view": 0, "box": [10, 2'
    result, told = await run(cut, {"boxes": [MARKER, [10, 20, 30, 40]]}, schema=schema)
    assert "not accepted" in told
    assert len(result.regions) == 2
