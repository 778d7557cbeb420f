"""Outline a lesion through a volume from its box on one slice, with no weights or randomness.

Each voxel is lesion or surroundings, and three things say which, as log odds that are added:

- Its value in each sequence. Histograms of both classes start from inside and outside the box.
- Its place. A lesion is expected to be an ellipsoid that fills the box, at first as deep as wide.
- Its neighbours, which it tends to agree with.

The histograms and the ellipsoid's depth are then estimated again from the result, a few times.
So values decide where a lesion differs from its surroundings, and shape where it does not.

A *solid* lesion may hold tissue that looks normal, and a *small* one is taken to hold none. A
*branching* one, such as confluent plaques, fills little of its box. That is assumed only if, on
the boxed slice, it spans the box along other and sharper edges than a solid one would. On CT,
where values say least, a solid lesion is a *mass*: `surface` fits its shape to the rims it finds.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.special import expit

from gaze.core.geometry import PixelRect
from gaze.core.mask import Voxels, bounds
from gaze.scans.window import Pixels
from gaze.specialists.blocks import about_lesion, around, ends, faces, grey, scaled_to
from gaze.specialists.mask_edits import without_holes
from gaze.specialists.protocol import Slices
from gaze.specialists.weightless.surface import surface_distances

_SAMPLES, _FLAT_SAMPLES = 44, 96
"""A lesion is averaged down to this many samples across, in a volume and on one slice."""
_REACH, _CT_REACH = (2.4, 1.6, 1.6), (3.0, 1.6, 1.6)
"""A lesion is sought this many radii from its middle, through the slices and within them."""
_SMALL_MM = 8
_BINS = 32


@dataclass(frozen=True)
class _Kind:
    """A kind of lesion sets the weight, in log odds, of each sort of evidence."""

    inside: float
    """A voxel deep within the ellipsoid starts with these odds."""
    slope: float
    """They fall by this much with each radius beyond it."""
    values: float
    neighbours: float
    """A voxel's value, and its neighbours, can add or take at most this much."""
    neighbourhood: float
    """Its neighbours lie this many radii away."""
    most_for: float = np.inf
    """Its value adds no more than this, where the tissue around a lesion is likely to share it."""
    rounds: int = 6


_SOLID = _Kind(inside=2, slope=5, values=3.5, neighbours=2, neighbourhood=0.07)
_SMALL = replace(_SOLID, inside=0)
_MASS = replace(_SOLID, inside=1.7, slope=12, values=2.8, most_for=1.5, rounds=2)
_BRANCHING = _Kind(inside=-0.5, slope=3, values=5, neighbours=1, neighbourhood=0.04)


def outline_through(
    stack: Slices, index: int, box: PixelRect, slices: tuple[int, int] | None
) -> Voxels:
    """Outline the lesion in a box on slice `index`. `slices` are its first and last, if known."""
    box = _Samples(stack, index, box, (index, index)).trimmed_box()
    kind = _Samples(stack, index, box, (index, index)).kind()
    samples = _Samples(stack, index, box, slices)
    if kind is _SOLID and stack.is_ct and len(samples.values) > 1:
        kind = _MASS
    if kind is not _SMALL:  # A small lesion's sequences are seldom aligned well enough.
        samples.add_sequences(stack.read_others(samples.block))
    whole = np.zeros(stack.shape, np.bool_)
    if not samples.is_only_noise:
        whole[samples.block] = scaled_to(samples.odds(kind), whole[samples.block].shape) > 0
    return whole


class _Samples:
    """Samples cover a box's surroundings. Distances are in millimetres from its middle.

    `seed` is the boxed slice. `square` and `round` give each pixel's distance from the middle, and
    are 1 on the box and on the ellipse that fills it.
    """

    def __init__(
        self, stack: Slices, index: int, box: PixelRect, slices: tuple[int, int] | None
    ) -> None:
        x1, y1, x2, y2 = self.box = box
        spacing = np.array(stack.spacing)
        middle = np.array([index, (y1 + y2 - 1) / 2, (x1 + x2 - 1) / 2])
        radii = np.array([0, y2 - y1, x2 - x1]) * spacing / 2
        radii[0] = self.radius = float(np.sqrt(radii[1] * radii[2]))
        self.radii = radii
        reach = radii * (_CT_REACH if stack.is_ct else _REACH) / spacing + (1, 2, 2)
        low, high = middle - reach, middle + reach
        self.known: tuple[float, float] | None = None
        """If its slices are given, they fix the lesion's middle and radius through the stack."""
        if slices:
            low[0], high[0] = min(slices[0], index), max(slices[1], index)
            centre, count = sum(slices) / 2 - index, slices[1] - slices[0] + 1
            self.known = centre * spacing[0], count * spacing[0] / 2
        self.block = around(low, high, stack.shape)
        values, self.start = grey(stack.read(self.block)), ends(self.block)[0]
        if stack.is_ct:
            left, top = int(self.start[2]), int(self.start[1])
            in_block = x1 - left, y1 - top, x2 - left, y2 - top
            values = about_lesion(values, index - self.start[0], in_block)
        finest = 2 * self.radius / (_SAMPLES if len(values) > 1 else _FLAT_SAMPLES)
        shape = np.ceil(values.shape / np.maximum(finest / spacing, 1))
        self.stride = values.shape / shape
        self.step, values = spacing * self.stride, scaled_to(values, shape.tolist())
        first = (self.start - middle + (self.stride - 1) / 2) * spacing
        self.axes = axes = [first[a] + np.arange(shape[a]) * self.step[a] for a in range(3)]
        self.depths = axes[0].astype(np.float32)[:, None, None]
        self.seed = int(np.abs(axes[0]).argmin())
        y, x = (np.abs(axes[a] / radii[a]).astype(np.float32) for a in (1, 2))
        self.square, self.round = np.maximum(y[:, None], x), np.hypot(y[:, None], x)
        self.boxed, self.beside = self.square <= 1, (self.square > 1) & (self.square < _REACH[1])
        noise = np.diff(values, axis=2).std() / np.sqrt(2) if values.shape[2] > 1 else 0
        self.is_only_noise = values.std() <= 1.02 * noise
        # Padding would hide how common the other values outside the box are.
        self.scanned = (values > values.min()) | stack.is_ct
        here = self.scanned[self.seed]
        if here[self.round <= 1].mean() < 0.5 or here[self.beside].sum() < self.beside.sum() / 5:
            self.scanned[:] = True
        self.values = self._blurred(values, 0.02)
        self.bins = [self._binned(self.values)]
        """Each sequence's values as bins of a histogram. The boxed one comes first."""

    def add_sequences(self, others: list[Pixels]) -> None:
        for values in others:
            if np.isfinite(values).mean() > 0.9:
                sampled = scaled_to(grey(values), self.values.shape)
                self.bins.append(self._binned(self._blurred(sampled, 0.02)))

    def trimmed_box(self) -> PixelRect:
        """Return the box without any margin whose values are plainly those of its surroundings."""
        (lesion,), (beside,) = self._first_histograms()
        by_value = np.log((lesion + 1e-3) / (beside + 1e-3)).clip(-2, 2)[self.bins[0]]
        possible = (self._blurred(by_value, 0.04) > -0.1) & self.boxed & self.scanned
        if (block := bounds(self._joined_to_the_box(possible))) is None:
            return self.box
        low, high = self.start + faces(block) * self.stride
        box = np.array(self.box)
        inwards = (np.r_[low[:0:-1], high[:0:-1]] - box) * (1, 1, -1, -1)
        sides = np.tile(box[2:] - box[:2], 2)
        inwards = np.clip(inwards - 0.03 * sides, 0, sides / 3).astype(int)
        x1, y1, x2, y2 = (box + inwards * (1, 1, -1, -1)).tolist()
        return x1, y1, x2, y2

    def kind(self) -> _Kind:
        if self.radius <= _SMALL_MM:
            return _SMALL
        solid, branching = (self.odds(kind) > 0 for kind in (_SOLID, _BRANCHING))
        block = bounds(branching)
        spans = block is not None and branching[block].size >= 0.85 * self.boxed.sum()
        if not (spans and 0 < solid.sum() / 8 < branching.sum()):
            return _SOLID
        rims = [each[0] & ~ndimage.binary_erosion(each[0]) for each in (solid, branching)]
        apart = ndimage.distance_transform_edt(~rims[1], self.step[1:])[rims[0]]
        slopes = ndimage.gaussian_gradient_magnitude(self.values[0], 0.5)
        sharper = np.median(slopes[rims[1]]) / (np.median(slopes[rims[0]]) or np.inf)
        return _BRANCHING if sharper > 1.2 and np.mean(apart > 0.08 * self.radius) > 0.4 else _SOLID

    def odds(self, kind: _Kind) -> Pixels:
        """Return each sample's log odds of being lesion."""
        seed, bins, scanned = self.seed, self.bins, self.scanned
        lesion, beside = self._first_histograms()
        rest = beside
        near_the_box = np.exp(-((4 * self.depths / self.radius) ** 2))
        barred = 20 * near_the_box * np.maximum(self.square - 1, 0) + np.float32(9) * ~scanned
        middle, depth = self.known or (0.0, self.radius)
        share = None
        if kind is _MASS:
            smooth = self._blurred(self.values, 0.06)
            out = surface_distances(smooth, self.axes, self.radii, self.known)
            nearness = 0.2 + near_the_box
            lesion = _histograms(bins, np.maximum(1 - out**2, 0) * nearness)
            rest = beside = _histograms(bins, ((out > 1) & (out < _REACH[1])) * nearness)
        on_seed = [each[seed] for each in bins]
        for _ in range(kind.rounds):
            if kind is not _MASS:
                out = np.hypot((self.depths - float(middle)) / float(depth), self.round)
            ratios = np.log((lesion + 1e-3) / (rest + 1e-3))
            ratios = ratios.clip(-kind.values, min(kind.values, kind.most_for))
            by_each = [ratio[each] for ratio, each in zip(ratios, bins, strict=True)]
            by_value = _together(by_each, -np.log(np.sqrt(lesion * beside).sum(axis=1) + 1e-3), out)
            alone = by_value + np.minimum(kind.slope * (1 - out), kind.inside) - barred
            share = expit(alone) if share is None else share
            for _ in range(2):
                odds = alone + kind.neighbours * (2 * self._blurred(share, kind.neighbourhood) - 1)
                share = expit(odds)
            found = self._joined_to_the_box(odds > 0)
            if not found.any():
                break
            weights = share * found
            here = share[seed] * self.boxed
            # The boxed slice always counts, so that the classes cannot drift from what was meant.
            lesion = (_histograms(on_seed, here) + _histograms(bins, weights)) / 2
            rest = (
                beside
                + _histograms(on_seed, (1 - here) * (self.square < _REACH[1]) * scanned[seed])
                + _histograms(bins, (1 - weights) * (out < _REACH[1]) * scanned)
            ) / 3
            middle, depth = self.known or self._extent(weights)
        found = found if kind is _BRANCHING else without_holes(found)
        signed: Pixels = np.where(found == (odds > 0), odds, np.where(found, 2, -2)).clip(-4, 4)
        return signed.astype(np.float32)

    def _binned(self, values: Pixels) -> Pixels:
        low, high = np.percentile(values[self.seed][self.square < 1.3], (1, 99))
        levels: Pixels = (values - low) / ((high - low) or 1) * (_BINS - 8) + 4
        return levels.clip(0, _BINS - 1).astype(np.intp)

    def _first_histograms(self) -> tuple[Pixels, Pixels]:
        bins = [each[self.seed] for each in self.bins]
        beside = self.beside & self.scanned[self.seed]
        return _histograms(bins, np.maximum(1 - self.round**2, 0)), _histograms(bins, beside)

    def _extent(self, weights: Pixels) -> tuple[float, float]:
        """Fit the ellipsoid's middle and depth to the weights, with a pull towards a ball."""
        areas, depths = weights.sum(axis=(1, 2)), self.depths.ravel()
        middle = np.average(depths, weights=areas)
        variance = np.average((depths - middle) ** 2, weights=areas) + self.step[0] ** 2 / 12
        depth = np.sqrt(5 * variance) ** 0.85 * self.radius**0.15
        return float(np.clip(middle, -0.4 * depth, 0.4 * depth)), float(depth)

    def _joined_to_the_box(self, found: Voxels) -> Voxels:
        parts, count = ndimage.label(found)
        areas = np.bincount(parts[self.seed][self.boxed], minlength=count + 1)
        areas[0] = 0
        return np.asarray((areas > areas.max() / 10)[parts])

    def _blurred(self, values: Pixels, radii: float) -> Pixels:
        widths = radii * self.radius / self.step
        return np.asarray(ndimage.gaussian_filter(values, widths, truncate=2.5))


def _together(by_each: list[Pixels], clarity: Pixels, out: Pixels) -> Pixels:
    """Join the sequences' log odds, where `clarity` says how well each tells lesion from the rest.

    The clearest decide the rim, and the boxed one counts double. Towards the middle, any one is
    enough, so that a core that looks normal in one sequence is not left out.
    """
    if len(by_each) == 1:
        return by_each[0]
    weights = np.r_[2, np.ones(len(by_each) - 1)] * clarity**4 + 1e-9
    mean = np.tensordot((weights / weights.sum()).astype(np.float32), by_each, 1)
    return np.asarray(mean + (np.max(by_each, axis=0) - mean) * np.clip(2 * (0.7 - out), 0, 1))


def _histograms(bins: list[Pixels], weights: Pixels) -> Pixels:
    """Return a row for each sequence, with the share of the weights that falls in each bin."""
    counts = np.array([np.bincount(each.ravel(), weights.ravel(), _BINS) for each in bins])
    shares: Pixels = ndimage.gaussian_filter1d(counts, 1) / (counts[0].sum() or 1)
    return shares.astype(np.float32)
