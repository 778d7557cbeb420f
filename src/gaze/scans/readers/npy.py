"""NumPy's `.npy` and `.npz`. Only arrays of numbers are read, so nothing is ever unpickled."""

import io
import math
import zipfile
from dataclasses import replace
from typing import IO, Any

import numpy as np

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.scans.readers.arrays import from_array, from_pages
from gaze.scans.readers.checks import MASK_NAME, check_bytes, check_size
from gaze.scans.readers.volume import read_values
from gaze.scans.series import Series

_IMAGE_NAMES = ("image", "images", "img", "imgs", "data", "volume", "vol", "scan", "ct", "mri")


def read_npy(file: IO[bytes], config: ImageProcessingConfig, room: int | None = None) -> Series:
    if room is None:
        room = file.seek(0, io.SEEK_END)
        file.seek(0)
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
    volumes = np.moveaxis(array, 3, 0) if colour else array  # channels that are no colours
    source = from_pages(volumes.reshape(-1, *volumes.shape[2:]))
    return replace(source, voxels=source.voxels.reshape(volumes.shape), shape=shape)


def is_npz(archive: zipfile.ZipFile) -> bool:
    names = archive.namelist()
    return bool(names) and all(name.endswith(".npy") for name in names)


def read_npz(archive: zipfile.ZipFile, config: ImageProcessingConfig) -> Series:
    """One array. Data sets keep the truth beside the scan, so among several a name must tell."""
    check_bytes(sum(entry.file_size for entry in archive.infolist()), config)
    entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
    names = list(entries)
    if len(names) > 1:
        names = [name for name in names if _holds_image(archive, entries[name])]
    if len(names) > 1:
        scans = [name for name in names if not MASK_NAME.search(name)]
        names = scans if len(scans) == 1 else [n for n in names if n.lower() in _IMAGE_NAMES]
    if len(names) != 1:
        held = ", ".join(list(entries)[:10])
        raise InputError(
            f"it is unclear which of its arrays ({held}) is the scan. Name it 'image'."
        )
    with archive.open(entry := entries.pop(names[0])) as file:
        source = read_npy(file, config, entry.file_size)
    note = f"Only the array '{names[0]}' is read. Left out: {', '.join(list(entries)[:10])}."
    return replace(source, warnings=(note,)) if entries else source


def _holds_image(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bool:
    with archive.open(entry) as file:
        shape, _, dtype = _header(file)
    return _is_image(shape, dtype) and max(shape) > 4  # not an affine


def _is_image(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "buif" and 2 <= len(shape) <= 4 and min(shape) > 0


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy: Any = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
    shape, fortran, dtype = read(file)
    return shape, fortran, dtype
