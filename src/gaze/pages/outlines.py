"""Where masks and 3D boxes cross a slice, as closed lines in its source pixels."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from gaze.core.geometry import Affine, SliceGrid
from gaze.core.mask import Mask

_FINER = 4
"""OpenCV's lines run through pixels' centres. On a finer grid those are nearly their edges."""


def svg_path(masks: Sequence[Mask], grid: SliceGrid, to_canvas: Affine) -> str:
    """Empty if none of the masks crosses the slice."""
    return "".join(
        "M" + " ".join("{:.1f} {:.1f}".format(*to_canvas.point(x, y)) for x, y in line) + "z"
        for mask in masks
        for line in _lines(mask.on(grid.voxel_grid)[0])
    )


def _lines(section: np.ndarray[tuple[int, ...], np.dtype[np.bool_]]) -> Iterator[list[list[float]]]:
    x, y, width, height = cv2.boundingRect(section.astype(np.uint8))
    if width:
        fine = section[y : y + height, x : x + width].repeat(_FINER, 0).repeat(_FINER, 1)
        lines, _ = cv2.findContours(fine.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        for line in lines:
            simple = cv2.approxPolyDP(line, _FINER / 2, closed=True) if len(line) > 8 else line
            yield ((simple[:, 0] + 0.5) / _FINER + (x, y)).tolist()
