"""Read one DICOM file: first its header, and then its frames as stored values.

This module is also a plug-in for pydicom that decodes with imagecodecs, so no GPL code is needed.
"""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO, cast

import imagecodecs
import pydicom
from pydicom import pixels, uid
from pydicom.datadict import keyword_for_tag, tag_for_keyword
from pydicom.dataset import Dataset
from pydicom.errors import BytesLengthException
from pydicom.filereader import _read_file_meta_info, data_element_generator, read_preamble

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.scans.readers.checks import Opener, check_bytes, check_size
from gaze.scans.readers.dicom_index import DICOM, DicomEntry
from gaze.scans.window import Pixels

_PLUGIN = "gaze"
_DECODERS: dict[str, str] = DICOM["decoders"]
_LARGE = 2**23
_PIXEL_TAGS = (0x7FE00008, 0x7FE00009, 0x7FE00010)
_OVERLAY_GROUPS = range(0x6000, 0x6020, 2)
_IMPLIED_SYNTAX = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
"""A file that names no syntax gets one by whether it is implicit VR and little-endian."""


class NotAnImageError(InputError):
    """The file is a DICOM object that is not to be shown, such as a report or a plan."""

    def __init__(self, message: str, kind: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind


@dataclass(frozen=True, eq=False)
class DicomFile:
    name: str
    open: Opener
    header: Dataset
    entry: DicomEntry
    header_end: int
    encoding: tuple[bool, bool]
    """Whether it is implicit VR and little-endian, which its transfer syntax may state wrongly."""

    @classmethod
    def read(cls, name: str, open_file: Opener, config: ImageProcessingConfig) -> DicomFile:
        """Read a header and check what it claims. Only a member of a folder or zip has a name."""
        with open_file() as file:
            _check_inflated_size(file, config)
            header: Any = pydicom.dcmread(file, force=True, stop_before_pixels=True)
            header_end, rows = file.tell(), header.get_item("Rows")
        if "TransferSyntaxUID" not in header.file_meta:
            header.file_meta.TransferSyntaxUID = _IMPLIED_SYNTAX[header.original_encoding]
        entry = DicomEntry.of(name, header)
        if name and entry.interpretation:
            raise NotAnImageError(f"it is a {entry.interpretation}.", entry.interpretation)
        if not header.get("Rows") or not header.get("BitsAllocated"):
            kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
            if not kind or "Image Storage" in kind.name:
                raise InputError("it is truncated or corrupt: its header ends before the image.")
            raise NotAnImageError(f"it has no pixel data: it is a DICOM {kind.name} object.")
        whole = header.get("TotalPixelMatrixColumns") or 0, header.get("TotalPixelMatrixRows") or 0
        if whole[0] > header.Columns or whole[1] > header.Rows:
            raise InputError(
                f"it is a slide of {whole[0]}x{whole[1]} pixels in tiles, which is unsupported. "
                "Save the region that you need as PNG or TIFF, for example with QuPath."
            )
        encoding = rows.is_implicit_VR, rows.is_little_endian
        found = cls(name, open_file, header, entry, header_end, encoding)
        check_size(header.Columns, header.Rows, found.pixel_bytes, config)
        found._check_length()
        return found

    def _check_length(self) -> None:
        """Check a large declared size against the file's length before allocating memory."""
        header, syntax = self.header, self.header.file_meta.TransferSyntaxUID
        least = self.frame_count * header.Rows * header.Columns * header.BitsAllocated // 8
        if least > _LARGE and syntax in _IMPLIED_SYNTAX.values():
            with self.open() as file:
                if file.seek(0, io.SEEK_END) < least:
                    raise InputError(f"it is truncated: it claims {least:,} bytes of pixels.")

    @property
    def frame_count(self) -> int:
        return max(1, int(self.value("NumberOfFrames") or 1))

    @property
    def pixel_bytes(self) -> int:
        header = self.header
        samples = 3 if self.is_colour else 1
        depth = max(1, header.BitsAllocated // 8)
        return int(self.frame_count * header.Rows * header.Columns * samples * depth)

    @property
    def is_colour(self) -> bool:
        kind = self.header.get("PhotometricInterpretation", "")
        return bool(kind == "PALETTE COLOR" or self.header.get("SamplesPerPixel") == 3)

    @cached_property
    def declares_text(self) -> bool:
        """Whether it says that text is burned in, or is a screen capture or has an overlay."""
        return (
            str(self.value("BurnedInAnnotation")).upper().startswith("Y")
            or self.entry.modality in DICOM["projections"]
            or "Secondary Capture" in uid.UID(self.value("SOPClassUID") or "").name
            or not self._groups.isdisjoint(_OVERLAY_GROUPS)
        )

    def tag(self, frame: int, group: str, keyword: str) -> Any:
        """Look a tag up in a frame's functional group, then the shared one, then the header."""
        own = self.value("PerFrameFunctionalGroupsSequence") or ()
        shared = self.value("SharedFunctionalGroupsSequence") or ()
        for holder in (*own[frame : frame + 1], *shared[:1]) if group else ():
            if (items := holder.get(group)) and keyword in items[0]:
                return items[0].get(keyword)
        return self.value(keyword)

    def value(self, keyword: str) -> Any:
        """Return `header.get(keyword)`, but quickly for the many tags that a file lacks."""
        return self.header.get(keyword) if tag_for_keyword(keyword) in self._tags else None

    def private(self, group: int, element: int, creator: str) -> Any:
        """Return the value of a manufacturer's private tag, or `None`."""
        if group in self._groups:
            with suppress(KeyError, ValueError, BytesLengthException):
                return self.header.get_private_item(group, element, creator).value
        return None

    @cached_property
    def _tags(self) -> frozenset[int]:
        return frozenset(map(int, self.header.keys()))

    @cached_property
    def _groups(self) -> frozenset[int]:
        return frozenset(tag >> 16 for tag in self._tags)

    def frames(self) -> Iterator[Pixels]:
        """Yield each frame, as RGB if it has colour, and through its modality LUT if it has one."""
        header, count = self.header, 0
        for count, frame in enumerate(self._decoded(), 1):
            if count > self.frame_count:
                return
            if header.get("PhotometricInterpretation") == "PALETTE COLOR":
                yield pixels.apply_color_lut(frame, header)[..., :3]
            elif header.get("ModalityLUTSequence"):
                yield pixels.apply_modality_lut(frame, header)
            else:
                yield frame
        if count < self.frame_count:
            raise InputError(f"it is truncated: it holds {count} of {self.frame_count} frames.")

    def pixel_element(self) -> Any:
        """Return the element that holds the pixels, reading on from where the header ended."""
        with self.open() as file:
            if self.header.file_meta.TransferSyntaxUID.is_deflated:
                elements: Any = pydicom.dcmread(file, force=True).values()
            else:
                file.seek(self.header_end)
                elements = data_element_generator(cast(BinaryIO, file), *self.encoding)
            found = [each for each in elements if each.tag in _PIXEL_TAGS]
        if len(found) != 1:
            raise InputError(f"it is truncated or corrupt: it has {len(found) or 'no'} Pixel Data.")
        return found[0]

    def _decoded(self) -> Iterator[Pixels]:
        header, syntax = self.header, self.header.file_meta.TransferSyntaxUID
        try:
            decoder = pixels.get_decoder(syntax)
        except NotImplementedError:
            raise InputError(f"its transfer syntax, {syntax.name}, is unsupported.") from None
        plugin = _plugin_for(syntax, header.get("BitsStored", 0))
        # From a file, pydicom holds one frame at a time, but it needs a well-formed one.
        if self.frame_count > 1 and header.preamble and not syntax.is_deflated:
            with self.open() as file:
                yield from pixels.iter_pixels(cast(BinaryIO, file), decoding_plugin=plugin)
            return
        element = self.pixel_element()
        options = pixels.as_pixel_options(
            header, pixel_keyword=keyword_for_tag(element.tag), pixel_vr=element.VR
        )
        for frame, _ in decoder.iter_array(element.value, decoding_plugin=plugin, **options):
            yield frame


def _check_inflated_size(file: Any, config: ImageProcessingConfig) -> None:
    """Measure a deflated file in pieces, because pydicom inflates it whole even for its header."""
    read_preamble(file, force=True)
    if _read_file_meta_info(file).get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        inflater, total = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while not inflater.eof and (chunk := file.read(io.DEFAULT_BUFFER_SIZE)):
            total += len(inflater.decompress(chunk))
            check_bytes(total, config)
    file.seek(0)


def _plugin_for(syntax: str, bits: int) -> str:
    """Name the plug-in to use, so that whatever else is installed cannot change the pixels."""
    if syntax == uid.JPEGBaseline8Bit or (syntax == uid.JPEGExtended12Bit and bits == 8):
        return "pillow"
    return _PLUGIN if syntax in _DECODERS else ""


def is_available(syntax: str) -> bool:
    """pydicom requires a function of this name in the module of every plug-in."""
    return syntax in _DECODERS


def decode_frame(data: bytes, runner: Any) -> bytearray:
    syntax = runner.transfer_syntax
    options = {}
    if _DECODERS[syntax] == "jpeg_decode" and runner.samples_per_pixel == 3:
        options = {"colorspace": "RGB", "outcolorspace": "RGB"}  # pydicom converts the colours.
    frame = getattr(imagecodecs, _DECODERS[syntax])(data, **options)
    if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
        runner.set_option("photometric_interpretation", "RGB")
    if runner.samples_per_pixel == 3:
        runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    return bytearray(frame.data)  # pydicom corrects signs in place, so it must be writable.


for _syntax in _DECODERS:
    pixels.get_decoder(_syntax).add_plugin(_PLUGIN, (__name__, "decode_frame"))
