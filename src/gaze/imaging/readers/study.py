"""Finding the DICOM images in a file, a folder or a zip."""

from __future__ import annotations

import zipfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path, PurePath
from typing import IO

from gaze.config import ImageProcessingConfig
from gaze.exceptions import InputError
from gaze.imaging.readers.checks import Opener, check_bytes, format_of, opener, reading
from gaze.imaging.readers.dicom_file import DicomFile, NotAnImageError
from gaze.imaging.readers.dicom_series import Layout, group_frames, layout_of, stack_frames
from gaze.imaging.source import Source

MAX_FILES = 20_000
"""The most files in a folder or zip, and the most frames in all."""


@dataclass
class _Contents:
    files: list[DicomFile] = field(default_factory=list)
    left_out: list[NotAnImageError] = field(default_factory=list)

    @property
    def notes(self) -> tuple[str, ...]:
        counts = Counter(each.kind for each in self.left_out if each.kind)
        kinds = ", ".join(f"{n} {kind}{'s' * (n > 1)}" for kind, n in sorted(counts.items()))
        return (f"Left out, as the model must not see them: {kinds}.",) if kinds else ()


def read_file(open_file: Opener, config: ImageProcessingConfig) -> list[Source]:
    return _stack(_Contents([DicomFile.read("", open_file, config)]), config)


def read_folder(folder: Path, config: ImageProcessingConfig) -> list[Source]:
    return _stack(_in_folder(folder, config), config)


def read_zip(file: IO[bytes], config: ImageProcessingConfig) -> list[Source]:
    with zipfile.ZipFile(file) as archive:
        return _stack(_in_zip(archive, config), config)


def read_layouts(path: Path, config: ImageProcessingConfig) -> list[Layout]:
    """Where the slices of each source at a path come from. Empty if it is not DICOM."""
    with reading(str(path)):
        files = []
        if path.is_dir():
            files = _in_folder(path, config).files
        elif (kind := _format(opener(path))) == "dicom":
            files = [DicomFile.read("", opener(path), config)]
        elif kind == "zip":
            with zipfile.ZipFile(path) as archive:
                files = _in_zip(archive, config).files
        return [layout_of(frames) for frames in group_frames(files)]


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
    """Files that are no images are skipped. A damaged image is refused: it would leave a gap."""
    if len(members) > MAX_FILES:
        raise InputError(f"it holds more than {MAX_FILES:,} files. Name one study's folder.")
    files: dict[tuple[str, str], DicomFile] = {}
    left_out = []
    for name, open_file in sorted(members.items()):
        with reading(name):
            try:
                file = _read_member(name, open_file, config)
            except NotAnImageError as error:
                left_out.append(error)
                continue
            if file is not None:
                header = file.header  # exports often hold the same instance twice
                identity = str(header.get("SOPInstanceUID") or name)
                place = [header.get(tag) for tag in ("ImagePositionPatient", "InstanceNumber")]
                files.setdefault((identity, f"{header.get('SeriesInstanceUID')}{place}"), file)
    contents = _Contents(list(files.values()), left_out)
    if not files:
        advice = contents.notes or ("Name files of other formats one by one.",)
        raise InputError(f"it holds no DICOM image. {advice[0]}")
    return contents


def _read_member(name: str, open_file: Opener, config: ImageProcessingConfig) -> DicomFile | None:
    if PurePath(name).name.startswith("._"):  # macOS keeps a file's attributes beside it
        return None
    if _format(open_file) != "dicom":
        if name.lower().endswith(".dcm"):
            raise InputError("it is empty, truncated or not DICOM. Remove it to read the rest.")
        return None
    return DicomFile.read(name, open_file, config)


def _format(open_file: Opener) -> str | None:
    with open_file() as file:
        return format_of(file.read(512))


def _stack(contents: _Contents, config: ImageProcessingConfig) -> list[Source]:
    files = contents.files
    check_bytes(sum(file.pixel_bytes for file in files), config)
    if (frames := sum(file.frame_count for file in files)) > MAX_FILES:
        raise InputError(f"it claims {frames:,} frames, over the limit of {MAX_FILES:,}.")
    sources = [stack_frames(frames) for frames in group_frames(files)]
    sources[0] = replace(sources[0], warnings=(*sources[0].warnings, *contents.notes))
    if any(each.has_pixels for each in contents.left_out):
        return [replace(source, revision=2) for source in sources]
    return sources
