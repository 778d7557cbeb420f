"""A `ViewSpec` says which slice is shown and how. A `View` is a spec together with that slice.

A view shows a rectangle of whole source pixels, turned or flipped, at some size. Its pixels are
always made in one order: resample from the source, window, then each filter in turn, all in
floating point. So a crop of a crop is as sharp as the source allows, and 8 bits appear only in
`render`. The map back to the source follows from the same spec, and cannot drift.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import cv2
import numpy as np
from numpy.typing import DTypeLike

from gaze.core.geometry import (
    Affine,
    Panel,
    PixelRect,
    Place,
    Point,
    Rect,
    Size,
    SliceGrid,
    intersect,
)
from gaze.core.types import Display
from gaze.scans.pixels import resized
from gaze.scans.series import Slice
from gaze.scans.window import Pixels, Window

Filter: TypeAlias = Callable[[Pixels, "View"], Pixels]
"""This makes new grey levels (floats from 0 to 255) from those of a view."""
Recipe: TypeAlias = Callable[["View"], Filter]
"""This makes a filter to suit the view that it is first applied to."""

MIRROR_X = Affine(a=-1, c=1)
MIRROR_Y = Affine(e=-1, f=1)
CLOCKWISE = Affine(0, 1, 0, -1, 0, 1)
ANTICLOCKWISE = CLOCKWISE.inverse()

_LEGIBLE_SIDE = 512
"""Small crops and slices of volumes are enlarged until their longer side has this many pixels."""
_FILM_SIDE = 1024
"""At this size a nodule of 1 cm on a chest film is about as wide as one of a model's patches."""


@dataclass(frozen=True)
class Slab:
    """A slab is a range of slices that is flattened into one picture."""

    first: int
    last: int
    mode: Literal["max", "min", "mean"]

    def describe(self, plane: str | None) -> str:
        return f"{self.mode} projection of {plane or 'stored'} slices {self.first}-{self.last}"


@dataclass(frozen=True)
class FilterStep:
    change: str
    """What it does to the picture, in a word or two."""
    recipe: Recipe
    framing: ViewSpec
    """The view that it was first applied to, on which it takes its statistics."""


@dataclass(frozen=True)
class ViewSpec:
    """With a patient, this decides every pixel."""

    place: Place = field(default_factory=Place)
    """The slice. By default it is the middle one of the plane that the series opens in."""
    display: Display = field(default_factory=Display)
    window: Window | None = None
    """A window that was chosen. Without one, each slice is shown in its own."""
    crop: PixelRect | None = None
    """The source pixels that were cropped to. Zooming out never shows more than these."""
    visible: PixelRect | None = None
    """The part of the crop that is shown."""
    scale: float | None = None
    """The view's pixels for each source pixel, along the source's finer axis."""
    turn: Affine = field(default_factory=Affine)
    """The map from the view's unit square onto that of `visible`."""
    slab: Slab | None = None
    minus: Place | None = None
    """An image and a frame to subtract."""
    filters: tuple[FilterStep, ...] = ()


@dataclass(frozen=True, eq=False)
class View:
    slice: Slice
    """What is displayed, which may be a projection or a difference. Tools never measure it."""
    spec: ViewSpec
    _filters: tuple[Filter, ...] = ()
    _cache: list[Pixels] = field(default_factory=list, init=False, repr=False)

    @classmethod
    def of(cls, slice: Slice, spec: ViewSpec) -> View:
        """Return the view of a slice. Unless the spec frames it, it is whole and in proportion."""
        view = cls(slice, replace(spec, place=slice.grid.place, filters=()))
        if spec.scale is None:
            least = _LEGIBLE_SIDE if spec.crop or slice.grid.slice is not None else 0
            view = view._showing(view.crop, _FILM_SIDE if slice.is_film else least)
        wanted = view.spec
        for step in spec.filters:  # Filters depend on the pixels, so each is made anew for these.
            view = view.framed_as(step.framing).filtered(step.recipe, step.change)
        return view.framed_as(wanted) if spec.filters else view

    def changed(self, **changes: Any) -> View:
        """Return this view with other values in its spec, but of the same slice."""
        spec = replace(self.spec, **changes)
        if spec.window is not self.spec.window:
            return View.of(self.slice, spec)
        return View(self.slice, spec, self._filters)

    @property
    def grid(self) -> SliceGrid:
        return self.slice.grid

    @property
    def display(self) -> Display:
        return self.spec.display

    @property
    def window(self) -> Window:
        return self.spec.window or self.slice.window

    @property
    def crop(self) -> PixelRect:
        return self.spec.crop or (0, 0, *self.grid.size)

    @property
    def rect(self) -> PixelRect:
        """The source pixels that are visible."""
        return self.spec.visible or self.crop

    @property
    def scale(self) -> float:
        return self.spec.scale or 1.0

    @property
    def size(self) -> Size:
        width, height = self._upright_size
        return (height, width) if self.spec.turn.b else (width, height)

    @property
    def magnification(self) -> float:
        """The scale, or less if the view has been fitted to a smaller display, as a tile is."""
        return min(self.scale, self.display.size / max(self._extent(self.rect)))

    @property
    def is_whole(self) -> bool:
        return self.rect == (0, 0, *self.grid.size)

    @property
    def extent(self) -> Point:
        """The view's width and height at a scale of 1."""
        width, height = self._extent(self.rect)
        return (height, width) if self.spec.turn.b else (width, height)

    @cached_property
    def to_source(self) -> Affine:
        (x1, y1, x2, y2), (width, height), turn = self.rect, self.size, self.spec.turn
        return Affine(x2 - x1, 0, x1, 0, y2 - y1, y1) @ turn @ Affine(1 / width, e=1 / height)

    @property
    def panels(self) -> tuple[Panel, ...]:
        return (Panel((0, 0, *self.size), self.to_source, self.grid),)

    @property
    def alterations(self) -> list[str]:
        """What makes the picture other than the plain slice."""
        slab, minus = self.spec.slab, self.spec.minus
        derived = slab and slab.describe(self.grid.plane), minus and f"minus image {minus.image}"
        return [each for each in (*derived, *(step.change for step in self.spec.filters)) if each]

    @property
    def pixels(self) -> Pixels:
        """The grey levels or colours, as floats from 0 to 255."""
        if not self._cache:
            pixels = self.window.apply(self._resample())
            for apply in self._filters:
                pixels = apply(pixels, self)
            self._cache.append(pixels)
        return self._cache[0]

    def free_pixels(self) -> None:
        self._cache.clear()

    def render(self) -> Pixels:
        """Return the picture in 8 bits. It may be the source itself, so draw only on a copy."""
        if self.slice.values.dtype == np.uint8 and self.window.is_identity and not self._filters:
            return self._resample(np.uint8)  # With no window or filter, floats would gain nothing.
        return cv2.convertScaleAbs(self.pixels)

    def filtered(self, recipe: Recipe, change: str) -> View:
        # If each step held the earlier ones, hashing a spec would take twice as long with each.
        step = FilterStep(change, recipe, replace(self.spec, filters=()))
        apply, steps = recipe(self), (*self.spec.filters, step)
        view = View(self.slice, replace(self.spec, filters=steps), (*self._filters, apply))
        view._cache.append(apply(self.pixels, self))
        return view

    def framed_as(self, spec: ViewSpec) -> View:
        """Return this view in another's frame. If that shows the same, the pixels are kept."""
        framing = ("display", "crop", "visible", "scale", "turn")
        view = self.changed(**{name: getattr(spec, name) for name in framing})
        view._cache.extend(self._cache if view.framed_like(self) else ())
        return view

    def framed_like(self, other: View) -> bool:
        return (self.rect, self.size, self.spec.turn) == (other.rect, other.size, other.spec.turn)

    def turned(self, turn: Affine) -> View:
        return self.changed(turn=self.spec.turn @ turn)

    def cropped(self, box: Rect) -> View:
        """Return just this box of the view, no less magnified than it is now."""
        rect = self.source_rect(box)
        return self._showing(rect, max(_LEGIBLE_SIDE, max(self._extent(rect)) * self.scale))

    def showing(self, rect: PixelRect) -> View:
        """Return just this rectangle of the source, wherever it lies."""
        return self._showing(rect, _LEGIBLE_SIDE)

    def uncropped(self) -> View:
        whole = View.of(self.slice, ViewSpec(display=self.display))
        return self.changed(crop=whole.crop, visible=whole.rect, scale=whole.scale)

    def zoomed(self, factor: float, center: Point | None = None) -> View:
        """Magnify about a point of the view. What no longer fits the display is left out."""
        middle = self.to_source.point(*(center or (self.size[0] / 2, self.size[1] / 2)))
        stretch = self._extent((0, 0, 1, 1))
        scale = min(self.scale * factor, self.display.size / max(stretch))
        scale = max(scale, 1 / max(self._extent(self.crop)))
        edges = []
        for axis in (0, 1):
            low, high = self.crop[axis], self.crop[axis + 2]
            fits = math.floor(self.display.size / (scale * stretch[axis]) + 1e-6)
            length = min(high - low, max(1, fits))
            start = min(max(round(middle[axis] - length / 2), low), high - length)
            edges.append((start, start + length))
        (x1, x2), (y1, y2) = edges
        return self.changed(visible=(x1, y1, x2, y2), scale=scale)

    def source_rect(self, box: Rect) -> PixelRect:
        """Return the whole source pixels nearest to a box of the view, which are at least one."""
        x1, y1, x2, y2 = intersect(self.to_source.rect(box), self.rect)
        left, top = min(round(x1), self.rect[2] - 1), min(round(y1), self.rect[3] - 1)
        return left, top, max(round(x2), left + 1), max(round(y2), top + 1)

    def _showing(self, rect: PixelRect, at_least: float) -> View:
        longest = max(self._extent(rect))
        scale = min(max(longest, at_least), self.display.size) / longest
        return self.changed(crop=rect, visible=rect, scale=scale)

    def _extent(self, rect: PixelRect) -> Point:
        """Return a rectangle's true width and height, in units of the finer side of a pixel."""
        across, down = self.grid.spacing_mm or self.slice.pixel_shape or (1.0, 1.0)
        finer = min(across, down)
        return (rect[2] - rect[0]) * across / finer, (rect[3] - rect[1]) * down / finer

    @cached_property
    def _upright_size(self) -> Size:
        width, height = self._extent(self.rect)
        return self.display.fit(width * self.scale, height * self.scale)

    def _resample(self, enlarged: DTypeLike = np.float32) -> Pixels:
        (x1, y1, x2, y2), turn = self.rect, self.spec.turn
        values = resized(self.slice.values[y1:y2, x1:x2], self._upright_size, enlarged)
        values = values[:: int(turn.d + turn.e), :: int(turn.a + turn.b)]
        return np.ascontiguousarray(values.swapaxes(0, 1) if turn.b else values)
