"""Search a volume for spots that are brighter than what lies around them.

Peaks of a difference of Gaussians, at four sizes, say where to look. Alone they would list every
fold of the cortex, so each is ranked by how far it exceeds three things:

- the upper quartile of a shell around it. A sheet or a tube runs on through the shell; a lesion
  does not.
- ordinary tissue, in MR, so that an island of normal brain in fluid counts for nothing.
- the brightest thing near its mirror image across the body's midline, at a lower weight.

The sum is divided by the spread of the shell's values, as a spot means more in even surroundings.
Dark spots are the bright ones of the negated values.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from gaze.core.geometry import PixelRect
from gaze.core.mask import Voxels, bounds
from gaze.core.space import Block
from gaze.scans.window import Pixels
from gaze.specialists.blocks import around, box_of, ends, faces, grey, scaled_to
from gaze.specialists.protocol import Voxel
from gaze.specialists.slices import Slices

_SIZES = (1.0, 1.7, 3.0, 5.0)
"""Spots are sought with these standard deviations, in millimetres."""
_MOST_SAMPLES = 12_000_000
_MOST_PEAKS_PER_SIZE = 6000
_MIRROR_WEIGHT, _MIRROR_SLACK_MM = 0.3, 3.0
_CT_NOISE_HU = 20.0
_SHELL = np.array([step for step in product((-1.0, 0.0, 1.0), repeat=3) if any(step)])
_SHELL /= np.linalg.norm(_SHELL, axis=1, keepdims=True)


@dataclass(frozen=True)
class Spot:
    voxel: Voxel
    """The spot is brightest here, on the slice where it is largest."""
    box: PixelRect
    """On that slice, the box holds all that is more than half as bright."""
    slices: tuple[int, int]
    score: float


def find_spots(
    stack: Slices, count: int, dark: bool, within: PixelRect | None, hounsfield: bool
) -> list[Spot]:
    """Return the best `count` spots, best first. Only `within` is searched, on every slice."""
    x1, y1, x2, y2 = within or (0, 0, *stack.shape[:0:-1])
    search = _Search(stack, (slice(0, stack.shape[0]), slice(y1, y2), slice(x1, x2)), dark)
    if not search.body.any():
        return []
    peaks = np.vstack([search.peaks(size, hounsfield, within is None) for size in _SIZES])
    spots: list[Spot] = []
    taken = np.zeros(search.values.shape, np.bool_)
    for *at, size, score in peaks[np.argsort(-peaks[:, 4], kind="stable")]:
        if len(spots) == count or score <= 0:
            break
        if not taken[tuple(map(int, at))] and (spot := search.claim(at, size, score, taken)):
            spots.append(spot)
    return spots


def spot_at(stack: Slices, point: Voxel) -> PixelRect | None:
    """Return the box of a small spot at a point, if it stands out on every side."""
    reach = np.array([0, 16, 16]) / stack.spacing
    block = around(point - reach, point + reach, stack.shape)
    start = ends(block)[0]
    values, (_, y, x) = ndimage.gaussian_filter(grey(stack.read(block))[0], 0.6), point - start
    values -= np.median(values)
    values *= np.sign(values[y, x])
    peak = values[max(0, y - 1) : y + 2, max(0, x - 1) : x + 2].max()
    parts = ndimage.label(values > min(peak / 2, 0.9 * values[y, x]))[0]
    box = box_of(parts == parts[y, x]) if parts[y, x] else None
    if box is None or peak <= 3 * np.median(np.abs(values)):
        return None
    x1, y1, x2, y2 = box
    if min(x1, y1) == 0 or y2 == parts.shape[0] or x2 == parts.shape[1]:
        return None
    left, top = int(start[2]), int(start[1])
    return left + x1, top + y1, left + x2, top + y2


class _Search:
    """A search holds the body within a block, averaged to 1 mm or, if it is large, coarser."""

    def __init__(self, stack: Slices, block: Block, dark: bool) -> None:
        full, spacing = np.ptp(faces(block), axis=0), np.array(stack.spacing)
        finest = 1.0 if stack.in_millimetres else spacing.min()
        while (shape := np.ceil(full / np.maximum(finest / spacing, 1))).prod() > _MOST_SAMPLES:
            finest *= 1.1
        rows, columns = int(shape[1]), int(shape[2])
        slices = [
            scaled_to(grey(stack.read((slice(at, at + 1), *block[1:]))), (1, rows, columns))[0]
            for at in range(full[0])
        ]
        values = scaled_to(np.array(slices), shape.tolist())
        low, high = np.percentile(values[::2, ::2, ::2], (1, 99))
        body = np.array(
            [ndimage.binary_fill_holes(each > low + (high - low) / 10) for each in values]
        )
        # A region that lies within the body, or is all one tissue, has no outside.
        whole = full[1:].tolist() == list(stack.shape[1:])
        body = body if whole and body.mean() > 0.02 else np.ones_like(body)
        cut = bounds(body) or (slice(0, 0),) * 3
        self.values, self.body = -values[cut] if dark else values[cut], body[cut]
        self.stride = full / shape
        self.start, self.step = ends(block)[0] + ends(cut)[0] * self.stride, spacing * self.stride
        self.unit = max(1.0, float(self.step[1:].min()) / 2) if stack.in_millimetres else finest
        self.fine = self._blurred(self.values, 0.7 * self.unit)
        tissue = self.values[self.body]
        self.usual = float(np.median(tissue))
        self.spread = 1.48 * float(np.median(np.abs(tissue - self.usual))) + np.ptp(tissue) / 200
        across = 0 if stack.place.plane == "sagittal" else 2
        self.mirror_axis = across if stack.grid.in_patient else None

    def peaks(self, size: float, hounsfield: bool, mirrored: bool) -> Pixels:
        """Return the peaks of one size, each as its slice, row, column, size and score."""
        size *= self.unit
        smooth = self.fine if size == self.unit else self._blurred(self.values, 0.7 * size)
        band = smooth - self._blurred(smooth, 1.5 * size)
        at = np.argwhere((band == ndimage.maximum_filter(band, 3)) & (band > 0) & self.body)
        at = at[np.argsort(-band[tuple(at.T)], kind="stable")[:_MOST_PEAKS_PER_SIZE]]
        radii = np.maximum((2.5 * size + self.unit) / self.step, 1.5)
        shell = ndimage.map_coordinates(
            self.fine, np.moveaxis(at[:, None] + _SHELL * radii, 2, 0), order=1, mode="nearest"
        )
        lower, upper = np.percentile(shell, (25, 75), axis=1) if len(at) else np.zeros((2, 0))
        # CT has no one ordinary tissue: a nodule is bright for a lung, and dark for a chest.
        usual, spread = (-np.inf, _CT_NOISE_HU) if hounsfield else (self.usual, self.spread)
        value = smooth[tuple(at.T)]
        excess = value - np.maximum(upper, usual)
        if mirrored and self.mirror_axis is not None:
            opposite = self._opposite(smooth, at, self.mirror_axis)
            excess += _MIRROR_WEIGHT * (value - np.maximum(opposite, usual))
        scores = excess / ((spread + upper - lower) + np.finfo(np.float32).tiny)
        return np.column_stack([at, np.full(len(at), size), scores])

    def claim(self, at: list[float], size: float, score: float, taken: Voxels) -> Spot | None:
        """Mark a peak's voxels as taken, and return its spot unless it joins an earlier one."""
        middle, reach = np.array(at), (3 * size + 2 * self.unit) / self.step + 1
        block = around(middle - reach, middle + reach, taken.shape)
        near, start = self.fine[block], ends(block)[0]
        point = tuple((middle - start).astype(int))
        parts = ndimage.label(near >= (near[point] + min(np.median(near), near[point])) / 2)[0]
        part = parts == parts[point]
        seen = (part & taken[block]).sum() > part.sum() / 4
        taken[block] |= part
        if seen:
            return None
        areas = part.sum(axis=(1, 2))
        largest = max(range(len(areas)), key=lambda at: (areas[at], -abs(at - point[0])))
        if largest != point[0]:
            on_it = np.where(part[largest], near[largest], -np.inf)
            middle = start + np.array([largest, *np.unravel_index(on_it.argmax(), on_it.shape)])
        flat = bounds(part[largest][None])
        assert flat
        low, high = self.start + (start + faces(flat)) * self.stride
        slices = np.flatnonzero(areas)[[0, -1]]
        first, last = self.start[0] + (start[0] + slices + 0.5) * self.stride[0]
        z, y, x = (self.start + (middle + 0.5) * self.stride).astype(int).tolist()
        box = round(low[2]), round(low[1]), round(high[2]), round(high[1])
        return Spot((z, y, x), box, (int(first), int(last)), round(float(score), 2))

    def _opposite(self, smooth: Pixels, at: Pixels, axis: int) -> Pixels:
        """Return the highest value near each point's mirror image about the middle of the body."""
        widths = self.body.sum(axis=tuple({0, 1, 2} - {axis}))
        across = at.astype(float)
        across[:, axis] = 2 * np.average(range(len(widths)), weights=widths) - at[:, axis]
        slack = np.vstack([_SHELL, [0, 0, 0]]) * _MIRROR_SLACK_MM / self.step
        places = np.moveaxis(across[:, None] + slack, 2, 0)
        nearby = ndimage.map_coordinates(smooth, places, order=1, mode="nearest")
        return np.asarray(nearby.max(axis=1))

    def _blurred(self, values: Pixels, size: float) -> Pixels:
        blurred: Pixels = ndimage.gaussian_filter(values, size / self.step, truncate=3)
        return blurred
