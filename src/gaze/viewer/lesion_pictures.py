"""A run keeps these slices through its true lesions, so that its pages need no scan."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gaze.core.geometry import Place
from gaze.core.mask import Mask
from gaze.core.space import Points, VoxelGrid
from gaze.core.types import Display, Picture
from gaze.scans.patient import Patient
from gaze.viewer.encoding import picture_of
from gaze.viewer.rendering import render
from gaze.viewer.view import ViewSpec

_DISPLAY = Display(384, quality=80)
_CLEAREST = ("dwi", "flair")
"""The sequences on which lesions are usually plainest. Without either, the first image is shown."""


def lesion_pictures(patient: Patient, lesions: Iterable[tuple[int, Mask]]) -> list[Picture]:
    """Return, for each lesion and plane, the slice that holds most of it.

    Each lesion comes with the number of a series at its visit and in its space.
    """
    pictures = []
    for number, (drawn_on, lesion) in enumerate(lesions, 1):
        volumes = [
            n for n in patient.same_visit_and_space(drawn_on) if patient[n].grid.shape[0] > 1
        ]
        labelled = {(patient.labels[n] or "").casefold(): n for n in reversed(volumes)}
        image = next((labelled[name] for name in _CLEAREST if name in labelled), volumes[0])
        series, points = patient[image], lesion.points()
        for plane in dict.fromkeys([series.opening_plane, *series.planes]):
            index = slice_through(series.plane(plane).grid, points)
            view = render(patient, ViewSpec(Place(image, plane, index), _DISPLAY))
            pictures.append(replace(picture_of(view), label=f"Lesion {number}"))
    return pictures


def slice_through(grid: VoxelGrid, points: Points) -> int:
    """Return the slice that holds most of the points or, of several that do, the middle one."""
    counts = np.bincount(grid.nearest_slice(points))
    fullest = np.flatnonzero(counts == counts.max())
    return int(fullest[len(fullest) // 2])
