"""Read PNG, JPEG, WebP and BMP."""

from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import imagecodecs
from PIL import BmpImagePlugin, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from gaze.core.config import ImageProcessingConfig
from gaze.scans.readers.arrays import exif_orientation, from_pages, pixels_of
from gaze.scans.readers.checks import check_size
from gaze.scans.series import Series

# `Image.open` would apply Pillow's process-wide pixel limit in place of the configured one.
_BY_FIRST_BYTE: dict[int, Any] = {
    0x89: PngImagePlugin.PngImageFile,
    0xFF: JpegImagePlugin.JpegImageFile,
    ord("R"): WebPImagePlugin.WebPImageFile,
    ord("B"): BmpImagePlugin.BmpImageFile,
}
_MAY_HOLD_ORIENTATION = (b"eXIf", b"Raw profile type", b"XML:com.adobe.xmp")


def read(file: IO[bytes], path: Path | None, config: ImageProcessingConfig) -> Series:
    head = file.read(26)
    file.seek(0)
    image = _BY_FIRST_BYTE[head[0]](file)
    width, height = image.size
    check_size(width, height, width * height * len(image.getbands()), config)
    png_bits = head[24] if image.format == "PNG" else None
    if png_bits == 8 and image.mode in ("L", "RGB") and not image.info:
        with suppress(imagecodecs.PngError):  # Pillow is slower, but explains a fault better.
            data = _all_of(file)
            if not any(chunk in data for chunk in _MAY_HOLD_ORIENTATION):
                return from_pages(imagecodecs.png_decode(data)[None])
    pixels, orientation = pixels_of(image), exif_orientation(image)
    if png_bits == 16 and pixels.ndim == 3:
        pixels = imagecodecs.png_decode(_all_of(file))  # Pillow keeps only 8 bits of each colour.
    return from_pages(pixels[None], orientation)


def _all_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()
