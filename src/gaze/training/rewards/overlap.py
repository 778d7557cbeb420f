"""Reward a reply for how well its box overlaps the true one."""

import math
import re
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from gaze.core.errors import InputError
from gaze.core.geometry import Affine, Rect, area, compute_iou, ordered
from gaze.core.schema.coerce import as_number
from gaze.core.util.parsing import object_spans, split_thoughts, whole_object
from gaze.training.rewards.base import BaseRewardFunction
from gaze.training.rewards.completions import EpisodeCompletion, extract_completion_text, first_of

_PLACES: tuple[tuple[str | int, ...], ...] = (
    ("bbox",),
    ("location", "bbox"),
    ("localization", "localizations", 0, "bounding_box"),
    ("localization", "localizations", 0, "bbox"),
)
_NUMBER = r"\s*+([-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)\s*+"
_BRACKETED = re.compile(rf"\[{','.join([_NUMBER] * 4)}\]")


class IoUReward(BaseRewardFunction):
    """Reward the overlap of the reply's box with the case's `bbox` or `reference_bbox`.

    A box over more than `area_penalty_start` of the image loses reward, down to none for the whole
    image. So a box in pixels needs `info["image_area"]`, and with `normalized` earns 0 without it.
    In an environment the area is supplied, and several boxes earn their mean.
    """

    def __init__(
        self,
        iou_threshold: float = 0.5,
        normalized: bool = True,
        continuous: bool = True,
        area_penalty_start: float = 0.5,
    ) -> None:
        if not (0 <= iou_threshold <= 1 and area_penalty_start >= 0):
            raise InputError("iou_threshold and area_penalty_start are shares from 0 to 1.")
        self.iou_threshold = iou_threshold
        self.normalized = normalized
        self.continuous = continuous
        self.area_penalty_start = area_penalty_start

    def __call__(self, prompt: Any, completion: Any, info: Any) -> float:
        if (truth := as_box(first_of(info, "bbox", "reference_bbox"))) is None:
            self._warn("a case earns 0 unless its bbox or reference_bbox is four numbers.")
            return 0.0
        image_area = as_number(first_of(info, "image_area"))
        regions = completion.result.regions if isinstance(completion, EpisodeCompletion) else ()
        if not regions:
            box = _box_in(extract_completion_text(completion))
            return 0.0 if box is None else self._score(box, truth, image_area)
        if self._in_fractions(truth) and (size := completion.image_size):
            truth = Affine(a=size[0], e=size[1]).rect(truth)  # A region is in pixels.
        return fmean(self._score(region.box, truth, image_area) for region in regions)

    def _score(self, box: Rect, truth: Rect, image_area: float | None) -> float:
        overlap = compute_iou(box, truth)
        if not (math.isfinite(overlap) and overlap > 0):
            return 0.0
        reward = min(1.0, overlap) if self.continuous else float(overlap >= self.iou_threshold)
        if (start := self.area_penalty_start) >= 1:
            return reward
        whole = 1.0 if self._in_fractions(box) else image_area
        if whole is not None and whole > 0:
            return reward * min(1.0, max(0.0, (1 - area(box) / whole) / (1 - start)))
        if self.normalized:
            self._warn("a box in pixels earns 0 unless info has image_area.")
        return 0.0 if self.normalized else reward

    def _in_fractions(self, box: Rect) -> bool:
        return self.normalized and all(0 <= value <= 1 for value in box)


def as_box(values: Any) -> Rect | None:
    """Return the first four values as corners, if they are finite numbers."""
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, Sequence) or isinstance(values, str):
        return None
    numbers = [number for number in map(as_number, values[:4]) if number is not None]
    return ordered(numbers) if len(numbers) == 4 else None


def _box_in(text: str) -> Rect | None:
    """Return the last box in a reply. A draft in its reasoning does not count."""
    spoken = split_thoughts(text)[1]
    for span, _ in reversed(list(object_spans(spoken))):
        found = whole_object(span)
        if box := next(filter(None, (as_box(_at(found, place)) for place in _PLACES)), None):
            return box
    return as_box([[], *_BRACKETED.findall(spoken)][-1])


def _at(value: Any, place: Sequence[str | int]) -> Any:
    try:
        for step in place:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value
