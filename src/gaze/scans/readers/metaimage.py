"""Read MetaImage: `.mha`, or `.mhd` with its voxels in a second file."""

import io
import zlib
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.scans.readers import volume
from gaze.scans.readers.checks import FORMATS, RESAVE
from gaze.scans.series import Series
from gaze.scans.window import Pixels

_TYPES = FORMATS["metaimage_types"]
_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32


def read(file: IO[bytes], path: Path | None, config: ImageProcessingConfig) -> Series:
    pairs = (line.partition("=") for line in volume.header_lines(file, last=b"ElementDataFile"))
    header = {key.strip(): value.strip() for key, _, value in pairs}
    if not {"DimSize", "ElementType", "ElementDataFile"} <= header.keys():
        raise InputError("it is truncated, or a MetaIO object that is no image.")
    name = header["ElementDataFile"]
    kind = header["ElementType"].removeprefix("MET_").removesuffix("_ARRAY")
    if name.split()[:1] == ["LIST"] or ("%" in name and " " in name):
        raise InputError(f"it is a MetaImage header that names several data files. {RESAVE}")
    if kind not in _TYPES or header.get("BinaryData", "True").lower() == "false":
        raise InputError(f"its MetaImage voxels are text or of an unsupported type. {RESAVE}")
    big = _is_set(header, "BinaryDataByteOrderMSB") or _is_set(header, "ElementByteOrderMSB")
    dtype = np.dtype((">" if big else "<") + _TYPES[kind])
    shape = tuple(int(length) for length in header["DimSize"].split())
    channels = int(header.get("ElementNumberOfChannels", 1))
    size = volume.checked_size(shape, dtype.itemsize, config, channels)
    is_attached = name.upper() == "LOCAL"
    with nullcontext(file) if is_attached else volume.data_file(path, name).open("rb") as data:
        values = _values(data, header, dtype, size)
    sides = (*shape, 1)[2::-1]
    voxels = values.reshape(-1, *sides, channels)
    if not (channels == 3 and dtype == np.uint8):  # Channels other than RGB become frames.
        voxels = np.ascontiguousarray(np.moveaxis(voxels, -1, 0)).reshape(-1, *sides)
    steps = _numbers(header, "ElementSpacing", "ElementSize")[:3]
    affine = _affine(header, len(shape), steps)
    return volume.to_series(voxels, (*shape, channels) if channels > 1 else shape, affine, steps)


def _values(file: IO[bytes], header: dict[str, str], dtype: np.dtype[Any], size: int) -> Pixels:
    skip = int(header.get("HeaderSize", 0))
    if skip > 0:
        file.seek(skip)
    room = volume.bytes_left(file)
    if not _is_set(header, "CompressedData"):
        file.seek(max(room - size, 0) if skip < 0 else 0, io.SEEK_CUR)
        return volume.read_values(file, dtype, size, room)
    data = zlib.decompressobj(_ZLIB_OR_GZIP).decompress(file.read(min(room, 2 * size + 1024)), size)
    if len(data) < size:
        raise volume.truncated(size)
    return np.frombuffer(data, dtype).astype(dtype.newbyteorder("="), copy=False)


def _affine(header: dict[str, str], axes: int, steps: list[float]) -> Pixels | None:
    matrix = _numbers(header, "TransformMatrix", "Rotation", "Orientation")
    origin = _numbers(header, "Offset", "Position", "Origin")
    if axes < 3 or len(steps) < 3 or not (matrix or origin):
        return None
    directions = np.reshape(matrix, (axes, axes))[:3, :3] if matrix else np.eye(3)
    return np.column_stack([directions.T * steps, origin[:3] or np.zeros(3)])


def _numbers(header: dict[str, str], *names: str) -> list[float]:
    """Return the numbers in a field that may go by any of these names."""
    text = next((header[name] for name in names if name in header), "")
    return [float(number) for number in text.split()]


def _is_set(header: dict[str, str], name: str) -> bool:
    return header.get(name, "").lower() in ("true", "1")
