"""This module says where voxels lie.

A `VoxelGrid` maps the index (slice, row, column) of a voxel to the position of its centre. Every
scan, every plane of a scan and every mask has one, and a flat picture is a grid of one slice.

Positions are *world* coordinates. If a file says where it lies in the patient, these are LPS
millimetres: x runs to the patient's left, y to the back and z to the head. Otherwise they are
(x, y, slice) of the stored image, with x and y counted on the edges of pixels.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vector: TypeAlias = tuple[float, float, float]
Points: TypeAlias = NDArray[np.float64]
"""Positions or voxel indices, with three numbers along the last axis."""
Block: TypeAlias = tuple[slice, slice, slice]
"""A range of slices, of rows and of columns."""

_MOST_EVEN_SLICES = 4096


@dataclass(frozen=True, eq=False)
class VoxelGrid:
    shape: tuple[int, int, int]
    """The numbers of slices, rows and columns."""
    affine: Points
    """Three rows that map (slice, row, column, 1) to the centre of that voxel."""
    space: str | None = field(default="", repr=False)
    """The frame of reference that the file names, which may be empty. It is `None` if the file
    gives no position in the patient. The name may identify a patient, so it is never stored."""
    stated_origins: Points | None = None
    """The centre of each slice's first voxel, for a file that places its slices one by one. They
    may be unevenly spaced, and `affine` then holds their mean step."""

    @classmethod
    def of_pixels(cls, shape: Sequence[int], first_slice: int = 0) -> VoxelGrid:
        """Return the grid of an image that has no position in the patient."""
        affine = np.array([(0, 0, 1, 0.5), (0, 1, 0, 0.5), (1, 0, 0, first_slice)])
        return cls((shape[0], shape[1], shape[2]), affine, None)

    @classmethod
    def of_slices(
        cls,
        origins: ArrayLike,
        down: ArrayLike,
        across: ArrayLike,
        rows_and_columns: Sequence[int],
        *,
        thickness: float | None = None,
        space: str | None = "",
    ) -> VoxelGrid:
        """Return the grid of parallel slices. Only a lone slice needs its `thickness`."""
        origins = np.asarray(origins, np.float64)
        if len(origins) > 1:
            step = (origins[-1] - origins[0]) / (len(origins) - 1)
        else:
            step = unit(np.cross(np.asarray(across), np.asarray(down))) * (thickness or 1.0)
        shape = len(origins), rows_and_columns[0], rows_and_columns[1]
        return cls(shape, np.column_stack([step, down, across, origins[0]]), space, origins)

    @property
    def in_patient(self) -> bool:
        return self.space is not None

    @property
    def down(self) -> Points:
        return self.affine[:, 1]

    @property
    def across(self) -> Points:
        return self.affine[:, 2]

    @property
    def spacing(self) -> Points:
        """The length of one step through the slices, down a column and along a row."""
        spacing: Points = np.linalg.norm(self.affine[:, :3], axis=0)
        return spacing

    @property
    def voxel_volume(self) -> float:
        return abs(float(np.linalg.det(self.affine[:, :3])))

    @property
    def corner(self) -> Points:
        """The outer corner of the first voxel."""
        corner: Points = self.affine[:, 3] - self.affine[:, 2::-1].T.sum(axis=0) / 2
        return corner

    @property
    def edges(self) -> Points:
        """The vectors from `corner` along the whole width, height and depth of the grid."""
        edges: Points = self.affine[:, 2::-1].T * np.array(self.shape)[::-1, None]
        return edges

    @property
    def corners(self) -> Points:
        """All eight outer corners."""
        return self.to_world(np.array(list(np.ndindex(2, 2, 2))) * self.shape - 0.5)

    @cached_property
    def origins(self) -> Points:
        """The centre of each slice's first voxel."""
        if self.stated_origins is not None:
            return self.stated_origins
        return self.to_world(np.outer(np.arange(self.shape[0]), (1, 0, 0)))

    @cached_property
    def normal(self) -> Points:
        """The unit vector at right angles to the slices, in the direction in which they advance."""
        normal = unit(np.cross(self.across, self.down))
        return -normal if self.affine[:, 0] @ normal < 0 else normal

    @cached_property
    def depths(self) -> Points:
        """The distance of each slice from the first."""
        depths: Points = (self.origins - self.origins[0]) @ self.normal
        return depths

    @cached_property
    def is_even(self) -> bool:
        return self.shape[0] < 2 or are_equal(np.diff(self.depths))

    @property
    def step(self) -> float | None:
        """The mean distance between slices, or `None` if there is only one."""
        return float(self.depths[-1]) / (self.shape[0] - 1) if self.shape[0] > 1 else None

    @cached_property
    def is_tilted(self) -> bool:
        """Whether the slices slide past each other by half a pixel or more, as in a gantry tilt."""
        offsets = self.origins - self.origins[self.shape[0] // 2]
        return any(np.rint(offsets @ v / (v @ v)).any() for v in (self.down, self.across))

    @cached_property
    def slice_corners(self) -> tuple[Vector, ...]:
        """The outer corner of each slice or, if they are evenly spaced, of the first and last."""
        corners = self.origins - (self.across + self.down) / 2
        if self.is_even:
            return as_vector(corners[0]), as_vector(corners[-1])
        return tuple(as_vector(each, 4) for each in corners)

    def to_world(self, indices: ArrayLike) -> Points:
        """Return the positions of voxel indices, as if the slices were evenly spaced."""
        world: Points = np.asarray(indices) @ self.affine[:, :3].T + self.affine[:, 3]
        return world

    def to_voxels(self, points: Points) -> Points:
        """Return the fractional voxel indices of world points, which may lie outside the grid."""
        indices = self._as_if_even(points)
        if self.stated_origins is not None:
            indices[..., 0], numbers = self.slice_at(points), np.arange(self.shape[0])
            for axis in (1, 2):
                indices[..., axis] -= np.interp(
                    indices[..., 0], numbers, self._sideways_shifts[:, axis]
                )
        return indices

    def slice_at(self, points: Points) -> Points:
        """Return the fractional slice through each world point, which may lie beyond the ends."""
        depth = (points - self.origins[0]) @ self.normal
        beyond = (depth - np.clip(depth, 0, self.depths[-1])) / (self.affine[:, 0] @ self.normal)
        found: Points = np.interp(depth, self.depths, np.arange(self.shape[0])) + beyond
        return found

    def nearest_slice(self, points: Points) -> NDArray[np.intp]:
        """Return the slice nearest to each point. Midway between two, that is the later one."""
        nearest = np.floor(self.slice_at(points) + 0.501).astype(np.intp)
        return np.asarray(np.clip(nearest, 0, self.shape[0] - 1))

    def slice_corner(self, position: float) -> Vector:
        """Return the outer corner of the slice at a fractional position, to 0.1 micrometre."""
        corners = self.slice_corners
        at = position * (len(corners) - 1) / (self.shape[0] - 1)
        before = min(max(math.floor(at), 0), len(corners) - 2)
        share = at - before
        near, far = np.array(corners[before : before + 2])
        return as_vector((1 - share) * near + share * far, 4)

    def block_around(self, points: Points) -> Block:
        """Return the block of voxels that holds these points, as far as it lies within the grid."""
        at = self.to_voxels(points).reshape(-1, 3)
        margin = np.ptp(self._sideways_shifts, axis=0) * (0, 1, 1)
        ends = np.floor(at.min(axis=0) - margin), np.ceil(at.max(axis=0) + margin) + 1
        return block_between(*np.clip(ends, 0, self.shape))

    def part(self, block: Block) -> VoxelGrid:
        """Return the grid of a block of this one's voxels."""
        rows, columns = range(self.shape[1])[block[1]], range(self.shape[2])[block[2]]
        origins = self.origins[block[0]] + rows.start * self.down + columns.start * self.across
        sides, thickness = (len(rows), len(columns)), float(self.affine[:, 0] @ self.normal)
        return VoxelGrid.of_slices(
            origins, self.down, self.across, sides, thickness=thickness, space=self.space
        )

    def evened(self, depths: Points | None = None) -> VoxelGrid:
        """Return a grid over the same voxels whose slices lie at evenly spaced `depths`.

        By default the new slices are half as thick as the smallest gap between the old ones.
        """
        gaps = np.diff(self.depths)
        if depths is None:
            start, end = -gaps[0] / 2, self.depths[-1] + gaps[-1] / 2
            step = max(gaps.min() / 2, (end - start) / _MOST_EVEN_SLICES)
            depths = np.arange(start + step / 2, end, step)
        per_mm = self.affine[:, 0] / gaps.mean()
        step, origin = per_mm * (depths[1] - depths[0]), self.origins[0] + per_mm * depths[0]
        affine = np.column_stack([step, self.down, self.across, origin])
        return VoxelGrid((len(depths), *self.shape[1:]), affine, self.space)

    def lies_on(self, other: VoxelGrid) -> bool:
        """Return whether the two grids have the very same voxels, but for rounding."""
        alike = (self.shape, self.in_patient) == (other.shape, other.in_patient)
        return alike and bool(np.allclose(self.affine, other.affine, rtol=0, atol=1e-3))

    def fits_in(self, other: VoxelGrid) -> bool:
        """Return whether each of these voxels is one of the other grid's, in whatever order."""
        last = np.subtract(self.shape, 1)
        probes = np.vstack([np.minimum(np.eye(3), last), np.array([*np.ndindex(2, 2, 2)]) * last])
        at = other.to_voxels(self.to_world(probes))
        inside = np.all((at > -0.5) & (at < np.subtract(other.shape, 0.5)))
        are_whole = np.allclose(at, np.rint(at), rtol=0, atol=0.05)
        return self.in_patient == other.in_patient and bool(inside and are_whole)

    def _as_if_even(self, points: Points) -> Points:
        indices: Points = (points - self.affine[:, 3]) @ np.linalg.inv(self.affine[:, :3]).T
        return indices

    @cached_property
    def _sideways_shifts(self) -> Points:
        """Each slice is shifted by this many rows and columns from where even steps put it."""
        return self._as_if_even(self.origins)


def are_equal(gaps: Points) -> bool:
    """Return whether the distances between slices are all the same, but for rounding."""
    return bool(gaps.size > 0 and np.ptp(gaps) <= 0.01 + 0.02 * gaps.mean())


def block_between(starts: ArrayLike, stops: ArrayLike) -> Block:
    """Return the block from one voxel up to another, which is left out."""
    slices, rows, columns = map(slice, *np.array([starts, stops], int).tolist())
    return slices, rows, columns


def unit(vector: NDArray[Any]) -> Points:
    made: Points = vector / np.linalg.norm(vector)
    return made


def as_vector(values: ArrayLike, decimals: int = 8) -> Vector:
    """Return three numbers in the plain, rounded form that a trace holds."""
    x, y, z = (round(value, decimals) + 0.0 for value in np.asarray(values, float).tolist())
    return x, y, z
