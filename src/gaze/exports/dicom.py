"""What the SR and the SEG writers share: the DICOM files behind a scan, and a new document."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from highdicom import UID, SOPClass
from pydicom.dataset import Dataset

from gaze.core.config import ImageProcessingConfig
from gaze.exports.job import UnsuitableError
from gaze.scans.readers import read_path
from gaze.scans.readers.dicom_volumes import Layout
from gaze.scans.readers.study import read_layouts
from gaze.scans.series import Series
from gaze.viewer.inputs import ImageInput

_UIDS = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID")
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


@dataclass(frozen=True, eq=False)
class Scan:
    """A series, with the file and the frame from which each of its slices was read."""

    path: Path
    series: Series
    layout: Layout


def scans_of(images: Sequence[ImageInput], config: ImageProcessingConfig) -> list[Scan | None]:
    """Return the scan of each image, or `None` for an image that is not DICOM."""
    at_path: dict[Path, list[Scan]] = {}
    scans = []
    for image in images:
        path, series = image.path, image.source
        assert series is not None
        if path not in at_path:
            layouts = read_layouts(path, config)
            # If a path holds several series, they must be read again to tell which is which.
            held = read_path(path, config) if len(layouts) > 1 else [series]
            at_path[path] = [Scan(path, *pair) for pair in zip(held, layouts, strict=False)]
        alike = [scan for scan in at_path[path] if scan.series.digest == series.digest]
        if len(alike) > 1:
            raise UnsuitableError(
                "two of its series have the same pixels, and cannot be told apart"
            )
        scans.append(alike[0] if alike else None)
    return scans


def checked_headers(scans: Iterable[Scan | None]) -> list[Dataset]:
    """Return the header of every file, provided that a document can refer to each unambiguously."""
    files = {
        (scan.path, frame.file.name): frame.file
        for scan in filter(None, scans)
        for row in scan.layout
        for frame in row
    }
    headers = [file.header for file in files.values()]
    if missing := [name for name in _UIDS if not all(each.get(name) for each in headers)]:
        raise UnsuitableError(f"one of its DICOM files has no {missing[0]}")
    if len({each.SOPInstanceUID for each in headers}) < len(headers):
        raise UnsuitableError("two of its DICOM files have the same SOPInstanceUID")
    if len({str(each.get("PatientID") or "") for each in headers}) > 1:
        raise UnsuitableError("its images have different patient ids")
    return headers


def stand_in_for(header: Dataset) -> Dataset:
    """Return just a header's UIDs: highdicom refuses the sloppy names and dates of real files."""
    stand_in = Dataset()
    for name in (*_UIDS, *_MAY_BE_EMPTY):
        setattr(stand_in, name, header.get(name) if name in _UIDS else None)
    return stand_in


def new_series(number: int) -> dict[str, Any]:
    """Return the arguments with which highdicom makes a document in a series of its own."""
    return {
        "series_instance_uid": UID(),
        "series_number": number,
        "sop_instance_uid": UID(),
        "instance_number": 1,
        "manufacturer": "GAZE",
        "series_description": "GAZE: unverified, not for clinical use",
    }


def encoded(document: SOPClass, header: Dataset) -> bytes:
    """Return a document's file, with the patient and the study copied from a scan's header."""
    document.SpecificCharacterSet = "ISO_IR 192"
    document.copy_patient_and_study_information(header)
    document.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()
