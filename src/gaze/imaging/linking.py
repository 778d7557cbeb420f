"""Finding one place in several slices and images.

Places are in the *world* coordinates of `gaze.mask`: LPS millimetres where a scan has a position,
and otherwise (x, y, slice). Nothing is registered: images line up only if their files say so.
"""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike

from gaze.geometry import Grid, Rect
from gaze.imaging.filters import luminance
from gaze.imaging.source import Source
from gaze.imaging.window import Pixels


def to_world(grid: Grid, pixels: ArrayLike) -> Pixels:
    """Source pixels, as (x, y) along the last axis, in the world."""
    corner, steps = _frame(grid)
    world: Pixels = corner + np.asarray(pixels) @ steps
    return world


def to_pixels(grid: Grid, world: Pixels) -> Pixels:
    """World points, dropped straight onto a slice."""
    corner, steps = _frame(grid)
    pixels: Pixels = (world - corner) @ np.linalg.pinv(steps)
    return pixels


def middle_of(grid: Grid, rect: Rect) -> Pixels:
    return to_world(grid, ((rect[0] + rect[2]) / 2, (rect[1] + rect[3]) / 2))


def share_a_world(one: Source, other: Source) -> bool:
    """Whether both have a position, or else neither has and their pixels pair off."""
    if one.lattice is not None or other.lattice is not None:
        return one.lattice is not None and other.lattice is not None
    return one.voxels.shape[1:4] == other.voxels.shape[1:4]


def slice_position(source: Source, plane: str | None, world: Pixels) -> Pixels:
    """The slice through each world point, with its fraction. It may lie beyond the stack."""
    lattice = source.lattice
    if lattice is None:
        return world[..., 2]
    axis = lattice.planes.index(plane) if plane else 0
    offset = world - lattice.origins[len(lattice.origins) // 2]
    if axis:
        basis = np.array([lattice.normal, lattice.down, lattice.across])
        stored: Pixels = offset @ np.linalg.inv(basis)[:, axis]
    else:
        depth, depths = (world - lattice.origins[0]) @ lattice.normal, lattice.depths
        beyond = (depth - np.clip(depth, 0, depths[-1])) / (slice_step(source, plane) or 1.0)
        stored = np.interp(depth, depths, np.arange(len(depths))) + beyond
    count = source.count(plane)
    return count - 1 - stored if plane and lattice.stored_index(plane, 0, count) else stored


def nearest_slice(source: Source, plane: str | None, world: Pixels) -> int:
    """Midway between two, the later one: so the middle of a stack is where it opens."""
    at = math.floor(float(slice_position(source, plane, world)) + 0.501)
    return min(max(at, 0), source.count(plane) - 1)


def covers(source: Source, world: Pixels) -> bool:
    """Whether a world point is in the scanned volume, or within a voxel of it."""
    return all(
        -1.5 < slice_position(source, plane, world) < source.count(plane) + 0.5
        for plane in source.planes or (None,)
    )


def slice_step(source: Source, plane: str | None) -> float | None:
    """The mean distance between a plane's slices, in millimetres."""
    lattice, count = source.lattice, source.count(plane)
    if lattice is None or plane is None or count == 1:
        return None
    if axis := lattice.planes.index(plane):
        return float(np.linalg.norm(lattice.down if axis == 1 else lattice.across))
    return float(lattice.depths[-1]) / (count - 1)


def resampled(source: Source, frame: int, grid: Grid) -> Pixels:
    """A source's values at the pixels of any slice, interpolated. Outside it they are NaN."""
    columns, rows = np.meshgrid(*(np.arange(side) + 0.5 for side in grid.size))
    world = to_world(grid, np.stack([columns, rows], axis=-1))
    plane = next(iter(source.planes), None)
    count, position = source.count(plane), slice_position(source, plane, world)
    inside = np.abs(position - (count - 1) / 2) <= count / 2
    position = np.clip(position, 0, count - 1).round(3)
    values = np.zeros(position.shape, np.float32)
    for index in range(math.floor(position.min()), math.ceil(position.max()) + 1):
        shown = source.slice(plane, index, frame)
        weight = 1 - np.abs(position - index)
        at = to_pixels(shown.grid, world)
        inside &= (weight <= 0) | np.all((at >= 0) & (at <= shown.grid.size), axis=-1)
        x, y = (np.ascontiguousarray(at[..., axis] - 0.5, np.float32) for axis in (0, 1))
        grey = np.ascontiguousarray(luminance(shown.values), np.float32)
        taken = cv2.remap(grey, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        values += np.where(weight > 0, weight * taken, 0)
    values[~inside] = np.nan
    return values


def _frame(grid: Grid) -> tuple[Pixels, Pixels]:
    corner, *steps = grid.patient or ((0, 0, grid.slice or 0), (1, 0, 0), (0, 1, 0))
    return np.array(corner, np.float64), np.array(steps, np.float64)
