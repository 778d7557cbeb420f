"""Split Siemens and UIH mosaics, which store a volume's slices side by side in one picture."""

import math
import struct

import numpy as np
from pydicom.values import convert_SQ

from gaze.core.errors import InputError
from gaze.scans.readers.dicom_file import DicomFile
from gaze.scans.readers.dicom_tags import Frame, Tile
from gaze.scans.window import Pixels

_UNPLACED = (
    "it is a mosaic whose header does not say where its slices lie. Convert it with dcm2niix."
)
_CSA_TAG_BYTES = 84
_MOST_TILES = 1024


def frames_of(file: DicomFile) -> list[Frame]:
    """Return a file's frames or, for a mosaic, its tiles."""
    whole = Frame(file, 0)
    uih = file.private(0x0065, 0x51, "Image Private Header")
    if isinstance(uih, bytes):  # With implicit VR, nothing says that it is a sequence.
        uih = convert_SQ(uih, True, True)
    if file.frame_count == 1 and len(uih or ()) > 1:
        positions = np.array([item.ImagePositionPatient for item in uih], float)
        across = math.ceil(math.sqrt(len(positions)))
        return _tiles(file, positions, across, math.ceil(len(positions) / across))
    if "MOSAIC" in whole.image_type or ("VFRAME" in whole.image_type and not uih):
        return _siemens_tiles(whole)
    return [Frame(file, index) for index in range(file.frame_count)]


def _siemens_tiles(whole: Frame) -> list[Frame]:
    """Place the tiles. The header places the whole picture, as if centred on the first slice."""
    header = whole.file.header
    csa = whole.file.private(0x0029, 0x10, "SIEMENS CSA HEADER") or b""
    count, normal = _csa(csa, b"NumberOfImagesInMosaic", 1), _csa(csa, b"SliceNormalVector", 3)
    step = whole.numbers("", "SpacingBetweenSlices") or whole.numbers("", "SliceThickness")
    position, axes, spacing = whole.position, whole.axes, whole.pixel_mm
    if position is None or axes is None or not (spacing and count and normal and step):
        raise InputError(_UNPLACED)
    if whole.file.frame_count > 1 or not 1 <= count[0] <= _MOST_TILES:
        raise InputError(_UNPLACED)
    side = math.ceil(math.sqrt(count[0]))
    margins = np.array([header.Columns, header.Rows]) * (1 - 1 / side) / 2 * spacing
    positions = position + margins @ axes + np.outer(np.arange(count[0]) * abs(step[0]), normal)
    return _tiles(whole.file, positions, side, side)


def _tiles(file: DicomFile, positions: Pixels, across: int, down: int) -> list[Frame]:
    if file.header.Columns % across or file.header.Rows % down:
        raise InputError(_UNPLACED)
    width, height = file.header.Columns // across, file.header.Rows // down
    return [
        Frame(file, 0, Tile(at % across * width, at // across * height, width, height, position))
        for at, position in enumerate(positions)
    ]


def _csa(block: bytes, name: bytes, count: int) -> list[float]:
    """Read a field of Siemens' CSA header. nibabel can too, but warns when that is imported."""
    if not block.startswith(b"SV10") or (at := block.find(name + b"\0")) < 0:
        return []
    (items,) = struct.unpack_from("<i", block, at + _CSA_TAG_BYTES - 8)
    at, texts = at + _CSA_TAG_BYTES, []
    for _ in range(min(items, count)):
        (length,) = struct.unpack_from("<I", block, at + 4)
        texts.append(block[at + 16 : at + 16 + length].strip(b"\0 "))
        at += 16 + 4 * math.ceil(length / 4)
    return [float(text) for text in texts] if len(texts) == count and all(texts) else []
