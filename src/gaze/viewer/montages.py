"""This module chooses the slices of a montage, and cuts away the empty space around them."""

import math
from collections.abc import Callable, Sequence

from gaze.core.geometry import PixelRect, area, intersect
from gaze.core.types import Picture
from gaze.scans.patient import Patient
from gaze.viewer.anatomy import anatomy_in, around, tissue_values, with_context
from gaze.viewer.encoding import levels, orientation
from gaze.viewer.rendering import caption, render
from gaze.viewer.sheets import Render, Tile, in_rows, packed, spread
from gaze.viewer.view import View, ViewSpec

_ALL_SHOWN = 24
"""An overview shows every slice of a stack that has no more than this."""
_OVERVIEW_SCALE = 1.15
"""An overview has 20 tiles in place of 16 only if each is still magnified this much."""
_SAMPLED_SLICES = 6
_SPECK = 0.15
"""A share of the box around the middle slice's anatomy."""
_NOTHING = 0, 0, 0, 0


class MontageMaker:
    """This makes montages of one plane of an image, in the window and crop of the view `like`.

    `alike` holds a view of each image that has the same grid. The anatomy of them all is kept, so
    that their montages show the same slices, cropped alike. Their makers may share what is `found`.
    """

    def __init__(
        self,
        patient: Patient,
        like: View,
        alike: Sequence[View] = (),
        found: dict[int, PixelRect | None] | None = None,
    ) -> None:
        self._patient, self._like, self._alike = patient, like, alike or [like]
        self._count = patient[like.grid.image].count(like.grid.plane)
        self._found = {} if found is None else found

    def bulk(self) -> tuple[int, int]:
        """Return the range of slices that hold anatomy, without the specks at its very ends."""
        first, last = _ends(0, self._count - 1, self._holds_anatomy)
        least = _SPECK * area(self._anatomy((first + last) // 2) or _NOTHING)
        return _ends(first, last, lambda index: area(self._anatomy(index) or _NOTHING) >= least)

    def montage(self, first: int, last: int, count: int, draw: Render) -> Picture:
        indices = spread(*_ends(min(first, last), max(first, last), self._holds_anatomy), count)
        return self._picture(indices, "", draw, math.inf)

    def overview(self, first: int, last: int) -> Picture:
        """Show the middle slices of equal parts of a range, in a share of the display's pixels."""
        like, length = self._like, last - first + 1
        pixels = like.display.size**2 * min(0.74, 0.35 + 0.02 * length)
        tile = area(self._anatomy((first + last) // 2) or like.rect) * _OVERVIEW_SCALE**2
        count = length if length <= _ALL_SHOWN else 20 if 20 * tile <= pixels else 16
        indices = [first + int((part + 0.5) * length / count) for part in range(count)]
        sample = (self._slice_at(at) for at in indices[:: math.ceil(count / _SAMPLED_SLICES)])
        tissue = tissue_values(sample)
        window = levels(like, tissue) if tissue.size or like.slice.units else ""
        return self._picture(indices, window, View.render, pixels)

    def _anatomy(self, index: int) -> PixelRect | None:
        if index not in self._found:
            each = (anatomy_in(self._slice_at(index, of).slice, of.window) for of in self._alike)
            self._found[index] = around(rects) if (rects := list(filter(None, each))) else None
        return self._found[index]

    def _slice_at(self, index: int, of: View | None = None) -> View:
        place = (of or self._like).grid.place._replace(slice=index)
        return render(self._patient, ViewSpec(place, self._like.display))

    def _picture(
        self, indices: Sequence[int], window: str, draw: Render, most_pixels: float
    ) -> Picture:
        like = self._like
        indices = list(filter(self._holds_anatomy, indices)) or indices
        crop = self._crop(indices)
        framing = {"window": like.spec.window, "visible": crop, "scale": like.showing(crop).scale}
        tiles = [(str(at), self._slice_at(at).changed(**framing)) for at in indices]
        rows = in_rows(tiles, like.display, most_pixels)
        kind = " ".join(filter(None, (like.slice.grid.plane, "slices")))
        contents = f"montage of {kind} {' '.join(map(str, indices))} (of 0-{self._count - 1})"
        if indices[-1] - indices[0] >= len(indices):
            contents += ", the slices between these are not shown"
        facts = caption(self._patient, like.grid), window, contents, orientation(tiles[0][1])
        label = ", ".join(filter(None, facts))
        return packed(list(map(self._trimmed, rows)), like.display, label, draw, most_pixels)

    def _trimmed(self, row: Sequence[Tile]) -> list[Tile]:
        """Cut a row to the height of its own anatomy. Its columns still line up."""
        x1, y1, x2, y2 = row[0][1].rect
        _, top, _, bottom = self._crop([view.slice.grid.slice or 0 for _, view in row])
        rect = x1, max(y1, top), x2, min(y2, bottom)
        return [(name, view.changed(visible=rect)) for name, view in row]

    def _crop(self, indices: Sequence[int]) -> PixelRect:
        found = list(filter(None, map(self._anatomy, indices)))
        if not (found and self._like.is_whole):
            return self._like.rect
        return with_context(around(found), self._like.slice.grid.size)

    def _holds_anatomy(self, index: int) -> bool:
        return area(intersect(self._anatomy(index) or _NOTHING, self._like.rect)) > 0


def _ends(first: int, last: int, is_wanted: Callable[[int], bool]) -> tuple[int, int]:
    """Return a range without the unwanted slices at its ends, unless none is wanted."""
    indices = range(first, last + 1)
    return next(filter(is_wanted, indices), first), next(filter(is_wanted, indices[::-1]), last)
