"""What comparing a prediction with a case's lesions found. It is all that the metrics need."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Claim:
    """One finding, or one component of a predicted mask."""

    kind: Literal["hit", "false", "ignored"]
    """One that repeats another's lesion, or is of a speck, is ignored."""
    score: float
    lesion: int | None = None
    iou: float = 0.0
    """Of its 3D box with that lesion's."""


@dataclass(frozen=True, slots=True)
class Match:
    claims: Sequence[Claim] = ()
    found: Sequence[int] = ()
    """The lesions that were detected."""
    ious: Sequence[Sequence[float]] = ()
    """If the truth is placed boxes: each finding's IoU with each, on the slices that they share."""
    volume_error: float | None = None
    volume_error_ml: float | None = None
    dice: float | None = None
    """`None` if nothing was outlined."""
    hd95_mm: float | None = None
