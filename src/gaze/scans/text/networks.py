"""Find and read lines of text with PaddleOCR's two small networks.

Their weights come with the `rapidocr` package. OpenCV runs them, because ONNX Runtime, which that
package would use, sends telemetry by default.
"""

import math
import threading
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import cv2
import numpy as np

from gaze.core.geometry import Point
from gaze.scans.window import Pixels

_DETECTOR, _RECOGNISER = "PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx"
_STRIDE = 32
_LINE_HEIGHT = 48
_THRESHOLD = 0.2
_GROWTH = 1.6
"""The detector marks only the core of a line, which is grown by PaddleOCR's rule and ratio."""
_LOCK = threading.Lock()


@dataclass(frozen=True)
class Line:
    """A line is a turned rectangle in the pixels of the picture that was searched."""

    centre: Point
    length: float
    height: float
    degrees: float
    score: float


def detect(picture: Pixels, scale: float) -> list[Line]:
    """Return what may be lines of text in an 8-bit picture of three channels."""
    size = np.array(picture.shape[1::-1])
    scaled = np.maximum(1, np.rint(size * scale)).astype(int)
    how = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    shown = cv2.resize(picture, scaled, interpolation=how)
    right, bottom = (-scaled % _STRIDE).tolist()
    chances = _run(_DETECTOR, np.pad(shown, ((0, bottom), (0, right), (0, 0))))[0]
    marked, lines = (chances > _THRESHOLD).astype(np.uint8), []
    for outline in cv2.findContours(marked, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        (x, y), (length, height), degrees = cv2.minAreaRect(outline)
        length, height = length + 1, height + 1
        is_upright = max(length, height) < 2 * min(length, height)
        if abs(math.sin(math.radians(degrees))) > 0.7 if is_upright else height > length:
            length, height, degrees = height, length, degrees + 90
        left, top, across, down = cv2.boundingRect(outline)
        core = chances[top : top + down, left : left + across]
        margin = _GROWTH * length * height / (length + height)
        sides = (length + margin) / scale, (height + margin) / scale
        centre, score = ((x + 0.5) / scale, (y + 0.5) / scale), core[core > _THRESHOLD].mean()
        lines.append(Line(centre, *sides, (degrees + 90) % 180 - 90, float(score)))
    return lines


def straightened(picture: Pixels, line: Line) -> Pixels:
    """Return a line cut out of its picture, and turned to run from left to right."""
    turn = cv2.getRotationMatrix2D(line.centre, line.degrees, 1)
    turn[:, 2] += np.array([line.length, line.height]) / 2 - line.centre
    size = math.ceil(line.length), math.ceil(line.height)
    return cv2.warpAffine(picture, turn, size, borderMode=cv2.BORDER_REPLICATE)


def read(picture: Pixels, line: Line, longest: int) -> tuple[str, float]:
    """Return a line's text and the confidence in it. Only `longest` times its height is read."""
    cut = straightened(picture, line)[:, : math.ceil(longest * line.height)]
    width = max(_LINE_HEIGHT // 2, round(_LINE_HEIGHT * cut.shape[1] / len(cut)))
    shown = cv2.resize(cut, (width, _LINE_HEIGHT), interpolation=cv2.INTER_AREA)
    chances = _run(_RECOGNISER, shown)
    best = chances.argmax(axis=1)
    starts = (best != 0) & (np.diff(best, prepend=0) != 0)  # A letter may span several steps.
    text = "".join(_alphabet()[each] for each in best[starts])
    return text, float(chances.max(axis=1)[starts].mean()) if text else 0.0


def _run(name: str, picture: Pixels) -> Pixels:
    with _LOCK:
        network = _network(name)
        network.setInput(cv2.dnn.blobFromImage(picture, 1 / 127.5, mean=(127.5,) * 3))
        result: Pixels = network.forward()[0].copy()
    return result


@cache
def _network(name: str) -> cv2.dnn.Net:
    return cv2.dnn.readNetFromONNX(np.fromfile(_weights(name), np.uint8))


@cache
def _alphabet() -> list[str]:
    """Return the recogniser's letters, which end its file, one on each line. The first is none."""
    listed = _weights(_RECOGNISER).read_bytes().rpartition(b"character")[2]
    first, *others = listed.decode(errors="replace").split("\n")
    return ["", first[-1], *others, " "]


def _weights(name: str) -> Path:
    return Path(str(distribution("rapidocr").locate_file(f"rapidocr/models/{name}")))
