"""`gaze inspect` shows a person what a model would be shown of a scan, and where a mask lies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.core.geometry import Place
from gaze.core.mask import Mask, largest_slice
from gaze.core.types import Display
from gaze.core.util.values import Json
from gaze.scans.masks import read_mask
from gaze.scans.patient import Patient
from gaze.scans.window import Pixels
from gaze.viewer.drawing import canvas, draw_outline
from gaze.viewer.encoding import compress, label_of
from gaze.viewer.inputs import load_images, patient_of
from gaze.viewer.rendering import render
from gaze.viewer.view import View, ViewSpec


@dataclass(frozen=True)
class Inspection:
    patient: Patient
    view: View
    mask: Mask | None
    warning: str | None
    statistics: Json
    """These are of the values in the file, before any text is masked."""

    def facts(self) -> Json:
        view, mask, series = self.view, self.mask, self.patient[self.view.grid.image]
        facts: Json = {
            "shape": series.shape,
            **self.statistics,
            "spacing_mm": series.spacing_mm,
            "modality": series.modality,
            "units": series.units,
            "window": (view.window.low, view.window.high),
            "slices": {name: series.count(name) for name in sorted(series.planes)} or None,
            "view": ", ".join(filter(None, ("{}x{} px".format(*view.size), label_of(view)))),
            "images": list(self.patient.labels),
            "warnings": series.warnings,
        }
        if mask is not None:
            facts["mask"] = {
                "volume_ml": None if mask.volume_ml is None else round(mask.volume_ml, 6),
                "lesions": count_components(mask),
                "voxels": mask.count,
                "slice": view.grid.slice,
            }
        return facts

    def png(self) -> bytes:
        return compress(_outlined(self.view, self.mask) if self.mask else self.view.render(), "PNG")


def inspect(
    path: Path,
    place: Place,
    mask_path: Path | None,
    labels: Sequence[str],
    config: ImageProcessingConfig,
) -> Inspection:
    """Open a scan at a place. If that names no slice, a mask chooses its own largest one."""
    mask, warning = None, None
    stored = load_images(path, None, replace(config, keep_burned_in_text=True), Display())
    patient = patient_of(load_images(stored, None, config, Display()))
    if not 0 <= place.image < len(patient.series):
        raise InputError(f"--image must be from 0 to {len(patient.series) - 1}.")
    if mask_path is not None:
        series = patient[place.image]
        others = (each for each in patient.series if each is not series)
        mask = read_mask(mask_path, [series, *others], config, labels)
        largest = largest_slice(series.plane(place.plane).turn(mask.on(series.grid)))
        if place.slice is None and largest is None:
            warning = f"The mask {'is on no slice of this image' if mask.count else 'is empty'}."
        place = place._replace(slice=largest) if place.slice is None else place
    statistics = patient_of(stored)[place.image].statistics()
    return Inspection(patient, render(patient, ViewSpec(place)), mask, warning, statistics)


def _outlined(view: View, mask: Mask) -> Pixels:
    """Return a whole, unturned slice with the mask's outline, holes included."""
    picture, grid = canvas(view.render()), view.slice.grid
    # Traced at the larger size, so that the line follows pixel edges and no speck is lost.
    width, height = np.maximum(view.size, grid.size).tolist()
    inside = mask.on(grid.voxel_grid)[0].astype(np.uint8)
    enlarged = cv2.resize(inside, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    for contour in cv2.findContours(enlarged, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        points = (np.repeat(contour[:, 0], 2, axis=0) + 0.5) * view.size / (width, height)
        draw_outline(picture, points, "green")
    return picture


def count_components(mask: Mask) -> int:
    """Count the groups of voxels that touch by a face, an edge or a corner, however small."""
    from scipy import ndimage

    return int(ndimage.label(mask.voxels, np.ones((3, 3, 3)))[1]) if mask.count else 0
