"""Find the images in a DICOM file, a folder or a zip."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from gzip import BadGzipFile
from itertools import islice
from pathlib import Path, PurePath

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.core.util.grouping import grouped
from gaze.scans.readers.checks import (
    Opener,
    check_bytes,
    format_of,
    head_of,
    opener,
    reading,
    recognise,
)
from gaze.scans.readers.dicom_file import DicomFile, NotAnImageError
from gaze.scans.readers.dicom_grouping import images_in
from gaze.scans.readers.dicom_series import decode_series
from gaze.scans.readers.dicom_volumes import Layout
from gaze.scans.readers.npy import is_npz, read_npz
from gaze.scans.series import Series

MAX_FILES = 20_000
"""A folder or zip may hold this many files, and this many frames in all."""


@dataclass
class _Contents:
    files: list[DicomFile] = field(default_factory=list)
    pictures: dict[str, Opener] = field(default_factory=dict)
    has_other_scans: bool = False
    left_out: Counter[str] = field(default_factory=Counter)

    @property
    def notes(self) -> tuple[str, ...]:
        kinds = ", ".join(f"{n} {kind}{'s' * (n > 1)}" for kind, n in sorted(self.left_out.items()))
        return (f"Left out, as the model must not see them: {kinds}.",) if kinds else ()


def read_file(open_file: Opener, config: ImageProcessingConfig) -> list[Series]:
    return _series_in(_Contents([DicomFile.read("", open_file, config)]), config)


def read_folder(folder: Path, config: ImageProcessingConfig) -> list[Series]:
    return _series_in(_in_folder(folder, config), config)


def read_zip(open_file: Opener, config: ImageProcessingConfig) -> list[Series]:
    with open_file() as file, zipfile.ZipFile(file) as archive:
        if is_npz(archive):
            return [read_npz(archive, config)]
        return _series_in(_in_zip(archive, config), config)


def read_layouts(path: Path, config: ImageProcessingConfig) -> list[Layout]:
    """Return the frames behind each series at a path, or nothing if it is not DICOM."""
    with reading(str(path)):
        files = _in_folder(path, config).files if path.is_dir() else _in_file(path, config)
        return [stack.table for stack in images_in(files)]


def _in_file(path: Path, config: ImageProcessingConfig) -> list[DicomFile]:
    kind, _, open_file = recognise(opener(path), config)
    if kind != "zip":
        return [DicomFile.read("", open_file, config)] if kind == "dicom" else []
    with open_file() as file, zipfile.ZipFile(file) as archive:
        return _in_zip(archive, config).files


def _in_folder(folder: Path, config: ImageProcessingConfig) -> _Contents:
    paths = islice((path for path in folder.rglob("*") if path.is_file()), MAX_FILES + 1)
    return _read_members({str(path.relative_to(folder)): opener(path) for path in paths}, config)


def _in_zip(archive: zipfile.ZipFile, config: ImageProcessingConfig) -> _Contents:
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    check_bytes(sum(entry.file_size for entry in entries), config)
    if any(entry.flag_bits & 1 for entry in entries):
        raise InputError("it is protected by a password. Unpack it first.")
    members = {entry.filename: partial(archive.open, entry) for entry in entries}
    return _read_members(members, config)


def _read_members(members: Mapping[str, Opener], config: ImageProcessingConfig) -> _Contents:
    """Skip files that are not images, but refuse a damaged image, which would leave a gap."""
    if len(members) > MAX_FILES:
        raise InputError(f"it holds more than {MAX_FILES:,} files. Name one study's folder.")
    contents = _Contents()
    for name, open_file in sorted(members.items()):
        if not PurePath(name).name.startswith("._"):  # macOS keeps attributes in such files.
            with reading(name):
                _add_member(contents, name, open_file, config)
    # Exports often hold the same instance twice.
    contents.files = [copies[0] for copies in grouped(contents.files, _instance).values()]
    return contents


def _instance(file: DicomFile) -> tuple[str, str]:
    """Identify an instance by its UID and its place, as anonymisers may give many the same UID."""
    tags = ("SeriesInstanceUID", "ImagePositionPatient", "InstanceNumber")
    place = [file.header.get(tag) for tag in tags]
    return str(file.header.get("SOPInstanceUID") or file.name), str(place)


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
    elif kind not in (None, "zip"):
        contents.has_other_scans = True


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

    are_previews = contents.has_other_scans or contents.left_out
    if are_previews or (series := read_slices(contents.pictures, config)) is None:
        advice = contents.notes or ("Name files of other formats one by one.",)
        raise InputError(f"it holds no DICOM image. {advice[0]}")
    return series
