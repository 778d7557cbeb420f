"""Read a frame's geometry and display settings from its header, inventing none that it lacks."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydicom.multival import MultiValue

from gaze.core.geometry import Point
from gaze.core.space import Vector
from gaze.scans.readers.dicom_file import DicomFile
from gaze.scans.readers.dicom_index import DICOM
from gaze.scans.window import Pixels, Window

_LETTERS = {letter: tuple(vector) for letter, vector in DICOM["directions"].items()}
_USUAL_SPACINGS = ("PixelSpacing", "ImagerPixelSpacing")
_OTHER_SPACINGS = ("NominalScannedPixelSpacing", "ImagePlanePixelSpacing")
_CENTIMETRES = 3
_TWO_DIMENSIONAL = 1


class Tile(NamedTuple):
    """A tile says where a slice lies in a mosaic, and where in the patient."""

    x: int
    y: int
    width: int
    height: int
    position: Pixels


@dataclass(frozen=True, eq=False)
class Frame:
    """A frame is one picture of a file, or one tile of a mosaic."""

    file: DicomFile
    index: int
    tile: Tile | None = None

    def numbers(self, group: str, keyword: str) -> list[float]:
        """Return a tag's values if all are finite. An empty `group` looks only in the header."""
        try:
            return floats(self.file.tag(self.index, group, keyword))
        except (TypeError, ValueError):
            return []

    def private(self, group: int, element: int, creator: str) -> tuple[float, ...]:
        """Return the numbers in a manufacturer's private tag."""
        value = self.file.private(group, element, creator)
        return tuple(floats(value) or (value if isinstance(value, bytes) else ()))

    def measure(self, keyword: str) -> float | None:
        """Return the millimetres in a tag such as SliceThickness, unless it is missing or 0."""
        return next((abs(mm) for mm in self.numbers("PixelMeasuresSequence", keyword) if mm), None)

    @property
    def size(self) -> tuple[int, int]:
        header = self.file.header
        return (self.tile.width, self.tile.height) if self.tile else (header.Columns, header.Rows)

    def part_of(self, pixels: Pixels) -> Pixels:
        """Cut this frame's tile, if it is one, out of a decoded picture."""
        if self.tile is None:
            return pixels
        x, y, width, height, _ = self.tile
        return pixels[y : y + height, x : x + width]

    @cached_property
    def image_type(self) -> tuple[str, ...]:
        groups = ("MRImageFrameTypeSequence", "CTImageFrameTypeSequence")
        own = next(filter(None, (self.file.tag(self.index, g, "FrameType") for g in groups)), None)
        return tuple(map(str, _listed(own or self.file.value("ImageType"))))

    @cached_property
    def position(self) -> Pixels | None:
        if self.tile is not None:
            return self.tile.position
        values = self.numbers("PlanePositionSequence", "ImagePositionPatient")
        if not values and (self._offset_mm is not None or self.file.frame_count == 1):
            values = self._of_detector("ImagePositionPatient")
        if len(values) != 3:
            return None
        if self._offset_mm is None or self.axes is None:
            return np.array(values)
        position: Pixels = values + np.cross(*self.axes) * self._offset_mm
        return position

    @cached_property
    def axes(self) -> Pixels | None:
        """Return the unit vectors along a row and down a column."""
        values = self.numbers("PlaneOrientationSequence", "ImageOrientationPatient")
        values = values or self._of_detector("ImageOrientationPatient")
        if len(values) != 6 or np.linalg.norm(np.cross(values[:3], values[3:])) < 0.5:
            return None
        axes = np.reshape(values, (2, 3))
        unit: Pixels = axes / np.linalg.norm(axes, axis=1, keepdims=True)
        return unit

    @property
    def directions(self) -> tuple[Vector, Vector] | None:
        """Return the axes or, as radiographs have none, the directions that its letters name."""
        if (axes := self.axes) is not None:
            return tuple(axes[0].tolist()), tuple(axes[1].tolist())
        header = self.file.header
        letters = [str(each)[:1] for each in _listed(header.get("PatientOrientation"))]
        human = header.get("AnatomicalOrientationType", "BIPED") == "BIPED"
        if human and len(letters) == 2 and set(letters) <= _LETTERS.keys():
            return _LETTERS[letters[0]], _LETTERS[letters[1]]
        return None

    @cached_property
    def pixel_mm(self) -> Point | None:
        if spacing := self._spacing(_USUAL_SPACINGS + _OTHER_SPACINGS):
            return spacing
        scales = self._region_scales - {None}
        return scales.pop() if len(scales) == 1 else None

    @property
    def pixel_shape(self) -> Point | None:
        """Return the relative width and height of a pixel that is oblong and of unknown size."""
        shape = None if self.pixel_mm else self._spacing(("PixelAspectRatio",))
        return shape if shape and shape[0] != shape[1] else None

    @property
    def scale_notes(self) -> tuple[str, ...]:
        if self._spacing(_USUAL_SPACINGS) or len(self._region_scales) < 2:
            return ()
        if self.pixel_mm:
            return ("Millimetres hold in the ultrasound picture, not in the trace beside it.",)
        return ("The ultrasound regions differ in scale, so nothing is given in millimetres.",)

    @property
    def rescale(self) -> tuple[float, float]:
        if self.file.is_colour or self.file.value("ModalityLUTSequence"):
            return 1.0, 0.0
        slope = self.numbers("PixelValueTransformationSequence", "RescaleSlope")
        slope = self.numbers("", "DoseGridScaling") or slope
        intercept = self.numbers("PixelValueTransformationSequence", "RescaleIntercept")
        return (slope[0] if slope and slope[0] else 1.0), (intercept[0] if intercept else 0.0)

    @property
    def units(self) -> str | None:
        if self.file.value("DoseUnits") == "GY":
            return "Gy"
        kind = self.file.tag(self.index, "PixelValueTransformationSequence", "RescaleType")
        is_ct = self.file.value("Modality") == "CT" and not self.file.is_colour
        return "HU" if kind == "HU" or (is_ct and kind in (None, "", "US")) else None

    @property
    def padding(self) -> tuple[float, float] | None:
        values = self.numbers("", "PixelPaddingValue") + self.numbers("", "PixelPaddingRangeLimit")
        if self.file.value("PixelRepresentation") == 1:  # Signed values are often written unsigned.
            values = [value - 65536 if value > 32767 else value for value in values]
        return (min(values), max(values)) if values else None

    @property
    def window(self) -> Window | None:
        """Return the first VOI LUT or window that the file suggests."""
        if tables := self.file.tag(self.index, "FrameVOILUTSequence", "VOILUTSequence"):
            if len(curve := self._curve(tables[0])) < 2:
                return None
            first, bits = tables[0].LUTDescriptor[1:3]
            # Many tables declare 16 bits and use 12.
            white = 2 ** min(int(bits), max(int(curve.max(initial=0)).bit_length(), 1)) - 1
            return Window(first, first + len(curve) - 1, curve * 255 / max(white, curve.max()))
        centers = self.numbers("FrameVOILUTSequence", "WindowCenter")
        widths = self.numbers("FrameVOILUTSequence", "WindowWidth")
        if not centers or not widths or widths[0] <= 0:
            return None
        center, width = centers[0], widths[0]
        shape = self.file.tag(self.index, "FrameVOILUTSequence", "VOILUTFunction")
        if shape == "SIGMOID":
            curve = 255 / (1 + np.exp(-np.linspace(-8, 8, 1024)))
            return Window(center - 2 * width, center + 2 * width, curve)
        if shape != "LINEAR_EXACT" and width >= 2 and self.file.value("BitsStored"):
            center, width = center - 0.5, width - 1  # PS3.3 C.11.2.1.2.1
        return Window(center - width / 2, center + width / 2)

    def _of_detector(self, keyword: str) -> list[float]:
        """A reconstructed SPECT volume keeps its position and orientation with its detector."""
        detectors = self.file.value("DetectorInformationSequence")
        return floats(detectors[0].get(keyword)) if detectors and self._is_tomogram else []

    @property
    def _is_tomogram(self) -> bool:
        return "SliceVector" in self.file.header or any("RECON" in each for each in self.image_type)

    @cached_property
    def _offset_mm(self) -> float | None:
        """Return how far this frame lies from the first, in a file that gives just one position."""
        header = self.file.header
        if self.file.frame_count == 1 or "PerFrameFunctionalGroupsSequence" in header:
            return None
        for keyword in ("GridFrameOffsetVector", "SliceLocationVector"):
            if len(offsets := self.numbers("", keyword)) == self.file.frame_count:
                return offsets[self.index] - offsets[0]
        step = self.numbers("", "SpacingBetweenSlices")
        in_time = "FrameTime" in header or "FrameTimeVector" in header
        if not step or in_time or (header.get("Modality") == "NM" and not self._is_tomogram):
            return None
        numbers = self.numbers("", "SliceVector")
        return step[0] * (numbers[self.index] - 1 if self.index < len(numbers) else self.index)

    def _spacing(self, keywords: tuple[str, ...]) -> Point | None:
        for keyword in keywords:
            values = self.numbers("PixelMeasuresSequence", keyword)
            if len(values) == 2 and min(values) > 0:
                return values[1], values[0]
        return None

    @property
    def _region_scales(self) -> set[Point | None]:
        """Return the pixel size in each ultrasound region, with `None` for a trace over time."""
        header, scales = self.file.header, set[Point | None]()
        for region in header.get("SequenceOfUltrasoundRegions") or ():
            right, bottom = (region.get(f"RegionLocationMax{at}") or 0 for at in ("X1", "Y1"))
            if right > header.Columns or bottom > header.Rows:  # The picture has been resized.
                return set()
            units = {region.get(f"PhysicalUnits{axis}Direction") for axis in "XY"}
            x, y = (round(abs(region.get(f"PhysicalDelta{axis}") or 0) * 10, 9) for axis in "XY")
            flat = region.get("RegionSpatialFormat", _TWO_DIMENSIONAL) == _TWO_DIMENSIONAL
            scales.add((x, y) if flat and units == {_CENTIMETRES} and x > 0 and y > 0 else None)
        return scales

    def _curve(self, table: Any) -> Pixels:
        data = table.LUTData
        if isinstance(data, bytes):
            packed = len(data) == table.LUTDescriptor[0]
            little_endian = self.file.header.original_encoding[1] is not False
            data = np.frombuffer(data, "u1" if packed else "<u2" if little_endian else ">u2")
        return np.array(data, np.float64).ravel()


def floats(value: Any) -> list[float]:
    try:
        values = [float(each) for each in _listed(value)]
    except (TypeError, ValueError):
        return []
    return values if all(map(math.isfinite, values)) else []


def _listed(value: Any) -> list[Any]:
    if isinstance(value, MultiValue | list):
        return list(value)
    return [] if value is None or value == "" else [value]
