"""A window maps the values of a series to grey levels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gaze.core.util.data_files import read_data

Pixels: TypeAlias = NDArray[Any]
"""Pixels are most often rows, columns and perhaps three colour channels."""

PRESETS: dict[str, tuple[int, int]] = read_data(__file__, "presets.toml")


@dataclass(frozen=True, eq=False)
class Window:
    """Values from `low` to `high` become grey levels from 0 to 255."""

    low: float = 0.0
    high: float = 255.0
    curve: Pixels | None = None
    """If the ramp is not straight, this holds its grey levels at even steps across the window."""
    inverted: bool = False
    """In an inverted window low values are white, as in MONOCHROME1."""

    @classmethod
    def of_preset(cls, name: str) -> Window:
        center, width = PRESETS[name]
        return cls(center - width / 2, center + width / 2)

    def serves_as(self, other: Window) -> bool:
        """Return whether this shows the middle of another, with at least half its contrast."""
        shows_middle = self.low < (other.low + other.high) / 2 < self.high
        return shows_middle and self.high - self.low <= 2 * (other.high - other.low)

    @property
    def is_identity(self) -> bool:
        return (self.low, self.high, self.inverted) == (0, 255, False) and self.curve is None

    def is_near(self, other: Window, share: float) -> bool:
        """Return whether both ends lie within this share of the width from the other's."""
        apart = max(abs(self.low - other.low), abs(self.high - other.high))
        return apart <= share * (self.high - self.low)

    def apply(self, values: Pixels) -> Pixels:
        """Return grey levels as floats, so that later operations lose no depth. NaN is black."""
        grey = np.subtract(values, np.float32(self.low), dtype=np.float32)
        if (span := self.high - self.low) != 255:
            grey *= np.float32(255 / span)
        if self.curve is not None:
            steps = np.linspace(0, 255, len(self.curve))
            grey = np.interp(grey, steps, self.curve).astype(np.float32)
        if self.inverted:
            np.subtract(255, grey, out=grey)
        np.clip(grey, 0, 255, out=grey)
        if np.isnan(grey.min()):
            np.nan_to_num(grey, copy=False)
        return grey
