"""Reading a mask in any format, for the images that it belongs to."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from gaze.config import ImageProcessingConfig
from gaze.exceptions import InputError
from gaze.imaging.masks.label_maps import read_label_map
from gaze.imaging.masks.placing import place
from gaze.imaging.masks.selection import Selection
from gaze.imaging.readers import read_path
from gaze.imaging.readers.checks import format_of, opener, reading
from gaze.imaging.series import Series
from gaze.mask import Mask, Voxels
from gaze.space import VoxelGrid


def read_mask(
    path: Path,
    images: Sequence[Series],
    config: ImageProcessingConfig,
    select: Sequence[str | int] = (),
) -> Mask:
    """The labels or structures in `select`, by number or name; by default all that is not zero."""
    with reading(str(path)):
        drawn = _read_dicom(path, images, config, select) if _is_dicom(path) else None
    sources = read_path(path, config) if drawn is None else []
    with reading(str(path)):
        if len(sources) > 1:
            raise InputError(f"it holds {len(sources)} series, and a mask is one.")
        return place(
            *drawn or (read_label_map(path, sources[0], select), sources[0].position), images
        )


def _is_dicom(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return format_of(file.read(512)) == "dicom"


def _read_dicom(
    path: Path, images: Sequence[Series], config: ImageProcessingConfig, select: Selection
) -> tuple[Voxels, VoxelGrid | None] | None:
    """A SEG or an RTSTRUCT. Any other DICOM image is left to be read as a label map."""
    from gaze.imaging.masks.dicom_seg import read_seg
    from gaze.imaging.masks.rtstruct import read_rtstruct
    from gaze.imaging.readers.dicom_file import DicomFile, NotAnImageError

    try:
        file = DicomFile.read("", opener(path), config)
    except NotAnImageError:
        return read_rtstruct(path, images, config, select)
    return read_seg(file, images, config, select) if "SegmentSequence" in file.header else None
