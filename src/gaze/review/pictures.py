"""What the page needs in order to show a case's scans. None of it names a file or a patient."""

from dataclasses import replace

import cv2
import numpy as np

from gaze.core.findings import Finding
from gaze.core.geometry import Place, filled
from gaze.core.types import Display
from gaze.core.util.values import Json
from gaze.review.edits import rims_on
from gaze.scans.patient import Patient
from gaze.scans.series import Series
from gaze.scans.window import PRESETS, Window
from gaze.viewer.encoding import compress
from gaze.viewer.rendering import render
from gaze.viewer.view import ViewSpec

_WHOLE, _DRAFT = Display(size=4096), Display(size=1024)


def picture(
    patient: Patient, place: Place, levels: tuple[float, float] | None, is_draft: bool
) -> tuple[bytes, str]:
    """Return a slice and its media type. Only a draft, which a drag asks for, loses detail."""
    window = levels and Window(*levels, inverted=patient[place.image].inverted)
    pixels = render(patient, ViewSpec(place, _DRAFT if is_draft else _WHOLE, window)).render()
    if is_draft:
        return compress(pixels, quality=90), "image/jpeg"
    # OpenCV's PNG takes less than half the time, which the wheel needs.
    ordered = pixels if pixels.ndim == 2 else pixels[..., ::-1]
    return cv2.imencode(".png", ordered)[1].tobytes(), "image/png"


def described(patient: Patient, number: int) -> Json:
    """Describe an image, with the map from its millimetres to those of each that it links to."""
    series, visit = patient[number], patient.visit_of(number)
    name = patient.labels[number] or series.modality or f"Image {number + 1}"
    when = patient.when(number) if patient.visits[-1].role else f"study {visit + 1}"
    window = render(patient, ViewSpec(Place(number))).window
    links = (patient.link(number, other) for other in range(len(patient.series)))
    presets = PRESETS.items() if series.units == "HU" else ()
    return {
        "name": name,
        "title": f"{name} ({when})" if patient.visits[1:] else name,
        "visit": visit,
        "frames": series.frames,
        "window": (window.low, window.high),
        "presets": {k[3:].replace("_", " "): v for k, v in presets if k.startswith("ct_")},
        "planes": [
            _plane(series, p) for p in dict.fromkeys([series.opening_plane, *series.planes])
        ],
        "links": [link and link.matrix.tolist() for link in links],
    }


def shapes_of(finding: Finding, patient: Patient, image: int, plane: str | None) -> Json:
    """Return a finding's box, slices and outline on one plane of any image of its visit."""
    at, grid, own = finding.location, patient[image].plane(plane).grid, finding.place or Place()
    is_own = own.image == image and (own.plane == plane or not at.extent)
    if not (is_own or (image in patient.same_visit_and_space(own.image) and at.extent)):
        return {}
    if not is_own and at.extent:
        corners = grid.to_voxels(filled(at.extent).grid.corners) + 0.5
        first, y1, x1 = np.rint(corners.min(axis=0)).clip(0, grid.shape).astype(int).tolist()
        end, y2, x2 = np.rint(corners.max(axis=0)).clip(0, grid.shape).astype(int).tolist()
        last = max(first, end - 1)
        at = replace(at, box=(x1, y1, x2, y2), slices=(first, last), slice=(first + last) // 2)
    rims = rims_on(finding.mask, grid) if finding.mask else {}
    shapes = {"box": at.box, "slices": at.slices or (0, 0), "slice": at.slice or 0}
    return shapes | {"frame": at.frame, "rims": rims}


def _plane(series: Series, name: str | None) -> Json:
    grid, shown = series.plane(name).grid, series.slice(name)
    return {
        "name": name,
        "size": shown.grid.size,
        "pixel": shown.grid.spacing_mm or shown.pixel_shape or (1, 1),
        "in_mm": shown.grid.spacing_mm is not None,
        "directions": shown.directions,
        "corners": (grid.origins - (grid.across + grid.down) / 2).tolist(),
        "across": grid.across.tolist(),
        "down": grid.down.tolist(),
        "normal": grid.normal.tolist(),
    }
