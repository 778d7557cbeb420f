"""This module cuts a volume into its axial, coronal and sagittal planes.

Voxels stay in the order in which they were stored. A plane is cut along one stored axis, and then
turned so that it reads the radiological way: the patient's left on the picture's right, the head
(or, in an axial slice, the face) at the top, and in a sagittal slice the face on the left. Slices
count towards the head, the back and the patient's left. An oblique volume is not resampled, and
each of its stored axes takes the name of the nearest plane.
"""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from gaze.core.space import VoxelGrid, unit
from gaze.scans.window import Pixels

_NAMES = ("sagittal", "coronal", "axial")
"""The plane at right angles to each LPS axis."""
_RIGHT_AND_DOWN = {
    "axial": ((1, 0, 0), (0, 1, 0)),
    "coronal": ((1, 0, 0), (0, 0, -1)),
    "sagittal": ((0, 1, 0), (0, 0, -1)),
}
_MOST_RESAMPLED_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Plane:
    """A plane holds a volume's slices in the order and orientation in which they are shown."""

    grid: VoxelGrid
    axes: tuple[int, int, int] = (0, 1, 2)
    """The stored axis behind the slices, the rows and the columns."""
    directions: tuple[int, int, int] = (1, 1, 1)
    """For each of those, -1 if it runs against its stored axis."""

    def turn(self, stored: Pixels) -> Pixels:
        """Return a view of an array of stored slices, rows and columns in this plane's order."""
        slices, rows, columns = self.directions
        return stored.transpose(*self.axes, *range(3, stored.ndim))[::slices, ::rows, ::columns]

    def stored_index(self, index: int) -> int:
        return index if self.directions[0] > 0 else self.grid.shape[0] - 1 - index


def planes_of(grid: VoxelGrid) -> dict[str, Plane]:
    """Return the planes by name, beginning with that of the stored slices."""
    cosines = np.abs([grid.normal, unit(grid.down), unit(grid.across)])
    best = max(permutations(range(3)), key=lambda axes: cosines[(0, 1, 2), axes].sum())
    names = [_NAMES[axis] for axis in best[: 3 if grid.shape[0] > 1 else 1]]
    return {name: _facing(_cut_along(grid, axis), name) for axis, name in enumerate(names)}


def _cut_along(grid: VoxelGrid, axis: int) -> Plane:
    """Return the plane that holds one stored axis fixed, without any tilt and evenly spaced."""
    if axis == 0:
        return Plane(grid)
    fixed, along = (grid.down, grid.across) if axis == 1 else (grid.across, grid.down)
    middle, length = grid.shape[0] // 2, grid.depths[-1]
    first = grid.origins[middle] - grid.normal * grid.depths[middle]
    rows, step = grid.shape[0], np.diff(grid.depths).mean()
    if not grid.is_even:
        finest = max(np.diff(grid.depths).min(), np.linalg.norm(along))
        rows = min(max(round(length / finest), 1) + 1, _MOST_RESAMPLED_ROWS)
        step = length / (rows - 1)
    origins = first + fixed * np.arange(grid.shape[axis])[:, None]
    sides = rows, grid.shape[3 - axis]
    cut = VoxelGrid.of_slices(origins, grid.normal * step, along, sides, space=grid.space)
    return Plane(cut, (axis, 0, 3 - axis))


def _facing(plane: Plane, name: str) -> Plane:
    """Return the same voxels in radiological order and orientation."""
    grid, axes = plane.grid, plane.axes
    right, below = map(np.array, _RIGHT_AND_DOWN[name])
    origins, down, across, sides = grid.origins, grid.down, grid.across, grid.shape[1:]
    x, y = unit(across), unit(down)
    if abs(x @ below) + abs(y @ right) > abs(x @ right) + abs(y @ below):
        down, across, sides, axes = across, down, sides[::-1], (axes[0], axes[2], axes[1])
    onwards = grid.normal[_NAMES.index(name)]
    slices, rows, columns = (-1 if v < 0 else 1 for v in (onwards, down @ below, across @ right))
    origins = origins + across * (sides[1] - 1) * (columns < 0) + down * (sides[0] - 1) * (rows < 0)
    turned = VoxelGrid.of_slices(
        origins[::slices], down * rows, across * columns, sides, thickness=grid.spacing[0]
    )
    return Plane(replace(turned, space=grid.space), axes, (slices, rows, columns))
