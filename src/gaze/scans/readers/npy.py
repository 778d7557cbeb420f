"""Read NumPy's `.npy` and `.npz`. Only arrays of numbers are read, so nothing is unpickled."""

import math
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.scans.readers.arrays import from_array, from_pages
from gaze.scans.readers.checks import FORMATS, MASK_NAME, check_bytes, check_size
from gaze.scans.readers.volume import bytes_left, read_values
from gaze.scans.series import Series


def read(file: IO[bytes], path: Path | None, config: ImageProcessingConfig) -> Series:
    return _read_array(file, bytes_left(file), config)


def _read_array(file: IO[bytes], room: int, config: ImageProcessingConfig) -> Series:
    shape, fortran, dtype = _header(file)
    if dtype.hasobject:
        raise InputError("it holds pickled objects, which are never loaded. Save a plain array.")
    if not _is_image(shape, dtype):
        raise InputError(f"an image has 2 to 4 axes of numbers, not {shape} {dtype}.")
    size, colour = math.prod(shape) * dtype.itemsize, len(shape) > 2 and shape[-1] <= 4
    height, width = shape[-3:-1] if colour else shape[-2:]
    check_size(width, height, size, config)
    array = read_values(file, dtype, size, room).reshape(shape, order="F" if fortran else "C")
    if array.ndim < 4:
        return from_array(array, config)
    if colour and (shape[3] == 1 or dtype == np.uint8):
        return from_pages(array)
    volumes = np.moveaxis(array, 3, 0) if colour else array  # Other channels become frames.
    series = from_pages(volumes.reshape(-1, *volumes.shape[2:]))
    return replace(series, voxels=series.voxels.reshape(volumes.shape), shape=shape)


def is_npz(archive: zipfile.ZipFile) -> bool:
    names = archive.namelist()
    return bool(names) and all(name.endswith(".npy") for name in names)


def read_npz(archive: zipfile.ZipFile, config: ImageProcessingConfig) -> Series:
    """Read the one array that is the scan. Data sets often keep the true mask beside it."""
    check_bytes(sum(entry.file_size for entry in archive.infolist()), config)
    entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
    names = list(entries)
    if len(names) > 1:
        names = [name for name in names if _holds_image(archive, entries[name])]
    if len(names) > 1:
        scans = [name for name in names if not MASK_NAME.search(name)]
        usual = [name for name in names if name.lower() in FORMATS["scan_names"]]
        names = scans if len(scans) == 1 else usual
    if len(names) != 1:
        held = ", ".join(list(entries)[:10])
        raise InputError(
            f"it is unclear which of its arrays ({held}) is the scan. Name it 'image'."
        )
    with archive.open(entry := entries.pop(names[0])) as file:
        series = _read_array(file, entry.file_size, config)
    note = f"Only the array '{names[0]}' is read. Left out: {', '.join(list(entries)[:10])}."
    return replace(series, warnings=(note,)) if entries else series


def _holds_image(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bool:
    with archive.open(entry) as file:
        shape, _, dtype = _header(file)
    return _is_image(shape, dtype) and max(shape) > 4  # An affine is at most 4x4.


def _is_image(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "buif" and 2 <= len(shape) <= 4 and min(shape) > 0


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if np.lib.format.read_magic(file)[0] == 1:
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)
