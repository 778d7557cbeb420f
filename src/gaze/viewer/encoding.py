"""This module encodes rendered pixels as the JPEG or PNG that a model receives, and labels it."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import imagecodecs
import numpy as np
import pybase64
from PIL.Image import Image

from gaze.core.config import get_config
from gaze.core.errors import InputError
from gaze.core.geometry import Panel, Size
from gaze.core.types import Display, EncodedImage, Picture
from gaze.scans.readers.arrays import from_pil
from gaze.scans.series import Slice
from gaze.scans.window import Pixels
from gaze.viewer.view import View

_SIDES = {(0, True): "right", (0, False): "left", (1, True): "bottom", (1, False): "top"}


def compress(pixels: Pixels, format: str = "JPEG", quality: int = 85) -> bytes:
    pixels = pixels.ravel().reshape(pixels.shape)  # plain strides, even along an axis of one
    if format == "PNG":
        return bytes(imagecodecs.png_encode(pixels, level=1))
    return bytes(imagecodecs.jpeg8_encode(pixels, level=quality))


def encode(pixels: Pixels, format: str = "JPEG", quality: int = 85) -> EncodedImage:
    data = pybase64.b64encode_as_string(compress(pixels, format, quality))
    return EncodedImage(data, f"image/{format.lower()}")


def black(size: Size) -> EncodedImage:
    return encode(np.zeros(size[::-1], np.uint8))


def encode_image(image: Image, *, format: str = "JPEG", quality: int | None = None) -> EncodedImage:
    """Encode a PIL image as JPEG or PNG. One deeper than 8 bits is windowed, not clipped."""
    config = get_config().image
    format = format.upper().replace("JPG", "JPEG")
    quality = config.default_jpeg_quality if quality is None else quality
    if format not in ("JPEG", "PNG"):
        raise InputError(f"format must be JPEG or PNG, not {format!r}.")
    if not 1 <= quality <= 100:
        raise InputError(f"quality must be from 1 to 100, not {quality!r}.")
    return encode(render_whole(from_pil(image, config).slice()), format, quality)


def render_whole(slice: Slice) -> Pixels:
    """Return every source pixel as one 8-bit pixel."""
    if slice.values.dtype == np.uint8 and slice.window.is_identity:
        return slice.values
    return cv2.convertScaleAbs(slice.window.apply(np.ascontiguousarray(slice.values)))


def picture(
    pixels: Pixels, display: Display, label: str, panels: tuple[Panel, ...], views: Sequence[View]
) -> Picture:
    height, width = pixels.shape[:2]
    if (size := display.padded((width, height))) != (width, height):
        margins = 0, size[1] - height, 0, size[0] - width
        pixels = cv2.copyMakeBorder(pixels, *margins, cv2.BORDER_CONSTANT)
    alterations = tuple(dict.fromkeys(each for view in views for each in view.alterations))
    image, is_projection = encode(pixels, quality=display.quality), any(v.spec.slab for v in views)
    return Picture(image, size, label, panels, alterations, is_projection)


def picture_of(view: View, drawn_on: Pixels | None = None) -> Picture:
    """Return a view as the model gets it, or a copy of it with marks drawn on."""
    pixels = view.render() if drawn_on is None else drawn_on
    return picture(pixels, view.display, label_of(view), view.panels, [view])


def noting(picture: Picture, *notes: str) -> Picture:
    return replace(picture, label=", ".join(filter(None, (picture.label, *notes))))


def label_of(view: View) -> str:
    return ", ".join(filter(None, (view.slice.title, orientation(view))))


def levels(view: View, tissue: Pixels) -> str:
    """Describe the window, with the tissue's median value so that a model can choose another."""
    ends = " to ".join(map(_rounded, (view.window.low, view.window.high)))
    window = f"window {ends} {view.slice.units or ''}".rstrip()
    return f"{window}, median tissue {_rounded(np.median(tissue))}" if tissue.size else window


def _rounded(value: float) -> str:
    """Write four figures with no exponent, so that a model can use the number in a window."""
    return np.format_float_positional(float(value), 4, fractional=False, trim="-")


def orientation(view: View) -> str:
    """Say which side of the picture is the patient's left or, seen from the side, their front."""
    if view.slice.directions is None:
        return ""
    turn = view.spec.turn
    across, down = (np.array(each) / np.linalg.norm(each) for each in view.slice.directions)
    axes = np.array([turn.a * across + turn.d * down, turn.b * across + turn.e * down])
    name, towards = "the patient's left", axes[:, 0]
    if np.abs(towards).max() < 0.5:
        name, towards = "anterior", -axes[:, 1]
    axis = int(np.abs(towards).argmax())
    return f"{name} is at the {_SIDES[axis, bool(towards[axis] > 0)]} of the picture"
