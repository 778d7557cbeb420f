"""A numbered outline, and what is measured of it."""

from dataclasses import dataclass

import cv2
import numpy as np

from gaze.core.findings import Finding, Location
from gaze.core.geometry import PixelRect, Point
from gaze.core.mask import Mask, Voxels, largest_slice
from gaze.core.space import Block
from gaze.scans.window import Pixels
from gaze.specialists.blocks import around, ends, grey
from gaze.specialists.protocol import Hints
from gaze.specialists.slices import Slices


@dataclass(frozen=True, eq=False)
class Outline:
    mask: Mask
    stack: Slices
    hints: Hints
    block: Block
    """The smallest that holds it."""
    voxels: Voxels
    """Those of the block."""

    @property
    def image(self) -> int:
        return self.stack.place.image

    @property
    def largest(self) -> int:
        """The slice on which it has the most area. Of several, the middle one."""
        return int(self.block[0].start + (largest_slice(self.voxels) or 0))

    @property
    def footprint(self) -> PixelRect:
        """The box that holds it on every slice."""
        _, rows, columns = self.block
        return columns.start, rows.start, columns.stop, rows.stop

    @property
    def finding(self) -> Finding:
        (image, plane, shown, frame), first = self.stack.place, self.stack.first
        if shown is None:
            return Finding(Location(self.footprint, image, mask=self.mask))
        slices = first + self.block[0].start, first + self.block[0].stop - 1
        place = image, plane, first + self.largest, frame
        return Finding(Location(self.footprint, *place, slices, mask=self.mask))

    def on(self, index: int) -> Voxels:
        pixels: Voxels = self.voxels[index - self.block[0].start]
        return pixels

    def box(self, index: int) -> PixelRect:
        x, y, width, height = cv2.boundingRect(self.on(index).astype(np.uint8))
        x, y = x + self.block[2].start, y + self.block[1].start
        return x, y, x + width, y + height

    def long_axis(self, index: int, spacing: Point = (1.0, 1.0)) -> float:
        """The greatest distance on a slice between the middles of two outermost pixel edges."""
        rims = cv2.findContours(
            self.on(index).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )[0]
        hull = cv2.convexHull(np.vstack(rims))
        edges = (hull + np.array([(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)])).reshape(-1, 2)
        edges *= spacing
        return float(np.linalg.norm(edges[:, None] - edges, axis=2).max())

    def leaks(self) -> list[str]:
        """Each sign that the outline has run into other tissue."""
        signs, areas = [], self.voxels.sum(axis=(1, 2))
        if (box := self.hints.box) and not self.hints.include:
            low, high = (each[:0:-1] for each in ends(self.block))
            beyond = np.maximum(box[:2] - low, high + 1 - box[2:]) - 2
            if (beyond > 0.4 * np.subtract(box[2:], box[:2])).any():
                signs.append("it runs far beyond your box")
        before, after = (np.maximum.accumulate(areas[::way])[::way] for way in (1, -1))
        sides = np.minimum(before, after)
        if (necks := (areas < sides / 2) & (sides > areas.max() / 4)).any():
            neck = self.block[0].start + np.where(necks, areas, np.inf).argmin()
            signs.append(f"it narrows at slice {neck} and widens again")
        return signs

    def open_sides(self) -> list[str]:
        """The sides of the hinted box past which its signal goes on, on the boxed slice."""
        from scipy import ndimage

        box, index = self.hints.box, self.hints.slice
        if box is None or not self.block[0].start <= index < self.block[0].stop:
            return []
        (x1, y1, x2, y2), (low, high) = box, ends(self.block)
        band = max(2, min(x2 - x1, y2 - y1) // 16)
        low[0] = high[0] = index
        margin = np.array([0, 2, 2]) * band
        block = around(low - margin, high + margin, self.stack.shape)
        start, end = ends(block)
        inside = np.pad(self.on(index), np.transpose([low - start, end - high])[1:])
        away, values = ndimage.distance_transform_edt(~inside), grey(self.stack.read(block))[0]
        # The pixels next to the rim are blurred with it, so they are left out.
        beside = (away > band / 2) & (away <= 1.5 * band)
        if not (inside.any() and beside.any()):
            return []
        usual = np.median(values[beside])
        contrast = np.median(values[inside]) - usual
        if abs(contrast) <= 3 * np.median(np.abs(np.diff(values, axis=1))):
            return []
        rows, columns = np.nonzero(beside & ((values - usual) / contrast > 2 / 3))
        y, x = rows + start[1], columns + start[2]
        past = {"left": x < x1, "right": x >= x2, "top": y < y1, "bottom": y >= y2}
        lengths = (y2 - y1,) * 2 + (x2 - x1,) * 2
        return [
            side
            for (side, alike), length in zip(past.items(), lengths, strict=True)
            if alike.sum() / band >= max(2, length / 5)
        ]

    def share_without_edge(self) -> float:
        """How much of the rim, within the slices, has like values on both sides."""
        from scipy import ndimage

        low, high = ends(self.block)
        stride = max(1, int((high - low)[1:].max()) // 128)
        margin = np.array([0, 4, 4]) * stride
        block = around(low - margin, high + margin, self.stack.shape)
        inside = np.pad(self.voxels, np.transpose([low - ends(block)[0], ends(block)[1] - high]))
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
