"""COCO's average precision, for images that each count a whole number of times.

COCO ranks all boxes by score, with ties in the order of the images. An image's boxes of one
score therefore stay together, as a *run*, and an image of weight 3 puts each of its runs into
the ranking three times in a row. Precision peaks only at hits, so the curve needs just the number
of misses ranked above each hit. That follows from the runs without sorting again.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from gaze.evaluation.metrics.metric import Metric, Weights

_MAX_DETECTIONS = 100
_RECALLS = np.linspace(0, 1, 101)


class Detections(NamedTuple):
    """How many boxes an image has, and the predicted ones, most confident first."""

    truths: int
    scores: Sequence[float]
    hits: Sequence[bool]


def coco_ap(images: Sequence[Detections | None]) -> Metric:
    truths = np.array([image.truths if image else 0 for image in images], np.float64)
    runs = _ranked_runs(images)
    row = np.array([index for index, _ in runs], np.intp)
    all_misses = np.array([run.count(False) for _, run in runs], np.float64)
    scoring = np.array([n for n, (_, run) in enumerate(runs) if any(run)], np.intp)
    hits = np.array([sum(runs[n][1]) for n in scoring], np.intp)
    misses = all_misses[scoring]
    # For each hit, the misses above it in its own run.
    within = np.array([n for _, run in runs for n in _misses_above(run)], np.intp)
    first_hit = np.cumsum(hits) - hits
    mixed = bool(misses.any())

    def curve(weights: Weights) -> tuple[Weights, Weights]:
        """Hits and misses so far, wherever precision can peak."""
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
        total = float(weights @ truths)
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


def _ranked_runs(images: Sequence[Detections | None]) -> list[tuple[int, list[bool]]]:
    runs = []
    for index, image in enumerate(images):
        if image:
            kept = islice(zip(image.scores, image.hits, strict=True), _MAX_DETECTIONS)
            for score, run in groupby(kept, itemgetter(0)):
                runs.append((-score, index, [hit for _, hit in run]))
    return [(index, run) for _, index, run in sorted(runs, key=itemgetter(0))]


def _misses_above(run: Sequence[bool]) -> list[int]:
    ranks = [rank for rank, hit in enumerate(run) if hit]
    return [rank - found for found, rank in enumerate(ranks)]
