"""These recipes make filters over grey levels or colours from 0 to 255.

A filter stays on a view through later zooms, crops and turns, and those must not change what it
did. So statistics are taken once, and a tissue keeps its shade. A filter that looks at
neighbouring pixels keeps its radius in source pixels, and a speck that it removed stays removed.
"""

from collections.abc import Callable
from typing import TypeAlias

import cv2
import numpy as np

from gaze.core.geometry import Affine, Size, intersect
from gaze.scans.pixels import luminance, resized
from gaze.scans.window import Pixels
from gaze.viewer.view import MIRROR_X, Filter, Recipe, View

_Operation: TypeAlias = Callable[[Pixels], Pixels]

_LEVELS = 4096
"""Histograms are finer than the display, so that deep sources keep their detail."""
_SMOOTHING = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13
_CENTRES = Affine(c=0.5, f=0.5)
"""This maps OpenCV's coordinates, which count pixel centres, to ours."""
_MORPHOLOGY = {
    "erode": cv2.MORPH_ERODE,
    "dilate": cv2.MORPH_DILATE,
    "open": cv2.MORPH_OPEN,
    "close": cv2.MORPH_CLOSE,
}


def linear(gain: float, offset: float = 0.0) -> Recipe:
    def apply(pixels: Pixels, _view: View) -> Pixels:
        scaled = pixels * np.float32(gain)
        scaled += np.float32(offset)
        return _clipped(scaled)

    return lambda _view: apply


def contrast(factor: float) -> Recipe:
    return lambda view: linear(factor, cv2.mean(luminance(view.pixels))[0] * (1 - factor))(view)


def stretch(lower: float, upper: float) -> Recipe:
    gain = 255 / (upper - lower)
    return linear(gain, -lower * gain)


def sharpness(factor: float) -> Recipe:
    kernel = _SMOOTHING * np.float32(1 - factor)
    kernel[1, 1] += factor

    def operate(pixels: Pixels) -> Pixels:
        return _clipped(cv2.filter2D(pixels, -1, kernel))

    return lambda view: _Local(view, operate, keeps_detail=factor >= 1)


def blur(sigma: float) -> Recipe:
    return lambda view: _Local(view, lambda pixels: cv2.GaussianBlur(pixels, (0, 0), sigma))


def edges(method: str) -> Recipe:
    def strength(grey: Pixels) -> Pixels:
        if method == "sobel":
            across, down = cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1)
            # OpenCV's `magnitude` rounds by where the array lies in memory, which breaks replay.
            return np.asarray(np.sqrt(across * across + down * down))
        return np.abs(cv2.Laplacian(grey, cv2.CV_32F))

    def make(view: View) -> Filter:
        # Among enlarged pixels, the edges found would be the seams of the interpolation.
        share = 1 / view.scale
        return _to_full_scale(view, lambda pixels: _coarsely(strength, luminance(pixels), share))

    return make


def morphology(operation: str, iterations: int, threshold: int | None) -> Recipe:
    def operate(pixels: Pixels) -> Pixels:
        if threshold is not None:
            pixels = (luminance(pixels) >= threshold - 0.5) * np.float32(255)
        square = np.ones((3, 3), np.uint8)
        return cv2.morphologyEx(pixels, _MORPHOLOGY[operation], square, iterations=iterations)

    return lambda view: _Local(view, operate)


def equalize(view: View) -> Filter:
    counts = np.bincount(_levels(view.pixels).ravel(), minlength=_LEVELS)
    present = counts.nonzero()[0]
    if len(present) == 1:
        return lambda pixels, _view: pixels
    below = np.cumsum(counts[present]) - counts[present[0]]
    # A later zoom makes levels between those present, and steps there would show as bands.
    table = np.interp(np.arange(_LEVELS), present, below * 255 / below[-1]).astype(np.float32)
    return lambda pixels, _view: _relit(pixels, table[_levels(pixels)])


def adaptive_equalize(clip_limit: float, tiles: int) -> Recipe:
    def operate(pixels: Pixels) -> Pixels:
        # Clip limits are customarily relative to 256 bins. The part of each value that rounding
        # to a bin loses is added back.
        grey = luminance(pixels)
        binned = cv2.convertScaleAbs(grey)
        grid = min(tiles, grey.shape[1]), min(tiles, grey.shape[0])
        evened = cv2.createCLAHE(clip_limit, grid).apply(binned)
        return _relit(pixels, _clipped(grey - binned + evened))

    return lambda view: _Local(view, operate, keeps_detail=True)


class _Local:
    """This filters neighbourhoods once, on `base`, and carries the result to later framings.

    With `keeps_detail` it is the change that is carried, so that a crop of a shrunken view still
    gains the source's finer detail.
    """

    def __init__(self, base: View, operate: _Operation, keeps_detail: bool = False) -> None:
        self._base, self._operate = base.changed(), operate
        self.result = operate(base.pixels)
        self._change = self.result - base.pixels if keeps_detail and base.scale < 1 else None

    def __call__(self, pixels: Pixels, view: View) -> Pixels:
        if view.framed_like(self._base):
            return self.result
        if intersect(view.rect, self._base.rect) != view.rect:  # it shows more than the base
            return _coarsely(self._operate, pixels, self._base.magnification / view.magnification)
        if self._change is None:
            return self._carried(self.result, view)
        return _clipped(pixels + self._carried(self._change, view))

    def _carried(self, layer: Pixels, view: View) -> Pixels:
        base = self._base
        width, height = _smaller(layer, view.magnification / base.magnification)
        to_layer = Affine(a=width / base.size[0], e=height / base.size[1])
        at = _CENTRES.inverse() @ to_layer @ base.to_source.inverse() @ view.to_source @ _CENTRES
        return cv2.warpAffine(
            resized(layer, (width, height)),
            np.array([[at.a, at.b, at.c], [at.d, at.e, at.f]]),
            view.size,
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )


def asymmetry(first: View) -> Filter:
    """Return the difference from the left-right mirror image. It holds only within the view."""
    if any(step.recipe is asymmetry for step in first.spec.filters):
        # Following two mirrors to the source would double the work with every further one.
        return _to_full_scale(first, _from_mirror_image)
    base, gain = first.changed(), np.float32(_gain(float(_from_mirror_image(first.pixels).max())))
    mirror = base.to_source @ Affine(a=-1, c=base.size[0]) @ base.to_source.inverse()

    def apply(pixels: Pixels, view: View) -> Pixels:
        if view.framed_like(base):
            other = cv2.flip(pixels, 1)
        else:  # after a crop, the mirror image lies outside the view
            rect = tuple(map(round, mirror.rect(view.rect)))
            turn = base.spec.turn @ MIRROR_X @ base.spec.turn.inverse() @ view.spec.turn
            framing = {"turn": turn, "scale": view.scale, "display": view.display}
            other = base.changed(visible=rect, **framing).pixels
        return _clipped(cv2.absdiff(luminance(pixels), luminance(other)) * gain)

    return apply


def _from_mirror_image(pixels: Pixels) -> Pixels:
    grey = luminance(pixels)
    return cv2.absdiff(grey, cv2.flip(grey, 1))


def _smaller(pixels: Pixels, share: float) -> Size:
    height, width = (max(1, round(side * min(share, 1))) for side in pixels.shape[:2])
    return width, height


def _coarsely(operate: _Operation, pixels: Pixels, share: float) -> Pixels:
    """Operate at a share of the present size, if that is smaller."""
    done = operate(resized(pixels, _smaller(pixels, share)))
    return resized(done, (pixels.shape[1], pixels.shape[0]))


def _levels(pixels: Pixels) -> Pixels:
    return (luminance(pixels) * np.float32((_LEVELS - 1) / 255) + 0.5).astype(np.uint16)


def _relit(pixels: Pixels, grey: Pixels) -> Pixels:
    """Give pixels a new luminance, keeping their colour."""
    if pixels.ndim == 2:
        return grey
    return _clipped(pixels + (grey - luminance(pixels))[..., None])


def _gain(peak: float) -> float:
    """Return the factor that makes `peak` white. Rounding noise on a flat picture stays dark."""
    return 255 / peak if peak > 0.01 else 1.0


def _to_full_scale(base: View, operate: _Operation) -> Filter:
    local = _Local(base, operate)
    gain = np.float32(_gain(float(local.result.max())))
    return lambda pixels, view: _clipped(local(pixels, view) * gain)


def _clipped(pixels: Pixels) -> Pixels:
    return np.clip(pixels, 0, 255, out=pixels)
