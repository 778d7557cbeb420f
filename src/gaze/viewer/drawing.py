"""This module draws boxes, rulers, outlines and text over rendered pictures.

Marks and masks lie in source coordinates, so any view can show them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from gaze.core.geometry import Place, Point, Rect, area, clip
from gaze.core.mask import Mask
from gaze.scans.window import Pixels
from gaze.viewer.view import View

COLOURS = {
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "yellow": (255, 255, 0),
    "blue": (0, 0, 255),
    "white": (255, 255, 255),
    "cyan": (0, 255, 255),
    "magenta": (255, 0, 255),
}
_TOO_DARK_FOR_TEXT = ("red", "blue")
"""JPEG keeps thin strokes by their luminance, and on black these have too little."""
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_TYPE_SIZE = 0.45
_OUTLINE_COLOURS = ("red", "green", "magenta", "cyan", "yellow")


def canvas(picture: Pixels) -> Pixels:
    """Return a colour copy to draw on."""
    return cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB) if picture.ndim == 2 else picture.copy()


def draw_box(picture: Pixels, box: Rect, colour: str, label: str | None = None) -> None:
    x1, y1, x2, y2 = map(round, box)
    corner = max(x1, x2 - 1), max(y1, y2 - 1)
    cv2.rectangle(picture, (x1, y1), corner, COLOURS[colour], _stroke(picture) + 1)
    if label:
        above = y1 - _text_size(label, _type_size(picture))[1] - 3
        draw_text(picture, (x1, above if above >= 0 else y2 + 3), label, colour)


def draw_line(picture: Pixels, start: Point, end: Point, colour: str) -> None:
    """Draw a line with a black shadow, or JPEG would lose it on a grey of equal brightness."""
    stroke = _stroke(picture)
    for shift, ink in ((stroke, (0, 0, 0)), (0, COLOURS[colour])):
        first, last = ((round(x) + shift, round(y) + shift) for x, y in (start, end))
        cv2.line(picture, first, last, ink, stroke)


def draw_outline(picture: Pixels, points: Pixels, colour: str) -> None:
    """Join points, given on pixel edges, into a closed line."""
    corners = np.rint(points - 0.5).astype(np.int32)
    cv2.polylines(picture, [corners], True, COLOURS[colour], _stroke(picture), cv2.LINE_AA)


def draw_text(
    picture: Pixels, corner: Point, text: str, colour: str, size: float | None = None
) -> None:
    """Write on a black plate whose top-left is near `corner`, moved to stay in the picture."""
    size = size or _type_size(picture)
    width, height = _text_size(text, size)
    x = max(0, min(round(corner[0]), picture.shape[1] - width))
    y = max(0, min(round(corner[1]), picture.shape[0] - height))
    picture[y : y + height, x : x + width] = 0
    ink = COLOURS["white" if colour in _TOO_DARK_FOR_TEXT or picture.ndim == 2 else colour]
    origin = x + 2, y + round(height * 0.75)
    cv2.putText(picture, _printable(text), origin, _FONT, size, ink, 1, cv2.LINE_AA)


def _text_size(text: str, size: float) -> tuple[int, int]:
    (width, height), below = cv2.getTextSize(_printable(text), _FONT, size, 1)
    return width + 4, height + below + 4


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _type_size(picture: Pixels) -> float:
    return float(min(0.7, max(0.35, max(picture.shape[:2]) / 1200)))


def _stroke(picture: Pixels) -> int:
    return max(1, round(int(max(picture.shape[:2])) / 640))


@dataclass(frozen=True)
class BoxMark:
    place: Place
    box: Rect
    colour: str
    label: str | None

    def draw(self, picture: Pixels, view: View) -> None:
        box = view.to_source.inverse().rect(self.box)
        if area(clip(box, view.size)):
            draw_box(picture, box, self.colour, self.label)


@dataclass(frozen=True)
class Ruler:
    place: Place
    ends: tuple[Point, Point]
    label: str

    def draw(self, picture: Pixels, view: View) -> None:
        start, end = (view.to_source.inverse().point(*each) for each in self.ends)
        first, last = ((round(x), round(y)) for x, y in (start, end))
        visible, first, last = cv2.clipLine((0, 0, *view.size), first, last)  # type: ignore[assignment]
        if visible:
            draw_line(picture, first, last, "cyan")
            x, y = max(first, last)
            draw_text(picture, (x + 4, y + 4), self.label, "cyan", _TYPE_SIZE)


def colour_of(outline: int) -> str:
    return _OUTLINE_COLOURS[(outline - 1) % len(_OUTLINE_COLOURS)]


def with_marks(view: View, marks: Sequence[BoxMark | Ruler], masks: Mapping[int, Mask]) -> Pixels:
    """Return a view's picture. It is in colour only if something is drawn on it."""
    cuts = {n: cut for n, mask in masks.items() if (cut := mask_on(view, mask)) is not None}
    if not (marks or cuts):
        return view.render()
    pixels = canvas(view.render())
    for number, inside in cuts.items():
        draw_mask(pixels, inside, number)
    for mark in marks:
        mark.draw(pixels, view)
    return pixels


def mask_on(view: View, mask: Mask) -> Pixels | None:
    """Return 1 for each pixel of a view that lies in a mask, or `None` if none does."""
    grid, to_view = view.slice.grid, view.to_source.inverse()
    reach = grid.to_pixels(mask.grid.corners)
    box = clip(to_view.rect((*reach.min(axis=0), *reach.max(axis=0))), view.size)
    depths = grid.voxel_grid.slice_at(mask.grid.corners)
    if area(box) == 0 or depths.min() > 0.5 or depths.max() < -0.5 or mask.count == 0:
        return None
    (x1, y1), (x2, y2) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
    rows, columns = np.mgrid[y1:y2, x1:x2] + 0.5
    in_source = np.stack(view.to_source.point(columns, rows), axis=-1)
    inside = np.zeros(view.size[::-1], np.uint8)
    inside[y1:y2, x1:x2] = mask.contains(grid.to_world(in_source))
    return inside if inside.any() else None


def draw_mask(picture: Pixels, inside: Pixels, number: int) -> None:
    """Outline a mask. The line runs just outside it, so that it does not hide a small lesion."""
    grown = cv2.dilate(inside, np.ones((3, 3), np.uint8))
    for contour in cv2.findContours(grown, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        draw_outline(picture, contour[:, 0] + 0.5, colour_of(number))
    x, y, width, _ = cv2.boundingRect(grown)
    draw_text(picture, (x + width + 2, y - 12), str(number), colour_of(number), _TYPE_SIZE)
