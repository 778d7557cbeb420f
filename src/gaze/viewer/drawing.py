"""These functions draw marks over rendered pictures."""

import cv2
import numpy as np

from gaze.core.geometry import Point, Rect
from gaze.scans.window import Pixels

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
    ink = (
        COLOURS["white" if colour in _TOO_DARK_FOR_TEXT else colour]
        if picture.ndim == 3
        else (255,)
    )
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
