"""These functions edit a mask as a reader asks, whether that is a model or a radiologist.

They take arrays of slices, rows and columns on one grid, and change none of them.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import cv2
import numpy as np

from gaze.core.errors import InputError
from gaze.core.geometry import Point
from gaze.core.mask import Voxels, bounds
from gaze.core.space import Points
from gaze.scans.window import Pixels
from gaze.specialists.protocol import Slices


def without_holes(voxels: Voxels) -> Voxels:
    """Fill whatever is enclosed on a slice, even if it is open to the next one."""
    from scipy import ndimage  # It would slow the start of every command.

    return np.stack([ndimage.binary_fill_holes(each) if each.any() else each for each in voxels])


def within_values(voxels: Voxels, stack: Slices, low: float, high: float) -> Voxels:
    """Keep the voxels whose values in the scan lie from `low` to `high`."""
    kept = np.zeros(voxels.shape, np.bool_)
    if block := bounds(voxels):
        values = stack.read(block)
        values = values.mean(axis=3) if values.ndim == 4 else values
        kept[block] = voxels[block] & (values >= low) & (values <= high)
    return kept


def within_slices(voxels: Voxels, ends: tuple[int, int] | None) -> Voxels:
    """Keep what lies from a first slice to a last one."""
    first, last = ends or (0, len(voxels) - 1)
    kept = np.zeros(voxels.shape, np.bool_)
    kept[first : last + 1] = voxels[first : last + 1]
    return kept


def redrawn(
    voxels: Voxels, polygons: Mapping[int, Sequence[Sequence[Point]]], depths: Points
) -> Voxels:
    """Replace some slices by the polygons on each, and interpolate the slices between them.

    Corners are on the edges of pixels. `depths` says how far along each slice lies. If the mask
    ends short of the polygons, the gap is interpolated too.
    """
    from scipy.interpolate import PchipInterpolator

    made, first, last = voxels.copy(), min(polygons), max(polygons)
    for index, each in polygons.items():
        made[index] = np.any([inside_polygon(corners, made.shape[1:]) for corners in each], axis=0)
        if not made[index].any():
            raise InputError("A polygon holds no pixel of the scan. Draw it larger.")
    used = np.flatnonzero(voxels.any(axis=(1, 2)))
    known = [*used[used < first][-1:], *sorted(polygons), *used[used > last][:1]]
    for near, far in pairwise(known):
        # The area follows a smooth curve, as straight lines would cut a round lesion short.
        area_at = PchipInterpolator(depths[known], made[known].sum(axis=(1, 2)))
        for index in range(near + 1, far):
            share = (depths[index] - depths[near]) / (depths[far] - depths[near])
            blend = _blend(made[near], made[far], share)
            made[index] = blend >= np.quantile(blend, 1 - area_at(depths[index]) / blend.size)
    return made


def inside_polygon(corners: Sequence[Point], shape: Sequence[int]) -> Voxels:
    """Return the pixels whose centres lie in a polygon. OpenCV would add all on its rim."""
    inside = np.zeros(shape, np.bool_)
    for (x1, y1), (x2, y2) in pairwise(np.array([*corners, corners[0]]) - 0.5):
        rows = np.arange(*np.clip(np.ceil(sorted((y1, y2))), 0, shape[0]).astype(int))
        crossings = x1 + (rows - y1) * (x2 - x1) / (y2 - y1)
        inside[rows] ^= np.arange(shape[1]) < crossings[:, None]
    return inside


def _blend(one: Voxels, other: Voxels, share: float) -> Pixels:
    """Blend two shapes by their distances from the rim (Raya and Udupa, 1990).

    Both are first moved to the blend's centre, or a slanting lesion would vanish between them.
    """
    step = np.argwhere(other).mean(axis=0) - np.argwhere(one).mean(axis=0)
    near, far = _depth(one, share * step), _depth(other, (share - 1) * step)
    return (1 - share) * near + share * far


def _depth(shape: Voxels, shift: Points) -> Pixels:
    """Return how far each pixel lies inside a shifted shape, which is negative outside it."""
    inside, outside = (
        cv2.distanceTransform(each.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        for each in (np.pad(shape, 1), ~np.pad(shape, 1))
    )
    move = np.column_stack([np.eye(2), shift[::-1] - 1])
    depth = inside - outside
    return cv2.warpAffine(depth, move, shape.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
