"""Pixel operations. Each function makes a `Filter` over grey levels or colours from 0 to 255.

A filter stays on a view through later zooms and crops. Those that depend on the picture's
statistics take them once, when they are made, so that a tissue keeps its shade afterwards.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from gaze.geometry import Affine
from gaze.imaging.view import MIRROR_X, Filter, View
from gaze.imaging.window import Pixels

_LEVELS = 4096
"""Histograms are finer than the display, so that deep sources keep their detail."""
_SMOOTHING = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13
_MORPHOLOGY = {
    "erode": cv2.MORPH_ERODE,
    "dilate": cv2.MORPH_DILATE,
    "open": cv2.MORPH_OPEN,
    "close": cv2.MORPH_CLOSE,
}


def luminance(pixels: Pixels) -> Pixels:
    if pixels.ndim == 2:
        return pixels
    return cv2.cvtColor(pixels.astype(np.float32, copy=False), cv2.COLOR_RGB2GRAY)


def linear(gain: float, offset: float = 0.0) -> Filter:
    def apply(pixels: Pixels, _view: View) -> Pixels:
        scaled = pixels * np.float32(gain)
        scaled += np.float32(offset)
        return _clipped(scaled)

    return apply


def contrast(view: View, factor: float) -> Filter:
    return linear(factor, cv2.mean(luminance(view.pixels))[0] * (1 - factor))


def stretch(lower: float, upper: float) -> Filter:
    gain = 255 / (upper - lower)
    return linear(gain, -lower * gain)


def sharpness(factor: float) -> Filter:
    kernel = _SMOOTHING * np.float32(1 - factor)
    kernel[1, 1] += factor
    return lambda pixels, _view: _clipped(cv2.filter2D(pixels, -1, kernel))


def blur(sigma: float) -> Filter:
    return lambda pixels, _view: cv2.GaussianBlur(pixels, (0, 0), sigma)


def edges(method: str) -> Filter:
    def apply(pixels: Pixels, _view: View) -> Pixels:
        grey = luminance(pixels)
        if method == "sobel":
            across, down = cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1)
            return _to_full_scale(cv2.magnitude(across, down))
        return _to_full_scale(np.abs(cv2.Laplacian(grey, cv2.CV_32F)))

    return apply


def morphology(operation: str, iterations: int, threshold: int | None) -> Filter:
    def apply(pixels: Pixels, _view: View) -> Pixels:
        if threshold is not None:
            pixels = (luminance(pixels) >= threshold - 0.5) * np.float32(255)
        square = np.ones((3, 3), np.uint8)
        return cv2.morphologyEx(pixels, _MORPHOLOGY[operation], square, iterations=iterations)

    return apply


def equalize(view: View) -> Filter:
    counts = np.bincount(_levels(view.pixels).ravel(), minlength=_LEVELS)
    below = np.maximum(np.cumsum(counts) - counts[counts.nonzero()[0][0]], 0)
    curve = (below / below[-1] if below[-1] else np.linspace(0, 1, _LEVELS)) * 255
    table = curve.astype(np.float32)
    return lambda pixels, _view: _relit(pixels, table[_levels(pixels)])


def adaptive_equalize(clip_limit: float, tiles: int) -> Filter:
    def apply(pixels: Pixels, _view: View) -> Pixels:
        # Clip limits are customarily relative to 256 bins. The part of each value that rounding
        # to a bin loses is added back.
        grey = luminance(pixels)
        binned = cv2.convertScaleAbs(grey)
        grid = min(tiles, grey.shape[1]), min(tiles, grey.shape[0])
        evened = cv2.createCLAHE(clip_limit, grid).apply(binned)
        return _relit(pixels, _clipped(grey - binned + evened))

    return apply


@dataclass(frozen=True, eq=False)
class _Asymmetry:
    """The difference from the mirror image, about an axis that is fixed in the source."""

    base: View
    mirror: Affine
    gain: float

    def __call__(self, pixels: Pixels, view: View) -> Pixels:
        if view is self.base:
            other = cv2.flip(pixels, 1)
        else:  # after a crop, the mirror image lies outside the view
            x1, y1, x2, y2 = map(round, self.mirror.rect(view.rect))
            turn = self.base.turn @ MIRROR_X @ self.base.turn.inverse() @ view.turn
            other = replace(
                view, rect=(x1, y1, x2, y2), turn=turn, filters=self.base.filters
            ).pixels
        return _clipped(cv2.absdiff(luminance(pixels), luminance(other)) * np.float32(self.gain))


def asymmetry(view: View) -> View:
    """The view's difference from its left-right mirror image, stretched to the full scale."""
    if any(isinstance(each, _Asymmetry) for each in view.filters):
        # Following two mirrors to the source would double the work with every further one.
        return view.filtered(lambda pixels, _: cv2.absdiff(pixels, cv2.flip(pixels, 1)))
    grey = luminance(view.pixels)
    peak = float(cv2.absdiff(grey, cv2.flip(grey, 1)).max())
    mirror = view.to_source @ Affine(a=-1, c=view.size[0]) @ view.to_source.inverse()
    return view.filtered(_Asymmetry(view, mirror, _gain(peak)), bounds=view.rect)


def _levels(pixels: Pixels) -> Pixels:
    return (luminance(pixels) * np.float32((_LEVELS - 1) / 255) + 0.5).astype(np.uint16)


def _relit(pixels: Pixels, grey: Pixels) -> Pixels:
    """Give pixels a new luminance, keeping their colour."""
    if pixels.ndim == 2:
        return grey
    return _clipped(pixels + (grey - luminance(pixels))[..., None])


def _gain(peak: float) -> float:
    """What stretches `peak` to white. Rounding noise on a flat picture is left dark."""
    return 255 / peak if peak > 0.01 else 1.0


def _to_full_scale(pixels: Pixels) -> Pixels:
    pixels *= np.float32(_gain(float(pixels.max())))
    return pixels


def _clipped(pixels: Pixels) -> Pixels:
    return np.clip(pixels, 0, 255, out=pixels)
