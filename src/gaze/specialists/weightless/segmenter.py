"""The default segmenter needs no weights, and always gives the same mask for the same hints.

It uses `mixture` in a volume. On one slice it uses `rims`, which does far better from a rough box.
"""

import numpy as np

from gaze.core.geometry import PixelRect, compute_iou
from gaze.core.mask import Voxels
from gaze.specialists.blocks import box_of
from gaze.specialists.protocol import Hints
from gaze.specialists.slices import Slices
from gaze.specialists.weightless.rims import box_around, outline_near

_SHARP_CLARITY, _AGREEING_IOU = 3.5, 0.55


class WeightlessSegmenter:
    name = "weightless"

    def segment(self, stack: Slices, hints: Hints) -> Voxels:
        # These import SciPy, which would slow every start.
        from gaze.specialists.weightless.edits import corrected, without_specks
        from gaze.specialists.weightless.mixture import outline_through

        mask, box = None, hints.box or _box_at_point(stack, hints)
        if box and stack.shape[0] > 1:
            mask = outline_through(stack, hints.slice, box, hints.slices)
        elif box:
            mask = _on_one_slice(stack, hints, box)
        if mask is None:
            return np.zeros(stack.shape, np.bool_)
        mask = corrected(stack, mask, hints)
        return without_specks(mask, hints.include) if stack.shape[0] > 1 else mask


def _on_one_slice(stack: Slices, hints: Hints, box: PixelRect) -> Voxels | None:
    from gaze.specialists.weightless.mixture import outline_through

    inside = (hints.point[2] + 0.5, hints.point[1] + 0.5) if hints.point else None
    flat, clarity = outline_near(stack.read()[0], box, stack.spacing[:0:-1], inside)
    if flat is None:
        return None
    found = box_of(flat)
    confirms_box = found and compute_iou(found, box) >= _AGREEING_IOU
    if confirms_box and clarity < _SHARP_CLARITY and not inside:
        # The rim is too faint to improve on the box.
        filling = outline_through(stack, 0, box, None)
        return filling if filling.any() else flat[None]
    return flat[None]


def _box_at_point(stack: Slices, hints: Hints) -> PixelRect | None:
    from gaze.specialists.spots import spot_at

    assert hints.point is not None
    (index, row, column), spacing = hints.point, stack.spacing[:0:-1]
    if stack.shape[0] > 1 and (small := spot_at(stack, hints.point)):
        return small
    x1, y1, x2, y2 = hints.visible or (0, 0, *stack.shape[:0:-1])
    span = max((x2 - x1) * spacing[0], (y2 - y1) * spacing[1])
    values = stack.read(np.s_[index : index + 1, :, :])[0]
    return box_around(values, (column + 0.5, row + 0.5), span, spacing)
