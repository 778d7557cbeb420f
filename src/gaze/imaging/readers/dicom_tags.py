"""What a DICOM header says about geometry and display, with no defaults for what is missing."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydicom.multival import MultiValue

from gaze.geometry import Point, Vector
from gaze.imaging.readers.dicom_file import DicomFile
from gaze.imaging.window import Pixels, Window

_LETTERS: dict[str, Vector] = {
    "L": (1, 0, 0),
    "R": (-1, 0, 0),
    "P": (0, 1, 0),
    "A": (0, -1, 0),
    "H": (0, 0, 1),
    "F": (0, 0, -1),
}
_IDENTITY = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "OtherPatientIDs",
    "OtherPatientNames",
    "AccessionNumber",
    "ReferringPhysicianName",
)


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture of a file."""

    file: DicomFile
    index: int

    def numbers(self, group: str, keyword: str) -> list[float]:
        """A tag's values, or none if any of them is not a finite number."""
        try:
            value = self.file.tag(self.index, group, keyword)
            values = [float(each) for each in _listed(value)]
        except (TypeError, ValueError):
            return []
        return values if all(map(math.isfinite, values)) else []

    @property
    def position(self) -> Pixels | None:
        values = self.numbers("PlanePositionSequence", "ImagePositionPatient")
        return np.array(values) if len(values) == 3 else None

    @property
    def axes(self) -> Pixels | None:
        """Unit vectors along a row and down a column."""
        values = self.numbers("PlaneOrientationSequence", "ImageOrientationPatient")
        if len(values) != 6 or np.linalg.norm(np.cross(values[:3], values[3:])) < 0.5:
            return None
        axes = np.reshape(values, (2, 3))
        unit: Pixels = axes / np.linalg.norm(axes, axis=1, keepdims=True)
        return unit

    @property
    def directions(self) -> tuple[Vector, Vector] | None:
        if (axes := self.axes) is not None:
            return tuple(axes[0].tolist()), tuple(axes[1].tolist())
        header = self.file.header
        letters = [str(each)[:1] for each in _listed(header.get("PatientOrientation"))]
        human = header.get("AnatomicalOrientationType", "BIPED") == "BIPED"
        if human and len(letters) == 2 and set(letters) <= _LETTERS.keys():
            return _LETTERS[letters[0]], _LETTERS[letters[1]]
        return None

    @property
    def pixel_mm(self) -> Point | None:
        for keyword in ("PixelSpacing", "ImagerPixelSpacing"):
            values = self.numbers("PixelMeasuresSequence", keyword)
            if len(values) == 2 and min(values) > 0:
                return values[1], values[0]
        return None

    @property
    def rescale(self) -> tuple[float, float]:
        if self.file.is_colour or self.file.header.get("ModalityLUTSequence"):
            return 1.0, 0.0
        slope = self.numbers("PixelValueTransformationSequence", "RescaleSlope")
        intercept = self.numbers("PixelValueTransformationSequence", "RescaleIntercept")
        return (slope[0] if slope and slope[0] else 1.0), (intercept[0] if intercept else 0.0)

    @property
    def units(self) -> str | None:
        kind = self.file.tag(self.index, "PixelValueTransformationSequence", "RescaleType")
        is_ct = self.file.header.get("Modality") == "CT" and not self.file.is_colour
        return "HU" if kind == "HU" or (is_ct and kind in (None, "", "US")) else None

    @property
    def padding(self) -> tuple[float, float] | None:
        values = self.numbers("", "PixelPaddingValue") + self.numbers("", "PixelPaddingRangeLimit")
        if self.file.header.get("PixelRepresentation") == 1:  # often written as unsigned
            values = [value - 65536 if value > 32767 else value for value in values]
        return (min(values), max(values)) if values else None

    @property
    def window(self) -> Window | None:
        """The first VOI LUT or window that the file suggests."""
        if tables := self.file.tag(self.index, "FrameVOILUTSequence", "VOILUTSequence"):
            return _table_window(tables[0], self.file.header.original_encoding[1] is not False)
        centers = self.numbers("FrameVOILUTSequence", "WindowCenter")
        widths = self.numbers("FrameVOILUTSequence", "WindowWidth")
        if not centers or not widths or widths[0] <= 0:
            return None
        center, width = centers[0], widths[0]
        shape = self.file.tag(self.index, "FrameVOILUTSequence", "VOILUTFunction")
        if shape == "SIGMOID":
            curve = 255 / (1 + np.exp(-np.linspace(-8, 8, 1024)))
            return Window(center - 2 * width, center + 2 * width, curve)
        if shape != "LINEAR_EXACT" and width >= 2 and self.file.header.get("BitsStored"):
            center, width = center - 0.5, width - 1  # PS3.3 C.11.2.1.2.1
        return Window(center - width / 2, center + width / 2)

    @property
    def description(self) -> str | None:
        """The series' description. It is free text, so the patient's identity is taken out."""
        header = self.file.header
        text = str(header.get("SeriesDescription") or "")
        identity = " ".join(str(header.get(keyword) or "") for keyword in _IDENTITY)
        for word in sorted(re.findall(r"[^\W_]{2,}", identity), key=len, reverse=True):
            alone = rf"(?<![^\W_]){word}(?![^\W_])"
            text = re.sub(word if len(word) > 3 else alone, " ", text, flags=re.IGNORECASE)
        text = re.sub(r"\d{5,}|\d+[-./]\d+[-./]\d+|[\^\x00-\x1f]", " ", text)
        return " ".join(text.split()).strip(" _-,")[:64] or None


def _table_window(table: Any, little_endian: bool) -> Window | None:
    _, first, bits = table.LUTDescriptor
    data = table.LUTData
    if isinstance(data, bytes):
        packed = len(data) == table.LUTDescriptor[0]
        data = np.frombuffer(data, "u1" if packed else "<u2" if little_endian else ">u2")
    curve = np.array(data, np.float64).ravel()
    if len(curve) < 2:
        return None
    return Window(first, first + len(curve) - 1, curve * 255 / max(2**bits - 1, curve.max()))


def _listed(value: Any) -> list[Any]:
    if isinstance(value, MultiValue | list):
        return list(value)
    return [] if value is None or value == "" else [value]
