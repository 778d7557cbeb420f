"""Tell from its values what a scan shows, so that it opens as a radiologist would open it.

These tests choose a window, a size, the name of a unit or a specialist. They never change a value.
"""

import math
from collections.abc import Callable, Mapping

import cv2
import numpy as np

from gaze.core.util.data_files import read_data
from gaze.scans.pixels import luminance, resized
from gaze.scans.window import Pixels

_DATA = read_data(__file__, "body_parts.toml")
_SEARCHED_SLICES = 24
_SIDE = 160
"""Slices are averaged down to this, which evens out their noise."""
_LUNG_SHARE, _BRAIN_SHARE = 0.08, 0.4
"""A slice shows the organ if its area is this share of that of the body's solid parts."""


def is_in_hounsfield_units(sample: Pixels) -> bool:
    """Return whether the values have a peak at air, and most others about one at fat or muscle.

    MRI that was shifted, rescaled or padded with -1000 fails one of these, as does a phase map.
    """
    share = {name: _is(name, sample).mean() for name in _DATA["hounsfield"]}
    return bool(
        share["air"] > max(0.005, 2 * share["gap"])
        and share["flesh"] > max(0.7 * share["near_water"], 0.5 * share["body"])
        and max(share["fat"], share["muscle"]) > max(share["water"], share["enhanced"])
        and (share["negative"] > 0 or share["water"] < share["muscle"] / 20)
    )


def ct_windows(
    slice_at: Callable[[int], Pixels], count: int, stated: str | None
) -> dict[str, tuple[int, int]]:
    """Return the presets that a CT needs, given its slices and the body part that it states."""
    last, step = count - 1, math.ceil(count / _SEARCHED_SLICES)
    slices = {at: slice_at(at) for at in range(step // 2, count, step)}
    organs = _organs_in(slices, stated)
    if 2 * len(organs.get("ct_brain", ())) >= len(slices) and "ct_lung" not in organs:
        return {"ct_brain": (0, last)}
    spans = {name: (max(at[0] - step, 0), min(at[-1] + step, last)) for name, at in organs.items()}
    return {"ct_soft_tissue": (0, last)} | spans


def _organs_in(slices: Mapping[int, Pixels], stated: str | None) -> dict[str, list[int]]:
    """Return the presets for lung and brain, each with those of these CT slices that need it."""
    found: dict[str, list[int]] = {"ct_lung": [], "ct_brain": []}
    for index, whole in slices.items():
        values = resized(whole, (min(whole.shape[1], _SIDE), min(whole.shape[0], _SIDE)))
        body, bone = _is("body", values), _is("bone", values)
        flesh = _without_edges(_is("flesh", values))  # A table's shell is too thin.
        lung = _is("lung", values) & (_between(flesh, 0) | _between(flesh, 1))
        brain = _is("brain", values) & _between(bone, 0) & _between(bone, 1)
        if _without_edges(lung).sum() > _LUNG_SHARE * body.sum():
            found["ct_lung"].append(index)
        if brain.sum() > _BRAIN_SHARE * body.sum():
            found["ct_brain"].append(index)
    named = {name: list(slices) for name, parts in _DATA["ct_windows"].items() if stated in parts}
    return named | {name: indices for name, indices in found.items() if indices}


def looks_like_a_chest_film(picture: Pixels) -> bool:
    """Look for a dark lung beside a bright mediastinum, above a bright abdomen."""
    film, grey = _DATA["chest_film"], luminance(picture)
    grey = np.nan_to_num(resized(grey, (_SIDE, _SIDE)).astype(np.float32))
    lit = grey - grey.min() >= film["black"] * np.ptp(grey)
    rows, columns = (lit.mean(axis) >= lit.mean(axis).max() * film["filled"] for axis in (1, 0))
    small = resized(grey[rows][:, columns], (100, 100))

    def grey_of(zone: str) -> Pixels:
        x1, y1, x2, y2 = film[zone]
        return small[y1:y2, x1:x2]

    lung = min(np.median(grey_of("right_lung")), np.median(grey_of("left_lung")))
    mediastinum = np.median(grey_of("mediastinum").max(axis=1))
    abdomen = np.percentile(grey_of("abdomen"), 25)
    return bool(min(mediastinum, abdomen) - lung > film["contrast"] * np.ptp(small))


def _is(tissue: str, values: Pixels) -> Pixels:
    low, high = _DATA["hounsfield"][tissue]
    return np.asarray((values >= low) & (values < high))


def _between(walls: Pixels, axis: int) -> Pixels:
    """Return what has a wall on both sides. Unlike a filled ring, this survives a gap in it."""
    passed = np.cumsum(walls, axis)
    return np.asarray((passed > 0) & (passed < walls.sum(axis, keepdims=True)))


def _without_edges(mask: Pixels) -> Pixels:
    """Keep what is 3 pixels thick, since any edge between air and tissue has the values of lung."""
    return cv2.erode(mask.astype(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)
