"""Readers. Each turns a file into a `Source`, or says in one sentence why it cannot.

A file is recognised by its first bytes, never by its name, and its size is checked from its
header before any pixel is decoded. Each format's library is imported when it is first needed.
"""

from __future__ import annotations

import io
from functools import partial
from pathlib import Path

from gaze.config import ImageProcessingConfig
from gaze.exceptions import InputError
from gaze.imaging.readers.checks import Opener, format_of, opener, reading
from gaze.imaging.source import Source

_SUPPORTED = "DICOM (a file, folder or zip), NIfTI, NRRD, MetaImage, PNG, JPEG, TIFF, WebP and BMP"


def read_path(path: Path, config: ImageProcessingConfig) -> list[Source]:
    """The images at a path: one, unless it holds several DICOM series."""
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder.")
    with reading(str(path)):
        if path.is_dir():
            from gaze.imaging.readers.study import read_folder

            return read_folder(path, config)
        if not path.is_file():
            raise InputError("it is not a regular file.")
        return _read(opener(path), path, config)


def read_bytes(data: bytes, config: ImageProcessingConfig) -> Source:
    with reading("The image"):
        return _read(partial(io.BytesIO, data), None, config)[0]


def _read(open_file: Opener, path: Path | None, config: ImageProcessingConfig) -> list[Source]:
    with open_file() as file:
        head = file.read(512)
        file.seek(0)
        match format_of(head):
            case "raster":
                from gaze.imaging.readers.raster import read_raster

                return [read_raster(file, config)]
            case "tiff":
                from gaze.imaging.readers.tiff import read_tiff

                return [read_tiff(file, config)]
            case "nifti" | "gzip":
                from gaze.imaging.readers.nifti import read_nifti

                return [read_nifti(file, path, config)]
            case "nrrd":
                from gaze.imaging.readers.nrrd import read_nrrd

                return [read_nrrd(file, path, config)]
            case "metaimage":
                from gaze.imaging.readers.metaimage import read_metaimage

                return [read_metaimage(file, path, config)]
            case "dicom":
                from gaze.imaging.readers.study import read_file

                return read_file(open_file, config)
            case "zip":
                from gaze.imaging.readers.study import read_zip

                return read_zip(file, config)
    raise InputError(f"unsupported format. GAZE reads {_SUPPORTED}." if head else "it is empty.")
