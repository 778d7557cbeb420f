"""Masks and boxes as regions of space: their parts, overlaps and distances."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

from gaze.geometry import Extent
from gaze.mask import Mask, Points, Voxels

LEAST_ML = 0.05
LEAST_VOXELS = 10
"""Smaller components are specks, not lesions. The second is for images with no position."""
_ROUNDING = 1e-3


def components(mask: Mask, least_ml: float | None = None) -> tuple[list[Mask], Mask]:
    """The 26-connected lesions, largest first, and the specks. The largest is never a speck."""
    from scipy import ndimage

    if not mask.count:
        return [], mask
    voxels, matrix = mask.voxels, mask.matrix
    labels, _ = ndimage.label(voxels, np.ones((3, 3, 3)))
    counts, cuts = np.bincount(labels[voxels])[1:], ndimage.find_objects(labels)
    least = 0.0 if least_ml == 0 else LEAST_VOXELS
    if mask.in_patient and mask.shape[0] > 0:
        least = (LEAST_ML if least_ml is None else least_ml) * 1000 / mask.voxel_volume
    kept = counts >= min(least - _ROUNDING, counts.max())
    lesions = []
    for at in np.argsort(-counts, kind="stable")[: kept.sum()]:
        moved = np.column_stack([matrix[:, :3], matrix @ [*(cut.start for cut in cuts[at]), 1]])
        lesions.append(Mask.cut_from(labels[cuts[at]] == at + 1, moved, mask.in_patient))
    specks = np.append(False, ~kept)[labels]
    return lesions, Mask.cut_from(specks, matrix, mask.in_patient)


class Block:
    """A box in space. In its own coordinates it runs from 0 to 1 along each edge."""

    def __init__(self, corner: Points, edges: Points, in_patient: bool) -> None:
        self.corner, self.edges, self.in_patient = corner, edges, in_patient
        self.lengths = np.linalg.norm(edges, axis=1)
        self.volume = abs(float(np.linalg.det(edges)))
        self._inverse = np.linalg.pinv(edges)

    @classmethod
    def of(cls, extent: Extent) -> Block:
        return cls(np.array(extent.corner), np.array(extent.edges), extent.mm is not None)

    @classmethod
    def around(cls, mask: Mask) -> Block:
        steps = mask.matrix[:, :3].T[::-1]
        edges = steps * np.array(mask.shape)[::-1, None]
        return cls(mask.matrix[:, 3] - steps.sum(axis=0) / 2, edges, mask.in_patient)

    def filled(self, counts: Sequence[float]) -> Mask:
        """As a mask with about so many voxels along each edge."""
        shape = np.clip(np.ceil(counts), 1, 64).astype(int)
        steps = self.edges / shape[:, None]
        matrix = np.column_stack([*steps[::-1], self.corner + steps.sum(axis=0) / 2])
        return Mask.cut_from(np.ones(shape[::-1], bool), matrix, self.in_patient)

    def inside(self, points: Points) -> Voxels:
        own = (points - self.corner) @ self._inverse
        inside: Voxels = np.all((own >= 0) & (own < 1), axis=-1)
        return inside

    def spans(self, points: Points, mask: Mask) -> tuple[Points, Points]:
        """Where each of a mask's voxels begins and ends, in this block's own coordinates."""
        half = np.linalg.norm(mask.matrix[:, :3].T @ self._inverse, axis=0) / 2
        centres = (points - self.corner) @ self._inverse
        return centres - half, centres + half

    def iou(self, low: Points, high: Points, padding: Points | float = 0.0) -> float:
        """With a box along its own axes, both made larger by `padding` on every side."""
        margin = padding / self.lengths
        shared = np.prod(np.clip(np.minimum(high, 1) - np.maximum(low, 0) + 2 * margin, 0, None))
        return float(shared / (np.prod(1 + 2 * margin) + np.prod(high - low + 2 * margin) - shared))


def on_one_grid(truth: Mask, others: Sequence[Mask]) -> tuple[Voxels, Voxels, Points]:
    """The truth and the others' union, on as much of the truth's grid as holds them all."""
    from scipy import ndimage

    to_truth = np.linalg.inv(_square(truth))
    maps = [to_truth @ _square(mask) for mask in others if mask.count]
    shapes = [mask.shape for mask in others if mask.count]
    reach = [np.zeros(3), np.array(truth.shape) - 1.0] if truth.count else []
    for matrix, shape in zip(maps, shapes, strict=True):
        reach += [matrix[:3] @ (*at, 1) for at in product(*((-0.5, n - 0.5) for n in shape))]
    start = np.floor(np.min(reach or [np.zeros(3)], axis=0)).astype(int) - 1
    size = np.ceil(np.max(reach or [np.zeros(3)], axis=0)).astype(int) + 2 - start
    true, union = np.zeros(size, bool), np.zeros(size, bool)
    if truth.count:
        true[tuple(map(slice, -start, truth.shape - start))] = truth.voxels
    for matrix, mask in zip(maps, (mask for mask in others if mask.count), strict=True):
        back = np.linalg.inv(matrix)
        shift = back[:3] @ (*start, 1)
        voxels = mask.voxels.view(np.uint8)
        union |= (
            ndimage.affine_transform(
                voxels, back[:3, :3], shift, tuple(size), None, 0, "grid-constant"
            )
            > 0
        )
    return true, union, np.linalg.norm(truth.matrix[:, :3], axis=0)


def hausdorff_95(one: Voxels, other: Voxels, spacing: Points) -> float:
    """The larger 95th percentile of the distances from one surface to the other, either way."""
    from scipy.spatial import KDTree

    first, second = (_surface(voxels) * spacing for voxels in (one, other))
    ways = ((first, second), (second, first))
    return max(float(np.percentile(KDTree(to).query(points)[0], 95)) for points, to in ways)


def _surface(voxels: Voxels) -> Points:
    """Voxels with a face outside. The grid has an empty border, and a lone slice no top."""
    inner = voxels.copy()
    for axis, step in product(range(3), (1, -1)):
        if axis or voxels.any(axis=(1, 2)).sum() > 1:
            inner &= np.roll(voxels, step, axis)
    return np.argwhere(voxels & ~inner).astype(np.float64)


def _square(mask: Mask) -> Points:
    return np.vstack([mask.matrix, (0, 0, 0, 1)])
