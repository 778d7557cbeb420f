"""Give pydicom a decoder plug-in that uses imagecodecs, so that no GPL decoder is needed."""

from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder

from gaze.scans.readers.dicom_index import DICOM

_PLUGIN = "gaze"
_DECODERS: dict[str, str] = DICOM["decoders"]


def plugin_for(syntax: str, bits: int) -> str:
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
    get_decoder(_syntax).add_plugin(_PLUGIN, (__name__, "decode_frame"))
