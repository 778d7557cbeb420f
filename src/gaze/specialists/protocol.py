"""Define what a segmenter or a specialist is given, and what it returns.

Both are given the slices of one plane, turned as the viewer first shows them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np

from gaze.core.findings import Finding
from gaze.core.geometry import PixelRect, Place, Point, SliceGrid
from gaze.core.mask import Mask, Voxels
from gaze.core.space import Block, VoxelGrid
from gaze.scans.pixels import luminance
from gaze.scans.series import Series
from gaze.scans.window import Pixels, Window

CHEST_FILM = "chest film"

Voxel: TypeAlias = tuple[int, int, int]
"""A voxel is given by its slice, row and column in a stack."""


@dataclass(frozen=True, eq=False)
class Slices:
    """A segmenter works on these slices. They are read only when it asks for them."""

    series: Series
    place: Place
    """The model pointed at this slice."""
    whole: bool
    """If this is set, the stack holds every slice of that plane, and not just the one."""
    others: tuple[Series, ...] = ()
    """These are the other sequences of the same visit that lie in the same space."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """Return the numbers of slices, rows and columns. `segment_region` gives one slice."""
        count, rows, columns = self.grid.shape
        return count if self.whole else 1, rows, columns

    @cached_property
    def spacing(self) -> tuple[float, float, float]:
        """Return the millimetres along each axis. An unknown spacing is taken to be one pixel."""
        across, down = self.pixel_mm or (1.0, 1.0)
        return self._thickness or min(across, down), down, across

    @property
    def window(self) -> Window:
        """Return the image's opening window. Its `apply` gives grey levels from 0 to 255."""
        return self.series.slice(*self.place[1:]).window

    def read(self, block: Block = (slice(None),) * 3) -> Pixels:
        """Return values in the source's units, with any colours on a fourth axis. NaN may occur."""
        _, plane, _, frame = self.place
        indices = range(self.first, self.first + self.shape[0])[block[0]]
        return np.stack([self.series.values(plane, at, frame or 0)[block[1:]] for at in indices])

    def read_others(self, block: Block = (slice(None),) * 3) -> list[Pixels]:
        """Return each other sequence's values at the same voxels, with NaN where it has none."""
        slices = range(self.first, self.first + self.shape[0])[block[0]]
        grid = self.grid.part((slice(slices.start, slices.stop), *block[1:]))
        return [each.values_on(grid) for each in self.others]

    @property
    def is_ct(self) -> bool:
        """Return whether the values are in HU. If a file does not say, fat or air gives it away."""
        unnamed = self.series.units is None and self.series.modality is None
        return self.series.units == "HU" or (unnamed and -1100 < self.series.window.low < -50)

    @property
    def grid(self) -> VoxelGrid:
        """Return the grid of the whole plane."""
        return self.series.plane(self.place.plane).grid

    @property
    def first(self) -> int:
        """Return the number, in the whole plane, of the first of these slices."""
        return 0 if self.whole else self.place.slice or 0

    @property
    def pixel_mm(self) -> Point | None:
        return self.series.slice_grid(self.place).spacing_mm

    @property
    def in_millimetres(self) -> bool:
        return bool(self.pixel_mm and self._thickness)

    def voxel_at(self, shown: SliceGrid, point: Point) -> Voxel | None:
        """Return the voxel at a point of any slice of the study, if it lies in these slices."""
        (x, y), index = point, shown.slice or 0
        if shown.place[:2] != self.place[:2]:
            world = shown.to_world(point)
            if not (shown.patient and self.grid.in_patient and self.series.covers(world)):
                return None
            index = int(self.grid.nearest_slice(world))
            x, y = self.series.slice_grid(self.place._replace(slice=index)).to_pixels(world)
        count, rows, columns = self.shape
        if not (0 <= index - self.first < count and 0 <= y <= rows and 0 <= x <= columns):
            return None
        return index - self.first, min(int(y), rows - 1), min(int(x), columns - 1)

    @cached_property
    def _thickness(self) -> float | None:
        """Return the mean distance from the slice that was pointed at to its neighbours."""
        if self.grid.in_patient and self.grid.shape[0] > 1:
            return float(np.gradient(self.grid.depths)[self.place.slice or 0])
        return self.series.slice_mm


def displayed(stack: Slices) -> Pixels:
    """Return grey levels from 0 to 1 in the opening window, as floats that lose no depth."""
    window = stack.window
    return np.stack([luminance(window.apply(each)) / 255 for each in stack.read()])


@dataclass(frozen=True)
class Hints:
    """Hints hold all that a model has said about one lesion. There is a box, a point or both."""

    slice: int
    """The box and the point lie on this slice."""
    box: PixelRect | None = None
    """The box is `(x1, y1, x2, y2)`, on the edges of pixels."""
    point: Voxel | None = None
    include: tuple[Voxel, ...] = ()
    """An earlier outline wrongly left these voxels out."""
    exclude: tuple[Voxel, ...] = ()
    level: int = 0
    """Make the outline this many steps looser than usual or, if it is negative, tighter."""
    slices: tuple[int, int] | None = None
    """These are the lesion's first and last slice. Whatever is returned beyond them is dropped."""
    visible: PixelRect | None = None
    """The model saw this part of the slice, which suggests the size of a lesion at a point."""


@runtime_checkable
class Segmenter(Protocol):
    """A segmenter turns hints into a mask. Episodes share one, perhaps from several threads."""

    name: str
    """The name identifies it in a run's settings, so it should change when the weights do."""

    def segment(self, stack: Slices, hints: Hints) -> Voxels:
        """Return a boolean array of `stack.shape`, with nothing set if there is no lesion."""


@dataclass(frozen=True, kw_only=True)
class Opinion:
    """This is what a specialist makes of one series. Give the parts that it has."""

    scores: Mapping[str, float] = field(default_factory=dict)
    """Each class's score from 0 to 1, at which 0.5 or more means that it is present."""
    findings: Sequence[Finding] | None = None
    """A box for each lesion. An empty list says that there is none."""
    lesions: Mapping[str, Voxels | Mask] = field(default_factory=dict)
    """A boolean array of the stack's shape for each kind of lesion. Each part is a finding."""
    anatomy: Mapping[str, Voxels | Mask] = field(default_factory=dict)
    """Such an array for each normal structure. These are outlined, but are no findings."""
    measurements: Mapping[str, float] = field(default_factory=dict)
    """Other numbers, each with a name that ends in its unit, such as `heart_width_mm`."""
    declined: str | None = None
    """Why it cannot read this image. If this is set, the other parts are ignored."""


@runtime_checkable
class Specialist(Protocol):
    """A specialist is a trained model or an algorithm that reads a whole series.

    The model is told its `description`, or else its docstring. If it has the attribute `reads`,
    which is "chest film" or a DICOM modality such as "CT", it is given no other kind of image.
    """

    name: str
    revision: str
    """The revision is part of a run's identity, so it should change when the weights do."""

    def run(self, stack: Slices) -> Opinion:
        """Read every slice of one series. GAZE makes one call at a time."""
