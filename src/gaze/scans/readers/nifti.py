"""NIfTI-1 and NIfTI-2 as one file or a pair, and Analyze. Any of them may be gzipped."""

import math
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spm2analyze import Spm2AnalyzeHeader

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.scans.readers.checks import check_bytes, format_of, partner
from gaze.scans.readers.volume import (
    RAS_TO_LPS,
    check_volume,
    data_file,
    from_volume,
    read_values,
    unpacked,
)
from gaze.scans.series import Series
from gaze.scans.window import Pixels, Window

_CIFTI_INTENTS = range(3000, 3100)
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}


def read_nifti(file: IO[bytes], path: Path | None, config: ImageProcessingConfig) -> Series:
    header = _header(unpacked(file)[0].read(540))
    file.seek(0)
    is_nifti = isinstance(header, Nifti1Header)
    shape = tuple(int(length) for length in header.get_data_shape())
    single = is_nifti and header["magic"].item().startswith(b"n+")
    name = "" if single or path is None else partner(path, ".img", ".img.gz").name
    with nullcontext(file) if single else data_file(path, name).open("rb") as data:
        stream, room = unpacked(data, gzipped=None if single else name.lower().endswith(".gz"))
        offset = max(int(header["vox_offset"]), header.single_vox_offset if single else 0)
        voxels = _voxels(stream, header, shape, offset, room, config)
    unit = _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0) if is_nifti else 1.0
    steps = [float(step) * unit for step in header["pixdim"][1 : 1 + min(3, len(shape))]]
    source = from_volume(voxels, shape, _affine(header, unit) if is_nifti else None, steps)
    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept or 0) != (1, 0) and voxels.ndim == 4:
        pairs = np.broadcast_to([slope, intercept or 0.0], (*voxels.shape[:2], 2))
        source = replace(source, rescale=pairs)
    return _with_window(source, float(header["cal_min"]), float(header["cal_max"]))


def stored_header(path: Path) -> Any | None:
    """Of a file that has been read, if it is NIfTI."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        if format_of(file.read(512)) not in ("nifti", "gzip"):
            return None
        file.seek(0)
        header = _header(unpacked(file)[0].read(540))
    return header if isinstance(header, Nifti1Header) else None


def _header(block: bytes) -> Any:
    """The header as written. nibabel's own checks would turn a missing spacing into 1 mm."""
    kind: Any = Spm2AnalyzeHeader
    if block[4:8] in (b"n+2\0", b"ni2\0"):
        kind = Nifti2Header
    elif block[344:348] in (b"n+1\0", b"ni1\0"):
        kind = Nifti1Header
    header = kind(block[: kind.sizeof_hdr], check=False)
    if kind is not Spm2AnalyzeHeader and int(header["intent_code"]) in _CIFTI_INTENTS:
        raise InputError("it is a CIFTI-2 matrix, not a spatial image.")
    return header


def _voxels(
    stream: Any,
    header: Any,
    shape: tuple[int, ...],
    offset: int,
    room: int,
    config: ImageProcessingConfig,
) -> Pixels:
    dtype = header.get_data_dtype()
    if dtype.kind not in "uif" and dtype.names != ("R", "G", "B"):
        raise InputError(f"its voxels are {dtype}, not real numbers or RGB.")
    size = check_volume(shape, dtype.itemsize, config)
    check_bytes(offset, config)
    stream.seek(offset)
    values = read_values(stream, np.dtype(np.uint8) if dtype.names else dtype, size, room - offset)
    return values.reshape(-1, *(*shape, 1)[2::-1], *([3] if dtype.names else []))


def _affine(header: Any, unit: float) -> Pixels | None:
    if header["sform_code"] > 0:
        affine = header.get_sform()
    elif header["qform_code"] > 0:
        header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
        header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
        affine = header.get_qform()
    else:
        return None
    in_patient: Pixels = affine[:3] * RAS_TO_LPS * unit
    return in_patient


def _with_window(source: Series, low: float, high: float) -> Series:
    """Many programs write the range of the values, or of their type, where a window belongs."""
    if not 0 < high - low < math.inf:
        return source
    ends = np.array([np.fmin.reduce(source.voxels, None), np.fmax.reduce(source.voxels, None)])
    slope, intercept = (1, 0) if source.rescale is None else source.rescale[0, 0]
    least, most = sorted(ends.astype(float) * slope + intercept)
    near = (high - low) / 100
    is_range = abs(most - high) <= near and (abs(least - low) <= near or low == 0)
    if is_range or (low <= least < most <= high and most - least < (high - low) / 4):
        return source
    return replace(source, own_window=Window(low, high))
