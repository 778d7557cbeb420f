"""An immutable way of looking at a slice.

A view shows a rectangle of whole source pixels, turned or flipped, at some size. Its pixels are
always made in one order: resample from the source, window, then each filter in turn, all in
floating point. So a crop of a crop is as sharp as the source allows, and 8 bits appear only in
`render`. The map back to the source follows from the same three facts and cannot drift.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import DTypeLike

from gaze.geometry import Affine, Panel, Point, Rect, Size, intersect
from gaze.imaging.series import Slice
from gaze.imaging.window import Pixels, Window

Filter: TypeAlias = Callable[[Pixels, "View"], Pixels]
"""Makes new grey levels (floats from 0 to 255) from those of a view."""

Recipe: TypeAlias = Callable[["View"], Filter]
"""Makes a filter to suit the view that it is first applied to."""

PixelRect: TypeAlias = tuple[int, int, int, int]

MIRROR_X = Affine(a=-1, c=1)
MIRROR_Y = Affine(e=-1, f=1)
CLOCKWISE = Affine(0, 1, 0, -1, 0, 1)
ANTICLOCKWISE = CLOCKWISE.inverse()

_LEGIBLE_SIDE = 512
"""Small crops and slices of volumes are enlarged until their longer side has this many pixels."""
_CV_TYPES = tuple(map(np.dtype, ("uint8", "uint16", "int16", "float32")))


@dataclass(frozen=True)
class Display:
    """The largest picture that a model is shown, and how it is encoded."""

    size: int = 1024
    multiple: int = 1
    quality: int = 85
    square: bool = False

    def padded(self, size: Size) -> Size:
        """The size of a view's picture. Padding goes right or below, so no pixel moves."""
        return (max(size), max(size)) if self.square else size

    def fit(self, width: float, height: float) -> Size:
        """The nearest size that has these proportions and fits."""
        shrink = min(1.0, self.size / max(width, height))
        most = max(1, self.size // self.multiple)
        x, y = (round(side * shrink / self.multiple) for side in (width, height))
        return min(max(x, 1), most) * self.multiple, min(max(y, 1), most) * self.multiple


@dataclass(frozen=True, eq=False)
class _Step:
    """A filter, and what it takes to make it afresh."""

    apply: Filter
    recipe: Recipe
    framing: View


@dataclass(frozen=True, eq=False)
class View:
    slice: Slice
    display: Display
    window: Window
    bounds: PixelRect
    """The crop. Zooming out never shows more than this."""
    rect: PixelRect
    """The part of the crop that is visible."""
    scale: float
    """View pixels per source pixel, along the source's finer axis."""
    turn: Affine = field(default_factory=Affine)
    """Maps the view's unit square onto that of `rect`."""
    filters: tuple[_Step, ...] = ()
    _cache: list[Pixels] = field(default_factory=list, init=False, repr=False)

    def __post_init__(self) -> None:
        """Filters hold what they measured, so for another slice or window they are made again."""
        if self.window.is_opening:
            object.__setattr__(self, "window", self.slice.window)
        made_on = self.filters[0].framing if self.filters else self
        if made_on.slice is self.slice and made_on.window is self.window:
            return
        view = replace(self, filters=())
        for step in self.filters:
            if not view.framed_like(step.framing):
                view = replace(
                    step.framing, slice=self.slice, window=self.window, filters=view.filters
                )
            view = view.filtered(step.recipe)
        object.__setattr__(self, "filters", view.filters)
        if view.framed_like(self):
            self._cache.append(view.pixels)

    @classmethod
    def of(cls, slice: Slice, display: Display) -> View:
        """The whole slice in its true proportions, shrunk if it must be."""
        whole = (0, 0, *slice.grid.size)
        view = cls(slice, display, slice.window, whole, whole, 1.0)
        return view._showing(whole, _LEGIBLE_SIDE if slice.grid.slice is not None else 0)

    @property
    def size(self) -> Size:
        width, height = self._upright_size
        return (height, width) if self.turn.b else (width, height)

    @property
    def magnification(self) -> float:
        """`scale`, or less if the view has been fitted to a smaller display, as a tile is."""
        return min(self.scale, self.display.size / max(self._extent(self.rect)))

    @property
    def is_whole(self) -> bool:
        return self.rect == (0, 0, *self.slice.grid.size)

    @property
    def extent(self) -> Point:
        """The view's width and height at a scale of 1."""
        width, height = self._extent(self.rect)
        return (height, width) if self.turn.b else (width, height)

    @property
    def to_source(self) -> Affine:
        x1, y1, x2, y2 = self.rect
        width, height = self.size
        return Affine(x2 - x1, 0, x1, 0, y2 - y1, y1) @ self.turn @ Affine(1 / width, e=1 / height)

    @property
    def panels(self) -> tuple[Panel, ...]:
        panel = Panel((0, 0, *self.size), self.to_source, self.slice.grid)
        return (panel,) if self.slice.located else ()

    @property
    def pixels(self) -> Pixels:
        """Grey levels or colours, as floats from 0 to 255."""
        if not self._cache:
            pixels = self.window.apply(self._resample())
            for step in self.filters:
                pixels = step.apply(pixels, self)
            self._cache.append(pixels)
        return self._cache[0]

    def free_pixels(self) -> None:
        self._cache.clear()

    def render(self) -> Pixels:
        """The picture in 8 bits. It may be the source itself, so draw only on a copy."""
        if self.slice.values.dtype == np.uint8 and self.window.is_identity and not self.filters:
            return self._resample(np.uint8)  # nothing follows that floats would serve
        return cv2.convertScaleAbs(self.pixels)

    def filtered(self, recipe: Recipe) -> View:
        step = _Step(recipe(self), recipe, replace(self))
        view = replace(self, filters=(*self.filters, step))
        view._cache.append(step.apply(self.pixels, self))
        return view

    def framed_like(self, other: View) -> bool:
        return (self.rect, self.size, self.turn) == (other.rect, other.size, other.turn)

    def turned(self, turn: Affine) -> View:
        return replace(self, turn=self.turn @ turn)

    def cropped(self, box: Rect) -> View:
        """Just this box of the view, never less magnified than it is now."""
        rect = self.source_rect(box)
        longest = max(self._extent(rect))
        return self._showing(rect, max(_LEGIBLE_SIDE, longest * self.scale))

    def showing(self, rect: PixelRect) -> View:
        """Just this rectangle of the source, wherever it lies."""
        return self._showing(rect, _LEGIBLE_SIDE)

    def uncropped(self) -> View:
        whole = View.of(self.slice, self.display)
        return replace(self, bounds=whole.bounds, rect=whole.rect, scale=whole.scale)

    def zoomed(self, factor: float, center: Point | None = None) -> View:
        """Magnified about a point of the view. What no longer fits the display is left out."""
        middle = self.to_source.point(*(center or (self.size[0] / 2, self.size[1] / 2)))
        stretch = self._extent((0, 0, 1, 1))
        scale = min(self.scale * factor, self.display.size / max(stretch))
        scale = max(scale, 1 / max(self._extent(self.bounds)))
        edges = []
        for axis in (0, 1):
            low, high = self.bounds[axis], self.bounds[axis + 2]
            fits = math.floor(self.display.size / (scale * stretch[axis]) + 1e-6)
            length = min(high - low, max(1, fits))
            start = min(max(round(middle[axis] - length / 2), low), high - length)
            edges.append((start, start + length))
        (x1, x2), (y1, y2) = edges
        return replace(self, rect=(x1, y1, x2, y2), scale=scale)

    def source_rect(self, box: Rect) -> PixelRect:
        """The whole source pixels nearest to a box of the view; at least one."""
        x1, y1, x2, y2 = intersect(self.to_source.rect(box), self.rect)
        left, top = min(round(x1), self.rect[2] - 1), min(round(y1), self.rect[3] - 1)
        return left, top, max(round(x2), left + 1), max(round(y2), top + 1)

    def _showing(self, rect: PixelRect, at_least: float) -> View:
        longest = max(self._extent(rect))
        scale = min(max(longest, at_least), self.display.size) / longest
        return replace(self, bounds=rect, rect=rect, scale=scale)

    def _extent(self, rect: PixelRect) -> Point:
        """A rectangle's true width and height, in units of the finer pixel side."""
        across, down = self.slice.grid.spacing_mm or self.slice.pixel_shape or (1.0, 1.0)
        finer = min(across, down)
        return (rect[2] - rect[0]) * across / finer, (rect[3] - rect[1]) * down / finer

    @property
    def _upright_size(self) -> Size:
        width, height = self._extent(self.rect)
        return self.display.fit(width * self.scale, height * self.scale)

    def _resample(self, enlarged: DTypeLike = np.float32) -> Pixels:
        x1, y1, x2, y2 = self.rect
        values = resized(self.slice.values[y1:y2, x1:x2], self._upright_size, enlarged)
        turn = self.turn
        values = values[:: int(turn.d + turn.e), :: int(turn.a + turn.b)]
        return np.ascontiguousarray(values.swapaxes(0, 1) if turn.b else values)


def resized(values: Pixels, size: Size, enlarged: DTypeLike = np.float32) -> Pixels:
    """Averaged along an axis that shrinks, and interpolated along one that grows."""
    height, width = values.shape[:2]
    # OpenCV averages only if neither axis grows. Otherwise it skips pixels.
    shrunk = min(size[0], width), min(size[1], height)
    if shrunk != (width, height):
        values = values if values.dtype in _CV_TYPES else values.astype(np.float32)
        values = cv2.resize(values, shrunk, interpolation=cv2.INTER_AREA)
    if shrunk != size:
        values = values.astype(enlarged, copy=False)
        values = cv2.resize(values, size, interpolation=cv2.INTER_LINEAR)
    return values
