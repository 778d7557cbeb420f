"""A `ViewSpec` says which slice is shown and how. With a patient, it decides every pixel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from gaze.core.geometry import Affine, PixelRect, Place
from gaze.core.types import Display
from gaze.scans.window import Window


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
    recipe: Callable[[Any], Any]
    framing: ViewSpec
    """The view that it was first applied to, on which it takes its statistics."""


@dataclass(frozen=True)
class ViewSpec:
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
