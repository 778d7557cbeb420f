"""Read FreeSurfer's MGH, and MGZ, which is gzipped MGH."""

from pathlib import Path
from typing import IO, Any

from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHHeader

from gaze.core.config import ImageProcessingConfig
from gaze.scans.readers import volume
from gaze.scans.series import Series

_HAS_GEOMETRY = slice(28, 30)


def read(file: IO[bytes], path: Path | None, config: ImageProcessingConfig) -> Series:
    stream, room = volume.unpacked(file)
    block = stream.read(DATA_OFFSET)
    kind: Any = MGHHeader
    header = kind(block[:90], check=False)
    shape, dtype = tuple(int(length) for length in header.get_data_shape()), header.get_data_dtype()
    size = volume.checked_size(shape, dtype.itemsize, config)
    voxels = volume.read_values(stream, dtype, size, room).reshape(-1, *shape[2::-1])
    if not any(block[_HAS_GEOMETRY]):  # nibabel would make up a spacing and an orientation.
        return volume.to_series(voxels, shape, None, [])
    affine = header.get_affine()[:3] * volume.RAS_TO_LPS
    return volume.to_series(voxels, shape, affine, header["delta"])
