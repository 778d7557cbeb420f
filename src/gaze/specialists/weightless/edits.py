"""Changing a mask where a model says that it is wrong, and nowhere else."""

import numpy as np
from scipy import ndimage

from gaze.core.mask import Voxels, bounds
from gaze.scans.window import Pixels
from gaze.specialists.blocks import around, ends, grey
from gaze.specialists.protocol import Hints, Voxel
from gaze.specialists.slices import Slices

_BAND = 0.2
"""How far one step of the level can move the rim, in the lesion's radii."""
_STEP = 0.2
"""How far it moves the value at the rim, as a share of the lesion's contrast."""
_SPECK = 0.02
"""A share of a mask's largest part."""


def corrected(stack: Slices, mask: Voxels, hints: Hints) -> Voxels:
    """The mask at the hinted level, with each point on the side where it belongs."""
    points = np.array([*hints.include, *hints.exclude], np.intp).reshape(-1, 3)
    wrong = mask[tuple(points.T)] != (np.arange(len(points)) < len(hints.include))
    if (found := bounds(mask)) is None or not (hints.level or wrong.any()):
        return mask
    spacing, corners = np.array(stack.spacing), np.vstack([*ends(found), points])
    radius = float(np.sqrt((np.multiply(mask[found].shape, spacing)[1:]).prod())) / 2
    reach = radius * max(0.6, _BAND * hints.level) / spacing + 2 + abs(hints.level)
    block = around(corners.min(axis=0) - reach, corners.max(axis=0) + reach, stack.shape)
    start = ends(block)[0]
    values = ndimage.gaussian_filter(grey(stack.read(block)), 0.7 * spacing.min() / spacing)
    editor = _Editor(values, mask[block], spacing, radius)
    editor.move_rim(hints.level)
    for point in hints.include:
        editor.include(_voxel(point - start))
    for point in hints.exclude:
        editor.exclude(_voxel(point - start), [_voxel(each - start) for each in hints.include])
    whole = np.zeros(stack.shape, np.bool_)
    whole[block] = editor.mask
    return whole


def without_specks(mask: Voxels, kept: tuple[Voxel, ...]) -> Voxels:
    """The mask less the tiny islands that would set its extent, unless they hold a kept voxel."""
    if (block := bounds(mask)) is None:
        return mask
    parts = ndimage.label(mask[block])[0]
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    stays = sizes > _SPECK * sizes.max()
    stays[[parts[_voxel(each - ends(block)[0])] for each in kept if mask[each]]] = True
    whole = np.zeros_like(mask)
    whole[block] = stays[parts]
    return whole


class _Editor:
    def __init__(self, values: Pixels, mask: Voxels, spacing: Pixels, radius: float) -> None:
        self.values, self.mask, self.spacing, self.radius = values, mask.copy(), spacing, radius
        beside = ndimage.binary_dilation(mask, iterations=3) & ~mask
        self.inside = float(np.median(values[mask]))
        self.outside = float(np.median(values[beside])) if beside.any() else self.inside
        self.middle = self._deepest()

    def move_rim(self, level: int) -> None:
        """By at least a pixel for each step, and further through tissue that passes the level."""
        if not level:
            return
        likeness = (self.values - self.outside) / ((self.inside - self.outside) or np.inf)
        alike = likeness > np.clip(0.5 - _STEP * level, 0.05, 0.95)
        # Tightening a mask is loosening its surroundings.
        grown, passable = (self.mask, alike) if level > 0 else (~self.mask, ~alike)
        away = self._distance(grown) / abs(level)
        allowed = (away <= self.spacing[1:].max()) | (passable & (away <= _BAND * self.radius))
        grown = ndimage.binary_propagation(grown, mask=allowed)
        self.mask = grown if level > 0 else ~grown

    def include(self, point: Voxel) -> None:
        """Add the like tissue that is joined to the point or, if that has no end, a ball."""
        if self.mask[point]:
            return
        away, value = self._from(point), self.values[point]
        reach = max(self.radius, 3 * self.spacing[1:].max())
        alike = np.abs(self.values - value) <= abs(value - self.outside) / 2
        added = _part_at(alike & ~self.mask & (away <= reach), point)
        if added.sum() > (~self.mask & (away <= reach)).sum() / 2:
            added &= away <= reach / 4
        self.mask |= added | (away <= reach / 8)

    def exclude(self, point: Voxel, kept: list[Voxel]) -> None:
        """Take away the point's lobe, cut at its neck or, if it has none, the point's side."""
        if not self.mask[point]:
            return
        depth, dropped = self._distance(~self.mask), None
        anchors = [self.middle, *kept]
        for neck in np.linspace(0, 0.8 * depth[self.middle], 9):
            parts, count = ndimage.label(depth > neck)
            if count < 2:
                continue
            nearest = ndimage.distance_transform_edt(parts == 0, self.spacing, False, True)
            owners = parts[tuple(nearest)]
            if all(owners[point] != owners[each] for each in anchors):
                dropped = owners == owners[point]
                break
        if dropped is None:
            core = [self._from(each) - 0.7 * self._from(each)[point] for each in anchors]
            dropped = self._from(point) <= np.min(core, axis=0)
        self.mask &= ~dropped
        parts = ndimage.label(self.mask)[0]
        # What hung on the lesion only by the part that is gone goes too.
        touching = np.unique(parts[ndimage.binary_dilation(dropped & (depth > 0))])
        self.mask &= ~np.isin(parts, np.setdiff1d(touching, [parts[each] for each in anchors]))

    def _deepest(self) -> Voxel:
        return _voxel(np.unravel_index(self._distance(~self.mask).argmax(), self.mask.shape))

    def _distance(self, to: Voxels) -> Pixels:
        distance: Pixels = ndimage.distance_transform_edt(~to, self.spacing)
        return distance

    def _from(self, point: Voxel) -> Pixels:
        axes = np.indices(self.mask.shape, sparse=True)
        z, y, x = ((axes[a] - point[a]) * self.spacing[a] for a in range(3))
        distance: Pixels = np.sqrt(z * z + y * y + x * x)
        return distance


def _part_at(voxels: Voxels, point: Voxel) -> Voxels:
    parts = ndimage.label(voxels)[0]
    part: Voxels = voxels & (parts == parts[point])
    return part


def _voxel(at: Pixels | tuple[np.intp, ...]) -> Voxel:
    return int(at[0]), int(at[1]), int(at[2])
