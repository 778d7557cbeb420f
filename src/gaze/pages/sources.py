"""Slices that are drawn from the scan: those that no trace holds, and those saved with boxes."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gaze.core.config import ImageProcessingConfig
from gaze.core.description import ImageDescription
from gaze.core.errors import InputError
from gaze.core.findings import Finding
from gaze.core.geometry import Place
from gaze.core.types import Display, Picture
from gaze.core.util.grouping import grouped
from gaze.scans.text.masking import without_text
from gaze.viewer.drawing import canvas, draw_box
from gaze.viewer.encoding import compress, picture_of
from gaze.viewer.inputs import ImageInput, patient_of
from gaze.viewer.recorded import reopen_images
from gaze.viewer.rendering import render
from gaze.viewer.view import ViewSpec

DISPLAY = Display(768, quality=80)


def slices_at(
    places: Iterable[Place],
    images: Sequence[ImageDescription],
    config: ImageProcessingConfig,
    *,
    find_text: bool = False,
) -> list[Picture]:
    """Return each whole slice, unless its scan is gone or no longer has the pixels described.

    Burned-in text is masked where the description records it or, with `find_text`, wherever it is.
    """
    pictures = []
    for number, own in grouped(dict.fromkeys(places), lambda place: place.image).items():
        with suppress(InputError, OSError):
            # Each image is opened alone, because a study's other sequences are slow to read.
            if not (opened := reopen_images([images[number]], None, config, DISPLAY)):
                continue
            patient = patient_of(opened)
            if find_text:
                patient = replace(patient, series=(without_text(replace(patient[0], masked=None)),))
            for place in own:
                picture = picture_of(render(patient, ViewSpec(place._replace(image=0), DISPLAY)))
                panels = (replace(p, grid=replace(p.grid, image=number)) for p in picture.panels)
                pictures.append(replace(picture, panels=tuple(panels)))
    return pictures


def save_marked_scans(
    images: Sequence[ImageInput], findings: Sequence[Finding], beside: Path
) -> list[Path]:
    """Write a PNG for each slice that has a box, or of the first image if none has."""
    by_slice = grouped(enumerate(findings, 1), lambda numbered: numbered[1].place or Place())
    paths: list[Path] = []
    patient = patient_of(images)
    if images and not by_slice:
        by_slice[Place(patient.current)] = []
    for place, numbered in by_slice.items():
        view = render(patient, ViewSpec(place))
        marked = canvas(view.render())
        for number, finding in numbered:
            draw_box(marked, view.to_source.inverse().rect(finding.box), "yellow", str(number))
        suffix = f"-{len(paths) + 1}" if paths else ""
        paths.append(beside.with_name(f"{beside.stem}{suffix}.png").absolute())
        paths[-1].write_bytes(compress(marked, "PNG"))
    return paths
