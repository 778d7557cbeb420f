"""Where an image's slices lie, and the space that a box takes up over a range of them.

Positions are world coordinates, as `gaze.mask` defines them. A trace and a run hold these values,
so findings can be compared across planes and images without the scan.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gaze.geometry import Extent, Rect, Size, Vector

_MIDLINE_MM = 5.0
"""A finding whose centre is this close to the midline has no side."""


@dataclass(frozen=True)
class Stack:
    """The slices of one image in one plane."""

    plane: str | None
    count: int
    size: Size
    across: Vector
    down: Vector
    corners: tuple[Vector, ...]
    """The corner (0, 0) of each slice or, if they are evenly spaced, of the first and last."""
    in_patient: bool = True
    midline_x: float | None = None

    def extent(self, box: Rect, first: int, last: int) -> Extent:
        x1, y1, x2, y2 = box
        near, far = self._corner(first - 0.5), self._corner(last + 0.5)
        corner = _combine((1, near), (x1, self.across), (y1, self.down))
        edges = (
            _combine((x2 - x1, self.across)),
            _combine((y2 - y1, self.down)),
            _combine((1, far), (-1, near)),
        )
        width, height, depth = (round(math.hypot(*edge), 2) for edge in edges)
        voxels = round(x2 - x1, 2), round(y2 - y1, 2), last - first + 1
        mm = (width, height, depth) if self.in_patient else None
        centre_x = corner[0] + sum(edge[0] for edge in edges) / 2
        return Extent(first, last, voxels, mm, corner, edges, self._side(centre_x))

    def slices_at(self, points: NDArray[np.float64]) -> NDArray[np.intp]:
        """The nearest slice to each world point."""
        normal = np.cross(self.across, self.down)
        depths = np.array(self.corners) @ normal
        sign = 1 if depths[-1] > depths[0] else -1
        numbers = np.linspace(0, self.count - 1, len(depths))
        return np.asarray(np.interp(sign * points @ normal, sign * depths, numbers) + 0.5, np.intp)

    def _corner(self, index: float) -> Vector:
        at = index * (len(self.corners) - 1) / (self.count - 1)
        before = min(max(math.floor(at), 0), len(self.corners) - 2)
        share = at - before
        return _combine((1 - share, self.corners[before]), (share, self.corners[before + 1]))

    def _side(self, x: float) -> Literal["left", "right", "midline"] | None:
        if self.midline_x is None:
            return None
        offset = x - self.midline_x
        return "midline" if abs(offset) <= _MIDLINE_MM else "left" if offset > 0 else "right"


def _combine(*terms: tuple[float, Vector]) -> Vector:
    x, y, z = (round(sum(k * vector[axis] for k, vector in terms), 4) + 0.0 for axis in range(3))
    return x, y, z
