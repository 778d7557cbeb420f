"""This module finds the midline of the anatomy in a volume, which gives a finding its side."""

import numpy as np

from gaze.scans.series import Series
from gaze.scans.window import Pixels

_SAMPLE_MM = 5.0
_BIN_MM = 12.0
_HEAD_MM = (100, 200)
_TRUNK_MM = 240
"""These are widths from left to right. A limb is as round as a head, but has no top."""


def midline_x(source: Series) -> float | None:
    """Return the middle of a whole head or trunk. A file's own x = 0 need not be there."""
    points, tissue = _sample(source)
    if tissue.sum() < 100:
        return None
    field, body = points[:, 0], points[tissue]
    left, right = np.percentile(body[:, 0], [0.1, 99.9])
    middle, width = float(body[:, 0].mean()), right - left
    at_edges = (body[:, 0] < field.min() + _SAMPLE_MM) | (body[:, 0] > field.max() - _SAMPLE_MM)
    if at_edges.mean() > 0.02 or _symmetry(body - (middle, 0, 0)) < 0.8:
        return None  # the field of view cuts the body, or the body is not its own mirror image
    heights = body[:, 2]
    sections, _ = np.histogram(heights, max(1, int(np.ptp(heights) // _BIN_MM)))
    is_head = _HEAD_MM[0] <= width <= _HEAD_MM[1] and sections[-1] < 0.6 * sections.max()
    return round(middle, 1) if is_head or width >= _TRUNK_MM else None


def _sample(source: Series) -> tuple[Pixels, Pixels]:
    """Return points a few millimetres apart, and whether each is brighter than the background."""
    grid = source.grid
    steps = np.median(np.diff(grid.depths)), *map(np.linalg.norm, (grid.down, grid.across))
    strides = [max(1, int(_SAMPLE_MM / step)) for step in steps]
    k, j, i = (np.arange(0, n, s) for n, s in zip(source.voxels.shape[1:], strides, strict=False))
    values = source.voxels[0][np.ix_(k, j, i)].astype(np.float32)
    values = np.nan_to_num(values if values.ndim == 3 else values.mean(axis=3), posinf=0, neginf=0)
    if source.rescale is not None:
        values = values * source.rescale[0, k, :1, None] + source.rescale[0, k, 1:, None]
    low, high = np.percentile(values, [10, 99])
    level = -500 if source.units == "HU" else low + 0.1 * (high - low)
    in_plane = j[:, None, None] * grid.down + i[:, None] * grid.across
    return (grid.origins[k, None, None] + in_plane).reshape(-1, 3), (values > level).ravel()


def _symmetry(points: Pixels) -> float:
    """Return the Dice overlap of a cloud of points with its mirror image in x = 0."""
    cells = np.floor(points / _BIN_MM).astype(int)
    reach = np.abs(cells[:, 0]).max() + 1
    cells -= (-reach, *cells[:, 1:].min(axis=0))
    filled = np.zeros((2 * reach, *(cells[:, 1:].max(axis=0) + 1)), bool)
    filled[tuple(cells.T)] = True
    return float((filled & filled[::-1]).sum() / filled.sum())
