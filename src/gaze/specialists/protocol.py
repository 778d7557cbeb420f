"""What the outlining tools ask of a segmenter."""

from dataclasses import dataclass
from typing import Protocol, TypeAlias, runtime_checkable

from gaze.core.geometry import PixelRect
from gaze.core.mask import Voxels
from gaze.specialists.slices import Slices

Voxel: TypeAlias = tuple[int, int, int]
"""A slice, a row and a column of a stack."""


@dataclass(frozen=True)
class Hints:
    """All that a model has said about one lesion. There is a box, a point or both."""

    slice: int
    """The slice that holds the box and the point."""
    box: PixelRect | None = None
    """`(x1, y1, x2, y2)`, on the edges of pixels."""
    point: Voxel | None = None
    include: tuple[Voxel, ...] = ()
    """Voxels that an earlier outline wrongly left out."""
    exclude: tuple[Voxel, ...] = ()
    level: int = 0
    """Steps looser than the segmenter's own choice or, if negative, tighter."""
    slices: tuple[int, int] | None = None
    """The lesion's first and last slice. Whatever is returned beyond them is dropped."""
    visible: PixelRect | None = None
    """The part of the slice that the model saw, which suggests the size of a lesion at a point."""


@runtime_checkable
class Segmenter(Protocol):
    """Turns hints into a mask. Episodes share one, and may call it from several threads."""

    name: str
    """Identifies it in a run's settings, so it should change when the weights do."""

    def segment(self, stack: Slices, hints: Hints) -> Voxels:
        """A boolean array of `stack.shape`, with nothing set if there is no lesion."""
