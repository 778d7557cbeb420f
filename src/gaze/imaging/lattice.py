"""Where a stack of slices lies in the patient, and how to cut it in another plane.

Voxels stay in the order in which they were stored. A cut is taken along a stored axis, and then
turned so that it reads the radiological way: the patient's left on the picture's right, the
head (or, in an axial slice, the face) at the top, and in a sagittal slice the face on the left.
Slices count towards the head, the back and the patient's left. Oblique stacks are not resampled;
each stored axis takes the name of the nearest plane.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np

from gaze.imaging.window import Pixels

PLANES = ("sagittal", "coronal", "axial")
"""The plane at right angles to each LPS axis."""

_RIGHT_AND_DOWN = {
    "axial": ((1, 0, 0), (0, 1, 0)),
    "coronal": ((1, 0, 0), (0, 0, -1)),
    "sagittal": ((0, 1, 0), (0, 0, -1)),
}
_MOST_RESAMPLED_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Cut:
    """A 2D array, with the centre of its first pixel and its two steps in LPS millimetres."""

    values: Pixels
    origin: Pixels
    across: Pixels
    down: Pixels

    def facing(self, plane: str) -> Cut:
        """The same pixels, in radiological orientation."""
        right, below = map(np.array, _RIGHT_AND_DOWN[plane])
        values, origin, across, down = self.values, self.origin, self.across, self.down
        x, y = _unit(across), _unit(down)
        if abs(x @ below) + abs(y @ right) > abs(x @ right) + abs(y @ below):
            values, across, down = values.swapaxes(0, 1), down, across
        if across @ right < 0:
            origin = origin + across * (values.shape[1] - 1)
            values, across = values[:, ::-1], -across
        if down @ below < 0:
            origin = origin + down * (values.shape[0] - 1)
            values, down = values[::-1], -down
        return Cut(values, origin, across, down)


@dataclass(frozen=True, eq=False)
class Lattice:
    """The centre of each slice's first voxel, and the steps along its rows and columns."""

    origins: Pixels
    across: Pixels
    down: Pixels

    @cached_property
    def normal(self) -> Pixels:
        """The unit vector along which the stored slices advance."""
        normal = _unit(np.cross(self.across, self.down))
        return -normal if (self.origins[-1] - self.origins[0]) @ normal < 0 else normal

    @cached_property
    def depths(self) -> Pixels:
        depths: Pixels = (self.origins - self.origins[0]) @ self.normal
        return depths

    @cached_property
    def step_mm(self) -> float | None:
        """The distance between slices, if there is just one such distance."""
        gaps = np.diff(self.depths)
        return float(gaps.mean()) if is_even(gaps) else None

    @cached_property
    def shifts(self) -> Pixels:
        """How far a gantry tilt slides each slice past the middle one: whole (rows, columns)."""
        offsets = self.origins - self.origins[len(self.origins) // 2]
        steps = np.stack([step / (step @ step) for step in (self.down, self.across)])
        shifts: Pixels = np.rint(offsets @ steps.T).astype(int)
        return shifts

    @cached_property
    def planes(self) -> tuple[str, ...]:
        """The plane that is seen when each stored axis (slice, row, column) is held fixed."""
        cosines = np.abs([self.normal, _unit(self.down), _unit(self.across)])
        best = max(permutations(range(3)), key=lambda axes: cosines[(0, 1, 2), axes].sum())
        return tuple(PLANES[axis] for axis in best)

    def stored_index(self, plane: str, index: int, count: int) -> int:
        direction = (self.normal, self.down, self.across)[self.planes.index(plane)]
        return index if direction[PLANES.index(plane)] > 0 else count - 1 - index

    def cut(self, voxels: Pixels, rescale: Callable[..., Pixels], plane: str, index: int) -> Cut:
        """One slice of `voxels`. `rescale(values, which)` converts from the stored slices."""
        axis = self.planes.index(plane)
        at = self.stored_index(plane, index, voxels.shape[axis])
        if axis == 0:
            cut = Cut(rescale(voxels[at], at), self.origins[at], self.across, self.down)
        else:
            cut = self._reformat(voxels, rescale, axis, at)
        return cut.facing(plane)

    def _reformat(self, voxels: Pixels, rescale: Callable[..., Pixels], axis: int, at: int) -> Cut:
        fixed, along = (self.down, self.across) if axis == 1 else (self.across, self.down)
        lines = voxels if axis == 1 else voxels.swapaxes(1, 2)
        if self.shifts.any():
            values = _straighten(lines, at, self.shifts[:, :: 1 if axis == 1 else -1])
        else:
            values = lines[:, at]
        values, step = rescale(values, slice(None)), self.step_mm
        if step is None:
            values, step = _even_out(values, self.depths, float(np.linalg.norm(along)))
        middle = len(self.origins) // 2
        origin = self.origins[middle] - self.normal * self.depths[middle] + fixed * at
        return Cut(values, origin, along, self.normal * step)


def is_even(gaps: Pixels) -> bool:
    """Whether distances between slices are all the same, but for rounding."""
    return bool(gaps.size > 0 and np.ptp(gaps) <= 0.01 + 0.02 * gaps.mean())


def _straighten(lines: Pixels, at: int, shifts: Pixels) -> Pixels:
    """Take from each tilted slice the line that lies in the plane. Elsewhere there is NaN."""
    rows = (at - shifts[:, 0])[:, None]
    columns = np.arange(lines.shape[2]) - shifts[:, 1, None]
    inside = (rows >= 0) & (rows < lines.shape[1]) & (columns >= 0) & (columns < lines.shape[2])
    picked = lines[np.arange(len(lines))[:, None], rows * inside, columns * inside]
    values: Pixels = picked.astype(np.float32)
    values[~inside] = np.nan
    return values


def _even_out(values: Pixels, depths: Pixels, pixel_mm: float) -> tuple[Pixels, float]:
    """Interpolate unevenly spaced rows onto even ones."""
    finest = max(float(np.diff(depths).min()), pixel_mm)
    rows = min(max(round(depths[-1] / finest), 1) + 1, _MOST_RESAMPLED_ROWS)
    where = np.interp(np.linspace(0, depths[-1], rows), depths, np.arange(len(depths)))
    before = np.minimum(where.astype(int), len(depths) - 2)
    weight = (where - before).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
    return values[before] * (1 - weight) + values[before + 1] * weight, depths[-1] / (rows - 1)


def _unit(vector: Pixels) -> Pixels:
    unit: Pixels = vector / np.linalg.norm(vector)
    return unit
