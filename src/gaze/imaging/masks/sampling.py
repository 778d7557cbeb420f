"""A mask on an image's pixels. Each pixel takes the value of the voxel nearest to its centre."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

from gaze.geometry import Grid
from gaze.imaging.source import Source
from gaze.mask import PIXEL_SPACE, Mask, Points, Voxels

_HALF = 0.5001
"""A centre on the border of two voxels always takes the same one, whatever the rounding."""


def on_grid(mask: Mask, grid: Grid) -> Voxels:
    """Rows and columns of one slice. A mask in the patient shows on no grid without a position."""
    shape = grid.size[::-1]
    if mask.in_patient != (grid.patient is not None):
        return np.zeros(shape, bool)
    corner, across, down = np.array(grid.patient or ((0, 0, grid.slice or 0), (1, 0, 0), (0, 1, 0)))
    plane: Voxels = _sample(mask, [corner + (across + down) / 2], down, across, shape)[0]
    return plane


def on_source(mask: Mask, source: Source) -> Voxels:
    """Slices, rows and columns, as `source.voxels` holds each of its frames."""
    lattice, (slices, rows, columns) = source.lattice, source.voxels.shape[1:4]
    if mask.in_patient != (lattice is not None):
        return np.zeros((slices, rows, columns), bool)
    if lattice is not None:
        return _sample(mask, list(lattice.origins), lattice.down, lattice.across, (rows, columns))
    step, down, across, first = np.transpose(PIXEL_SPACE)
    origins = [first + step * index for index in range(slices)]
    return _sample(mask, origins, down, across, (rows, columns))


def largest_slice(mask: Mask, source: Source, plane: str | None = None) -> int | None:
    """The slice of a plane that shows most of the mask, or `None` if none shows any."""
    plane = source.plane(plane)
    axis = source.planes.index(plane) if plane else 0
    areas = np.count_nonzero(on_source(mask, source), axis=tuple({0, 1, 2} - {axis}))
    if not areas.any():
        return None
    largest = np.flatnonzero(areas == areas.max())
    stored = int(largest[len(largest) // 2])
    if plane and source.lattice:
        return source.lattice.stored_index(plane, stored, len(areas))
    return stored


def _sample(
    mask: Mask, origins: Sequence[Points], down: Points, across: Points, shape: tuple[int, ...]
) -> Voxels:
    """Parallel slices, each given by its first pixel. Only pixels near the mask are looked up."""
    sampled = np.zeros((len(origins), *shape), bool)
    if 0 in mask.shape:
        return sampled
    voxels, matrix = np.pad(mask.voxels, 1), mask.matrix
    to_voxel, last = np.linalg.inv(matrix[:, :3]), np.array(voxels.shape) - 1
    edges = np.array(list(product(*((-1, length) for length in mask.shape))))
    corners = edges @ matrix[:, :3].T + matrix[:, 3]
    to_pixel = np.linalg.inv(np.column_stack([down, across, np.cross(down, across)]))
    for plane, origin in zip(sampled, origins, strict=True):
        near = (corners - origin) @ to_pixel.T
        if near[:, 2].min() > 0 or near[:, 2].max() < 0:
            continue
        top, left = np.clip(np.floor(near.min(axis=0)[:2]), 0, shape).astype(int)
        bottom, right = np.clip(np.ceil(near.max(axis=0)[:2]) + 1, 0, shape).astype(int)
        rows, columns = np.ogrid[top:bottom, left:right]
        starts = to_voxel @ (origin - matrix[:, 3]) + 1 + _HALF
        axes = zip(starts, to_voxel @ down, to_voxel @ across, last, strict=True)
        at = [np.clip(s + rows * y + columns * x, 0, end).astype(np.intp) for s, y, x, end in axes]
        plane[top:bottom, left:right] = voxels[tuple(at)]
    return sampled
