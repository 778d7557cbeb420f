"""The slices of one plane as an array, turned as the viewer first shows them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gaze.geometry import Grid
from gaze.imaging.linking import covers, nearest_slice, to_pixels, to_world
from gaze.imaging.segmentation.blocks import Block
from gaze.imaging.source import Slice, Source
from gaze.imaging.window import Pixels, Window
from gaze.mask import PIXEL_SPACE, Mask, Voxels


@dataclass(frozen=True, eq=False)
class Slices:
    """The slices that a segmenter works on. They are read only when it asks for them."""

    _source: Source
    _shown: Slice
    _whole: bool
    """Whether this is every slice of the plane, or just the one shown."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """Slices, rows and columns. `segment_region` gives one slice."""
        width, height = self.grid.size
        return self._source.count(self.grid.plane) if self._whole else 1, height, width

    @cached_property
    def spacing(self) -> tuple[float, float, float]:
        """Along each axis, in millimetres. What the file does not give is taken for a pixel."""
        across, down = self.grid.spacing_mm or (1.0, 1.0)
        return self._thickness or min(across, down), down, across

    @property
    def window(self) -> Window:
        """The one that the image opens with. Its `apply` gives grey levels from 0 to 255."""
        return self._shown.window

    def read(self, block: Block = (slice(None),) * 3) -> Pixels:
        """Values in the source's units, with any colours along a fourth axis. There may be NaN."""
        if not self._whole:
            return self._shown.values[None][block]
        indices = range(self.shape[0])[block[0]]
        return np.stack([self._slice(at).values[block[1:]] for at in indices])

    @property
    def grid(self) -> Grid:
        return self._shown.grid

    @property
    def located(self) -> bool:
        return self._shown.located

    @property
    def first(self) -> int:
        """The viewer's number for slice 0."""
        return 0 if self._whole else self.grid.slice or 0

    @property
    def in_millimetres(self) -> bool:
        return bool(self.grid.spacing_mm and self._thickness)

    def grid_at(self, index: int) -> Grid:
        return replace(self._slice(index).grid, image=self.grid.image) if self._whole else self.grid

    def mask(self, voxels: Voxels, block: Block) -> Mask:
        """Where the voxels of a block lie in the patient or, with no position, in the image."""
        corner = [each.start for each in block]
        if self.grid.patient is None:
            matrix = np.array(PIXEL_SPACE)
            matrix[:, 3] = matrix @ [corner[0] + self.first, *corner[1:], 1]
            return Mask.cut_from(voxels, matrix, in_patient=False)
        across, down = np.array(self.grid.patient[1:])
        origins = self._origins(block[0].start, block[0].stop)
        origins += (corner[1] + 0.5) * down + (corner[2] + 0.5) * across
        steps = np.diff(origins, axis=0)
        step, origin = steps.mean(axis=0), origins[1]
        if np.ptp(steps, axis=0).max() > 0.02 * np.linalg.norm(step):
            # A mask's slices are evenly spaced, so each of these becomes several thin ones.
            edges = ((origins[1:] + origins[:-1]) / 2 - origin) @ step / (step @ step)
            count = round(4 * np.ptp(edges) / np.diff(edges).min())
            middles = edges[0] + (np.arange(count) + 0.5) * np.ptp(edges) / count
            voxels = voxels[np.searchsorted(edges, middles) - 1]
            origin, step = origin + middles[0] * step, step * np.ptp(edges) / count
        return Mask.of(voxels, np.column_stack([step, down, across, origin]))

    def locate(self, grid: Grid, x: float, y: float) -> tuple[int, int, int] | None:
        """The voxel at a point of any slice of the study, if the point lies in this stack."""
        index = grid.slice or 0
        if (grid.image, grid.plane) != (self.grid.image, self.grid.plane):
            if not (grid.patient and self.grid.patient):
                return None
            point = to_world(grid, (x, y))
            if not covers(self._source, point):
                return None
            index = nearest_slice(self._source, self.grid.plane, point)
            x, y = to_pixels(self._slice(index).grid, point)
        index -= self.first
        count, height, width = self.shape
        if not (0 <= index < count and 0 <= y <= height and 0 <= x <= width):
            return None
        return index, min(int(y), height - 1), min(int(x), width - 1)

    def _slice(self, index: int) -> Slice:
        return self._source.slice(self.grid.plane, index, self.grid.frame or 0)

    def _origins(self, start: int, stop: int) -> Pixels:
        """The corners of these slices in the patient, and of one more at each end."""
        count, origins = self._source.count(self.grid.plane), []
        for index in range(self.first + start - 1, self.first + stop + 1):
            patient = self._slice(min(max(index, 0), count - 1)).grid.patient
            assert patient is not None
            origins.append(patient[0])
        corners = np.array(origins)
        if count == 1:
            corners += np.outer([-1, 0, 1], self._normal * self.spacing[0])
            return corners
        if self.first + start == 0:
            corners[0] = 2 * corners[1] - corners[2]
        if self.first + stop == count:
            corners[-1] = 2 * corners[-2] - corners[-3]
        return corners

    @property
    def _normal(self) -> Pixels:
        assert self.grid.patient is not None
        normal: Pixels = np.cross(*self.grid.patient[1:])
        normal /= np.linalg.norm(normal)
        return normal

    @cached_property
    def _thickness(self) -> float | None:
        if self.grid.patient and self._source.count(self.grid.plane) > 1:
            index = (self.grid.slice or 0) - self.first
            before, _, after = self._origins(index, index + 1)
            return abs(float((after - before) @ self._normal)) / 2
        return next(iter((self._source.spacing_mm or ())[2:]), None)
