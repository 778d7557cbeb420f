"""Search a volume or a picture for spots that are brighter than what lies around them.

Peaks of a difference of Gaussians, at four sizes, say where to look. Alone they would list every
fold of the cortex, so in an MR volume each is ranked by how far it exceeds three things:

- the upper quartile of a shell around it. A sheet or a tube runs on through the shell; a lesion
  does not.
- ordinary tissue, so that an island of normal brain in fluid counts for nothing.
- the brightest thing near its mirror image across the body's midline, at a lower weight.

The sum is divided by the spread of the shell's values, as a spot means more in even surroundings.

CT and films have no one ordinary tissue, and are full of vessels and ribs. There a peak is ranked
by how far it exceeds the brightest pair of opposite points of its shell. A vessel has both ends of
one pair in it, while a nodule on the chest wall has at most one. In CT, bone, gas, fat and whatever
lies outside the body are no spots.

Dark spots are the bright ones of the negated values.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import ndimage

from gaze.core.geometry import PixelRect
from gaze.core.mask import Voxels, bounds
from gaze.core.space import Block
from gaze.core.util.data_files import read_data
from gaze.scans.window import Pixels
from gaze.specialists.blocks import around, box_of, ends, faces, grey, scaled_to
from gaze.specialists.mask_edits import without_holes
from gaze.specialists.protocol import Slices, Voxel

_SIZES, _BODY_SIZES = (1.0, 1.7, 3.0, 5.0), (1.7, 2.5, 3.6, 5.2, 7.5)
"""Spots are sought with these standard deviations in millimetres: in MR, and in CT and films."""
_PICTURE_MM = 350
"""A single picture of unknown scale is taken to be as wide as a chest film."""
_MOST_SAMPLES = 12_000_000
_MOST_PEAKS_PER_SIZE = 6000
_MIRROR_WEIGHT, _MIRROR_SLACK_MM = 0.3, 3.0
_CT_NOISE_HU, _HU = 10.0, read_data(__file__, "tissues.toml")
_SHELL = np.array([step for step in product((-1.0, 0.0, 1.0), repeat=3) if any(step)])
_SHELL /= np.linalg.norm(_SHELL, axis=1, keepdims=True)
_AXES = np.array([step for step in product(range(-2, 3), repeat=3) if step > (0, 0, 0)])
_AXES = np.unique((_AXES / np.linalg.norm(_AXES, axis=1, keepdims=True)).round(6), axis=0)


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
    block = slice(0, stack.shape[0]), slice(y1, y2), slice(x1, x2)
    search = _Search(stack, block, dark, hounsfield)
    if not search.body.any():
        return []
    sizes = _BODY_SIZES if search.by_pairs else _SIZES
    peaks = np.vstack([search.peaks(size, within is None) for size in sizes])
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

    def __init__(self, stack: Slices, block: Block, dark: bool, hounsfield: bool) -> None:
        full, spacing = np.ptp(faces(block), axis=0), np.array(stack.spacing)
        self.flat, self.hounsfield = stack.shape[0] == 1, hounsfield
        self.sign, self.by_pairs = -1 if dark else 1, self.flat or hounsfield
        if self.flat and not stack.pixel_mm:
            spacing *= min(1, _PICTURE_MM / max(stack.shape))
        in_millimetres = stack.in_millimetres or self.flat
        finest = 1.0 if in_millimetres else spacing.min()
        while (shape := np.ceil(full / np.maximum(finest / spacing, 1))).prod() > _MOST_SAMPLES:
            finest *= 1.1
        rows, columns = int(shape[1]), int(shape[2])
        slices = [
            scaled_to(grey(stack.read((slice(at, at + 1), *block[1:]))), (1, rows, columns))[0]
            for at in range(full[0])
        ]
        values = scaled_to(np.array(slices), shape.tolist())
        low, high = np.percentile(values[::2, ::2, ::2], (1, 99))
        body = without_holes(values > low + (high - low) / 10)
        # A region that lies within the body, or is all one tissue, has no outside.
        whole = full[1:].tolist() == list(stack.shape[1:])
        body = body if whole and body.mean() > 0.02 and not self.by_pairs else np.ones_like(body)
        cut = bounds(body) or (slice(0, 0),) * 3
        self.values, self.body = self.sign * values[cut], body[cut]
        self.stride = full / shape
        self.start, self.step = ends(block)[0] + ends(cut)[0] * self.stride, spacing * self.stride
        self.unit = max(1.0, float(self.step[1:].min()) / 2) if in_millimetres else finest
        self.fine = self._blurred(self.values, 0.7 * self.unit)
        tissue = self.values[self.body]
        self.usual = float(np.median(tissue))
        self.spread = 1.48 * float(np.median(np.abs(tissue - self.usual))) + np.ptp(tissue) / 200
        self.may_be_chest = whole and self.spread > 0 and stack.series.is_film
        if self.flat and not hounsfield:
            self.fine -= self._blurred(self.fine, 15)  # A film's slopes would join its spots up.
        across = 0 if stack.place.plane == "sagittal" else 2
        self.mirror_axis = across if stack.grid.in_patient else None

    def peaks(self, size: float, mirrored: bool) -> Pixels:
        """Return the peaks of one size, each as its slice, row, column, size and score."""
        size *= self.unit
        smooth = self.fine if size == self.unit else self._blurred(self.values, 0.7 * size)
        band = smooth - self._blurred(smooth, 1.5 * size)
        at = np.argwhere((band == ndimage.maximum_filter(band, 3)) & (band > 0) & self.body)
        most = _MOST_PEAKS_PER_SIZE * (4 if self.hounsfield else 1)  # Bone takes many places.
        if not len(at := at[np.argsort(-band[tuple(at.T)], kind="stable")[:most]]):
            return np.zeros((0, 5))
        radii, value = np.maximum((2.5 * size + self.unit) / self.step, 1.5), smooth[tuple(at.T)]
        if self.by_pairs:
            scores = self._beyond_pairs(smooth, at, 0.85 * radii)
        else:
            lower, upper = np.percentile(_near(self.fine, at, _SHELL * radii), (25, 75), axis=1)
            excess = value - np.maximum(upper, self.usual)
            if mirrored and self.mirror_axis is not None:
                opposite = self._opposite(smooth, at, self.mirror_axis)
                excess += _MIRROR_WEIGHT * (value - np.maximum(opposite, self.usual))
            scores = excess / ((self.spread + upper - lower) + np.finfo(np.float32).tiny)
        return np.column_stack([at, np.full(len(at), size), scores])

    def _beyond_pairs(self, smooth: Pixels, at: Pixels, radii: Pixels) -> Pixels:
        """Score peaks by how far they exceed the brightest pair of opposite points around them."""
        axes = (_AXES[_AXES[:, 0] == 0] if self.flat else _AXES) * radii
        shell = np.array([_near(smooth, at, way * axes) for way in (1, -1)])
        pairs, here = shell.mean(axis=0), tuple(at.T)
        excess, uneven = smooth[here] - pairs.max(axis=1), pairs.std(axis=1)
        if not self.hounsfield:
            weights = self._lung_weights[here] if self.may_be_chest else 1
            return np.asarray(weights * excess / (self.spread / 20 + uneven + 1e-30))
        usual, high = np.percentile(self.sign * shell, (50, 90), axis=(0, 2))
        densest = (self.sign * _near(self.fine, at, _SHELL * radii / 4)).max(axis=1)
        in_lung = (usual < _HU["most_lung"]) & (densest < _HU["most_nodule"]) & (self.sign > 0)
        no_bone = np.maximum(densest, high) < _HU["least_bone"]
        is_soft = no_bone & (self.sign * smooth[here] > _HU["most_fat"])
        in_body = _near(self._open_air, at, _SHELL * radii).mean(axis=1) < 0.1
        return np.asarray((in_body & (in_lung | is_soft)) * excess / (_CT_NOISE_HU + uneven))

    @cached_property
    def _open_air(self) -> Pixels:
        """Return 1 for the air of a CT that the body does not enclose, as it does a lung."""
        values = self.sign * self.fine
        enclosed = without_holes(values > _HU["most_lung"])
        return np.asarray(~enclosed & (values < _HU["most_air"]), np.float32)

    @cached_property
    def _lung_weights(self) -> Pixels:
        """Favour what may be lung, which is a hollow with denser tissue on all four sides."""
        dense = self._blurred(self.sign * self.values, 5)
        walls = [
            np.flip(np.maximum.accumulate(np.flip(dense, turn), axis), turn)
            for axis in (1, 2)
            for turn in ((), axis)
        ]
        return np.asarray(np.clip((np.min(walls, axis=0) - dense) / (self.spread / 4), 0.2, 1))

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
        return np.asarray(_near(smooth, across, slack).max(axis=1))

    def _blurred(self, values: Pixels, size: float) -> Pixels:
        widths = size / self.step * (not self.flat, 1, 1)
        return np.asarray(ndimage.gaussian_filter(values, widths, truncate=3))


def _near(values: Pixels, points: Pixels, steps: Pixels) -> Pixels:
    """Return a row for each point, of the values at each of these steps from it."""
    places = np.moveaxis(points[:, None] + steps, 2, 0)
    return np.asarray(ndimage.map_coordinates(values, places, order=1, mode="nearest"))
