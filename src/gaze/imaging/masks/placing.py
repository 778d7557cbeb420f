"""Giving a mask's voxels their place, and checking that it lies on its images."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from gaze.exceptions import InputError
from gaze.imaging.lattice import Lattice
from gaze.imaging.source import Source
from gaze.mask import Mask, Points, Voxels

_MOST_EVEN_SLICES = 4096
_MOST_POINTS_CHECKED = 100_000


@dataclass(frozen=True, eq=False)
class Drawn:
    """The voxels that a file sets: slices, rows and columns, with their position if it has one."""

    voxels: Voxels
    lattice: Lattice | None
    thickness_mm: float | None = None
    """Needed where there is just one slice."""


def thickness_of(source: Source) -> float | None:
    """The thickness of a lone slice, which only a volume format states."""
    spacing = source.spacing_mm or ()
    return spacing[2] if len(spacing) == 3 and source.voxels.shape[1] == 1 else None


def place(drawn: Drawn, images: Sequence[Source]) -> Mask:
    positioned = [image for image in images if image.lattice is not None]
    if drawn.lattice is None or (images and not positioned):
        return _by_shape(drawn.voxels, images[0]) if images else Mask.of(drawn.voxels)
    voxels, matrix = _evenly_spaced(drawn.voxels, drawn.lattice, drawn.thickness_mm)
    mask = Mask.of(voxels, matrix)
    if images and not any(_overlaps(mask, matrix, voxels.shape, each) for each in positioned):
        raise InputError(
            f"it does not overlap its image: it spans {_span(matrix, voxels.shape)}, and the image "
            f"{_span(*_extent(positioned[0]))}. Is it another scan's, or in another space?"
        )
    return mask


def _by_shape(voxels: Voxels, image: Source) -> Mask:
    if voxels.shape != (shape := image.voxels.shape[1:4]):
        raise InputError(
            f"it is {_size(voxels.shape)} and its image is {_size(shape)}. "
            "Unless both say where they lie in the patient, they must have the same shape."
        )
    if image.lattice is None:
        return Mask.of(voxels)
    return Mask.of(*_evenly_spaced(voxels, image.lattice, thickness_of(image)))


def matrix_of(lattice: Lattice, thickness_mm: float | None) -> Points:
    """The map to the patient, were the slices evenly spaced. A gantry tilt makes it a shear."""
    origins = lattice.origins
    step = lattice.normal * (thickness_mm or 1.0)
    if len(origins) > 1:
        step = (origins[-1] - origins[0]) / (len(origins) - 1)
    return np.column_stack([step, lattice.down, lattice.across, origins[0]])


def _evenly_spaced(
    voxels: Voxels, lattice: Lattice, thickness_mm: float | None
) -> tuple[Voxels, Points]:
    """Uneven slices are repeated on a finer grid, so that each reaches halfway to the next."""
    matrix = matrix_of(lattice, thickness_mm)
    if len(voxels) == 1 or lattice.step_mm is not None:
        return voxels, matrix
    depths, gaps = lattice.depths, np.diff(lattice.depths)
    start, end = -gaps[0] / 2, depths[-1] + gaps[-1] / 2
    step = max(gaps.min() / 2, (end - start) / _MOST_EVEN_SLICES)
    centres = np.arange(start + step / 2, end, step)
    nearest = np.searchsorted(depths[:-1] + gaps / 2, centres)
    per_mm = matrix[:, 0] / gaps.mean()
    matrix[:, 3] += per_mm * centres[0]
    matrix[:, 0] = per_mm * step
    return voxels[nearest], matrix


def _overlaps(mask: Mask, matrix: Points, shape: tuple[int, ...], image: Source) -> bool:
    """Whether a voxel of the mask lies in the image or, if it is empty, its grid meets it."""
    to_world, size = _extent(image)
    if mask.count == 0:
        at = _indices(_corners(matrix, shape), to_world)
        return bool(np.all((at.max(axis=0) > -0.5) & (at.min(axis=0) < np.subtract(size, 0.5))))
    cells = np.flatnonzero(mask.voxels)[:: 1 + mask.count // _MOST_POINTS_CHECKED]
    points = np.transpose(np.unravel_index(cells, mask.shape)) @ mask.matrix[:, :3].T
    at = _indices(points + mask.matrix[:, 3], to_world)
    # A thick voxel reaches a thin image whose slices miss its centre.
    reach = np.maximum(np.abs(np.linalg.solve(to_world[:, :3], matrix[:, :3])).max(axis=1), 1) / 2
    return bool(np.all((at > -reach) & (at < np.subtract(size, 1) + reach), axis=1).any())


def _extent(image: Source) -> tuple[Points, tuple[int, ...]]:
    assert image.lattice is not None
    return matrix_of(image.lattice, thickness_of(image)), image.voxels.shape[1:4]


def _indices(points: Points, to_world: Points) -> Points:
    indices: Points = (points - to_world[:, 3]) @ np.linalg.inv(to_world[:, :3]).T
    return indices


def _corners(matrix: Points, shape: tuple[int, ...]) -> Points:
    edges = np.array(list(product(*((-0.5, length - 0.5) for length in shape))))
    corners: Points = edges @ matrix[:, :3].T + matrix[:, 3]
    return corners


def _span(matrix: Points, shape: tuple[int, ...]) -> str:
    corners = _corners(matrix, shape)
    ranges = zip("xyz", corners.min(axis=0), corners.max(axis=0), strict=True)
    return ", ".join(f"{axis} {low:.0f} to {high:.0f}" for axis, low, high in ranges) + " mm"


def _size(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape[:0:-1] if shape[0] == 1 else shape[::-1]))
