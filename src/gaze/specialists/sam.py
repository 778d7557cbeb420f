"""Use SAM 2.1 as a segmenter, together with the weightless method.

SAM draws a rim well inside a good box, but it does not repair a bad box, and it cannot tell where
a lesion ends through the slices. So the weightless method outlines the lesion first, and SAM draws
it again. In a CT volume it does so on one cut in each of the three planes, and the surface moves
towards what it drew. In other volumes the first outline stays, as SAM made those worse.
"""

import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np

from gaze.core.errors import InputError, import_extra
from gaze.core.geometry import PixelRect
from gaze.core.mask import Voxels, bounds, largest_slice
from gaze.core.util.quiet import download_bars_only, quiet
from gaze.core.util.values import shorten
from gaze.scans.pixels import resized
from gaze.scans.window import Pixels
from gaze.specialists.blocks import around, box_of, ends, grey, rim_values, scaled_to
from gaze.specialists.protocol import Hints, Slices

DEFAULT_WEIGHTS = "facebook/sam2.1-hiera-tiny"
_SIDE = 512
"""SAM was trained at twice this side. A crop needs no more, and takes a quarter of the time."""
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_SAMPLES = 96
"""A volume's crop has at most this many samples along each axis."""
_LEAST_PIXELS, _LEAST_DICE = 12, 0.6
"""SAM is not asked about a smaller lesion, and is not believed if it agrees less than this."""
_LOCK = threading.Lock()


class SamSegmenter:
    """The network is loaded when it is first needed, as many tasks outline nothing."""

    def __init__(self, weights: str = DEFAULT_WEIGHTS) -> None:
        self.name = "sam2" if weights == DEFAULT_WEIGHTS else f"sam2:{weights}"
        self._weights = weights

    def loaded(self) -> Self:
        _load(self._weights)
        return self

    def segment(self, stack: Slices, hints: Hints) -> Voxels:
        from gaze.specialists.weightless import edits, first_outline  # SciPy would slow the start.

        mask = first_outline.uncorrected(stack, hints)
        found = bounds(mask) if stack.is_ct or len(mask) == 1 else None
        if found and max(mask[found].shape[1:]) >= _LEAST_PIXELS:
            (low, high), spacing = ends(found), np.array(stack.spacing)
            reach = ((high - low + 1) * spacing)[0 if len(mask) > 1 else 1 :].max() / spacing
            block = around((low + high) / 2 - reach, (low + high) / 2 + reach, stack.shape)
            mask[block] = self._redrawn(stack.read(block), mask[block], spacing, stack.is_ct)
        return edits.corrected(stack, mask, hints)

    def _redrawn(self, values: Pixels, mask: Voxels, spacing: Pixels, is_ct: bool) -> Voxels:
        index = largest_slice(mask) or 0
        box = box_of(mask[index])
        assert box
        values = rim_values(values, index, box, spacing) if is_ct else grey(values)
        if len(mask) == 1:
            return self._drawn(values[0], mask[0])[None]
        shape = np.minimum(mask.shape, _SAMPLES)
        steps, values = spacing * mask.shape / shape, scaled_to(values, shape.tolist())
        first = scaled_to(mask.astype(np.float32), shape.tolist()) > 0.5
        moves, weights = [], []
        for axis in range(3):
            index = largest_slice(cuts := np.moveaxis(first, axis, 0)) or 0
            cut, within = cuts[index], np.delete(steps, axis)
            drawn = self._drawn(np.moveaxis(values, axis, 0)[index], cut)
            moves.append(np.expand_dims(_depth(drawn, within) - _depth(cut, within), axis))
            away = np.abs(np.indices(first.shape, sparse=True)[axis] - index) * steps[axis]
            weights.append(1 / (away + steps.max()) ** 2)
        move = sum(map(np.multiply, moves, weights)) / sum(weights)
        # The two methods err in different ways, so the rim goes halfway.
        moved = scaled_to((_depth(first, steps) + move / 2).astype(np.float32), mask.shape) > 0
        return moved if moved.any() else mask

    def _drawn(self, values: Pixels, first: Voxels) -> Voxels:
        """Return SAM's outline in the box of a first one, unless it drew something else."""
        if (box := box_of(first)) is None:
            return first
        drawn: Voxels = self._logits(values, box) > 0
        dice = 2 * (drawn & first).sum() / (drawn.sum() + first.sum())
        return drawn if dice > _LEAST_DICE else first

    def _logits(self, values: Pixels, box: PixelRect) -> Pixels:
        torch, (height, width) = import_extra("torch", "sam"), values.shape
        low, high = np.percentile(values, (1, 99.5))
        levels = resized(((values - low) / (high - low or 1)).clip(0, 1), (_SIDE, _SIDE))
        picture = ((levels[..., None] - _MEAN) / _DEVIATION).transpose(2, 0, 1)
        corners = np.multiply(box, _SIDE) / (width, height, width, height)
        with _LOCK, torch.inference_mode():
            network = _load(self._weights)
            like = {"device": network.device, "dtype": network.dtype}
            made = network(
                pixel_values=torch.tensor(picture[None], **like),
                input_boxes=torch.tensor(corners[None, None], **like),
                multimask_output=False,
            )
        return resized(made.pred_masks[0, 0, 0].float().cpu().numpy(), (width, height))


def is_installed() -> bool:
    """Return whether the extra and the default weights are here. The network is not used."""
    has_extra = all(map(find_spec, ("torch", "transformers", "huggingface_hub")))
    return has_extra and _downloaded() is not None


def _downloaded() -> Path | None:
    cached = import_extra("huggingface_hub", "sam").try_to_load_from_cache
    files = [cached(DEFAULT_WEIGHTS, name) for name in ("config.json", "model.safetensors")]
    return Path(files[0]).parent if all(isinstance(each, str) for each in files) else None


@cache
def _load(weights: str) -> Any:
    torch, transformers = import_extra("torch", "sam"), import_extra("transformers", "sam")
    source = (weights == DEFAULT_WEIGHTS and _downloaded()) or weights
    try:
        with quiet(), download_bars_only():
            config = transformers.Sam2Config.from_pretrained(source)
            config.prompt_encoder_config.image_size = _SIDE
            config.vision_config.backbone_feature_sizes = [[_SIDE // n] * 2 for n in (4, 8, 16)]
            network, report = transformers.Sam2Model.from_pretrained(
                source, config=config, output_loading_info=True
            )
    except Exception as error:  # The hub and the readers of weights raise many kinds.
        reason = shorten(str(error), 200)
        raise InputError(f"The segmenter's weights {weights} cannot be loaded: {reason}") from error
    if report["missing_keys"]:
        raise InputError(f"The segmenter's weights {weights} are not those of SAM 2.")
    return network.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def _depth(mask: Voxels, steps: Pixels) -> Pixels:
    """Return each voxel's distance from a mask's rim, which is negative outside it."""
    from scipy.ndimage import distance_transform_edt

    return np.asarray(distance_transform_edt(mask, steps) - distance_transform_edt(~mask, steps))
