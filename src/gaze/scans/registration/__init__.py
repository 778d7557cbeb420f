"""Registration joins the spaces of a patient, so that one place can be found in all of them."""

import threading
from collections.abc import Hashable
from dataclasses import replace
from typing import Literal

import numpy as np
from cachetools import LRUCache, cached

from gaze.core.transforms import Registration
from gaze.core.util.grouping import grouped
from gaze.scans.patient import Patient
from gaze.scans.series import Series

_LEAST_QUALITY = 1 / 3
"""Real pairs of one body part have given 0.44 or more, and pairs of two at most 0.23."""
_FEWEST_SLICES = 4
_MOST_REFERENCES = 3
"""A space is tried against this many others, each of which may show another part of the body."""


def registered(patient: Patient, method: Literal["rigid", "deformable", "none"]) -> Patient:
    """Return the patient with each space registered to one of the current visit's, if it can be."""
    if method == "none":
        return patient
    newest_first = (number for visit in reversed(patient.visits) for number in visit.series)
    volumes = (number for number in newest_first if patient[number].count() > 1)
    references: list[list[int]] = []
    found: dict[int, Registration] = {}
    for space, own in grouped(volumes, patient.spaces.__getitem__).items():
        for others in references[:_MOST_REFERENCES]:
            pairs = [(fixed, moving) for fixed in others for moving in own]
            fixed, moving = max(pairs, key=lambda pair: _likeness(patient, *pair))
            made = _register(patient[fixed], patient[moving], method == "deformable")
            found[space] = replace(made, reference=fixed)
            if made.matrix:
                break
        else:
            references.append(own)
    return replace(patient, registrations=tuple(found.get(space) for space in patient.spaces))


def _likeness(patient: Patient, one: int, other: int) -> tuple[bool, bool, bool, float]:
    """Rank a pair: the same kind of scan registers best, and then the one with the most slices."""
    first, second = patient[one], patient[other]
    slices = min(first.grid.shape[0], second.grid.shape[0])
    alike = first.modality == second.modality, patient.labels[one] == patient.labels[other]
    return slices >= _FEWEST_SLICES, *alike, slices * min(first.voxels[0, 0].size, 256**2)


def _key(fixed: Series, moving: Series, deformable: bool) -> Hashable:
    places = (each.grid.affine.tobytes() + each.grid.origins.tobytes() for each in (fixed, moving))
    return fixed.digest, moving.digest, fixed.masked, moving.masked, *places, deformable


@cached(LRUCache(1024), _key, condition=threading.Condition())
def _register(fixed: Series, moving: Series, deformable: bool) -> Registration:
    # SimpleITK takes half a second to import, and most patients have only one space.
    from gaze.scans.registration import rigid
    from gaze.scans.registration.deformable import warp_of

    too_thin = min(*fixed.grid.shape, *moving.grid.shape) < _FEWEST_SLICES
    if too_thin or fixed.grid.in_patient != moving.grid.in_patient:
        return Registration(0, None, 0.0)
    images = rigid.image_of(fixed), rigid.image_of(moving)
    transform, quality = rigid.register(*images)
    if quality < _LEAST_QUALITY:
        return Registration(0, None, round(quality, 2))
    matrix = np.linalg.inv(rigid.matrix_of(transform)).round(6) + 0.0
    bends = deformable and fixed.modality == moving.modality
    warp = warp_of(*images, transform) if bends else None
    return Registration(0, tuple(matrix.ravel().tolist()), round(quality, 2), warp)
