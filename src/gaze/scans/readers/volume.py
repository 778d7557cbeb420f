"""Read the formats that hold a header, an affine and a block of voxels.

Each format's module parses its own header, and then calls these functions to check the size, read
the voxels and build the series.
"""

import gzip
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.core.space import VoxelGrid
from gaze.scans.planes import planes_of
from gaze.scans.readers.checks import check_size
from gaze.scans.series import Series
from gaze.scans.window import Pixels

RAS_TO_LPS = np.array([[-1], [-1], [1]])
_GZIP = b"\x1f\x8b"
_NO_ORIENTATION = "The file does not say how it is oriented: left and right are unknown."
_BEST_DEFLATE_RATIO = 1032
_LONGEST_HEADER = 2**22
_CHUNK = 2**22


def data_file(header: Path | None, name: str) -> Path:
    """Return the file that a header names. It must lie in or below the header's own folder."""
    if header is None:
        raise InputError("its voxels are in a second file, so it must be given as a path.")
    path = (header.parent / name).resolve()
    # A download cache links the header and its data into one folder elsewhere.
    if not any(map(path.is_relative_to, (header.parent.resolve(), header.resolve().parent))):
        raise InputError(f"its data file, {name}, lies outside its folder. Put the two together.")
    if not path.is_file():
        raise InputError(f"its data file, {name}, is missing.")
    return path


def header_lines(file: IO[bytes], last: bytes) -> list[str]:
    """Read lines of text until one is `last` or assigns to `last`, or until the file ends."""
    lines = []
    while line := file.readline(_LONGEST_HEADER):
        if file.tell() >= _LONGEST_HEADER:
            raise InputError(f"its header is longer than {_LONGEST_HEADER:,} bytes.")
        lines.append(line.decode(errors="replace").strip())
        if line.partition(b"=")[0].strip() == last:
            break
    return lines


def checked_size(
    shape: Sequence[int], voxel_bytes: int, config: ImageProcessingConfig, frames: int = 1
) -> int:
    """Return the bytes that a shape takes, or refuse it if it is over the limits."""
    if len(shape) < 2 or min(*shape, frames) < 1:
        raise InputError(f"its shape, {tuple(shape)}, is not that of an image.")
    size = math.prod(shape) * voxel_bytes * frames
    _, middle, longest = sorted((*shape, 1)[:3])
    check_size(longest, middle, size, config)
    return size


def bytes_left(file: IO[bytes]) -> int:
    start = file.tell()
    end = file.seek(0, io.SEEK_END)
    file.seek(start)
    return end - start


def unpacked(file: IO[bytes], gzipped: bool | None = None) -> tuple[Any, int]:
    """Return the rest of a file as a stream, unpacked if need be, and the most that it can hold."""
    start, room = file.tell(), bytes_left(file)
    gzipped = file.read(2) == _GZIP if gzipped is None else gzipped
    file.seek(start)
    return (gzip.GzipFile(fileobj=file), room * _BEST_DEFLATE_RATIO) if gzipped else (file, room)


def truncated(size: int) -> InputError:
    return InputError(f"it is truncated: its header claims {size:,} bytes of voxels.")


def read_values(stream: Any, dtype: np.dtype[Any], size: int, room: int) -> Pixels:
    """Read `size` bytes as values in native byte order, from a stream of at most `room` bytes."""
    if size > room:
        raise truncated(size)
    data = np.empty(size, np.uint8)
    for start in range(0, size, _CHUNK):  # In one piece, gzip would hold a second copy.
        piece = data[start : start + _CHUNK]
        if stream.readinto(piece.data) != len(piece):
            raise truncated(size)
    stream.read(1)  # Reaching the end makes gzip verify its checksum.
    values: Pixels = data.view(dtype)
    if not dtype.isnative:
        values = values.byteswap(inplace=True).view(dtype.newbyteorder("="))
    return values


def to_series(
    voxels: Pixels, shape: tuple[int, ...], affine: Pixels | None, steps: Sequence[float]
) -> Series:
    """Return the series of voxels whose axes are frames, slices, rows and columns.

    `affine` maps (column, row, slice, 1) to LPS millimetres. `steps` are the spacings that the
    header states, in that order, and are used where the affine gives none.
    """
    steps = [abs(float(step)) for step in steps]
    if grid := _grid(affine, voxels.shape[1:4], steps[2:]):
        steps[:2] = (float(np.linalg.norm(step)) for step in (grid.across, grid.down))
        steps[2:] = [grid.step] if grid.step else steps[2:]
    known = [round(step, 6) if 0 < step < math.inf else None for step in steps]
    return Series(
        voxels,
        shape,
        spacing_mm=tuple(known) if any(known) else None,
        pixel_mm=(known[0], known[1]) if any(known) and known[0] and known[1] else None,
        slice_mm=next(iter(known[2:]), None),
        position=grid,
        preferred_plane=_opening_plane(grid),
        warnings=(_NO_ORIENTATION,) if grid is None else (),
    )


def _grid(affine: Pixels | None, shape: Sequence[int], stated: list[float]) -> VoxelGrid | None:
    if affine is None or not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:, :3]) < 3:
        return None
    across, down, step, origin = affine.T
    origins = origin + np.arange(shape[0])[:, None] * step
    thickness = next((round(each, 6) for each in stated if 0 < each < math.inf), None)
    return VoxelGrid.of_slices(origins, down, across, shape[1:], thickness=thickness)


def _opening_plane(grid: VoxelGrid | None) -> str | None:
    """Return axial, unless thick slices or a thin slab show that another plane was acquired."""
    if grid is None or grid.step is None:
        return None
    steps, names = np.array([grid.step, *grid.spacing[1:]]), list(planes_of(grid))
    extents = steps * grid.shape
    if steps.max() > 1.5 * np.median(steps):
        return names[int(steps.argmax())]
    if extents.min() < np.median(extents) / 3:
        return names[int(extents.argmin())]
    return "axial"
