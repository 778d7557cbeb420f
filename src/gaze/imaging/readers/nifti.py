"""NIfTI-1 and NIfTI-2, gzipped or not."""

from __future__ import annotations

import gzip
import io
import math
from typing import IO, Any

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header

from gaze.config import ImageProcessingConfig
from gaze.exceptions import InputError
from gaze.imaging.lattice import Lattice
from gaze.imaging.readers.checks import check_bytes, check_size
from gaze.imaging.source import Source
from gaze.imaging.window import Pixels, Window

_CIFTI_INTENTS = range(3000, 3100)
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_RAS_TO_LPS = np.array([[-1], [-1], [1]])
_BEST_DEFLATE_RATIO = 1032
_CHUNK = 2**22


def read_nifti(file: IO[bytes], config: ImageProcessingConfig) -> Source:
    gzipped = file.read(2) == b"\x1f\x8b"
    room = file.seek(0, io.SEEK_END) * (_BEST_DEFLATE_RATIO if gzipped else 1)
    file.seek(0)
    stream: Any = gzip.GzipFile(fileobj=file) if gzipped else file
    header = _header(stream.read(540))
    shape = tuple(int(length) for length in header.get_data_shape())
    voxels = _voxels(stream, header, shape, room, config)
    unit = _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    steps = [abs(float(step)) * unit for step in header["pixdim"][1 : 1 + min(3, len(shape))]]
    lattice = _lattice(header, unit, voxels.shape[1])
    if lattice is not None:
        steps[:2] = (float(np.linalg.norm(step)) for step in (lattice.across, lattice.down))
        steps[2:] = [lattice.step_mm] if lattice.step_mm else steps[2:]
    known = [round(step, 6) if 0 < step < math.inf else None for step in steps]
    slope, intercept = header.get_slope_inter()
    scaled = slope is not None and (slope, intercept) != (1, 0) and voxels.ndim == 4
    low, high = float(header["cal_min"]), float(header["cal_max"])
    unplaced = ("The file does not say how it is oriented: left and right are unknown.",)
    return Source(
        voxels,
        shape,
        spacing_mm=tuple(known) if any(known) else None,
        pixel_mm=(known[0], known[1]) if known[0] and known[1] else None,
        lattice=lattice,
        rescale=np.broadcast_to([slope, intercept], (*voxels.shape[:2], 2)) if scaled else None,
        own_window=Window(low, high) if 0 < high - low < math.inf else None,
        preferred_plane=_opening_plane(lattice, voxels.shape[1:4]),
        warnings=unplaced if lattice is None else (),
    )


def _header(block: bytes) -> Any:
    """The header as written. nibabel's own checks would turn a missing spacing into 1 mm."""
    kind: Any = Nifti2Header if block[4:8] == b"n+2\0" else Nifti1Header
    if kind is Nifti1Header and block[344:348] != b"n+1\0":
        raise InputError("unsupported format: it is gzipped, but what it holds is not NIfTI.")
    header = kind(block[: kind.sizeof_hdr], check=False)
    if int(header["intent_code"]) in _CIFTI_INTENTS:
        raise InputError("it is a CIFTI-2 matrix, not a spatial image.")
    return header


def _voxels(
    stream: Any, header: Any, shape: tuple[int, ...], room: int, config: ImageProcessingConfig
) -> Pixels:
    dtype = header.get_data_dtype()
    if len(shape) < 2 or min(shape) < 1:
        raise InputError(f"its shape, {shape}, is not that of an image.")
    if dtype.kind not in "uif" and dtype.names != ("R", "G", "B"):
        raise InputError(f"its voxels are {dtype}, not real numbers or RGB.")
    columns, rows, slices = (*shape, 1)[:3]
    size = math.prod(shape) * dtype.itemsize
    offset = max(int(header["vox_offset"]), header.single_vox_offset)
    _, middle, longest = sorted((columns, rows, slices))
    check_size(longest, middle, size, config)
    check_bytes(offset, config)
    truncated = InputError(f"it is truncated: its header claims {size:,} bytes of voxels.")
    if offset + size > room:
        raise truncated
    stream.seek(offset)
    data = np.empty(size, np.uint8)
    for start in range(0, size, _CHUNK):  # in pieces, or gzip would hold a second copy
        piece = data[start : start + _CHUNK]
        if stream.readinto(piece.data) != len(piece):
            raise truncated
    stream.read(1)  # reaching the end makes gzip check its sum
    if dtype.names:
        return data.reshape(-1, slices, rows, columns, 3)
    values: Pixels = data.view(dtype)
    if not dtype.isnative:
        values = values.byteswap(inplace=True).view(dtype.newbyteorder("="))
    return values.reshape(-1, slices, rows, columns)


def _lattice(header: Any, unit: float, slices: int) -> Lattice | None:
    if header["sform_code"] > 0:
        affine = header.get_sform()
    elif header["qform_code"] > 0:
        header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
        header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
        affine = header.get_qform()
    else:
        return None
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        return None
    across, down, step, origin = (affine[:3] * _RAS_TO_LPS * unit).T
    return Lattice(origin + np.arange(slices)[:, None] * step, across, down)


def _opening_plane(lattice: Lattice | None, counts: tuple[int, ...]) -> str | None:
    """Axial, unless thick slices or a thin slab show that another plane was acquired."""
    if lattice is None or lattice.step_mm is None:
        return None
    steps = np.array([lattice.step_mm, *np.linalg.norm([lattice.down, lattice.across], axis=1)])
    extents = steps * counts
    if steps.max() > 1.5 * np.median(steps):
        return lattice.planes[int(steps.argmax())]
    if extents.min() < np.median(extents) / 3:
        return lattice.planes[int(extents.argmin())]
    return "axial"
