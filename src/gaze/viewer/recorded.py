"""This module describes images for a trace, and opens them again from that description."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from pathlib import Path, PureWindowsPath

from gaze.core.config import ImageProcessingConfig
from gaze.core.description import ImageDescription, PlaneDescription
from gaze.core.errors import InputError
from gaze.core.types import Display
from gaze.core.util.grouping import grouped
from gaze.scans.midline import midline_x
from gaze.scans.patient import Patient
from gaze.scans.readers import read_path
from gaze.scans.readers.parts import exists
from gaze.scans.series import Series
from gaze.scans.text.masking import with_masked
from gaze.scans.visits import Visit
from gaze.viewer.inputs import IN_MEMORY, MAX_IMAGES, ImageInput, with_pixels

_UNORDERED = (
    "Nothing says which of these studies came first, so the model is not told. Name the earlier "
    "one as the prior, or give each image its visit."
)


def recorded_patient(
    images: Sequence[ImageInput], described: Sequence[ImageDescription]
) -> Patient:
    """Return the patient with the visits, the spaces and the transforms that a trace records."""
    numbers = grouped(range(len(described)), lambda number: described[number].visit)
    visits = (numbers[each] for each in sorted(numbers))
    return Patient(
        tuple(each.source for each in images if each.source),
        tuple(each.label for each in images),
        tuple(
            Visit(tuple(own), None, described[own[0]].day, described[own[0]].role) for own in visits
        ),
        tuple(each.space for each in described),
        tuple(each.registration for each in described),
    )


def describe_images(images: Sequence[ImageInput], patient: Patient) -> list[ImageDescription]:
    return [_describe(image, patient, number) for number, image in enumerate(images)]


def _describe(image: ImageInput, patient: Patient, number: int) -> ImageDescription:
    series, visit = patient[number], patient.visits[patient.visit_of(number)]
    is_unordered = number == 0 and patient.visits[1:] and not visit.role
    return ImageDescription(
        path=None if image.path == IN_MEMORY else str(image.path.absolute()),
        label=image.label,
        size=(image.width, image.height),
        shape=series.shape,
        modality=series.modality,
        sha256=series.digest,
        warnings=(*series.warnings, _UNORDERED) if is_unordered else series.warnings,
        stacks=_describe_planes(series),
        visit=patient.visit_of(number),
        space=patient.spaces[number],
        masked=series.masked or (),
        day=visit.day,
        registration=patient.registrations[number],
        role=visit.role,
    )


def _describe_planes(series: Series) -> tuple[PlaneDescription, ...]:
    if series.grid.shape[0] == 1:
        return ()
    midline = midline_x(series) if series.planes else None
    names = dict.fromkeys([series.opening_plane, *series.planes])
    return tuple(PlaneDescription.of(name, series.plane(name).grid, midline) for name in names)


def reopen_images(
    described: Sequence[ImageDescription],
    folder: Path | None,
    config: ImageProcessingConfig,
    display: Display,
) -> list[ImageInput] | None:
    """Return a trace's images, masked where it records, or `None` if any is not at hand."""
    read, images = cache(read_path), []
    for each in described:
        if each.path is None or (path := _find(each.path, folder)) is None:
            return None
        if (source := _the_same(read(path.resolve(), config), each.sha256)) is None:
            raise InputError(f"{path} is not the scan that the model saw: its pixels differ")
        image = ImageInput(path.resolve(), each.label)
        images.append(with_pixels(image, with_masked(source, each.masked), display))
    return images


def _the_same(sources: list[Series], digest: str) -> Series | None:
    """Return the series with these pixels, which may be one frame of a 4D file."""
    several = (each for each in sources if 1 < each.frames <= MAX_IMAGES)
    channels = (each.channel(frame) for each in several for frame in range(each.frames))
    return next((each for each in chain(sources, channels) if each.digest == digest), None)


def _find(recorded: str, folder: Path | None) -> Path | None:
    """Return the longest tail of the recorded path that exists in `folder`, or else that path."""
    parts = PureWindowsPath(recorded).parts[1:]  # which splits at either kind of slash
    tails = [folder.joinpath(*parts[at:]) for at in range(len(parts))] if folder else []
    return next((path for path in (*tails, Path(recorded)) if exists(path)), None)
