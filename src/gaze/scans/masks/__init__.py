"""Read a mask in any format, and find the series that it was drawn on."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.core.mask import Mask, Voxels
from gaze.core.space import VoxelGrid
from gaze.scans.masks.label_maps import read_label_map
from gaze.scans.masks.label_names import Selection
from gaze.scans.masks.placing import place
from gaze.scans.patient import Patient, session_in
from gaze.scans.readers import read_path
from gaze.scans.readers.checks import opener, reading
from gaze.scans.readers.dicom_index import read_entry
from gaze.scans.series import Series


def read_mask(
    path: Path, images: Sequence[Series], config: ImageProcessingConfig, select: Selection = ()
) -> Mask:
    """Return the labels or structures in `select`, or all that is not zero, on these images."""
    voxels, grid = _read(path, images, config, select)
    with reading(str(path)):
        return place(voxels, grid, images)


def locate_mask(
    path: Path, patient: Patient, config: ImageProcessingConfig, select: Selection = ()
) -> tuple[int, Mask]:
    """Return the first series of the visit and the space that a mask belongs to, and the mask.

    These decide, in order: the study and the frame of reference of a DICOM mask, a visit that is
    named in its path, and the images that it has the grid of. Of the visits left, it is the latest.
    """
    numbers = [number for visit in reversed(patient.visits) for number in visit.series]
    if path.is_file() and (entry := read_entry(path)):
        numbers = _narrowed(numbers, lambda n: patient[n].study == entry.study)
        numbers = _narrowed(numbers, lambda n: patient[n].grid.space == (entry.space or "none"))
    visit_names = {n: visit.name for visit in patient.visits for n in visit.series}
    numbers = _narrowed(numbers, lambda n: _names_visit(path, visit_names[n]))
    voxels, grid = _read(path, [patient[number] for number in numbers], config, select)
    own = grid or VoxelGrid.of_pixels(voxels.shape)
    numbers = _narrowed(numbers, lambda n: patient[n].grid.lies_on(own))
    numbers = _narrowed(numbers, lambda n: patient[n].grid.in_patient and own.in_patient)
    together = patient.beside(numbers[0])
    with reading(str(path)):
        return together[0], place(voxels, grid, [patient[number] for number in together])


def _narrowed(numbers: list[int], fits: Callable[[int], bool]) -> list[int]:
    """Return the series that fit or, if none does, all of them."""
    return list(filter(fits, numbers)) or numbers


def _names_visit(path: Path, visit: str | None) -> bool:
    """Return whether a mask's BIDS session, or a word of its name or folder, is this visit."""
    if visit is None or not any(map(str.isalpha, visit)):
        return False
    named = session_in(path) or f"{path.parent.name}/{path.name}"
    return bool(re.search(rf"(?<![^\W_]){re.escape(visit)}(?![^\W_])", named.casefold()))


def _read(
    path: Path, images: Sequence[Series], config: ImageProcessingConfig, select: Selection
) -> tuple[Voxels, VoxelGrid | None]:
    """Return the voxels that a file sets, and their position if it gives one."""
    if path.is_file() and (entry := read_entry(path)):
        from gaze.scans.masks.dicom_seg import read_seg
        from gaze.scans.masks.rtstruct import read_rtstruct
        from gaze.scans.readers.dicom_file import DicomFile

        with reading(str(path)):
            if not entry.has_pixels:
                return read_rtstruct(path, images, config, select)
            if "SegmentSequence" in (file := DicomFile.read("", opener(path), config)).header:
                return read_seg(file, images, config, select)
    first, *others = read_path(path, config)
    with reading(str(path)):
        if others:
            raise InputError(f"it holds {len(others) + 1} series, and a mask is one.")
        return read_label_map(path, first, select), first.position
