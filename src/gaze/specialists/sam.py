"""Use SAM 2.1 as a segmenter. It sees one slice at a time, in the image's opening window.

In a volume, the boxed slice is outlined first. Each further slice is prompted with the box of the
outline before it, until the model finds something else or nothing.
"""

import hashlib
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np
from cachetools import LRUCache

from gaze.core.errors import InputError, import_extra
from gaze.core.geometry import PixelRect
from gaze.core.mask import Voxels
from gaze.core.util.quiet import quiet
from gaze.core.util.values import shorten
from gaze.scans.pixels import resized
from gaze.scans.window import Pixels
from gaze.specialists.blocks import box_of
from gaze.specialists.protocol import Hints
from gaze.specialists.slices import Slices

DEFAULT_WEIGHTS = "facebook/sam2.1-hiera-tiny"
_SIDE = 1024
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LOGITS_PER_LEVEL = 2.0
_STEPS_PER_RADIUS = 3
"""Encoding a slice is slow, so thin slices are skipped and their outlines interpolated."""


class SamSegmenter:
    def __init__(self, weights: str = DEFAULT_WEIGHTS) -> None:
        self.name = "sam2" if weights == DEFAULT_WEIGHTS else f"sam2:{weights}"
        self._weights, self._network = weights, _load(weights)
        self._embeddings: LRUCache[bytes, Any] = LRUCache(16)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return SamSegmenter, (self._weights,)

    def segment(self, stack: Slices, hints: Hints) -> Voxels:
        whole = np.zeros(stack.shape, np.bool_)
        logits = {hints.slice: self._logits(stack, hints, hints.slice, hints.box)}
        if (box := box_of(logits[hints.slice] > 0)) is None:
            return whole
        radius = np.sqrt((box[2] - box[0]) * (box[3] - box[1]) * np.prod(stack.spacing[1:])) / 2
        stride = max(1, round(radius / stack.spacing[0] / _STEPS_PER_RADIUS))
        reach = int(np.ceil(2 * radius / stack.spacing[0]))
        first, last = hints.slices or (hints.slice - reach, hints.slice + reach)
        for end, step in ((max(first, 0), -stride), (min(last, stack.shape[0] - 1), stride)):
            indices = [*range(hints.slice, end, step), end][1:]
            logits |= self._followed(stack, hints, indices, logits[hints.slice])
        for index in {point[0] for point in (*hints.include, *hints.exclude)} - logits.keys():
            nearest = logits[min(logits, key=lambda at: abs(at - index))]
            logits[index] = self._logits(stack, hints, index, box_of(nearest > 0))
        known = sorted(logits)
        for index in range(known[0], known[-1] + 1):
            place = float(np.interp(index, known, range(len(known))))
            before, after = (logits[known[int(f(place))]] for f in (np.floor, np.ceil))
            whole[index] = before + (after - before) * (place % 1) > 0
        return whole

    def _followed(
        self, stack: Slices, hints: Hints, indices: Sequence[int], seed: Pixels
    ) -> dict[int, Pixels]:
        """Follow a lesion from slice to slice, and return the logits of each.

        SAM outlines something in any box, so the lesion ends where the values stop resembling it.
        """
        found, before = dict[int, Pixels](), seed
        values = _grey_levels(stack, hints.slice).mean(axis=2)
        inside = np.median(values[seed > 0])
        beside = cv2.dilate((seed > 0).view(np.uint8), None, iterations=5) > (seed > 0)  # type: ignore[call-overload]
        contrast = inside - np.median(values[beside]) if beside.any() else 0
        for index in indices:
            now = self._logits(stack, hints, index, box_of(before > 0))
            change = _grey_levels(stack, index).mean(axis=2)[now > 0] - inside
            follows = ((now > 0) & (before > 0)).sum() > (now > 0).sum() / 2
            if not follows or (not hints.slices and abs(np.median(change)) > abs(contrast) * 0.6):
                return found | {index: np.full_like(now, -before.max())}
            found[index] = before = now
        return found

    def _logits(self, stack: Slices, hints: Hints, index: int, box: PixelRect | None) -> Pixels:
        torch, (_, height, width) = import_extra("torch", "sam"), stack.shape
        scale = np.array([_SIDE / width, _SIDE / height])
        inside = [*filter(None, [hints.point]), *hints.include]
        points = [
            ((scale * (x + 0.5, y + 0.5)).tolist(), label)
            for label, each in ((1, inside), (0, hints.exclude))
            for at, y, x in each
            if at == index
        ]
        prompts, device = {}, self._network.device
        if box:
            corners = (np.reshape(box, (2, 2)) * scale).ravel().tolist()
            prompts["input_boxes"] = torch.tensor([[corners]], device=device)
        if points:
            places, labels = zip(*points, strict=True)
            prompts["input_points"] = torch.tensor([[places]], device=device)
            prompts["input_labels"] = torch.tensor([[labels]], device=device)
        with self._lock, torch.inference_mode():
            embedding = self._embedding(_grey_levels(stack, index))
            made = self._network(image_embeddings=embedding, multimask_output=False, **prompts)
        logits = resized(made.pred_masks[0, 0, 0].float().cpu().numpy(), (width, height))
        return logits + np.float32(_LOGITS_PER_LEVEL * hints.level)

    def _embedding(self, picture: Pixels) -> Any:
        key = hashlib.sha256(repr(picture.shape).encode() + picture.tobytes()).digest()
        if key not in self._embeddings:
            scaled = (resized(picture, (_SIDE, _SIDE)) / 255 - _MEAN) / _DEVIATION
            tensor = import_extra("torch", "sam").from_numpy(scaled.transpose(2, 0, 1)[None])
            network = self._network
            tensor = tensor.to(network.device, network.dtype)
            self._embeddings[key] = network.get_image_embeddings(tensor)
        return self._embeddings[key]


@cache
def _load(weights: str) -> Any:
    torch, transformers = import_extra("torch", "sam"), import_extra("transformers", "sam")
    try:
        with quiet():
            network, report = transformers.Sam2Model.from_pretrained(
                weights, output_loading_info=True
            )
    except Exception as error:  # The hub and the readers of weights raise many kinds.
        reason = shorten(str(error), 200)
        raise InputError(f"The segmenter's weights {weights} cannot be loaded: {reason}") from error
    if report["missing_keys"]:
        raise InputError(f"The segmenter's weights {weights} are not those of SAM 2.")
    return network.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def _grey_levels(stack: Slices, index: int) -> Pixels:
    levels = stack.window.apply(stack.read(np.s_[index : index + 1, :, :])[0])
    return levels if levels.ndim == 3 else np.repeat(levels[..., None], 3, axis=2)
