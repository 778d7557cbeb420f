"""Define what the outlining tools ask of a segmenter."""

from dataclasses import dataclass
from typing import Protocol, TypeAlias, runtime_checkable

from gaze.core.geometry import PixelRect
from gaze.core.mask import Voxels
from gaze.specialists.slices import Slices

Voxel: TypeAlias = tuple[int, int, int]
"""A voxel is given by its slice, row and column in a stack."""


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
