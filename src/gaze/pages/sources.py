"""Slices that a page needs and no trace holds. They are drawn from the scan, if it is at hand."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from gaze.core.config import ImageProcessingConfig
from gaze.core.description import ImageDescription
from gaze.core.errors import InputError
from gaze.core.geometry import Place
from gaze.core.types import Display, Picture
from gaze.core.util.grouping import grouped
from gaze.scans.text.masking import without_text
from gaze.viewer.encoding import picture_of
from gaze.viewer.inputs import patient_of, reopen_images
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
