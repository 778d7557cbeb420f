"""Read a DICOM Segmentation, which may be binary, fractional or a label map.

A SEG usually leaves out its empty frames, so the distance between those that remain need not be
its slice spacing. That comes from its header, or from the image on whose slices the frames lie.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.core.mask import Voxels
from gaze.core.space import Points, VoxelGrid
from gaze.scans.masks.label_names import Label, MaskFile, Numbers, numbers_of
from gaze.scans.readers.checks import check_bytes
from gaze.scans.readers.dicom_file import DicomFile
from gaze.scans.readers.dicom_tags import Frame
from gaze.scans.readers.study import MAX_FILES
from gaze.scans.series import Series
from gaze.scans.window import Pixels

_SAME_PLACE_MM = 0.02
_ON_A_SLICE = 0.1
"""A frame may lie this share of the spacing away from its slice."""


def read_seg(file: DicomFile, images: Sequence[Series], config: ImageProcessingConfig) -> MaskFile:
    header = file.header
    labels = list(map(_label, header.SegmentSequence))
    if header.get("SegmentationType") == "LABELMAP":
        background = int(header.get("PixelPaddingValue") or 0)
        labels = [label for label in labels if background not in label.numbers]
    return MaskFile(labels, numbers_of(labels), partial(_voxels, file, images, config), "segment")


def _label(segment: Any) -> Label:
    category = (segment.get("SegmentedPropertyCategoryCodeSequence") or [{}])[0].get("CodeValue")
    term = (segment.get("SegmentedPropertyTypeCodeSequence") or [{}])[0].get("CodeMeaning")
    name, numbers = segment.get("SegmentLabel"), frozenset([int(segment.SegmentNumber)])
    return Label(str(name or ""), numbers, str(category or ""), str(term or ""))


def _voxels(
    file: DicomFile, images: Sequence[Series], config: ImageProcessingConfig, wanted: Numbers
) -> tuple[Voxels, VoxelGrid | None]:
    header = file.header
    if file.frame_count > 10 * MAX_FILES:
        raise InputError(f"it has {file.frame_count:,} frames, over {10 * MAX_FILES:,}.")
    frames = [Frame(file, index) for index in range(file.frame_count)]
    grid, slices = _arrange(frames, images)
    shape = (grid.shape[0] if grid else max(slices) + 1, header.Rows, header.Columns)
    check_bytes(shape[0] * shape[1] * shape[2], config)
    voxels, least = np.zeros(shape, bool), _least_inside(file)
    for frame, index, pixels in zip(frames, slices, _pixels(file), strict=True):
        if header.get("SegmentationType") == "LABELMAP":
            voxels[index] |= np.isin(pixels, list(wanted))
        elif _segment_of(frame) in wanted:
            voxels[index] |= pixels >= least
    return voxels, grid


def _segment_of(frame: Frame) -> int:
    """Return the number of a frame's segment. A frame that names none belongs to the first."""
    stated = frame.numbers("SegmentIdentificationSequence", "ReferencedSegmentNumber")
    return int(stated[0] if stated else frame.file.header.SegmentSequence[0].SegmentNumber)


def _least_inside(file: DicomFile) -> float:
    """Return half of a full voxel's value. Some fractional files hold only 0 and 1 after all."""
    if file.header.get("SegmentationType") != "FRACTIONAL":
        return 1
    if all(pixels.max() <= 1 for pixels in _pixels(file)):
        return 1
    return float(file.header.get("MaximumFractionalValue") or 255) / 2


def _pixels(file: DicomFile) -> Iterator[Pixels]:
    header = file.header
    if header.BitsAllocated > 1 or header.file_meta.TransferSyntaxUID.is_encapsulated:
        header.PhotometricInterpretation = "MONOCHROME2"  # A label map's palette must not apply.
        yield from file.frames()
        return
    # Frames of one bit a pixel follow each other with no padding, so may begin within a byte.
    packed = np.frombuffer(file.pixel_element().value, np.uint8)
    size = header.Rows * header.Columns
    if len(packed) * 8 < size * file.frame_count:
        raise InputError(f"it is truncated: it does not hold its {file.frame_count} frames.")
    for start in range(0, size * file.frame_count, size):
        bits = np.unpackbits(packed[start // 8 : (start + size + 7) // 8], bitorder="little")
        yield bits[start % 8 : start % 8 + size].reshape(header.Rows, header.Columns)


def _arrange(frames: list[Frame], images: Sequence[Series]) -> tuple[VoxelGrid | None, list[int]]:
    """Return the mask's grid, and the slice of it that each frame belongs to."""
    axes, spacing = frames[0].axes, frames[0].pixel_mm
    positions = np.array([at for frame in frames if (at := frame.position) is not None])
    if axes is None or spacing is None or len(positions) < len(frames):
        if images and images[0].voxels.shape[1] > 1:
            raise InputError("its frames do not say where they lie, and its image has many slices.")
        return None, [0] * len(frames)
    normal = np.cross(*axes)
    depths = positions @ normal
    first, last = positions[depths.argmin()], positions[depths.argmax()]
    length = float(np.ptp(depths))
    per_mm = (last - first) / length if length > _SAME_PLACE_MM else normal
    depths -= depths.min()
    if np.abs(first + depths[:, None] * per_mm - positions).max() > max(spacing) / 2:
        raise InputError("its frames are tiles or parts of several stacks, which is unsupported.")
    planes = _slice_depths(depths, frames[0], _image_depths(images, normal, first, depths))
    thickness = frames[0].measure("SpacingBetweenSlices") or frames[0].measure("SliceThickness")
    origins, header = first + planes[:, None] * per_mm, frames[0].file.header
    across, down = axes * np.array(spacing)[:, None]
    sides = header.Rows, header.Columns
    grid = VoxelGrid.of_slices(origins, down, across, sides, thickness=thickness)
    return grid, grid.nearest_slice(positions).tolist()


def _slice_depths(depths: Points, frame: Frame, of_image: Points | None) -> Points:
    """Return the depth of every slice, including the empty ones that the file left out."""
    ordered = np.sort(depths)
    own = ordered[np.diff(ordered, prepend=-1) > _SAME_PLACE_MM]
    stated = frame.measure("SpacingBetweenSlices")
    if of_image is not None:
        coarser = stated and stated > np.diff(of_image).max() * 1.5 and _fits(own, stated)
        if not coarser:
            return of_image
    least = float(np.diff(own).min()) if len(own) > 1 else None
    for step in (stated, least, frame.measure("SliceThickness")):
        if step and _fits(own, step):
            return np.linspace(0, own[-1], round(own[-1] / step) + 1)
    return own


def _fits(depths: Points, step: float) -> bool:
    """Return whether all the depths are a whole number of steps apart."""
    steps = np.diff(depths) / step
    whole = np.abs(steps - np.rint(steps)).max(initial=0) < _ON_A_SLICE
    return bool(whole and steps.min(initial=1) > 0.5 and steps.sum() < MAX_FILES)


def _image_depths(
    images: Sequence[Series], normal: Points, first: Points, depths: Points
) -> Points | None:
    """Return the slice depths of the coarsest image that has a slice under every frame."""
    found = []
    for grid in (image.position for image in images):
        if grid and grid.shape[0] > 1 and abs(grid.normal @ normal) > 0.9999:
            planes = np.sort((grid.origins - first) @ normal)
            gap = np.diff(planes).min()
            if np.abs(planes - np.unique(depths)[:, None]).min(axis=1).max() < _ON_A_SLICE * gap:
                found.append((gap, planes))
    return max(found, key=lambda each: each[0])[1] if found else None
