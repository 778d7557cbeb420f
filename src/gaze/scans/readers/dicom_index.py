"""Index DICOM files: say what each one is, whose it is, and which series it belongs to.

An entry is small, so a whole data set can be indexed. Reading one study and finding the cases in a
folder both sort their files here.
"""

from __future__ import annotations

import gzip
import re
import zlib
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from gaze.core.util.data_files import read_data
from gaze.scans.identity import Identity
from gaze.scans.readers.checks import Opener, format_of, head_of, opener, reading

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


@dataclass(frozen=True, slots=True, eq=False)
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
    identity: Identity
    occasion: tuple[str, ...]
    """The date, the accession number and the patient's age, which tell anonymous studies apart."""
    instance: str
    """The number and the position of the image, which no other image of its series has."""
    position: tuple[float, ...]
    has_pixels: bool
    may_be_stack: bool
    """A file that has several frames, or calls itself a mosaic, may be a stack by itself."""
    is_slice: bool
    """A slice is a single frame with a position, which other files may join to make a volume."""
    interpretation: str | None
    """A file that may give the answer away has its kind here, such as "report"."""

    @classmethod
    def of(cls, name: str, header: Dataset) -> DicomEntry:
        def text(tag: str) -> str:
            return "" if (value := header.get(tag)) is None else str(value).strip()

        position = _position_in(header)
        several = int(header.get("NumberOfFrames") or 1) > 1 or "MOSAIC" in _image_type(header)
        return cls(
            name,
            **{field: text(tag) for field, tag in _TEXT_FIELDS.items()},
            identity=Identity.of(text),
            occasion=tuple(map(text, ("StudyDate", "AccessionNumber", "PatientAge"))),
            instance=f"{text('InstanceNumber')} {position}",
            position=position,
            has_pixels=bool(header.get("Rows")),
            may_be_stack=several or "VFRAME" in _image_type(header),
            is_slice=bool(position) and not several,
            interpretation=_interpretation_in(header),
        )

    @property
    def path(self) -> Path:
        return Path(self.name)

    @property
    def is_scan(self) -> bool:
        """Say whether it can be a case's image."""
        return self.has_pixels and not self.interpretation


def day_of(text: str) -> int | None:
    with suppress(ValueError):
        return date.fromisoformat(text).toordinal()
    return None


def read_entry(path: Path, name: str | None = None) -> DicomEntry | None:
    """Return a file's entry, under its path or another name. It is read again only if changed."""
    with reading(name := str(path) if name is None else name):
        entry = _entry_at(path, state_of(path))
    return entry and replace(entry, name=name)


@lru_cache(maxsize=2**14)
def _entry_at(path: Path, _state: Hashable) -> DicomEntry | None:
    return entry_of("", opener(path))


def state_of(path: Path) -> Hashable:
    """Return a value that changes when a file does."""
    stat = path.stat()
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def entry_of(name: str, open_file: Opener) -> DicomEntry | None:
    """Return the entry of a file from the start of its header, or `None` if it is not DICOM."""
    with reading(name), suppress(gzip.BadGzipFile, zlib.error):
        head, gzipped = head_of(open_file)
        if format_of(head) == "dicom":
            from pydicom.filereader import read_partial

            with open_file() as file:
                source: Any = gzip.GzipFile(fileobj=file) if gzipped else file
                header = read_partial(source, lambda tag, *_: tag > _ROWS, force=True)
            return DicomEntry.of(name, header)
    return None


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


def _position_in(header: Dataset) -> tuple[float, ...]:
    with suppress(TypeError, ValueError):
        x, y, z = map(float, header.get("ImagePositionPatient", ()))
        return x, y, z
    return ()


def _image_type(header: Dataset) -> str:
    return str(header.get("ImageType") or "")


def interpretation_of(modality: str, sop_class: str) -> str | None:
    """Return the kind of an object, such as "report", if it holds what somebody found."""
    sop_class = sop_class.removeprefix(_STORAGE_CLASSES)
    for name, kind in DICOM["interpretations"].items():
        if modality in kind["modalities"] or re.fullmatch(kind["classes"], sop_class):
            return str(name)
    return None


def _interpretation_in(header: Dataset) -> str | None:
    sop_class = str(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID"))
    if kind := interpretation_of(str(header.get("Modality")), sop_class):
        return kind
    is_capture = re.fullmatch(r"7(\.\d)?", sop_class.removeprefix(_STORAGE_CLASSES)) is not None
    said = f"{header.get('SeriesDescription')} {_image_type(header)}"
    if is_capture and re.search(DICOM["page_of_text"], said, re.I):
        return "report"
    telling = (
        f"{DICOM['marked_up']}|{DICOM['marked_up_capture']}" if is_capture else DICOM["marked_up"]
    )
    if (is_capture or "DERIVED" in said) and re.search(telling, said, re.I):
        return "marked-up picture"
    return None
