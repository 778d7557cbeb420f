"""This module subtracts one image from another, such as before and after contrast."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gaze.core.errors import InputError
from gaze.scans.pixels import luminance
from gaze.scans.series import Series, Slice
from gaze.scans.window import Window
from gaze.viewer.anatomy import is_anatomy

_LEAST_RANGE = 0.25
"""A difference spans at least this share of the window, so that noise does not look like change."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Difference(Slice):
    """This is a slice minus another image at the same place, in a window centred on zero."""

    gain: float
    """What the second image was multiplied by."""
    overlap: float
    """The Dice overlap of the two images' anatomy, which is low if they are not aligned."""


def subtract(shown: Slice, other: Series, frame: int) -> Difference:
    """Subtract another series. Without a shared unit, it is first scaled by the median ratio."""
    first = luminance(shown.values).astype(np.float32)
    second = luminance(other.values_on(shown.grid.voxel_grid, frame)[0])
    known = np.isfinite(first) & np.isfinite(second)
    if not known.any():
        raise InputError("The other image does not cover this slice.")
    one, two = is_anatomy(first, shown.window) & known, is_anatomy(second, other.window) & known
    comparable = one & two & (first > 0) & (second > 0)
    gain = 1.0
    if comparable.any() and not (shown.units and shown.units == other.units):
        gain = float(np.median(first[comparable] / second[comparable]))
    values = np.where(known, first - np.float32(gain) * second, np.float32(0))
    largest = float(np.percentile(np.abs(values[one | two]), 99.5)) if (one | two).any() else 0
    reach = max(largest, _LEAST_RANGE * (shown.window.high - shown.window.low))
    overlap = (2 * (one & two).sum() + 1) / (one.sum() + two.sum() + 1)
    changed: dict[str, Any] = vars(shown) | {"values": values, "window": Window(-reach, reach)}
    return Difference(**changed, gain=gain, overlap=float(overlap))
