"""A pydicom decoder plug-in that uses imagecodecs, so that no GPL decoder is needed."""

from functools import cache
from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder

_PLUGIN = "gaze"
_DECODERS: dict[str, Any] = {
    uid.JPEGExtended12Bit: "jpeg_decode",
    uid.JPEGLossless: "jpeg_decode",
    uid.JPEGLosslessSV1: "jpeg_decode",
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
}


@cache
def plugin_for(syntax: str, bits: int) -> str:
    """The plug-in to ask for by name, so that what else is installed cannot change the pixels."""
    if syntax == uid.JPEGBaseline8Bit or (syntax == uid.JPEGExtended12Bit and bits == 8):
        return "pillow"
    return _PLUGIN if syntax in _DECODERS else ""


def is_available(syntax: str) -> bool:
    return syntax in _DECODERS


def decode_frame(data: bytes, runner: Any) -> bytearray:
    syntax = runner.transfer_syntax
    options = {}
    if _DECODERS[syntax] == "jpeg_decode" and runner.samples_per_pixel == 3:
        options = {"colorspace": "RGB", "outcolorspace": "RGB"}  # pydicom converts the colours
    frame = getattr(imagecodecs, _DECODERS[syntax])(data, **options)
    if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
        runner.set_option("photometric_interpretation", "RGB")
    if runner.samples_per_pixel == 3:
        runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    return bytearray(frame.data)  # pydicom corrects signs in place


def _register() -> None:
    for syntax in _DECODERS:
        try:
            get_decoder(syntax).add_plugin(_PLUGIN, (__name__, "decode_frame"))
        except NotImplementedError:  # a multi-component JPEG 2000 syntax that pydicom lacks
            continue


_register()
