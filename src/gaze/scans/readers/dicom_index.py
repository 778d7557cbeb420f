"""Index DICOM files: say what each one is, and which study and series it belongs to.

An entry is small, so a whole data set can be indexed. Reading one study and finding the cases in a
folder both sort their files here.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from gaze.core.util.data_files import read_data
from gaze.core.util.grouping import grouped
from gaze.scans.readers.checks import format_of, reading

if TYPE_CHECKING:
    from pydicom import Dataset

DICOM = read_data(__file__, "dicom.toml")
_STORAGE_CLASSES = "1.2.840.10008.5.1.4.1.1."
_TEXT_FIELDS = {
    "modality": "Modality",
    "patient": "PatientID",
    "study": "StudyInstanceUID",
    "date": "StudyDate",
    "space": "FrameOfReferenceUID",
    "series": "SeriesInstanceUID",
    "number": "SeriesNumber",
    "description": "SeriesDescription",
    "protocol": "ProtocolName",
}
_ROWS = 0x00280010
"""Rows is the last tag that an entry needs."""


@dataclass(frozen=True, slots=True)
class DicomEntry:
    name: str
    """The name is the file's path, or its path within a folder or a zip."""
    modality: str
    patient: str
    study: str
    date: str
    space: str
    series: str
    number: str
    description: str
    protocol: str
    has_pixels: bool
    is_slice: bool
    """A slice is a single frame with a position, which other files may join to make a volume."""
    interpretation: str | None
    """A file that may give the answer away has its kind here, such as "report"."""

    @classmethod
    def of(cls, name: str, header: Dataset) -> DicomEntry:
        values = {field: header.get(tag) for field, tag in _TEXT_FIELDS.items()}
        texts = {field: "" if v is None else str(v).strip() for field, v in values.items()}
        several = int(header.get("NumberOfFrames") or 1) > 1 or "MOSAIC" in _image_type(header)
        return cls(
            name,
            **texts,
            has_pixels=bool(header.get("Rows")),
            is_slice="ImagePositionPatient" in header and not several,
            interpretation=_interpretation_in(header),
        )

    @property
    def path(self) -> Path:
        return Path(self.name)

    @property
    def is_scan(self) -> bool:
        """Say whether it can be a case's image. A dose map has pixels, but is not a scan."""
        return self.has_pixels and not self.interpretation and self.modality not in ("", "RTDOSE")

    @property
    def day(self) -> int | None:
        with suppress(ValueError):
            return date.fromisoformat(self.date).toordinal()
        return None


def read_entry(path: Path) -> DicomEntry | None:
    """Return the entry of a file from the start of its header, or `None` if it is not DICOM."""
    with reading(str(path)), path.open("rb") as file:
        if format_of(file.read(512)) != "dicom":
            return None
        from pydicom.filereader import read_partial

        file.seek(0)
        return DicomEntry.of(str(path), read_partial(file, lambda tag, *_: tag > _ROWS, force=True))


def studies_in(entries: Iterable[DicomEntry]) -> list[list[DicomEntry]]:
    """Return the files of each study. Those that name no study go by their folder."""
    return list(grouped(entries, lambda e: (e.patient, e.study or e.path.parent)).values())


def series_keys(entries: Sequence[DicomEntry]) -> list[Hashable]:
    """Return a key for each file of a study, which is the same for the files of one series.

    Anonymisers remove UIDs, or give each file its own. So a value that no other file has is
    ignored, and slices without a shared UID go by what else they have in common.
    """
    identifiers = [(each.series, each.number, each.study, each.space) for each in entries]
    uses = Counter(pair for values in identifiers for pair in enumerate(values))

    def key(entry: DicomEntry, values: Sequence[str]) -> Hashable:
        series, number, *others = (v if uses[at, v] > 1 else "" for at, v in enumerate(values))
        if series or (entry.series and not entry.is_slice):
            return entry.series, number
        folder = None if entry.series else PurePath(entry.name).parent
        described = entry.patient, entry.date, entry.modality, entry.description, entry.protocol
        return number, *others, folder, *described

    return list(map(key, entries, identifiers))


def _image_type(header: Dataset) -> str:
    return str(header.get("ImageType") or "")


def _interpretation_in(header: Dataset) -> str | None:
    sop_class = str(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID"))
    sop_class = sop_class.removeprefix(_STORAGE_CLASSES)
    for name, kind in DICOM["interpretations"].items():
        if header.get("Modality") in kind["modalities"] or re.fullmatch(kind["classes"], sop_class):
            return str(name)
    if re.fullmatch(r"7(\.\d)?", sop_class):  # Scanners save pages of text as secondary captures.
        said = f"{header.get('SeriesDescription')} {_image_type(header)}"
        if re.search(DICOM["page_of_text"], said, re.I):
            return "report"
    return None
