"""All resampling happens here: the values of one grid are taken at the voxels of another."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gaze.core.space import Block, Points, VoxelGrid, block_between

Carry: TypeAlias = Callable[[Points], Points]


def resample(
    values: NDArray[Any],
    source: VoxelGrid,
    target: VoxelGrid,
    block: Block | None = None,
    carry: Carry | None = None,
) -> NDArray[Any]:
    """Return the `values` of the source grid at the centres of the target's voxels.

    Booleans come from the nearest voxel, and are false outside the source. Numbers are interpolated
    linearly, and are NaN outside it. A `block` takes just that part of the target and, unless the
    target states its slices one by one, may reach beyond it. If the grids lie in different spaces,
    `carry` takes the target's positions to the source's.
    """
    from scipy import ndimage  # It would slow the start of every command.

    block = block or block_between((0, 0, 0), target.shape)
    start, shape = [span.start for span in block], [span.stop - span.start for span in block]
    is_mask = values.dtype == np.bool_
    if not carry and (same := _same_voxels(source, target, block)):
        return values[same].astype(np.bool_ if is_mask else np.float32)
    if is_mask and not carry and source.stated_origins is target.stated_origins is None:
        back = np.linalg.inv(np.linalg.inv(_square(target)) @ _square(source))[:3]
        offset, taken = back @ (*start, 1), np.zeros(shape, np.bool_)
        ndimage.affine_transform(values, back[:, :3], offset, None, taken, 0, "grid-constant")
        return taken
    if values.dtype.kind == "f" and values.itemsize not in (4, 8):  # SciPy takes no other floats.
        values = values.astype(np.float32)
    taken = np.zeros(shape, np.bool_ if is_mask else np.float32)
    rows, columns = np.mgrid[block[1:]][..., None]
    in_plane = rows * target.down + columns * target.across
    for plane, origin in zip(taken, target.origins[block[0]], strict=True):
        # After rounding, a centre on the border of two voxels always takes the same one.
        points = origin + in_plane
        at = source.to_voxels(carry(points) if carry else points).round(3)
        order = 0 if is_mask else 1
        ndimage.map_coordinates(values, np.moveaxis(at, -1, 0), plane, order, "nearest")
        inside = np.all((at >= -0.5) & (at < np.subtract(source.shape, 0.5)), axis=-1)
        plane[~inside] = False if is_mask else np.nan
    return taken


def _same_voxels(source: VoxelGrid, target: VoxelGrid, block: Block) -> Block | None:
    """Return the source's block that has these very voxels, as a study's sequences often do."""
    shape, origins = [span.stop - span.start for span in block], target.origins[block[0]]
    is_parallel = np.abs(source.affine - target.affine)[:, 1:3].max() < 1e-7
    if not (is_parallel and 0 <= block[0].start < block[0].stop <= target.shape[0]):
        return None
    corners = origins + block[1].start * target.down + block[2].start * target.across
    shifts = source.to_voxels(corners).round(3) - np.outer(range(shape[0]), (1, 0, 0))
    first = shifts[0].round()
    is_inside = first.min() >= 0 and (first + shape <= source.shape).all()
    return block_between(first, first + shape) if is_inside and (shifts == first).all() else None


def _square(grid: VoxelGrid) -> NDArray[np.float64]:
    return np.vstack([grid.affine, (0, 0, 0, 1)])
