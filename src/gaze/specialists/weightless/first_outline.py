"""Outline what a box or a point means, before any corrections.

It uses `mixture` in a volume. On one slice it uses `rims`, which does far better from a rough box.
"""

from dataclasses import replace

import cv2
import numpy as np

from gaze.core.geometry import PixelRect, area, compute_iou
from gaze.core.mask import Voxels
from gaze.scans.pixels import resized
from gaze.scans.window import Pixels
from gaze.specialists.blocks import box_of, grey, rim_values
from gaze.specialists.protocol import Hints, Slices
from gaze.specialists.spots import spot_at
from gaze.specialists.weightless.mixture import outline_through
from gaze.specialists.weightless.rims import box_around, outline_near

_SHARP_CLARITY, _AGREEING_IOU = 3.5, 0.55


def uncorrected(stack: Slices, hints: Hints) -> Voxels:
    mask, box = None, hints.box or _box_at_point(stack, hints)
    if box and stack.shape[0] > 1:
        mask = outline_through(stack, hints.slice, box, hints.slices)
    elif box:
        mask = _on_one_slice(stack, hints, box)
    return np.zeros(stack.shape, np.bool_) if mask is None else mask


def _on_one_slice(stack: Slices, hints: Hints, box: PixelRect) -> Voxels | None:
    inside = (hints.point[2] + 0.5, hints.point[1] + 0.5) if hints.point else None
    values, is_film = stack.read(), stack.series.is_film
    if stack.is_ct:
        values = rim_values(values, 0, box, stack.spacing)
    picture = _flattened(grey(values)[0], box) if is_film else values[0]
    flat, clarity = outline_near(picture, box, stack.spacing[:0:-1], inside)
    found, is_faint = None if flat is None else box_of(flat), clarity < _SHARP_CLARITY
    agrees = found and compute_iou(found, box) >= _AGREEING_IOU
    # The clearest rim may be that of the muscle around a mass, or of a rib across a nodule.
    on_ct = stack.is_ct and (not found or is_faint or area(found) > 1.3 * area(box))
    if hints.box and (on_ct or (is_film and not agrees)):
        filling = outline_through(replace(stack, whole=True), stack.first, box, None)
        return filling[stack.first : stack.first + 1]
    if flat is None:
        return None
    if agrees and is_faint and not inside and not is_film:
        # The rim is too faint to improve on the box.
        filling = outline_through(stack, 0, box, None)
        return filling if filling.any() else flat[None]
    return flat[None]


def _flattened(film: Pixels, box: PixelRect) -> Pixels:
    """Take away the grain of a film, and the slopes of what overlaps a lesion of this size."""
    side, (height, width) = np.sqrt(area(box)), film.shape
    slopes = cv2.GaussianBlur(resized(film, (128, 128)), (0, 0), side / 2 * 128 / width)
    smooth = cv2.GaussianBlur(film, (0, 0), 0.03 * side)
    return np.asarray(smooth - resized(slopes, (width, height)))


def _box_at_point(stack: Slices, hints: Hints) -> PixelRect | None:
    assert hints.point is not None
    (index, row, column), spacing = hints.point, stack.spacing[:0:-1]
    if stack.shape[0] > 1 and (small := spot_at(stack, hints.point)):
        return small
    x1, y1, x2, y2 = hints.visible or (0, 0, *stack.shape[:0:-1])
    span = max((x2 - x1) * spacing[0], (y2 - y1) * spacing[1])
    values = stack.read(np.s_[index : index + 1, :, :])
    if stack.is_ct:
        half = round(10 / max(spacing)) + 1
        near = max(column - half, 0), max(row - half, 0), column + half, row + half
        values = rim_values(values, 0, near, stack.spacing)
    return box_around(values[0], (column + 0.5, row + 0.5), span, spacing)
