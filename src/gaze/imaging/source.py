"""An image as its file stored it, and the slices that can be taken from it."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from gaze.exceptions import InputError
from gaze.geometry import Grid, Point, Vector
from gaze.imaging.lattice import Cut, Lattice
from gaze.imaging.window import (
    Pixels,
    Window,
    anatomy_window,
    colour_window,
    hides_anatomy,
    robust_window,
    shows_nothing,
)

_SAMPLE_SIZE = 2**19
_LIKE_CONTRAST = 0.1
_MOST_LABELS = 15
"""An 8-bit picture with no higher value would look black, so it is stretched."""

READERS_REVISION = 2
"""Raised by a release that reads, windows or refuses any file otherwise than the one before."""


@dataclass(frozen=True, eq=False)
class Slice:
    """Two dimensions of a source, in the source's units."""

    values: Pixels
    grid: Grid
    window: Window = field(default_factory=Window)
    """The window that the source opens with."""
    units: str | None = None
    directions: tuple[Vector, Vector] | None = None
    """Which way x and y point in the patient (LPS)."""
    title: str = ""
    located: bool = True
    """False for a picture whose place among the inputs is unknown."""
    pixel_shape: Point | None = None
    """The relative width and height of a pixel, where the grid has no spacing."""


@dataclass(frozen=True, eq=False)
class Source:
    """A picture, a stack of slices, or a stack at several time points."""

    voxels: Pixels
    """Stored values: frames, slices, rows, columns and perhaps three colour channels."""
    shape: tuple[int, ...]
    """The axes that the file has, in its own order."""
    spacing_mm: tuple[float | None, ...] | None = None
    """The spacing of the spatial axes of `shape`."""
    pixel_mm: Point | None = None
    """The width and height of a pixel in a stored slice."""
    lattice: Lattice | None = None
    directions: tuple[Vector, Vector] | None = None
    """Which way the columns and rows run, for a picture that has no lattice."""
    rescale: Pixels | None = None
    """A slope and an intercept for each frame and slice. They are applied as slices are cut."""
    own_window: Window | None = None
    inverted: bool = False
    padding: tuple[float, float] | None = None
    """The range of stored values that fill the space outside the scan."""
    units: str | None = None
    modality: str | None = None
    description: str | None = None
    """What the series is, with nothing in it that identifies the patient."""
    preferred_plane: str | None = None
    warnings: tuple[str, ...] = ()
    revision: int = 1
    """The `READERS_REVISION` in which the reading of files like this one last changed.
    A window that is chosen from the values is left to `changed_since`."""
    frame_windows: tuple[Window | None, ...] = ()
    """Each frame's own window, in a file that gives several."""
    slice_windows: Mapping[tuple[int, int], Window] = field(default_factory=dict)
    """By frame and stored slice, for a volume whose slices no one window suits."""
    pixel_shape: Point | None = None
    """The relative width and height of a pixel whose size is unknown."""
    _windows: dict[int, Window] = field(default_factory=dict, init=False, repr=False)

    @property
    def frames(self) -> int:
        return int(self.voxels.shape[0])

    @property
    def is_stack(self) -> bool:
        return self.voxels.shape[1] > 1 or self.frames > 1

    @property
    def planes(self) -> tuple[str, ...]:
        """The planes that can be shown. Stacks without geometry have none, just stored slices."""
        if self.lattice is None or not self.is_stack:
            return ()
        return self.lattice.planes[: 3 if self.voxels.shape[1] > 1 else 1]

    def plane(self, wanted: str | None = None) -> str | None:
        """The plane asked for, checked, or else the one that the source opens in."""
        if wanted is None:
            return self.preferred_plane or next(iter(self.planes), None)
        if wanted not in self.planes:
            offered = ", ".join(sorted(self.planes)) or "none, as it is not a positioned volume"
            raise InputError(f"This image has no {wanted} plane. Its planes: {offered}.")
        return wanted

    def count(self, plane: str | None) -> int:
        return int(self.voxels.shape[1 + (self.planes.index(plane) if plane else 0)])

    def slice(self, plane: str | None = None, index: int | None = None, frame: int = 0) -> Slice:
        """One slice; by default the middle one of the opening plane."""
        plane = self.plane(plane)
        count = self.count(plane)
        index = count // 2 if index is None else index
        for name, value, limit in (("slice", index, count), ("frame", frame, self.frames)):
            if not 0 <= value < limit:
                raise InputError(f"There is no {name} {value}: they run from 0 to {limit - 1}.")
        if not self.is_stack:
            return self._only_slice
        if plane and self.lattice:
            cut = self.lattice.cut(self.voxels[frame], partial(self._real, frame), plane, index)
            shown = self._positioned(cut)
        else:
            shown = self._as_stored(self._real(frame, self.voxels[frame, index], index))
        window = self._slice_window(plane, index, frame)
        title = f"{plane or ''} slice {index} (0-{count - 1})".lstrip()
        title += f", frame {frame} (0-{self.frames - 1})" if self.frames > 1 else ""
        title += "" if window is self.window_of(frame) else ", opening in its own window"
        grid = replace(
            shown.grid, plane=plane, slice=index, frame=frame if self.frames > 1 else None
        )
        return replace(shown, grid=grid, title=title, window=window)

    @cached_property
    def _only_slice(self) -> Slice:
        """Every view of a large radiograph shares one rescaled copy."""
        return self._as_stored(self._real(0, self.voxels[0, 0], 0))

    @property
    def window(self) -> Window:
        return self.window_of(0)

    def window_of(self, frame: int) -> Window:
        """The window that a frame opens in. Frames of like contrast share the first one's."""
        if frame not in self._windows:
            window = self._choose_window(frame)
            alike = frame > 0 and self.window.is_near(window, _LIKE_CONTRAST)
            self._windows[frame] = self.window if alike else window
        return self._windows[frame]

    def changed_since(self, revision: int) -> bool:
        """Whether the readers of that revision gave other pixels, geometry or windows."""
        if self.revision > revision or revision > 1 or self.voxels.ndim == 5:
            return self.revision > revision
        before, sample = self.own_window, self._sample(0)  # revision 1 had one window for all
        if before is None or (self.modality is not None and shows_nothing(before, sample)):
            before = robust_window(sample)
        return not all(before.is_near(self.window_of(frame)) for frame in range(self.frames))

    @cached_property
    def digest(self) -> str:
        """A SHA-256 of the pixel values, which tells one scan from another."""
        digest = hashlib.sha256(repr(self.voxels.shape).encode())
        for frame in self.voxels:
            for plane in frame:
                digest.update(np.ascontiguousarray(plane).data)
        if self.rescale is not None:
            digest.update(np.ascontiguousarray(self.rescale).data)
        return digest.hexdigest()

    def statistics(self) -> dict[str, float | None]:
        """The minimum, maximum and mean in the source's units, skipping NaN."""
        low, high, total, count = math.inf, -math.inf, 0.0, 0
        for frame, index in np.ndindex(self.voxels.shape[:2]):
            values = self._real(frame, self.voxels[frame, index], index, np.float64)
            if (finite := values[np.isfinite(values)]).size:
                low, high = min(low, float(finite.min())), max(high, float(finite.max()))
                total, count = total + float(finite.sum(dtype=np.float64)), count + finite.size
        if count == 0:
            return dict.fromkeys(("min", "max", "mean"))
        return {"min": low, "max": high, "mean": total / count}

    def _real(self, frame: int, stored: Pixels, which: Any, dtype: Any = np.float32) -> Pixels:
        """Stored values from the slice or slices `which`, in the source's units."""
        if self.rescale is None:
            return stored
        pairs = self.rescale[frame, which].astype(dtype)
        shape = (-1, *[1] * (stored.ndim - 1))
        real: Pixels = stored.astype(dtype)
        real *= pairs[..., 0].reshape(shape)
        real += pairs[..., 1].reshape(shape)
        return real

    def _slice_window(self, plane: str | None, index: int, frame: int) -> Window:
        if plane and self.lattice:
            if plane != self.lattice.planes[0]:
                return self.window_of(frame)
            index = self.lattice.stored_index(plane, index, self.count(plane))
        return self.slice_windows.get((frame, index)) or self.window_of(frame)

    def _choose_window(self, frame: int) -> Window:
        """The file's own window where it shows something, else one from the anatomy."""
        if self.voxels.ndim == 5:
            return colour_window(self.voxels)
        stored = self.voxels[frame]
        window = self.frame_windows[frame] if self.frame_windows else self.own_window
        if window is None or self.modality is not None or self.frames > 1:
            sample, in_hu = self._sample(frame), self.units == "HU"
            hides = hides_anatomy if self.frames > 1 and not in_hu else shows_nothing
            if window is None or hides(window, sample):
                if sample.size and sample.min() == sample.max() and self.padding is None:
                    sample = self._real(frame, stored, slice(None))  # a speck may have been missed
                window = robust_window(sample) if in_hu else anatomy_window(sample)
        plain = window.is_identity and stored.dtype == np.uint8 and self.rescale is None
        if plain and (peak := int(stored.max())) <= _MOST_LABELS and stored.min() < peak:
            window = Window(0, peak)
        return replace(window, inverted=self.inverted, is_opening=True)

    def _sample(self, frame: int) -> Pixels:
        """Some of a frame's values, chosen alike however its axes are ordered."""
        shape = self.voxels.shape[1:]
        per_axis = _SAMPLE_SIZE ** (1 / max(1, sum(length > 1 for length in shape)))
        picks = [np.arange(0, length, math.ceil(2 * length / per_axis)) for length in shape]
        picks = [np.union1d(at, length - 1 - at) for at, length in zip(picks, shape, strict=True)]
        stored = self.voxels[frame][np.ix_(*picks)]
        real = self._real(frame, stored, picks[0])
        if self.padding is None:
            return real
        scanned: Pixels = real[(stored < self.padding[0]) | (stored > self.padding[1])]
        return scanned

    def _as_stored(self, values: Pixels) -> Slice:
        if self.lattice is not None:
            lattice = self.lattice
            return self._positioned(Cut(values, lattice.origins[0], lattice.across, lattice.down))
        grid = Grid((values.shape[1], values.shape[0]), spacing_mm=self.pixel_mm)
        shape = self.pixel_shape
        return Slice(values, grid, self.window, self.units, self.directions, pixel_shape=shape)

    def _positioned(self, cut: Cut) -> Slice:
        corner = _vector(cut.origin - (cut.across + cut.down) / 2)
        across, down = _vector(cut.across), _vector(cut.down)
        grid = Grid(
            (cut.values.shape[1], cut.values.shape[0]),
            spacing_mm=(round(math.hypot(*across), 6), round(math.hypot(*down), 6)),
            patient=(corner, across, down),
        )
        return Slice(cut.values, grid, self.window, self.units, (across, down))


def _vector(values: Pixels) -> Vector:
    x, y, z = (round(float(value), 8) + 0.0 for value in values)
    return x, y, z
