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
    path: Path,
    patient: Patient,
    config: ImageProcessingConfig,
    select: Selection,
    image_paths: Sequence[Path],
    expected: int | None = None,
) -> tuple[int, Mask]:
    """Return the first series of the visit and the space that a mask belongs to, and the mask.

    The series are narrowed down by what the mask's header and path name, and then by its voxels.
    If several visits remain, that of the `expected` series is taken, or else the latest.
    """
    numbers = _named_by(path, patient, image_paths)
    voxels, grid = _read(path, [patient[number] for number in numbers], config, select)
    own = grid or VoxelGrid.of_pixels(voxels.shape)
    numbers = _narrowed(numbers, lambda n: own.fits_in(patient[n].grid))
    numbers = _narrowed(numbers, lambda n: patient[n].grid.fits_in(own))
    numbers = _narrowed(numbers, lambda n: patient[n].grid.in_patient and own.in_patient)
    numbers = _narrowed(numbers, lambda n: expected in patient.same_visit_and_space(n))
    together = patient.same_visit_and_space(numbers[0])
    rivals = {*patient.visits[patient.visit_of(numbers[0])].series} & {*numbers} - {*together}
    with reading(str(path)):
        if rivals and own.in_patient and patient[numbers[0]].grid.in_patient:
            raise InputError(
                f"images {together[0]} and {min(rivals)} are in different frames of reference, and "
                "nothing says which of them it was drawn on. Give only the images of that one."
            )
        return together[0], place(voxels, grid, [patient[number] for number in together])


def _named_by(path: Path, patient: Patient, image_paths: Sequence[Path]) -> list[int]:
    """Return the series that a mask's DICOM header, session and name allow, the latest first."""
    numbers = [number for visit in reversed(patient.visits) for number in visit.series]
    if path.is_file() and (entry := read_entry(path)):
        numbers = _narrowed(numbers, lambda n: patient[n].study == entry.study)
        numbers = _narrowed(numbers, lambda n: patient[n].grid.space == (entry.space or "none"))
    if session := session_in(path):
        numbers = _narrowed(numbers, lambda n: session_in(image_paths[n]) == session)
    # A folder that holds all the images too is the patient's, and says nothing of a visit.
    is_shared = all(path.parent in each.parents for each in image_paths)
    text = session or (path.name if is_shared else f"{path.parent.name}/{path.name}")
    named = {n for visit in patient.visits if _names_visit(text, visit.name) for n in visit.series}
    return _narrowed(numbers, named.__contains__)


def _narrowed(numbers: list[int], fits: Callable[[int], bool]) -> list[int]:
    """Return the series that fit or, if none does, all of them."""
    return list(filter(fits, numbers)) or numbers


def _names_visit(text: str, visit: str | None) -> bool:
    """Return whether a visit's name or date is a word of a text. A day number never counts."""
    if visit is None or re.fullmatch(r"[-+.]?[\d.]{1,7}", visit):
        return False
    return bool(re.search(rf"(?<![^\W_]){re.escape(visit)}(?![^\W_])", text.casefold()))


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
