"""Measure how much `segment_region` tightens rough boxes, on tumours outlined by radiologists.

    python perf/segmentation.py FOLDER [--half develop|held-out] [--segmenter NAME]

FOLDER holds `cases.jsonl` and the images it names. Even-numbered slices are for development, and
odd-numbered ones are held out. A rough box is the true one, shifted and scaled at random along
each axis, and drawn again until its IoU is from 0.25 to 0.55; a good one, from 0.6 to 0.9. A point
is any pixel of the true outline's inner part. Where the tool finds no boundary the box it was given
is scored, as a model would keep it; a point then scores 0. Intervals are 95%, from resampling whole
slices.
"""

import argparse
import asyncio
import json
import time
from pathlib import Path

import cv2
import numpy as np

from gaze.core.config import get_config
from gaze.core.geometry import clip, compute_iou
from gaze.specialists.choice import load_segmenter
from gaze.viewer.tools.registry import ToolRegistry
from gaze.viewer.tools.typed import tool_from_function
from gaze.viewer.tools.visual.segmenting import segment_region

BOXES, POINTS, RESAMPLES = 10, 3, 2000


def number_of(case):
    return int(case["id"].rpartition("_")[2])


def load_cases(folder, half):
    cases = map(json.loads, (folder / "cases.jsonl").read_text().splitlines())
    return [case for case in cases if number_of(case) % 2 == (half == "held-out")]


def drawn_box(case, random, error, least, most):
    truth = np.array(case["boxes"][0])
    middle, size = (truth[:2] + truth[2:]) / 2, truth[2:] - truth[:2]
    while True:
        centre = middle + size * random.uniform(-error, error, 2)
        half = size * 2 ** random.uniform(-2 * error, 2 * error, 2) / 2
        box = clip([*(centre - half), *(centre + half)], (case["width"], case["height"]))
        box = [round(edge) for edge in box]
        if least <= compute_iou(box, truth) <= most:
            return box


def inner_point(case, random):
    """A pixel at least half as deep in the outline as the deepest."""
    mask = np.zeros((case["height"], case["width"]), np.uint8)
    cv2.fillPoly(mask, [np.rint(np.array(case["outline"]) - 0.5).astype(np.int32)], 1)
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, 5)
    y, x = random.choice(np.argwhere(depth >= depth.max() / 2))
    return [float(x) + 0.5, float(y) + 0.5]


def prompts_for(case):
    random = np.random.default_rng(number_of(case))
    return {
        "From a rough box": [
            {"box": drawn_box(case, random, 0.5, 0.25, 0.55)} for _ in range(BOXES)
        ],
        "From a point": [{"point": inner_point(case, random)} for _ in range(POINTS)],
        "From a good box": [{"box": drawn_box(case, random, 0.2, 0.6, 0.9)} for _ in range(BOXES)],
        "From the true box": [{"box": case["boxes"][0]}],
    }


async def run_case(folder, case, segmenter):
    """For each row of the table, each call's IoU, whether it found nothing, and its seconds."""
    tool = tool_from_function(segment_region, get_config().image)
    truth, prompts, rows = case["boxes"][0], prompts_for(case), {}
    for kind in ("rough", "good"):
        given = [compute_iou(prompt["box"], truth) for prompt in prompts[f"From a {kind} box"]]
        rows[f"{kind.title()} box alone"] = [(iou, np.nan, np.nan) for iou in given]
    with ToolRegistry(folder.resolve() / case["image"], [tool]) as registry:
        registry.get_image_manager().segmenter = segmenter
        registry.get_image_manager().focus.view.render()  # reading the file is no part of a call
        for name, calls in prompts.items():
            for prompt in calls:
                start = time.process_time()
                found = (await registry.execute(tool.name, **prompt)).metadata.get("source_box")
                seconds = time.process_time() - start
                box = found or prompt.get("box", [0, 0, 0, 0])
                rows.setdefault(name, []).append((compute_iou(box, truth), not found, seconds))
    return rows


def with_interval(scores, style):
    means = scores.mean(axis=1)
    draws = np.random.default_rng(0).choice(means, (RESAMPLES, len(means))).mean(axis=1)
    low, high = np.percentile(draws, (2.5, 97.5))
    return f"{means.mean():{style}} ({low:{style}} to {high:{style}})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", choices=("develop", "held-out"), default="develop")
    parser.add_argument("--segmenter")
    arguments = parser.parse_args()
    segmenter = load_segmenter(arguments.segmenter)
    cv2.setNumThreads(1)
    cases = load_cases(arguments.folder, arguments.half)
    results = [asyncio.run(run_case(arguments.folder, case, segmenter)) for case in cases]
    print(f"{len(cases)} slices, {arguments.half} half\n")
    print("| | Boxes | Mean IoU | IoU ≥ 0.5 | IoU ≥ 0.3 | No boundary | Median ms |")
    print("|---" * 7 + "|")
    for name in results[0]:
        iou, missed, seconds = np.array([rows[name] for rows in results]).transpose(2, 0, 1)
        cells = [name, str(iou.size), with_interval(iou, ".2f")]
        cells += [with_interval(iou >= level, ".0%") for level in (0.5, 0.3)]
        called = not np.isnan(seconds).any()
        cells += (
            [f"{missed.mean():.0%}", f"{np.median(seconds) * 1000:.0f}"] if called else [""] * 2
        )
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
