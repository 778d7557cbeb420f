"""A set of voxels and where it lies: a true lesion, another system's mask, or a tool's outline.

A mask lies in *world* coordinates. For a scan with a position in the patient these are LPS
millimetres. For any other they are (x, y, slice) of the stored image, with x and y on pixel edges
and each slice at its own number.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Voxels: TypeAlias = NDArray[np.bool_]
Points: TypeAlias = NDArray[np.float64]

PIXEL_SPACE = ((0.0, 0.0, 1.0, 0.5), (0.0, 1.0, 0.0, 0.5), (1.0, 0.0, 0.0, 0.0))
"""`to_world` of a whole stored image that has no position."""


@dataclass(frozen=True)
class Mask:
    """Plain data, cut down to the voxels that are set, so that a trace or a run can hold it."""

    shape: tuple[int, int, int]
    """Slices, rows and columns."""
    to_world: tuple[tuple[float, float, float, float], ...]
    """Three rows, which map (slice, row, column, 1) to the centre of that voxel."""
    in_patient: bool
    """Whether world coordinates are millimetres in the patient."""
    runs: str = field(repr=False)
    """The lengths of the runs of voxels in C order, unset and set in turn."""

    @classmethod
    def of(cls, voxels: Voxels, to_world: ArrayLike | None = None) -> Mask:
        """With no `to_world`, `voxels` covers a whole stored image that has no position."""
        matrix = np.array(PIXEL_SPACE if to_world is None else to_world, np.float64)[:3]
        return cls.cut_from(voxels, matrix, to_world is not None)

    @classmethod
    def cut_from(cls, voxels: Voxels, matrix: Points, in_patient: bool) -> Mask:
        spans = [np.flatnonzero(voxels.any(axis=axes)) for axes in ((1, 2), (0, 2), (0, 1))]
        cuts = tuple(slice(at[0], at[-1] + 1) if at.size else slice(0, 0) for at in spans)
        kept = voxels[cuts]
        moved = np.column_stack([matrix[:, :3], matrix @ [*(cut.start for cut in cuts), 1]])
        edges = np.flatnonzero(np.diff(kept.ravel(), prepend=False))
        runs = " ".join(map(str, np.diff(edges, prepend=0, append=kept.size).tolist()))
        rows = tuple((a, b, c, d) for a, b, c, d in (moved.round(6) + 0.0).tolist())
        return cls((kept.shape[0], kept.shape[1], kept.shape[2]), rows, in_patient, runs)

    @property
    def voxels(self) -> Voxels:
        lengths = np.array(self.runs.split(), np.intp)
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(self.shape)

    @property
    def matrix(self) -> Points:
        return np.array(self.to_world)

    @property
    def count(self) -> int:
        return sum(map(int, self.runs.split()[1::2]))

    @property
    def voxel_volume(self) -> float:
        """In cubic millimetres or, with no position, 1."""
        return abs(float(np.linalg.det(self.matrix[:, :3])))

    @property
    def volume_ml(self) -> float | None:
        return self.count * self.voxel_volume / 1000 if self.in_patient else None

    def points(self) -> Points:
        """The centre of each voxel that is set."""
        points: Points = np.argwhere(self.voxels) @ self.matrix[:, :3].T + self.matrix[:, 3]
        return points

    def contains(self, points: Points) -> Voxels:
        """For world points along the last axis, whether the nearest voxel is set."""
        matrix = self.matrix
        at = np.floor((points - matrix[:, 3]) @ np.linalg.inv(matrix[:, :3]).T + 0.5).astype(
            np.intp
        )
        inside: Voxels = np.all((at >= 0) & (at < self.shape), axis=-1)
        inside[inside] = self.voxels[tuple(at[inside].T)]
        return inside
