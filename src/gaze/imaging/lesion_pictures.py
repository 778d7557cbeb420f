"""Slices through true lesions, which a run keeps so that its pages need no scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gaze.description import ImageDescription
from gaze.imaging.encoding import picture_of
from gaze.imaging.inputs import ImageInput
from gaze.imaging.view import Display, View
from gaze.mask import Mask
from gaze.types import Picture

_DISPLAY = Display(384, quality=80)
_CLEAREST = ("dwi", "flair")
"""The sequences on which lesions are usually plainest. Without either, the first image is shown."""


def lesion_pictures(
    images: Sequence[ImageInput], described: Sequence[ImageDescription], lesions: Sequence[Mask]
) -> list[Picture]:
    """For each lesion and each plane, the slice that holds most of it."""
    labels = [(each.label or "").casefold() if each.stacks else "" for each in described]
    image = next((labels.index(name) for name in _CLEAREST if name in labels), 0)
    source, pictures = images[image].source, []
    assert source is not None
    for number, lesion in enumerate(lesions, 1):
        points = lesion.points()
        for stack in described[image].stacks:
            index = int(np.bincount(stack.grid.nearest_slice(points)).argmax())
            shown = source.slice(stack.plane, index)
            view = View.of(replace(shown, grid=replace(shown.grid, image=image)), _DISPLAY)
            pictures.append(replace(picture_of(view), label=f"Lesion {number}"))
    return pictures
