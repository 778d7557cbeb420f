"""What the SR and the SEG writers share: the DICOM files behind a scan, and a new document."""

import hashlib
import io
import re
import uuid
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any

from highdicom import UID, SOPClass
from pydicom.config import RAISE
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset
from pydicom.uid import EnhancedCTImageStorage
from pydicom.valuerep import validate_value

from gaze.agent.trace.chain import hash_of
from gaze.core.config import ImageProcessingConfig
from gaze.core.findings import Finding
from gaze.core.util.values import dumps
from gaze.exports.job import UnsuitableError, answer_of
from gaze.runs.episodes import StoredEpisode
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
_IDENTITY = (*_UIDS, "PatientID", "PatientName", "AccessionNumber")
"""An archive files a document by these, so they are copied even if they break DICOM's rules."""
_CODED_METHOD = "DeidentificationMethodCodeSequence"
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True, eq=False)
class Scan:
    """A series, with the file and the frame from which each of its slices was read."""

    path: Path
    series: Series
    layout: Layout


def scans_of(images: Sequence[ImageInput], config: ImageProcessingConfig) -> list[Scan | None]:
    """Return the scan of each image, or `None` for an image that is not DICOM."""
    layouts_at = cache(lambda path: read_layouts(path, config))
    series_at = cache(lambda path: read_path(path, config))
    scans = []
    for image in images:
        path, series = image.path, image.source
        assert series is not None
        alike = layouts = layouts_at(path)
        # If a path holds several series or channels, they are read again to tell which is which.
        if sum(map(len, layouts)) > series.frames:
            pairs = zip(series_at(path), layouts, strict=True)
            alike = [part for held, layout in pairs for part in _parts(held, layout, series)]
        if len(alike) > 1:
            raise UnsuitableError(
                "two of its series have the same pixels, and cannot be told apart"
            )
        scans.append(Scan(path, series, alike[0]) if alike else None)
    return scans


def _parts(whole: Series, layout: Layout, series: Series) -> list[Layout]:
    """Return the layout if it is that of the series, or else each time point of it that is."""
    if whole.frames == series.frames:
        return [layout] if whole.digest == series.digest else []
    same = (whole.channel(frame).digest == series.digest for frame in range(whole.frames))
    return [[frames] for frames in compress(layout, same)]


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


def references_in(document: Dataset, uids: Container[str]) -> Iterator[Dataset]:
    """Yield the items, at any depth, that refer to one of these instances."""
    items = (item for each in document.iterall() if each.VR == "SQ" for item in each.value)
    return (item for item in items if item.get("ReferencedSOPInstanceUID", "") in uids)


def new_series(number: int, origin: str) -> dict[str, Any]:
    """Return the arguments for a document in a series of its own. `origin` fixes its UIDs."""
    return {
        "series_instance_uid": uid_of(origin, "series"),
        "series_number": number,
        "sop_instance_uid": uid_of(origin, "instance"),
        "instance_number": 1,
        "manufacturer": "GAZE",
        "series_description": "GAZE research output: unverified, not for clinical use",
    }


def uid_of(origin: str, role: str) -> UID:
    return UID.from_uuid(str(uuid.uuid5(uuid.NAMESPACE_OID, f"{origin} {role}")))


def tracking(answer: str, number: int, finding: Finding) -> tuple[UID, str]:
    """Return the UID and the name by which an SR and a SEG both know a finding.

    The findings of one lesion at several visits share them, which is how DICOM follows a lesion.
    """
    known = f"Lesion {as_text(finding.lesion)}" if finding.lesion else f"Finding {number}"
    name = f"{known}: {as_text(finding.label)}" if finding.label else known
    return uid_of(answer, known.lower()), name


def answer_key(episode: StoredEpisode) -> str:
    """Return what sets an episode's answer apart, so that every export of it has the same UIDs."""
    if episode.source:
        return hash_of(episode.trace().lines[-1])
    answer = replace(answer_of(episode), match=None)  # Scoring it again must not change the UIDs.
    return hashlib.sha256(dumps([episode.row.case.id, answer])).hexdigest()


def as_text(text: str) -> str:
    return _NOT_TEXT.sub("\ufffd", text)


def encoded(document: SOPClass, header: Dataset) -> bytes:
    """Return a document's file, with the patient and the study copied from a scan's header."""
    document.SpecificCharacterSet, document.ContentQualification = "ISO_IR 192", "RESEARCH"
    # highdicom fails on images of a retired or private class, so it is shown one that it knows.
    real, header.SOPClassUID = header.SOPClassUID, EnhancedCTImageStorage
    document.copy_patient_and_study_information(header)
    header.SOPClassUID = real
    for element in [each for each in document if each.keyword not in _IDENTITY]:
        if element.tag in header and _is_invalid(element):
            document[element.tag] = DataElement(element.tag, element.VR, None)
    if not (document.get("DeidentificationMethod") or document.get(_CODED_METHOD)):
        # Only a file that says how its identity was removed may say that it was.
        for name in ("PatientIdentityRemoved", "DeidentificationMethod", _CODED_METHOD):
            document.pop(name, None)
    document.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def _is_invalid(element: DataElement) -> bool:
    if element.keyword == "PatientSex":
        return element.value not in ("M", "F", "O")
    try:
        for value in element.value if element.VM > 1 else [element.value] * element.VM:
            validate_value(element.VR, value if isinstance(value, str) else None, RAISE)
    except ValueError:
        return True
    return False
