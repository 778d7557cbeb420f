"""A `StoredSeries` is an image as its file stored it: its values, and where they lie."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from gaze.core.description import MaskedText
from gaze.core.errors import InputError
from gaze.core.geometry import Place, Point, SliceGrid
from gaze.core.resampling import Carry, resample
from gaze.core.space import Points, Vector, VoxelGrid, as_vector
from gaze.scans.body_parts import ct_windows, is_in_hounsfield_units, looks_like_a_chest_film
from gaze.scans.identity import Identity
from gaze.scans.planes import Plane, planes_of
from gaze.scans.window import Pixels, Window

_SAMPLE_SIZE = 2**19
_LEAST_FILM = 200
_FILMS = ("CR", "DX", "MG", "RG")
_NO_TISSUE = -1500
"""Scanners fill the corners of a CT slice with a value this far below air, or further."""


@dataclass(frozen=True, eq=False)
class StoredSeries:
    """A series is a picture, a stack of slices, or a stack at several time points."""

    voxels: Pixels
    """Stored values: frames, slices, rows, columns and perhaps three colour channels."""
    shape: tuple[int, ...]
    """The axes that the file has, in its own order."""
    spacing_mm: tuple[float | None, ...] | None = None
    """The spacing of the spatial axes of `shape`."""
    pixel_mm: Point | None = None
    """The width and height of a pixel in a stored slice."""
    slice_mm: float | None = None
    """The thickness of a stored slice, where the file states it."""
    position: VoxelGrid | None = None
    """Where the stored voxels lie in the patient, if the file says."""
    second_position: VoxelGrid | None = None
    """The position that a NIfTI file's qform gives, if it differs from that of its sform."""
    directions: tuple[Vector, Vector] | None = None
    """Which way the columns and rows run, for a picture that has no position."""
    rescale: Pixels | None = None
    """A slope and an intercept for each frame and slice. They are applied as slices are cut."""
    own_window: Window | None = None
    inverted: bool = False
    padding: tuple[float, float] | None = None
    """The range of stored values that fill the space outside the scan."""
    units: str | None = None
    modality: str | None = None
    body_part: str | None = field(default=None, repr=False)
    """What its header says was examined. People may type there, so no model is shown it."""
    description: str | None = None
    """What the series is, with nothing in it that identifies the patient."""
    study: str | None = field(default=None, repr=False)
    """The UID of its DICOM study. Like the day, it is never shown to a model or stored."""
    study_day: int | None = field(default=None, repr=False)
    identity: Identity | None = field(default=None, repr=False)
    interpretation: str | None = None
    """If the file holds what somebody found, and no scan, this is its kind, such as "dose map"."""
    preferred_plane: str | None = None
    warnings: tuple[str, ...] = ()
    frame_windows: tuple[Window | None, ...] = ()
    """Each frame's own window, in a file that gives several."""
    slice_windows: Mapping[tuple[int, int], Window] = field(default_factory=dict)
    """In a volume that no one window suits, each frame and stored slice has its own."""
    pixel_shape: Point | None = None
    """The relative width and height of a pixel whose size is unknown."""
    declares_text: bool = False
    """Whether its file says that text is burned in, or is of a kind that often has some."""
    masked: tuple[MaskedText, ...] | None = None
    """Where burned-in text has been masked. This is `None` until the series has been searched."""
    known_digest: str | None = field(default=None, repr=False)

    @property
    def frames(self) -> int:
        return int(self.voxels.shape[0])

    @property
    def is_stack(self) -> bool:
        return self.voxels.shape[1] > 1 or self.frames > 1

    @property
    def text_is_likely(self) -> bool:
        """Whether it is a screen's or a camera's picture, and not a scanner's plain volume."""
        return self.declares_text or self.voxels.ndim == 5 or self.position is None

    @cached_property
    def grid(self) -> VoxelGrid:
        """The grid of the stored voxels."""
        return self.position or VoxelGrid.of_pixels(self.voxels.shape[1:4])

    @cached_property
    def planes(self) -> dict[str, Plane]:
        """The planes that can be shown. A stack with no position has only its stored slices."""
        return planes_of(self.position) if self.position and self.is_stack else {}

    @property
    def opening_plane(self) -> str | None:
        return self.preferred_plane or next(iter(self.planes), None)

    @property
    def is_irregular(self) -> bool:
        """Whether the slices are tilted or unevenly spaced, so that other planes are resampled."""
        return self.grid.is_tilted or not self.grid.is_even

    @cached_property
    def is_film(self) -> bool:
        """Whether it is a radiograph. A plain picture counts only if it looks like a chest's."""
        if self.modality or self.is_stack:
            return self.modality in _FILMS
        is_large = min(self.grid.shape[1:]) >= _LEAST_FILM
        return is_large and looks_like_a_chest_film(self._only_slice)

    @cached_property
    def ct_windows(self) -> dict[str, tuple[int, int]]:
        """The presets that a CT needs, the main one first, each with its range of slices."""
        if self.units != "HU" or not (self.sample(0) < 0).any():
            return {}  # With no air and no fat, its file may have lost its rescale intercept.
        return ct_windows(partial(self.values, None), self.count(), self.body_part)

    def with_evident_units(self) -> Self:
        """Return a series whose format has no units, in Hounsfield units if it plainly is CT."""
        may_be_negative = self.voxels.dtype.kind != "u" or self.rescale is not None
        if may_be_negative and self.voxels.ndim == 4 and is_in_hounsfield_units(self.sample(0)):
            return replace(self, units="HU")
        return self

    def channel(self, frame: int) -> Self:
        """Return one frame as a series of its own, with a window that suits that frame."""
        only = np.s_[frame : frame + 1]
        return replace(
            self,
            voxels=self.voxels[only],
            shape=self.shape[1:] if self.modality else self.shape[:3],  # DICOM has time first
            rescale=None if self.rescale is None else self.rescale[only],
            own_window=self.frame_windows[frame] if self.frame_windows else None,
            frame_windows=(),
            slice_windows={(0, at): w for (of, at), w in self.slice_windows.items() if of == frame},
            warnings=self.warnings if frame == 0 else (),
            known_digest=None,
        )

    def plane(self, name: str | None = None) -> Plane:
        """Return the plane of this name, or else the one that the series opens in."""
        if name is not None and name not in self.planes:
            offered = ", ".join(sorted(self.planes)) or "none, as it is not a positioned volume"
            raise InputError(f"This image has no {name} plane. Its planes: {offered}.")
        return self.planes.get(name or self.opening_plane or "") or Plane(self.grid)

    def count(self, plane: str | None = None) -> int:
        return self.plane(plane).grid.shape[0]

    def covers(self, point: Points) -> bool:
        """Return whether a world point is in the scanned volume, or within a voxel of it."""
        grids = [plane.grid for plane in self.planes.values()] or [self.grid]
        return all(-1.5 < grid.slice_at(point) < grid.shape[0] + 0.5 for grid in grids)

    def slice_grid(self, place: Place) -> SliceGrid:
        """Return where a slice lies, without reading its pixels."""
        grid = self.plane(place.plane).grid
        size = grid.shape[2], grid.shape[1]
        if not grid.in_patient:
            return SliceGrid(size, *place, self.pixel_mm)
        corner = as_vector(grid.origins[place.slice or 0] - (grid.across + grid.down) / 2)
        across, down = as_vector(grid.across), as_vector(grid.down)
        spacing = round(math.hypot(*across), 6), round(math.hypot(*down), 6)
        return SliceGrid(size, *place, spacing, (corner, across, down))

    def values(self, name: str | None, index: int, frame: int = 0) -> Pixels:
        """Return the values of one slice of a plane, in the source's units."""
        if not self.is_stack:
            return self._only_slice
        plane = self.plane(name)
        if plane.axes[0] and self.is_irregular:
            return self.values_on(plane.grid.part(np.s_[index : index + 1, :, :]), frame).squeeze(0)
        stored: Pixels = plane.turn(self.voxels[frame])[index]
        if self.rescale is None:
            return stored
        pairs = np.broadcast_to(self.rescale[frame, :, None, None], (*self.grid.shape, 2))
        cut = plane.turn(pairs)[index]
        return _rescaled(stored, cut[:, :1] if plane.axes[1] == 0 else cut[:1])

    def values_on(self, grid: VoxelGrid, frame: int = 0, carry: Carry | None = None) -> Pixels:
        """Return the values at the voxels of another grid. Outside this series they are NaN."""
        block = self.grid.block_around(carry(grid.corners) if carry else grid.corners)
        if (stored := self.voxels[frame][block]).size == 0:
            return np.full(grid.shape + stored.shape[3:], np.nan, np.float32)
        real, part = self._real(frame, stored, block[0]), self.grid.part(block)
        if real.ndim == 3:
            return resample(real, part, grid, carry=carry)
        return np.stack([resample(real[..., c], part, grid, carry=carry) for c in range(3)], -1)

    def stored_values(self, frame: int, index: int | slice) -> Pixels:
        """Return the values of a stored slice, or of several, in the source's units."""
        return self._real(frame, self.voxels[frame, index], index)

    @cached_property
    def _only_slice(self) -> Pixels:
        """All views of a large radiograph share this one rescaled copy."""
        return self.stored_values(0, 0)

    @cached_property
    def digest(self) -> str:
        """A SHA-256 of the pixel values, which tells one scan from another. Masking keeps it."""
        if self.known_digest:
            return self.known_digest
        digest = hashlib.sha256(repr(self.voxels.shape).encode())
        for frame in self.voxels:
            for plane in frame:
                digest.update(np.ascontiguousarray(plane).data)
        if self.rescale is not None:
            digest.update(np.ascontiguousarray(self.rescale).data)
        return digest.hexdigest()

    def statistics(self) -> dict[str, float | None]:
        """Return the range and the mean in the source's units. The mean leaves out padding."""
        low, high, total, count = math.inf, -math.inf, 0.0, 0
        for frame, index in np.ndindex(self.voxels.shape[:2]):
            values = self._real(frame, stored := self.voxels[frame, index], index, np.float64)
            if (finite := values[np.isfinite(values)]).size:
                low, high = min(low, float(finite.min())), max(high, float(finite.max()))
                inside = values[np.isfinite(values) & self._is_scanned(stored, values)]
                total, count = total + float(inside.sum(dtype=np.float64)), count + inside.size
        if low > high:
            return dict.fromkeys(("min", "max", "mean"))
        return {"min": low, "max": high, "mean": total / count if count else None}

    def scanned_values(self, plane: str | None, index: int, frame: int) -> Pixels:
        """Return the values of one slice of a plane, with NaN in place of any padding."""
        values = self.values(plane, index, frame)
        stored = replace(self, rescale=None).values(plane, index, frame) if self.padding else values
        is_scanned = self._is_scanned(stored, values)
        return values if np.all(is_scanned) else np.where(is_scanned, values, np.nan)

    def _is_scanned(self, stored: Pixels, values: Pixels) -> Any:
        """Say which of a slice's values are no padding, which a file does not always declare."""
        if self.padding is not None:
            return (stored < self.padding[0]) | (stored > self.padding[1])
        corners = np.unique(values[[0, 0, -1, -1], [0, -1, 0, -1]])
        is_padded = self.modality in ("CT", None) and len(corners) == 1 and corners[0] <= _NO_TISSUE
        return values != corners[0] if is_padded else True

    def _real(self, frame: int, stored: Pixels, which: Any, dtype: Any = np.float32) -> Pixels:
        """Return stored values from the slice or slices `which`, in the source's units."""
        if self.rescale is None:
            return stored
        return _rescaled(stored, self.rescale[frame, which].reshape(-1, 2), dtype)

    def sample(self, frame: int) -> Pixels:
        """Return some of a frame's values, chosen alike however its axes are ordered."""
        shape = self.voxels.shape[1:]
        per_axis = _SAMPLE_SIZE ** (1 / max(1, sum(length > 1 for length in shape)))
        picks = [np.arange(0, length, math.ceil(2 * length / per_axis)) for length in shape]
        picks = [np.union1d(at, length - 1 - at) for at, length in zip(picks, shape, strict=True)]
        stored = self.voxels[frame][np.ix_(*picks)]
        real = self._real(frame, stored, picks[0])
        return real[self._is_scanned(stored, real)] if self.padding else real


def _rescaled(stored: Pixels, pairs: Pixels, dtype: Any = np.float32) -> Pixels:
    """Apply slopes and intercepts, which lie along the last axis of `pairs`."""
    pairs = pairs.astype(dtype).reshape(*pairs.shape[:-1], *[1] * (stored.ndim + 1 - pairs.ndim), 2)
    real: Pixels = stored.astype(dtype)
    real *= pairs[..., 0]
    real += pairs[..., 1]
    return real
