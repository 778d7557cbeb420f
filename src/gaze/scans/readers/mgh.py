"""FreeSurfer's MGH, and MGZ, which is the same gzipped."""

from typing import IO, Any

from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHHeader

from gaze.core.config import ImageProcessingConfig
from gaze.scans.readers.volume import RAS_TO_LPS, check_volume, from_volume, read_values, unpacked
from gaze.scans.series import Series

_HAS_GEOMETRY = slice(28, 30)


def read_mgh(file: IO[bytes], config: ImageProcessingConfig) -> Series:
    stream, room = unpacked(file)
    block = stream.read(DATA_OFFSET)
    kind: Any = MGHHeader
    header = kind(block[:90], check=False)
    shape, dtype = tuple(int(length) for length in header.get_data_shape()), header.get_data_dtype()
    size = check_volume(shape, dtype.itemsize, config)
    voxels = read_values(stream, dtype, size, room).reshape(-1, *shape[2::-1])
    if not any(block[_HAS_GEOMETRY]):  # nibabel would fill in 1 mm and an orientation
        return from_volume(voxels, shape, None, [])
    return from_volume(voxels, shape, header.get_affine()[:3] * RAS_TO_LPS, header["delta"])
