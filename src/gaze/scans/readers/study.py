"""Find the images in a DICOM file, a folder or a zip."""

import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass, field, replace
from gzip import BadGzipFile
from pathlib import Path

import numpy as np

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.core.util.grouping import grouped
from gaze.scans.readers.checks import Opener, check_bytes, format_of, head_of, reading, recognise
from gaze.scans.readers.dicom_file import DicomFile, NotAnImageError
from gaze.scans.readers.dicom_series import decode_series
from gaze.scans.readers.dicom_studies import check_one_patient
from gaze.scans.readers.dicom_volumes import Layout, images_in
from gaze.scans.readers.npy import is_npz, read_npz
from gaze.scans.readers.parts import Members, Part, members_of_zip
from gaze.scans.series import Series

MAX_FILES = 20_000
"""A folder or zip may hold this many files, and this many frames in all."""
_UNREAD = "Archives and scans that are not DICOM were not read. Name them one by one."


@dataclass
class _Contents:
    files: list[DicomFile] = field(default_factory=list)
    pictures: dict[str, Opener] = field(default_factory=dict)
    has_unread: bool = False
    left_out: Counter[str] = field(default_factory=Counter)

    @property
    def notes(self) -> tuple[str, ...]:
        kinds = ", ".join(f"{n} {kind}{'s' * (n > 1)}" for kind, n in sorted(self.left_out.items()))
        left_out = [f"Left out, as the model must not see them: {kinds}."] if kinds else []
        return (*left_out, _UNREAD) if self.has_unread else tuple(left_out)


def read_file(open_file: Opener, config: ImageProcessingConfig) -> list[Series]:
    return _series_in(_Contents([DicomFile.read("", open_file, config)]), config)


def read_part(part: Part, config: ImageProcessingConfig) -> list[Series]:
    """Read a folder, or some of the files of a folder or zip."""
    with part.members(config) as members:
        return _series_in(_read_members(members, config), config)


def read_zip(open_file: Opener, config: ImageProcessingConfig) -> list[Series]:
    with open_file() as file, zipfile.ZipFile(file) as archive:
        check_bytes(sum(entry.file_size for entry in archive.infolist()), config)
        if is_npz(archive):
            return [read_npz(archive, config)]
        return _series_in(_read_members(members_of_zip(archive, config), config), config)


def read_layouts(path: Path, config: ImageProcessingConfig) -> list[Layout]:
    """Return the frames behind each series at a path, or nothing if it is not DICOM."""
    with Part.at(path).members(config) as members, reading(str(path)):
        return [stack.table for stack in images_in(_read_members(members, config).files)]


def _read_members(members: Members, config: ImageProcessingConfig) -> _Contents:
    """Skip files that are not images, but refuse a damaged image, which would leave a gap."""
    if len(members) > MAX_FILES:
        raise InputError(f"it holds more than {MAX_FILES:,} files. Name one study's folder.")
    contents = _Contents()
    for name, open_file in members.items():
        with reading(name):
            _add_member(contents, name, open_file, config)
    check_one_patient([file.entry for file in contents.files])
    contents.files = list(map(_one_of, grouped(contents.files, _instance).values()))
    return contents


def _instance(file: DicomFile) -> tuple[str, str, str]:
    """Identify an instance by its UID and its place, as anonymisers may give many the same UID."""
    uid = str(file.header.get("SOPInstanceUID") or file.name)
    return uid, file.entry.series, file.entry.instance


def _one_of(copies: list[DicomFile]) -> DicomFile:
    """Exports often hold an instance twice. With other pixels, it may be another patient's."""
    first, *others = copies
    for other in others:
        if not all(map(np.array_equal, first.frames(), other.frames())):
            raise InputError(
                f"{first.name} and {other.name} claim to be the same image, but their pixels "
                "differ, so they may be of different patients. Name one patient's folder."
            )
    return first


def _add_member(
    contents: _Contents, name: str, open_file: Opener, config: ImageProcessingConfig
) -> None:
    try:
        head, gzipped = head_of(open_file)
    except (BadGzipFile, EOFError, zlib.error):
        head, gzipped = b"", True
    if (kind := format_of(head)) == "dicom":
        open_file = recognise(open_file, config)[2] if gzipped else open_file
        try:
            contents.files.append(DicomFile.read(name, open_file, config))
        except NotAnImageError as error:
            contents.left_out.update([error.kind] if error.kind else [])
    elif name.lower().endswith((".dcm", ".dcm.gz")):
        raise InputError("it is empty, truncated or not DICOM. Remove it to read the rest.")
    elif (kind in ("raster", "tiff") and not gzipped) or name.lower().endswith(".png"):
        contents.pictures[name] = open_file
    elif kind is not None:
        contents.has_unread = True


def _series_in(contents: _Contents, config: ImageProcessingConfig) -> list[Series]:
    if not (files := contents.files):
        return [_from_pictures(contents, config)]
    check_bytes(sum(file.pixel_bytes for file in files), config)
    if (frames := sum(file.frame_count for file in files)) > MAX_FILES:
        raise InputError(f"it claims {frames:,} frames, over the limit of {MAX_FILES:,}.")
    first, *others = map(decode_series, images_in(files))
    return [replace(first, warnings=(*first.warnings, *contents.notes)), *others]


def _from_pictures(contents: _Contents, config: ImageProcessingConfig) -> Series:
    from gaze.scans.readers.slices import read_slices

    are_previews = contents.has_unread or contents.left_out
    if are_previews or (series := read_slices(contents.pictures, config)) is None:
        advice = contents.notes or ("Name files of other formats one by one.",)
        raise InputError(f"it holds no DICOM image. {advice[0]}")
    return series
