"""This module computes COCO's average precision, with a whole-number weight for each image.

COCO ranks all boxes by score, with ties in the order of the images. An image's boxes of one
score therefore stay together, as a *run*, and an image of weight 3 puts each of its runs into
the ranking three times in a row. Precision peaks only at hits, so the curve needs just the number
of misses ranked above each hit. That follows from the runs without sorting again.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gaze.scoring.metrics.metric import Metric, Weights, dot

_MAX_DETECTIONS = 100
_RECALLS = np.linspace(0, 1, 101)


class Detections(NamedTuple):
    """This holds an image's number of true boxes, and its predicted ones, surest first."""

    truths: int
    scores: Sequence[float]
    hits: Sequence[bool]


def coco_ap(images: Sequence[Detections | None]) -> Metric:
    truths = np.array([image.truths if image else 0 for image in images], np.float64)
    image_of, score_of, is_hit = _ranked_boxes(images)
    opens_run = np.ones(len(is_hit), np.bool_)
    opens_run[1:] = (image_of[1:] != image_of[:-1]) | (score_of[1:] != score_of[:-1])
    row, run_of = image_of[opens_run], np.cumsum(opens_run) - 1
    all_misses = np.bincount(run_of[~is_hit], minlength=len(row)).astype(np.float64)
    scoring, hits = np.unique(run_of[is_hit], return_counts=True)
    misses = all_misses[scoring]
    # For each hit, the misses above it in its own run.
    so_far: NDArray[np.intp] = np.cumsum(~is_hit) - ~is_hit
    within = (so_far - so_far[opens_run][run_of])[is_hit]
    first_hit = np.cumsum(hits) - hits
    mixed = bool(misses.any())

    def curve(weights: Weights) -> tuple[Weights, Weights]:
        """Return hits and misses so far, wherever precision can peak."""
        copies = weights[row]
        above = np.cumsum(copies * all_misses)[scoring]
        copies = copies[scoring]
        if not mixed:
            return np.cumsum(copies * hits), above
        counts = copies.astype(np.intp) * hits
        run = np.repeat(np.arange(len(scoring)), counts)
        position = np.arange(len(run))
        copy, nth = np.divmod(position - (np.cumsum(counts) - counts)[run], hits[run])
        above = (above - copies * misses)[run] + copy * misses[run] + within[first_hit[run] + nth]
        return (position + 1).astype(np.float64), above

    def compute(weights: Weights) -> float:
        total = dot(weights, truths)
        if not total:
            return math.nan
        found, above = curve(weights)
        reached = np.searchsorted(found / total, _RECALLS)
        reached = reached[reached < len(found)]
        if not len(reached):
            return 0.0
        peaks = np.maximum.reduceat(found / np.maximum(found + above, 1), reached)
        return float(np.maximum.accumulate(peaks[::-1]).sum()) / len(_RECALLS)

    return Metric(compute)


def _ranked_boxes(
    images: Sequence[Detections | None],
) -> tuple[NDArray[np.intp], Weights, NDArray[np.bool_]]:
    """Return each box's image, its score and whether it is a hit."""
    places: list[int] = []
    scores: list[float] = []
    hits: list[bool] = []
    for index, image in enumerate(images):
        if image:
            hits += image.hits[:_MAX_DETECTIONS]
            scores += image.scores[:_MAX_DETECTIONS]
            places += [index] * (len(hits) - len(places))
    values = np.array(scores, np.float64)
    order = np.argsort(-values, kind="stable")
    return np.array(places, np.intp)[order], values[order], np.array(hits, np.bool_)[order]
