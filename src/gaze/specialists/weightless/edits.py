"""Change a mask where a model says that it is wrong, and nowhere else."""

import numpy as np
from scipy import ndimage

from gaze.core.mask import Voxels, bounds
from gaze.scans.window import Pixels
from gaze.specialists.blocks import around, ends, grey
from gaze.specialists.protocol import Hints, Slices, Voxel

_BAND = 0.2
"""One step of the level can move the rim by this share of the lesion's radius."""
_STEP = 0.2
"""One step moves the threshold at the rim by this share of the lesion's contrast."""
_SPECK = 0.02
"""An island is a speck if it is no more than this share of the mask's largest part."""


def corrected(stack: Slices, mask: Voxels, hints: Hints) -> Voxels:
    """Return the mask at the hinted level, with each point on the side where it belongs."""
    mask = _edited(stack, mask, hints)
    return _without_specks(mask, hints.include) if stack.shape[0] > 1 else mask


def _edited(stack: Slices, mask: Voxels, hints: Hints) -> Voxels:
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


def _without_specks(mask: Voxels, kept: tuple[Voxel, ...]) -> Voxels:
    """Remove the tiny islands that would set a mask's extent, unless they hold a kept voxel."""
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
        self.middle = _voxel(np.unravel_index(self._distance(~mask).argmax(), mask.shape))

    def move_rim(self, level: int) -> None:
        """Move the rim a pixel for each step, and further through tissue that suits the level."""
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
        """Add the similar tissue that is joined to the point or, if that has no edge, a ball."""
        if self.mask[point]:
            return
        away, value = self._away_from(point), self.values[point]
        reach = max(self.radius, 3 * self.spacing[1:].max())
        alike = np.abs(self.values - value) <= abs(value - self.outside) / 2
        within_reach = ~self.mask & (away <= reach)
        parts = ndimage.label(alike & within_reach)[0]
        added = (parts > 0) & (parts == parts[point])
        if added.sum() > within_reach.sum() / 2:
            added &= away <= reach / 4
        elif added.sum() > self.mask.sum() / 2 and (added & (away > 0.9 * reach)).any():
            added &= away <= reach / 2  # It is large and it does not end, so it is other tissue.
        self.mask |= added | (away <= reach / 8)

    def exclude(self, point: Voxel, kept: list[Voxel]) -> None:
        """Cut off the point's lobe at its neck or, if there is no neck, remove the point's side."""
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
            core = [self._away_from(each) - 0.7 * self._away_from(each)[point] for each in anchors]
            dropped = self._away_from(point) <= np.min(core, axis=0)
        self.mask &= ~dropped
        parts = ndimage.label(self.mask)[0]
        # Also remove whatever was joined to the lesion only through the dropped part.
        touching = np.unique(parts[ndimage.binary_dilation(dropped & (depth > 0))])
        self.mask &= ~np.isin(parts, np.setdiff1d(touching, [parts[each] for each in anchors]))

    def _distance(self, to: Voxels) -> Pixels:
        return np.asarray(ndimage.distance_transform_edt(~to, self.spacing))

    def _away_from(self, point: Voxel) -> Pixels:
        axes = np.indices(self.mask.shape, sparse=True)
        z, y, x = ((axes[a] - point[a]) * self.spacing[a] for a in range(3))
        return np.asarray(np.sqrt(z * z + y * y + x * x))


def _voxel(at: Pixels | tuple[np.intp, ...]) -> Voxel:
    return int(at[0]), int(at[1]), int(at[2])
