"""This module treats masks and boxes as regions of space, with overlaps and distances."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from gaze.core.geometry import Extent
from gaze.core.mask import Mask, Voxels
from gaze.core.resampling import resample
from gaze.core.space import Points, VoxelGrid, block_between

Solid: TypeAlias = Extent | VoxelGrid
"""A box in space, with a `corner` and three `edges`: a finding's, or the one around a mask."""


def lengths_of(solid: Solid) -> Points:
    lengths: Points = np.linalg.norm(solid.edges, axis=1)
    return lengths


def volume_of(solid: Solid) -> float:
    return abs(float(np.linalg.det(solid.edges)))


def shares_of(solid: Solid, points: Points) -> Points:
    """Return world points in a solid's own coordinates, which run from 0 to 1 along each edge."""
    shares: Points = (points - solid.corner) @ np.linalg.pinv(solid.edges)
    return shares


def voxel_spans(solid: Solid, points: Points, grid: VoxelGrid) -> tuple[Points, Points]:
    """Return where a grid's voxels at these points begin and end, in a solid's own coordinates."""
    half = np.linalg.norm(grid.affine[:, :3].T @ np.linalg.pinv(solid.edges), axis=0) / 2
    centres = shares_of(solid, points)
    return centres - half, centres + half


def iou_with(solid: Solid, low: Points, high: Points, padding: Points | float = 0.0) -> float:
    """Return the IoU with a box in a solid's own coordinates, once both have been padded."""
    margin = padding / lengths_of(solid)
    shared = np.prod(np.clip(np.minimum(high, 1) - np.maximum(low, 0) + 2 * margin, 0, None))
    return float(shared / (np.prod(1 + 2 * margin) + np.prod(high - low + 2 * margin) - shared))


def on_one_grid(truth: Mask, others: Sequence[Mask]) -> tuple[Voxels, Voxels]:
    """Return the truth and the others' union, on as much of the truth's grid as holds them all."""
    grid, others = truth.grid, [mask for mask in others if mask.count]
    ends = [np.zeros(3), np.subtract(truth.shape, 1)] if truth.count or not others else []
    corners = [grid.to_voxels(mask.grid.corners) for mask in others]
    start, stop = _span_around(np.vstack([*ends, *corners]))
    true, union = np.zeros((2, *(stop - start).astype(int)), np.bool_)
    if truth.count:
        true[block_between(-start, truth.shape - start)] = truth.voxels
    # Each mask is resampled only where it lies, as there may be many small ones far apart.
    for mask, (low, high) in zip(others, map(_span_around, corners), strict=True):
        taken = resample(mask.voxels, mask.grid, grid, block_between(low, high))
        union[block_between(low - start, high - start)] |= taken
    return true, union


def _span_around(indices: Points) -> tuple[Points, Points]:
    return np.floor(indices.min(axis=0)) - 1, np.ceil(indices.max(axis=0)) + 2


def hausdorff_95(one: Voxels, other: Voxels, spacing: Points) -> float:
    """Return the larger 95th percentile of the distances from either surface to the other."""
    from scipy.spatial import KDTree

    first, second = (_surface(voxels) * spacing for voxels in (one, other))
    ways = ((first, second), (second, first))
    return max(float(np.percentile(KDTree(to).query(points)[0], 95)) for points, to in ways)


def _surface(voxels: Voxels) -> Points:
    """Return the voxels that have a face outside. A lone slice has no top or bottom face."""
    from scipy import ndimage

    neighbours = ndimage.generate_binary_structure(3, 1)
    is_flat = voxels.any(axis=(1, 2)).sum() <= 1
    inner = ndimage.binary_erosion(voxels, neighbours[1:2] if is_flat else neighbours)
    return np.argwhere(voxels & ~inner).astype(np.float64)
