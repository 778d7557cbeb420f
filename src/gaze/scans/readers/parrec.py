"""Read Philips PAR/REC."""

import io
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from nibabel import parrec

from gaze.core.config import ImageProcessingConfig
from gaze.scans.readers import volume
from gaze.scans.readers.checks import check_bytes, partner
from gaze.scans.series import Series


def read(file: IO[bytes], path: Path | None, config: ImageProcessingConfig) -> Series:
    data = volume.data_file(path, partner(path, ".REC").name if path else "")
    check_bytes(volume.bytes_left(file), config)
    kind: Any = parrec.PARRECHeader
    header = kind.from_fileobj(io.StringIO(file.read().decode("latin-1")), strict_sort=True)
    shape, dtype = header.get_data_shape(), header.get_data_dtype()
    columns, rows, pictures = (int(length) for length in header.get_rec_shape())
    size = volume.checked_size((columns, rows), dtype.itemsize, config, pictures)
    with data.open("rb") as stream:
        values = volume.read_values(stream, dtype, size, volume.bytes_left(stream))
    ordered = values.reshape(-1, rows, columns)[header.get_sorted_slice_indices()]
    voxels = ordered.reshape(-1, *shape[2::-1])
    affine = header.get_affine()[:3] * volume.RAS_TO_LPS
    series = volume.to_series(voxels, shape, affine, header.get_zooms()[:3])
    scaling = [np.reshape(each.T, voxels.shape[:2]) for each in header.get_data_scaling("dv")]
    return replace(series, rescale=np.stack(scaling, axis=-1), modality="MR")
