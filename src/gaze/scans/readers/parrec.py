"""Philips PAR/REC."""

import io
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from nibabel import parrec

from gaze.core.config import ImageProcessingConfig
from gaze.scans.readers.checks import check_bytes, partner
from gaze.scans.readers.volume import (
    RAS_TO_LPS,
    check_volume,
    data_file,
    from_volume,
    read_values,
    unpacked,
)
from gaze.scans.series import Series


def read_parrec(file: IO[bytes], path: Path | None, config: ImageProcessingConfig) -> Series:
    data = data_file(path, partner(path, ".REC").name if path else "")
    check_bytes(file.seek(0, io.SEEK_END), config)
    file.seek(0)
    kind: Any = parrec.PARRECHeader
    header = kind.from_fileobj(io.StringIO(file.read().decode("latin-1")), strict_sort=True)
    shape, dtype = tuple(int(length) for length in header.get_data_shape()), header.get_data_dtype()
    columns, rows, pictures = (int(length) for length in header.get_rec_shape())
    size = check_volume((columns, rows), dtype.itemsize, config, pictures)
    with data.open("rb") as stream:
        values = read_values(stream, dtype, size, unpacked(stream, gzipped=False)[1])
    ordered = values.reshape(-1, rows, columns)[header.get_sorted_slice_indices()]
    voxels = ordered.reshape(-1, *shape[2::-1])
    source = from_volume(
        voxels, shape, header.get_affine()[:3] * RAS_TO_LPS, header.get_zooms()[:3]
    )
    scaling = [np.reshape(each.T, voxels.shape[:2]) for each in header.get_data_scaling("dv")]
    return replace(source, rescale=np.stack(scaling, axis=-1), modality="MR")
