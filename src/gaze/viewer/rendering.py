"""A view is rendered from a patient and a `ViewSpec`. Nothing else affects what is shown."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gaze.core.errors import InputError
from gaze.core.geometry import Place, SliceGrid
from gaze.scans.patient import Patient
from gaze.scans.pixels import luminance
from gaze.scans.series import Series, Slice
from gaze.scans.window import Pixels, Window
from gaze.viewer.anatomy import is_anatomy
from gaze.viewer.view import Slab, View, ViewSpec

_LEAST_RANGE = 0.25
"""A difference spans at least this share of the window, so that noise does not look like change."""


def render(patient: Patient, spec: ViewSpec) -> View:
    """Return the view that a spec describes, with its pixels and its map back to the source."""
    image, plane, index, frame = spec.place
    series = patient[image]
    shown = series.slice(plane, index, frame)
    grid, contents = replace(shown.grid, image=image), shown.title
    shared = _shared_window(patient, image)
    shown = replace(shown, grid=grid, window=shared or shown.window)
    if spec.slab:
        values, contents = _flattened(series, shown, spec.slab), spec.slab.describe(grid.plane)
        shown = replace(shown, values=values, window=shared or series.window_of(frame or 0))
    facts = [caption(patient, grid), contents]
    if spec.minus:
        shown = subtract(shown, patient, spec.minus)
        facts.append(f"minus {patient.name(spec.minus.image)}")
    return View.of(replace(shown, title=", ".join(filter(None, facts))), spec)


def caption(patient: Patient, grid: SliceGrid) -> str:
    """Return the name, the modality and the voxel size of a slice's image."""
    series = patient[grid.image]
    facts = [patient.name(grid.image), series.modality]
    if grid.spacing_mm:
        step = series.plane(grid.plane).grid.step if grid.plane else None
        sides = "x".join(f"{side:.3g}" for side in (*grid.spacing_mm, step) if side)
        facts.append(f"{sides} mm {'voxels' if step else 'pixels'}")
    return ", ".join(filter(None, facts))


def _shared_window(patient: Patient, image: int) -> Window | None:
    """Return the window in which a prior looks as the same sequence does at the latest visit."""
    if patient.visit_of(image) == (latest := len(patient.visits) - 1):
        return None
    other = patient.counterpart(image, latest)
    if other is None or not patient.look_alike(other, image):
        return None
    return patient.match(other, image).window(patient[other].window)


def _flattened(series: Series, like: Slice, slab: Slab) -> Pixels:
    flat: Pixels = np.full(like.values.shape, np.nan, np.float32)
    seen = np.zeros_like(flat)
    for index in range(slab.first, slab.last + 1):
        values = series.values(like.grid.plane, index, like.grid.frame or 0)
        if slab.mode == "mean":
            seen += (known := np.isfinite(values))
            flat = np.where(known, np.nan_to_num(flat) + values, flat)
        else:
            flat = (np.fmax if slab.mode == "max" else np.fmin)(flat, values)
    return flat / np.maximum(seen, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Difference(Slice):
    """This is a slice minus another image at the same place, in a window centred on zero."""

    gain: float
    """What the second image was multiplied by."""
    overlap: float
    """The Dice overlap of the two images' anatomy, which is low if they are not aligned."""


def subtract(shown: Slice, patient: Patient, minus: Place) -> Difference:
    """Subtract another series, once it has been registered and its values have been matched."""
    grid, other, frame = shown.grid, patient[minus.image], minus.frame or 0
    if (transform := patient.transform(grid.image, minus.image)) is None:
        raise InputError(
            "These images are not aligned, so they cannot be subtracted. Volumes must share a "
            "space or be registered, and flat pictures must be of one visit and the same size."
        )
    first = luminance(shown.values).astype(np.float32)
    second = luminance(other.values_on(grid.voxel_grid, frame, transform.rigidly)[0])
    known = np.isfinite(first) & np.isfinite(second)
    if not known.any():
        raise InputError("The other image does not cover this slice.")
    one, two = is_anatomy(first, shown.window) & known, is_anatomy(second, other.window) & known
    match = patient.match(minus.image, grid.image, (frame, grid.frame or 0))
    values = np.where(known, first - match(second), np.float32(0))
    largest = float(np.percentile(np.abs(values[one | two]), 99.5)) if (one | two).any() else 0
    reach = max(largest, _LEAST_RANGE * (shown.window.high - shown.window.low))
    overlap = (2 * (one & two).sum() + 1) / (one.sum() + two.sum() + 1)
    changed: dict[str, Any] = vars(shown) | {"values": values, "window": Window(-reach, reach)}
    return Difference(**changed, gain=match.gain, overlap=float(overlap))
