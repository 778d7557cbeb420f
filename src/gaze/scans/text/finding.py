"""Decide where in one picture there is text to mask. What it says is never kept.

The detector also marks ribs and tubes, and the recogniser tells those and side markers from text.
Lines that form a paragraph are masked as one box, as a faint word in it may have been missed.
"""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Literal, TypeAlias
from unicodedata import east_asian_width

import cv2
import numpy as np

from gaze.core.geometry import area, intersect
from gaze.core.util.data_files import read_data
from gaze.scans.text.networks import Line, detect, read, straightened
from gaze.scans.window import Pixels

Box: TypeAlias = tuple[int, int, int, int]
_Kind: TypeAlias = Literal["text", "marker", "initials", "scrap"]
"""A scrap is a letter or two, or something that cannot be read."""

_MARKERS = frozenset(read_data(__file__, "markers.toml")["markers"].split())
_SIDE, _LARGEST_SIDE = 640, 2048
_LEAST_SCALE, _MOST_SCALE = 0.5, 2.0
_PLAUSIBLE, _LIKELY, _SURE = 0.45, 0.7, 0.85
"""These are scores of the detector."""
_LONG, _SHORT = 8, 4
"""These are lengths of a line, in multiples of its height."""
_LEGIBLE = 0.6
_FEWEST_LETTERS = 3
_FAINTEST = 4
"""Text differs from what it lies on by more than this many greys."""
_LEAD_MARKER, _LEAD_PIXELS = re.compile(r"[LR]( ?\d{1,3}| [A-Z]{2,3})"), 48
"""A side marker of lead is large, and often carries the radiographer's initials or number."""
_INITIALS = re.compile(r"[A-Z\d]{2,3}(/[A-Z\d]{2,3})?")
_EXTREMES_APART = np.interp(range(256), (0, 12, 243, 255), (0, 90, 165, 255)).astype(np.uint8)
"""Text is mostly pure black or white, and these greys set it off from what is only nearly so."""


def find_text(picture: Pixels) -> list[Box]:
    """Return the boxes to mask in an 8-bit picture of three channels."""
    if not (_has_strokes(picture, _FAINTEST) or _has_strokes(picture.swapaxes(0, 1), _FAINTEST)):
        return []
    side = max(picture.shape[:2])
    scale = min(max(_SIDE / side, _LEAST_SCALE), _MOST_SCALE, _LARGEST_SIDE / side)
    found: dict[_Kind, list[Box]] = defaultdict(list)
    for line in detect(picture, scale):
        found[_kind_of(picture, line)].append(_box_of(line))
    for box in found["initials"]:
        is_part_of_marker = _holds_any(_grown(box, 2 * _height(box)), found["marker"])
        found["scrap" if is_part_of_marker else "text"].append(box)
    for line in _faint_lines(picture, found["text"], scale):
        is_marker = line.length < 2 * line.height and _kind_of(picture, line) == "marker"
        found["marker" if is_marker else "scrap"].append(_box_of(line))
    boxes = _covering(found["text"], found["scrap"], found["marker"])
    return [_clipped(box, picture) for box in boxes]


def _covering(text: list[Box], scraps: list[Box], markers: list[Box]) -> list[Box]:
    """Return boxes that cover the text and the scraps beside it, and spare the markers."""
    beside = (each for each in scraps if any(_are_near(each, line) for line in text))
    boxes = []
    for paragraph in _paragraphs([*text, *(e for e in beside if not _holds_any(e, markers))]):
        whole = _around(paragraph)
        is_dense = 2 * sum(map(area, paragraph)) >= area(whole)
        boxes += [whole] if is_dense and not _holds_any(whole, markers) else paragraph
    return boxes


def _faint_lines(picture: Pixels, lines: list[Box], scale: float) -> list[Line]:
    """Look again around the text, for lines that lie on anatomy of nearly their own shade."""
    found: list[Line] = []
    for paragraph in _paragraphs(lines):
        reach = 2 * max(map(_height, paragraph))
        left, top, right, bottom = _clipped(_grown(_around(paragraph), reach), picture)
        if len(paragraph) > 1:
            grey = _EXTREMES_APART[picture[top:bottom, left:right, 1]]
            closer = detect(np.dstack([grey] * 3), scale)
            moved = (replace(e, centre=(e.centre[0] + left, e.centre[1] + top)) for e in closer)
            found += [each for each in moved if each.score >= _PLAUSIBLE]
    return found


def _kind_of(picture: Pixels, line: Line) -> _Kind:
    length = line.length / line.height
    if line.score < _PLAUSIBLE:
        return "scrap"
    cut = straightened(picture, line)
    if length >= _SHORT and not _has_strokes(cut, int(np.ptp(cut, axis=(0, 1)).max()) // 8):
        return "scrap"  # It is a rod, a vessel or the edge of a bone.
    if line.score >= _SURE and length >= _LONG:  # Reading it would only take time.
        return "text"
    kind = _kind_by_reading(picture, line)
    if kind == "scrap" and length >= 2:
        kind = _kind_by_reading(picture, replace(line, degrees=line.degrees + 180))
    return "text" if kind == "scrap" and line.score >= _LIKELY and length >= _SHORT else kind


def _kind_by_reading(picture: Pixels, line: Line) -> _Kind:
    """Read the start of a line, and the rest only if it may be nothing but markers."""
    text, confidence = read(picture, line, longest=_SHORT)
    if line.length > _SHORT * line.height and _MARKERS.issuperset(_words(text)[:-1]):
        text, confidence = read(picture, line, longest=4 * _LONG)
    words, letters = _words(text), "".join(_words(text))
    is_lead = line.height >= _LEAD_PIXELS and _LEAD_MARKER.fullmatch(text.strip())
    if confidence < _LEGIBLE or not words:
        return "scrap"
    if is_lead or _MARKERS.issuperset(words):
        return "marker"
    if sum(1 + (east_asian_width(each) == "W") for each in letters) < _FEWEST_LETTERS:
        return "scrap"
    return "initials" if _INITIALS.fullmatch(text.strip()) else "text"


def _has_strokes(picture: Pixels, contrast: int) -> bool:
    """Return whether some row brightens by this much as often as a few letters would make it."""
    rises = np.diff(picture.astype(np.int16), axis=1) > contrast
    return bool((rises[:, 1:] & ~rises[:, :-1]).sum(axis=1).max(initial=0) >= _FEWEST_LETTERS)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _box_of(line: Line) -> Box:
    """Return a box that is a letter longer at each end, where a line may fade into the anatomy."""
    corners = cv2.boxPoints((line.centre, (line.length + line.height, line.height), line.degrees))
    x, y, width, height = cv2.boundingRect(corners)
    return x, y, x + width, y + height


def _paragraphs(lines: list[Box]) -> list[list[Box]]:
    """Join the lines that lie near each other and begin or end in one column."""
    paragraphs: list[list[Box]] = []
    for box in lines:
        joined = [each for each in paragraphs if any(_continues(box, other) for other in each)]
        paragraphs = [each for each in paragraphs if each not in joined]
        paragraphs.append([box, *(other for each in joined for other in each)])
    return paragraphs


def _continues(one: Box, other: Box) -> bool:
    is_inside = (one[0] - other[0]) * (one[2] - other[2]) <= 0
    offset = min(abs(one[0] - other[0]), abs(one[2] - other[2]))
    return _are_near(one, other) and (is_inside or offset < _height(one))


def _are_near(one: Box, other: Box) -> bool:
    lower, higher = sorted(map(_height, (one, other)))
    return higher <= 2 * lower and area(intersect(_grown(one, lower), other)) > 0


def _holds_any(box: Box, others: list[Box]) -> bool:
    centres = (((x1 + x2) / 2, (y1 + y2) / 2) for x1, y1, x2, y2 in others)
    return any(box[0] <= x <= box[2] and box[1] <= y <= box[3] for x, y in centres)


def _grown(box: Box, by: int) -> Box:
    return box[0] - by, box[1] - by, box[2] + by, box[3] + by


def _clipped(box: Box, picture: Pixels) -> Box:
    x1, y1, x2, y2 = np.clip(box, 0, picture.shape[1::-1] * 2).tolist()
    return x1, y1, x2, y2


def _height(box: Box) -> int:
    return min(box[2] - box[0], box[3] - box[1])


def _around(boxes: list[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)
