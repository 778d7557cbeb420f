"""Read NRRD, with its voxels attached or in a second file.

pynrrd parses the header. The voxels are read here, because pynrrd would unpack any amount.
"""

import bz2
import io
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import nrrd
import numpy as np

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.scans.readers import volume
from gaze.scans.readers.checks import FORMATS, MM_PER_UNIT, RESAVE, check_bytes
from gaze.scans.series import Series
from gaze.scans.window import Pixels

_SPATIAL_KINDS = ("domain", "space", "???", "none")
_TEXT_ENCODINGS = ("ascii", "text", "txt")
_LONGEST_NUMBER = 32


def read(file: IO[bytes], path: Path | None, config: ImageProcessingConfig) -> Series:
    lines = volume.header_lines(file, last=b"")
    if any(line.replace(" ", "").startswith("datafile:LIST") for line in lines):
        raise InputError(f"it is a NRRD header that lists several data files. {RESAVE}")
    header: Any = nrrd.read_header(lines)
    sizes = [int(size) for size in header["sizes"]]
    directions = _directions(header, len(sizes))
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * len(sizes))]
    spatial = [axis for axis, kind in enumerate(kinds) if kind in _SPATIAL_KINDS]
    spatial = ([axis for axis in spatial if axis in directions] or spatial)[:3]
    others = [axis for axis in range(len(sizes)) if axis not in spatial]
    dtype, lengths = _dtype(header), [sizes[axis] for axis in spatial]
    shape = (*lengths, *(sizes[axis] for axis in others))
    volume.checked_size(lengths, dtype.itemsize, config)
    size = volume.checked_size(shape, dtype.itemsize, config)

    name = header.get("data file", header.get("datafile"))
    if name and "%" in name and " " in name:
        raise InputError(f"it is a NRRD header that numbers several data files. {RESAVE}")
    with volume.data_file(path, name).open("rb") if name else nullcontext(file) as data:
        values = _values(data, header, dtype, size, config).reshape(sizes, order="F")
    colour = [axis for axis in others[:1] if _is_colour(kinds[axis], sizes[axis], dtype)]
    values = values.transpose(*others[len(colour) :][::-1], *spatial[::-1], *colour)
    values = values[..., :3] if colour else values
    voxels = values.reshape(-1, *(*lengths, 1)[2::-1], *[3] * len(colour))
    affine, steps = _geometry(header, spatial, directions)
    return volume.to_series(np.ascontiguousarray(voxels), shape, affine, steps)


def _is_colour(kind: str, size: int, dtype: np.dtype[Any]) -> bool:
    as_vector = kind == "vector" and dtype == np.uint8  # ITK writes RGB like this.
    return size in (3, 4) and (kind.startswith("rgb") or (as_vector and size == 3))


def _dtype(header: Any) -> np.dtype[Any]:
    """Ask pynrrd for the type of the voxels, by having it read an empty array."""
    empty = {"dimension": 1, "sizes": np.array([0]), "encoding": "raw"}
    fields: Any = {key: header[key] for key in ("type", "endian") if key in header} | empty
    if header["encoding"].lower() in _TEXT_ENCODINGS:
        fields["endian"] = "little"
    dtype: np.dtype[Any] = nrrd.read_data(fields, io.BytesIO()).dtype
    return dtype


def _values(
    file: IO[bytes], header: Any, dtype: np.dtype[Any], size: int, config: ImageProcessingConfig
) -> Pixels:
    encoding = header["encoding"].lower()
    skip = header.get("byte skip", header.get("byteskip", 0))
    check_bytes(skip, config)
    for _ in range(header.get("line skip", header.get("lineskip", 0))):
        if not file.readline():
            raise volume.truncated(size)
    if encoding in _TEXT_ENCODINGS:
        count = size // dtype.itemsize
        values = np.fromstring(file.read(count * _LONGEST_NUMBER), dtype, sep=" ")
        if len(values) < count:
            raise volume.truncated(size)
        return values[:count]
    if encoding not in ("raw", "gzip", "gz", "bzip2", "bz2") or (skip < 0 and encoding != "raw"):
        raise InputError(f"its NRRD encoding, {encoding}, is unsupported. {RESAVE}")
    stream, room = volume.unpacked(file, gzipped=encoding.startswith("g"))
    if encoding.startswith("b"):
        stream, room = bz2.BZ2File(file), size + skip
    skip = max(room - size, 0) if skip < 0 else skip
    stream.seek(skip, io.SEEK_CUR)
    return volume.read_values(stream, dtype, size, room - skip)


def _directions(header: Any, count: int) -> dict[int, Pixels]:
    """Return the step in space along each axis that has one."""
    rows = enumerate(header.get("space directions", [None] * count))
    return {at: np.array(row) for at, row in rows if row is not None and np.isfinite(row).all()}


def _geometry(
    header: Any, spatial: list[int], directions: dict[int, Pixels]
) -> tuple[Pixels | None, list[float]]:
    """Return the affine, if the header names a known space, and the spacing in millimetres."""
    if not directions:
        if "spacings" not in header:
            return None, []
        units = header.get("units", [""] * header["dimension"])
        return None, [header["spacings"][at] * _mm(units[at]) for at in spatial]
    unit = _mm(header.get("space units", [""])[0])
    columns = [directions[axis] * unit for axis in spatial]
    steps = [float(np.linalg.norm(column)) for column in columns]
    # ITK names no space for a 4D image, and means LPS.
    space = header.get("space", "lps" if header.get("space dimension") == 4 else "")
    if (signs := FORMATS["nrrd_spaces"].get(space.lower().removesuffix("-time"))) is None:
        return None, steps
    columns = [column[:3] for column in columns]
    columns += [np.cross(columns[0], columns[1])] if len(columns) == 2 else []
    origin = np.array(header.get("space origin", np.zeros(3)))[:3] * unit
    return (np.array([*columns, origin]) * signs).T, steps


def _mm(unit: str) -> float:
    return MM_PER_UNIT.get(unit.lower() or "mm", np.nan)
