"""Measure an outline, and look for signs that it is wrong."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gaze.core.findings import Finding, Location
from gaze.core.geometry import PixelRect, Place, Rect
from gaze.core.mask import Mask, Voxels, bounds, largest_slice
from gaze.core.space import Block
from gaze.scans.series import Series
from gaze.scans.window import Pixels
from gaze.specialists.blocks import around, ends, grey, rect_of
from gaze.specialists.protocol import Hints, Slices


@dataclass(frozen=True, eq=False)
class Outline:
    mask: Mask
    stack: Slices
    hints: Hints | None
    """What the segmenter made it from. An outline that was given or edited has none."""
    block: Block
    voxels: Voxels
    """These are the voxels of `block`, the smallest part of the stack that holds the outline."""
    label: str | None = None
    author: str | None = None
    """The specialist or the reader who made it."""
    score: float | None = None
    field: Rect | None = None
    """The part of each slice that its montage shows. A correction keeps it if it can."""

    @classmethod
    def of(cls, voxels: Voxels, stack: Slices, hints: Hints | None = None) -> Self | None:
        """Return the outline of an array of the stack's shape, or `None` if nothing is set."""
        if (block := bounds(voxels)) is None:
            return None
        kept, start = voxels[block].copy(), ends(block)[0] + (stack.first, 0, 0)
        return cls(Mask.of(kept, stack.grid, start.tolist()), stack, hints, block, kept)

    @classmethod
    def of_mask(
        cls,
        mask: Mask,
        series: Series,
        place: Place,
        label: str | None = None,
        author: str | None = None,
        score: float | None = None,
    ) -> Self | None:
        """Return a mask on any grid as an outline, or `None` if it lies outside the series.

        `place` gives the number of the series, and perhaps a plane and a frame.
        """
        shown = series.slice(*place[1:]).grid.place._replace(image=place.image)
        stack = Slices(series, shown, whole=True)
        outline = cls.of(mask.on(stack.grid), stack)
        return outline and replace(outline, label=label, author=author, score=score)

    def on(self, stack: Slices) -> Voxels:
        """Return it as an array of the shape of its own stack, or of another in its space."""
        if not stack.grid.lies_on(self.stack.grid):
            return self.mask.on(stack.grid)[stack.first : stack.first + stack.shape[0]]
        whole = np.zeros(stack.grid.shape, np.bool_)
        whole[self.stack.first :][self.block] = self.voxels
        return whole[stack.first : stack.first + stack.shape[0]]

    @property
    def image(self) -> int:
        return self.stack.place.image

    @property
    def largest(self) -> int:
        """Return the slice on which it has the most area or, of several, the middle one."""
        return int(self.block[0].start + (largest_slice(self.voxels) or 0))

    @property
    def footprint(self) -> PixelRect:
        """Return the box that holds it on every slice."""
        return rect_of(self.block)

    @property
    def finding(self) -> Finding:
        (image, plane, shown, frame), first = self.stack.place, self.stack.first
        slices = first + self.block[0].start, first + self.block[0].stop - 1
        location = Location(self.footprint, image, plane, frame=frame, mask=self.mask)
        if shown is not None:
            location = replace(location, slice=first + self.largest, slices=slices)
        return Finding(location, self.label, self.score, author=self.author)

    def leaks(self) -> list[str]:
        """Describe each sign that the outline has run into other tissue."""
        signs, areas = [], self.voxels.sum(axis=(1, 2))
        if self.hints and (box := self.hints.box) and not self.hints.include:
            low, high = (each[:0:-1] for each in ends(self.block))
            beyond = np.maximum(box[:2] - low, high + 1 - box[2:]) - 2
            if (beyond > 0.4 * np.subtract(box[2:], box[:2])).any():
                signs.append("it runs far beyond your box")
            if self._only_fills(box, self.hints.slice):
                signs.append("it only fills your box, so its size is your box's")
        before, after = (np.maximum.accumulate(areas[::way])[::way] for way in (1, -1))
        sides = np.minimum(before, after)
        if (necks := (areas < sides / 2) & (sides > areas.max() / 4)).any():
            neck = self.block[0].start + np.where(necks, areas, np.inf).argmin()
            signs.append(f"it narrows at slice {neck} and widens again")
        return signs

    def open_sides(self) -> list[str]:
        """Return the sides of the hinted box beyond which the boxed slice looks like the lesion."""
        from scipy import ndimage

        box, index = (self.hints.box, self.hints.slice) if self.hints else (None, 0)
        if box is None or not self.block[0].start <= index < self.block[0].stop:
            return []
        x1, y1, x2, y2 = box
        band = max(2, min(x2 - x1, y2 - y1) // 16)
        (slices, rows, columns), padded = self._with_margin(2 * band)
        inside = padded[index - slices.start]
        values = grey(self.stack.read((slice(index, index + 1), rows, columns)))[0]
        away = ndimage.distance_transform_edt(~inside)
        # The pixels next to the rim are blurred with it, so they are left out.
        beside = (away > band / 2) & (away <= 1.5 * band)
        if not (inside.any() and beside.any()):
            return []
        usual = np.median(values[beside])
        contrast = np.median(values[inside]) - usual
        if abs(contrast) <= 3 * np.median(np.abs(np.diff(values, axis=1))):
            return []
        y, x = np.nonzero(beside & ((values - usual) / contrast > 2 / 3))
        y, x = y + rows.start, x + columns.start
        past = {"left": x < x1, "right": x >= x2, "top": y < y1, "bottom": y >= y2}
        lengths = {"left": y2 - y1, "right": y2 - y1, "top": x2 - x1, "bottom": x2 - x1}
        return [side for side in past if past[side].sum() / band >= max(2, lengths[side] / 5)]

    def share_without_edge(self) -> float:
        """Return the share of the rim, within the slices, that has like values on both sides."""
        from scipy import ndimage

        stride = max(1, (max(self.voxels.shape[1:]) - 1) // 128)
        block, inside = self._with_margin(4 * stride)
        thinned = np.s_[:: max(1, len(inside) // 24), ::stride, ::stride]
        inside, values = inside[thinned], grey(self.stack.read(block)[thinned])
        rim = inside & ndimage.maximum_filter(~inside, (1, 3, 3))
        if not rim.any():
            return 0.0

        def mean_near_rim(side: Voxels) -> Pixels:
            total, weight = (
                ndimage.uniform_filter(each, (1, 7, 7))[rim]
                for each in (values * side, side.astype(np.float32))
            )
            return total / weight  # type: ignore[no-any-return]

        steps = np.abs(mean_near_rim(inside) - mean_near_rim(~inside))
        noise = np.median(np.abs(np.diff(values, axis=2))) if values.shape[2] > 1 else 0
        return float(np.mean(steps <= max(np.percentile(steps, 75) / 5, noise / 2)))

    def _only_fills(self, box: PixelRect, index: int) -> bool:
        """Return whether it is the box itself, or else the ellipse in it with few edges to show."""
        x1, y1, x2, y2 = box
        if min(x2 - x1, y2 - y1) < 10 or not self.block[0].start <= index < self.block[0].stop:
            return False
        here = self.voxels[index - self.block[0].start]
        y, x = np.ogrid[self.block[1:]]
        y, x = (2 * y + 1 - y1 - y2) / (y2 - y1), (2 * x + 1 - x1 - x2) / (x2 - x1)
        square, round_ = np.maximum(abs(x), abs(y)) <= 1, np.hypot(x, y) <= 1
        boxed = (x2 - x1) * (y2 - y1)
        is_box = 2 * (here & square).sum() > 0.96 * (here.sum() + boxed)
        is_ellipse = 2 * (here & round_).sum() > 0.9 * (here.sum() + boxed * np.pi / 4)
        return bool(is_box or (is_ellipse and self.share_without_edge() > 0.5))

    def _with_margin(self, pixels: int) -> tuple[Block, Voxels]:
        """Return the block widened on each slice, and the outline's voxels in that wider block."""
        (low, high), margin = ends(self.block), np.array([0, pixels, pixels])
        block = around(low - margin, high + margin, self.stack.shape)
        start, end = ends(block)
        return block, np.pad(self.voxels, np.transpose([low - start, end - high]))
