"""A mask is a set of voxels in space: a true lesion, a predicted one, or a tool's outline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gaze.core.resampling import resample
from gaze.core.space import Block, Points, VoxelGrid, block_between

Voxels: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class Mask:
    """This holds the voxels that are set and their grid, as plain data that a trace can hold."""

    shape: tuple[int, int, int]
    """The numbers of slices, rows and columns of the smallest block that holds the voxels."""
    to_world: tuple[tuple[float, float, float, float], ...]
    """The affine of that block's grid."""
    in_patient: bool
    """Whether world coordinates are millimetres in the patient."""
    runs: str = field(repr=False)
    """The lengths of the runs of voxels in C order, unset and set in turn."""

    @classmethod
    def of(
        cls, voxels: Voxels, grid: VoxelGrid | None = None, start: Sequence[int] = (0, 0, 0)
    ) -> Mask:
        """Return the mask of a block of `voxels` that begins at the voxel `start` of a grid."""
        grid = grid or VoxelGrid.of_pixels(voxels.shape)
        if not grid.is_even:  # A mask has one affine, so each slice becomes several thin ones.
            even = grid.evened()
            taken = grid.nearest_slice(even.origins) - start[0]
            kept = np.flatnonzero((taken >= 0) & (taken < len(voxels)))
            return cls.of(voxels[taken[kept]], even, (kept[0], *start[1:]))
        block = bounds(voxels) or block_between((0, 0, 0), (0, 0, 0))
        voxels, first = voxels[block], np.add(start, [span.start for span in block])
        affine = np.column_stack([grid.affine[:, :3], grid.affine @ [*first, 1]])
        edges = np.flatnonzero(np.diff(voxels.ravel(), prepend=False))
        runs = " ".join(map(str, np.diff(edges, prepend=0, append=voxels.size).tolist()))
        rows = tuple((a, b, c, d) for a, b, c, d in (affine.round(6) + 0.0).tolist())
        return cls((voxels.shape[0], voxels.shape[1], voxels.shape[2]), rows, grid.in_patient, runs)

    @property
    def grid(self) -> VoxelGrid:
        return VoxelGrid(self.shape, np.array(self.to_world), "" if self.in_patient else None)

    @property
    def voxels(self) -> Voxels:
        lengths = np.array(self.runs.split(), np.intp)
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(self.shape)

    @property
    def count(self) -> int:
        return sum(map(int, self.runs.split()[1::2]))

    @property
    def volume(self) -> float:
        """The volume in cubic millimetres or, with no position, in voxels."""
        return self.count * self.grid.voxel_volume

    @property
    def volume_ml(self) -> float | None:
        return self.volume / 1000 if self.in_patient else None

    def points(self) -> Points:
        """Return the centre of each voxel that is set."""
        return self.grid.to_world(np.argwhere(self.voxels))

    def contains(self, points: Points) -> Voxels:
        """Return whether the voxel nearest to each world point is set."""
        at = np.floor(self.grid.to_voxels(points) + 0.5).astype(np.intp)
        inside: Voxels = np.all((at >= 0) & (at < self.shape), axis=-1)
        inside[inside] = self.voxels[tuple(at[inside].T)]
        return inside

    def on(self, grid: VoxelGrid) -> Voxels:
        """Return the mask on another grid. It is empty if just one of the two has a position."""
        voxels = np.zeros(grid.shape, np.bool_)
        if self.in_patient == grid.in_patient and self.count:
            block = grid.block_around(self.grid.corners)
            if voxels[block].size:
                voxels[block] = resample(self.voxels, self.grid, grid, block)
        return voxels


def bounds(voxels: Voxels) -> Block | None:
    """Return the smallest block that holds all that is set, or `None` if nothing is."""
    slices = np.flatnonzero(voxels.any(axis=(1, 2)))
    if not slices.size:
        return None
    flat = np.asarray(voxels[slices[0] : slices[-1] + 1].any(axis=0))
    spans = slices, np.flatnonzero(flat.any(axis=1)), np.flatnonzero(flat.any(axis=0))
    return block_between([span[0] for span in spans], [span[-1] + 1 for span in spans])


def largest_slice(voxels: Voxels) -> int | None:
    """Return the slice on which most is set. Of several such slices it is the middle one."""
    areas = np.count_nonzero(voxels, axis=(1, 2))
    largest = np.flatnonzero(areas == areas.max())
    return int(largest[len(largest) // 2]) if areas.any() else None
