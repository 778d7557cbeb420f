"""Readers. Each turns a file into a `Series`, or says in one sentence why it cannot.

A file is recognised by its first bytes, and its size is checked from its header before any pixel
is decoded. Each format's library is imported when it is first needed.
"""

import io
from functools import partial
from pathlib import Path
from typing import IO

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.scans.readers.checks import Opener, opener, partner, reading, recognise
from gaze.scans.readers.unsupported import why_unsupported
from gaze.scans.series import Series

_HEADERS = {".img": (".hdr", ".hdr.gz"), ".rec": (".par",), ".raw": (".mhd", ".nhdr")}
"""Bare voxels have no first bytes to know them by, so their header is found by its name."""


def read_path(path: Path, config: ImageProcessingConfig) -> list[Series]:
    """The images at a path: one, unless it holds several DICOM series."""
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder.")
    with reading(str(path)):
        if path.is_dir():
            from gaze.scans.readers.study import read_folder

            return read_folder(path, config)
        if not path.is_file():
            raise InputError("it is not a regular file.")
        path = _header_of(path)
        return _read(opener(path), path, config)


def read_bytes(data: bytes, config: ImageProcessingConfig) -> Series:
    with reading("The image"):
        return _read(partial(io.BytesIO, data), None, config)[0]


def _header_of(path: Path) -> Path:
    suffixes = _HEADERS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    if suffixes is None or not (header := partner(path, *suffixes)).is_file():
        return path
    if header.resolve().parent != path.resolve().parent:
        raise InputError(f"its header, {header.name}, lies outside its folder.")
    return header


def _read(open_file: Opener, path: Path | None, config: ImageProcessingConfig) -> list[Series]:
    kind, head, open_file = recognise(open_file, config)
    if kind is None:
        raise InputError(why_unsupported(head))
    if kind == "dicom":
        from gaze.scans.readers.study import read_file

        return read_file(open_file, config)
    with open_file() as file:
        match kind:
            case "raster":
                from gaze.scans.readers.raster import read_raster

                return [read_raster(file, config)]
            case "tiff":
                from gaze.scans.readers.tiff import read_tiff

                return [read_tiff(file, config)]
            case "zip":
                from gaze.scans.readers.study import read_zip

                return read_zip(file, config)
        return [_read_volume(kind, file, path, config)]


def _read_volume(
    kind: str, file: IO[bytes], path: Path | None, config: ImageProcessingConfig
) -> Series:
    match kind:
        case "nifti":
            from gaze.scans.readers.nifti import read_nifti

            return read_nifti(file, path, config)
        case "nrrd":
            from gaze.scans.readers.nrrd import read_nrrd

            return read_nrrd(file, path, config)
        case "metaimage":
            from gaze.scans.readers.metaimage import read_metaimage

            return read_metaimage(file, path, config)
        case "mgh":
            from gaze.scans.readers.mgh import read_mgh

            return read_mgh(file, config)
        case "parrec":
            from gaze.scans.readers.parrec import read_parrec

            return read_parrec(file, path, config)
        case _:
            from gaze.scans.readers.npy import read_npy

            return read_npy(file, config)
