"""A trace or a run records a description of each input image.

It is enough to find the scan again, to know it for the same one, and to compare findings across
planes and images without it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gaze.core.geometry import Extent, Rect, Size
from gaze.core.space import Vector, VoxelGrid, as_vector
from gaze.core.transforms import Registration

_MIDLINE_MM = 5.0
"""A finding whose centre is this close to the midline has no side."""


@dataclass(frozen=True)
class PlaneDescription:
    """This is the `VoxelGrid` of one plane of a volume, in the form in which it is stored."""

    plane: str | None
    count: int
    size: Size
    across: Vector
    down: Vector
    corners: tuple[Vector, ...]
    """The outer corner of each slice or, if they are evenly spaced, of the first and the last."""
    in_patient: bool = True
    midline_x: float | None = None

    @classmethod
    def of(cls, plane: str | None, grid: VoxelGrid, midline_x: float | None) -> PlaneDescription:
        (count, rows, columns), corners = grid.shape, grid.slice_corners
        across, down = as_vector(grid.across), as_vector(grid.down)
        return cls(plane, count, (columns, rows), across, down, corners, grid.in_patient, midline_x)

    @property
    def grid(self) -> VoxelGrid:
        known = np.array(self.corners) + np.add(self.across, self.down) / 2
        origins = known if len(known) == self.count else np.linspace(known[0], known[1], self.count)
        space = "" if self.in_patient else None
        return VoxelGrid.of_slices(origins, self.down, self.across, self.size[::-1], space=space)


@dataclass(frozen=True)
class MaskedText:
    """This says where burned-in text was masked, and never what it said."""

    box: tuple[int, int, int, int]
    """The corners in the pixels of a stored slice."""
    first: int
    last: int
    """The stored slices that it spans are counted from 0, and on through the frames."""


@dataclass(frozen=True)
class ImageDescription:
    path: str | None
    label: str | None
    size: Size
    shape: tuple[int, ...]
    modality: str | None
    sha256: str
    warnings: tuple[str, ...]
    stacks: tuple[PlaneDescription, ...] = ()
    """A volume has one for each of its planes, beginning with the one that it opens in."""
    visit: int = 0
    """The number of the visit at which it was taken, counted from the patient's first."""
    space: int = 0
    """Images with the same number here have world coordinates that mean the same."""
    masked: tuple[MaskedText, ...] = ()
    day: float | None = None
    """The days from the patient's first visit to this image's, if they are known."""
    registration: Registration | None = None
    """A volume has one if it does not lie in the space of the current visit's first volume."""
    role: Literal["prior", "current"] | None = None
    """What the model is told of its visit. It is set if there are several, in a known order."""

    def is_comparable_with(self, other: ImageDescription) -> bool:
        """Return whether both images are of one visit and one space."""
        return (self.visit, self.space) == (other.visit, other.space)

    def plane(self, name: str | None) -> PlaneDescription | None:
        return next((each for each in self.stacks if each.plane == name), None)

    def extent(self, name: str | None, box: Rect, first: int, last: int) -> Extent | None:
        """Return the space that a box takes up over a range of a plane's slices, if it has any."""
        if (plane := self.plane(name)) is None:
            return None
        (x1, y1, x2, y2), grid = box, plane.grid
        near, far = np.array([grid.slice_corner(at) for at in (first - 0.5, last + 0.5)])
        corner = as_vector(near + x1 * grid.across + y1 * grid.down, 4)
        along = (x2 - x1) * grid.across, (y2 - y1) * grid.down, far - near
        edges = as_vector(along[0], 4), as_vector(along[1], 4), as_vector(along[2], 4)
        mm = as_vector([math.hypot(*edge) for edge in edges], 2) if plane.in_patient else None
        voxels = round(x2 - x1, 2), round(y2 - y1, 2), last - first + 1
        side = _side(corner[0] + sum(edge[0] for edge in edges) / 2, plane.midline_x)
        return Extent(first, last, voxels, mm, corner, edges, side)


def _side(x: float, midline_x: float | None) -> Literal["left", "right", "midline"] | None:
    if midline_x is None:
        return None
    return "midline" if abs(x - midline_x) <= _MIDLINE_MM else "left" if x > midline_x else "right"
