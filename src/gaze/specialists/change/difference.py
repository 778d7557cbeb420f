"""Compare two visits' scans at one scale, and score each place where they differ.

Two scans of one patient differ everywhere: in noise, in the coil's shading, and along each edge
that registration has left a little apart. The shading and the shifts are smooth, so they are fitted
and taken out. Each peak of what remains is scored by its height, against the differences around
it, which are large where the scans are unreliable.

On CT the height is what noise and resampling cannot explain. In MR it counts most if, at one visit,
there is a spot that is brighter than the tissue around it, and if that lies in a solid organ and
not in the scalp, a sinus or a vessel.

Lengths are in units of the scale, so the same code finds small changes and large ones.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from gaze.core.space import VoxelGrid
from gaze.scans.window import Pixels
from gaze.specialists.blocks import scaled_to

_SHADING, _SHIFT, _TISSUE, _CLUTTER, _ORGAN, _SPOT = 10.0, 8.0, 8.0, 6.0, 5.0, 3.0
"""Each of these is smooth over this many units."""
_BODY = 0.1
_NOISE_LEVELS = 5.0
_NOISE_SHARE = 0.5
"""About this share of the noise is finer than a spot, and can be measured apart from change."""
_BLUR_VOXELS, _EDGE_SHARE = 0.7, 0.15
"""Resampling may blur a scan by this much, and change it by this share of an edge's height."""
_LEAST_CHANGE = {False: 0.04, True: 0.01}
"""A change is at least this share of the range of values, in MR and in a scan that has a unit."""
_MOST_CLUTTER = 0.15
_OTHER_WEIGHT = 0.4
"""A change that is no bright spot, such as a dark lesion, counts for this much."""
_TINY = 1e-4


@dataclass(frozen=True, eq=False)
class Peak:
    difference: Difference
    voxel: Pixels
    score: float
    is_clear: bool
    """Whether it is too high to come of noise or of resampling."""


class Difference:
    """The values run from about 0 to 1, and are NaN where either visit was not scanned."""

    def __init__(self, now: Pixels, then: Pixels, grid: VoxelGrid, unit: float, has_unit: bool):
        self.grid, self._unit, self._has_unit = grid, unit, has_unit
        self._steps = grid.spacing / unit
        known = np.isfinite(now) & np.isfinite(then)
        now, then = (self._soft(np.where(known, each, 0), 0.5) for each in (now, then))
        # On CT the lung is nearly as dark as the air outside, so everything is searched.
        self._body = known & ((np.maximum(now, then) > _BODY) | has_unit)
        self._inside = ndimage.binary_erosion(known) & self._body
        alike = self._body
        for _ in range(2):  # The second fit leaves out what has changed.
            shading = 1 if has_unit else self._fitted(now, then, alike, _SHADING, prior=1)
            apart = now - shading * then
            alike = self._body & (np.abs(apart) <= 3 * _spread(apart[self._body]))
        then = shading * then
        for slope in np.gradient((now + then) / 2, *self._steps):
            apart -= slope * self._fitted(apart, slope, alike, _SHIFT, prior=0)
        self.now, self.then, self.values = (self._soft(each, 1) for each in (now, then, apart))

    def peaks(self) -> list[Peak]:
        size, least = np.abs(self.values), _LEAST_CHANGE[self._has_unit]
        at = np.nonzero((size == ndimage.maximum_filter(size, 3)) & (size > least) & self._inside)
        clutter = np.sqrt(self._mean(np.minimum(size, _MOST_CLUTTER) ** 2, self._body, _CLUTTER))
        excess = size[at] - self._explained(at)
        heights = excess if self._has_unit else self._heights_in_tissue(at, excess > 0)
        scores = heights / (clutter[at] + _TINY)
        rows = zip(np.transpose(at), scores.tolist(), (excess > 0).tolist(), strict=True)
        return [Peak(self, *row) for row in rows if row[1] > 0]

    def _heights_in_tissue(self, at: tuple[Pixels, ...], is_clear: Pixels) -> Pixels:
        """In MR a change is often no higher than the noise, so what it looks like must decide."""
        lower, size = np.minimum(self.now, self.then), np.abs(self.values[at])
        tissue = lower > np.percentile(lower[self._body], 75) / 2
        higher = np.where(self.values > 0, self.now, self.then)
        above = (higher - self._mean((self.now + self.then) / 2, tissue, _TISSUE))[at]
        spot = (higher - self._soft(higher, _SPOT))[at]
        bright = np.cbrt(size * above.clip(0) * spot.clip(0))
        solid = self._wide(tissue.astype(np.float32), _ORGAN)[at]
        return np.asarray(np.maximum(bright, _OTHER_WEIGHT * size * is_clear) * solid**2)

    def _explained(self, at: tuple[Pixels, ...]) -> Pixels:
        """Return how large a difference noise and resampling could make at these voxels."""
        fine = (self.values - self._soft(self.values, _SPOT / 2))[self._inside & (self.now > _BODY)]
        noise = max(_NOISE_LEVELS * _spread(fine) / _NOISE_SHARE, _LEAST_CHANGE[self._has_unit])
        pair, sign = (self.now, -self.then), np.sign(self.values[at])
        blurs = [sign * (each - ndimage.gaussian_filter(each, _BLUR_VOXELS))[at] for each in pair]
        edges = [ndimage.morphological_gradient(each, 3)[at] for each in pair]
        return np.asarray(noise + np.max(blurs, axis=0).clip(0) + _EDGE_SHARE * np.min(edges, 0))

    def _fitted(self, y: Pixels, x: Pixels, where: Pixels, width: float, prior: float) -> Pixels:
        """Return the smooth factor by which `x` best gives `y`, or `prior` where nothing says."""
        along, power = (self._wide(where * x * each, width) for each in (y, x))
        return np.asarray((along + prior * _TINY) / (power + _TINY))

    def _mean(self, values: Pixels, where: Pixels, width: float) -> Pixels:
        share = self._wide(where.astype(np.float32), width)
        return np.asarray(self._wide(where * values, width) / (share + _TINY))

    def _soft(self, values: Pixels, width: float) -> Pixels:
        """Blur within each slice. Slices are often so thick that a small lesion lies on one."""
        widths = width / self._steps * (self._steps[0] < 2 * self._steps[1], 1, 1)
        return np.asarray(ndimage.gaussian_filter(values, widths, truncate=3))

    def _wide(self, values: Pixels, width: float) -> Pixels:
        """Blur in all directions, on a smaller copy for speed."""
        shape = np.ceil(values.shape / np.maximum(1, width / 2 / self._steps)).astype(int)
        steps = self._steps * values.shape / shape
        small = scaled_to(values, shape.tolist())
        return scaled_to(ndimage.gaussian_filter(small, width / steps, truncate=3), values.shape)


def _spread(values: Pixels) -> float:
    """Return a standard deviation about zero that a few large values do not move."""
    return 1.48 * float(np.median(np.abs(values))) if values.size else 0.0
