"""The viewer and the segmenters share these operations on the pixels of one slice."""

import cv2
import numpy as np
from numpy.typing import DTypeLike

from gaze.core.geometry import Size
from gaze.scans.window import Pixels

_CV_TYPES = tuple(map(np.dtype, ("uint8", "uint16", "int16", "float32")))


def luminance(pixels: Pixels) -> Pixels:
    if pixels.ndim == 2:
        return pixels
    return cv2.cvtColor(pixels.astype(np.float32, copy=False), cv2.COLOR_RGB2GRAY)


def resized(values: Pixels, size: Size, enlarged: DTypeLike = np.float32) -> Pixels:
    """Resize by averaging along an axis that shrinks, and interpolating along one that grows."""
    height, width = values.shape[:2]
    # OpenCV averages only if neither axis grows. Otherwise it skips pixels.
    shrunk = min(size[0], width), min(size[1], height)
    if shrunk != (width, height):
        values = values if values.dtype in _CV_TYPES else values.astype(np.float32)
        values = cv2.resize(values, shrunk, interpolation=cv2.INTER_AREA)
    if shrunk != size:
        values = values.astype(enlarged, copy=False)
        values = cv2.resize(values, size, interpolation=cv2.INTER_LINEAR)
    return values
