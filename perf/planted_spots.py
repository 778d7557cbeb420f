"""Measure `find_candidates` on made-up lesions that are planted in real CT and chest films.

    python perf/planted_spots.py FOLDER

FOLDER holds `ct/cases.jsonl` and `chest/cases.jsonl`, with the images that they name. Each lesion
is a ball at a random place in the right tissue. The films are those with no finding, and the
lesions' sizes there take a film to be 350 mm wide. Real nodules that have a box are counted too.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from gaze.specialists.protocol import Slices
from gaze.specialists.spots import find_spots
from gaze.viewer.tools.registry import ToolRegistry

IN_CT = {  # The range of the tissue in HU, the lesion's HU, and its range of radii in mm.
    "Solid nodules of 5 to 16 mm in lung": ((-950, -650), 30, (2.5, 8)),
    "Ground-glass nodules of 8 to 16 mm in lung": ((-950, -750), -500, (4, 8)),
    "Bright lesions of 10 to 24 mm in soft tissue": ((30, 75), 110, (5, 12)),
    "Dark lesions of 10 to 24 mm in soft tissue": ((40, 75), 5, (5, 12)),
}


def opened(path):
    focus = ToolRegistry(path, []).get_image_manager().focus
    return Slices(focus.series, focus.view.grid.place, True)


def balls(allowed, spacing, radii, count, random):
    """Yield the middle of each ball, and each voxel's distance from it in radii."""
    axes = np.indices(allowed.shape, np.float32, sparse=True)
    for radius in random.uniform(*radii, count):
        if allowed.any():
            middle = random.choice(np.argwhere(allowed))
            away = np.sqrt(sum(((axes[a] - middle[a]) * spacing[a]) ** 2 for a in range(3)))
            allowed = allowed & (away > 2.5 * radii[1])
            yield middle, away / radius


def ranks(stack, values, middles, dark=False, hounsfield=False, slack=2):
    """The rank of the first candidate whose box holds each middle, and is on its slices."""
    series = replace(stack.series, voxels=values[None], position=None, rescale=None)
    series = replace(series, pixel_mm=stack.pixel_mm, slice_mm=stack.spacing[0])
    planted = Slices(series, stack.place._replace(plane=None), True)
    spots = find_spots(planted, 60, dark, None, hounsfield)

    def holds(spot, z, y, x):
        (x1, y1, x2, y2), (first, last) = spot.box, spot.slices
        return first <= z <= last and y1 - slack <= y < y2 + slack and x1 - slack <= x < x2 + slack

    return [next((n for n, s in enumerate(spots, 1) if holds(s, *at)), np.inf) for at in middles]


def in_ct(stack, tumour, tissue, level, radii, random):
    values = stack.read().astype(np.float32)
    smooth = ndimage.gaussian_filter(values, 2 / np.array(stack.spacing))
    allowed = (smooth > tissue[0]) & (smooth < tissue[1]) & ~tumour
    margin = np.ceil(radii[0] * (1 if tissue[0] < 0 else 1.5) / np.array(stack.spacing))
    allowed = ndimage.minimum_filter(allowed, 2 * margin.astype(int) + 1, mode="constant")
    middles = []
    for middle, away in balls(allowed, stack.spacing, radii, 12 if tissue[0] < 0 else 4, random):
        share = ndimage.gaussian_filter(
            (away < 1).astype(np.float32), 0.7 / np.array(stack.spacing)
        )
        # In lung a nodule replaces the air. In soft tissue it keeps the scan's noise.
        change = np.maximum(level - values, 0) if tissue[0] < 0 else level - smooth[tuple(middle)]
        values += share * change
        middles.append(middle)
    return ranks(stack, values, middles, level < tissue[0], True) if middles else []


def on_film(stack, random):
    values = stack.read().astype(np.float32)
    values = values.mean(axis=3) if values.ndim == 4 else values
    _, height, width = values.shape
    smooth, lungs = ndimage.gaussian_filter(values, (0, 8, 8)), np.zeros(values.shape, bool)
    for left, right in ((0.2, 0.42), (0.6, 0.8)):
        lungs[:, int(0.2 * height) : int(0.65 * height), int(left * width) : int(right * width)] = 1
    lungs &= smooth < np.percentile(smooth[lungs], 70)
    middles, contrast = [], 0.12 * np.ptp(np.percentile(values, (5, 95)))
    for middle, away in balls(lungs, [350 / width] * 3, (4, 12), 4, random):
        values += contrast * np.sqrt(np.maximum(1 - away**2, 0))
        middles.append(middle)
    return ranks(stack, values, middles)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments, found = parser.parse_args(), {}
    folder, random = arguments.folder.resolve(), np.random.default_rng(arguments.seed)
    for case in map(json.loads, (folder / "ct/cases.jsonl").read_text().splitlines()):
        stack, tumour = (opened(folder / "ct" / case[key]) for key in ("image", "mask"))
        for name, kind in IN_CT.items():
            if ("lung" in name) == ("lung" in case["diagnosis"]):
                found.setdefault(name, []).extend(in_ct(stack, tumour.read() > 0, *kind, random))
    for case in map(json.loads, (folder / "chest/cases.jsonl").read_text().splitlines()):
        if not case["boxes"]:
            stack = opened(folder / "chest" / case["image"])
            found.setdefault("Nodules of 8 to 24 mm on films", []).extend(on_film(stack, random))
        elif case["diagnosis"] in ("nodule", "mass"):
            stack = opened(folder / "chest" / case["image"])
            spots = list(enumerate(find_spots(stack, 60, False, None, False), 1))
            for x1, y1, x2, y2 in case["boxes"]:
                held = (n for n, s in spots if y1 <= s.voxel[1] < y2 and x1 <= s.voxel[2] < x2)
                found.setdefault("Real nodules on films", []).append(next(held, np.inf))
    print("| Lesions | Count | In the first 20 | In 60 |\n" + "|---" * 4 + "|")
    for name, each in found.items():
        counts = " | ".join(str((np.array(each) <= most).sum()) for most in (20, 60))
        print(f"| {name} | {len(each)} | {counts} |")


if __name__ == "__main__":
    main()
