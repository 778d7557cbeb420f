"""PNG, JPEG, WebP and BMP."""

from __future__ import annotations

from typing import IO, Any

from PIL import BmpImagePlugin, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from gaze.config import ImageProcessingConfig
from gaze.imaging.readers.arrays import exif_orientation, from_pages, pixels_of
from gaze.imaging.readers.checks import check_size
from gaze.imaging.source import Source

# `Image.open` would apply Pillow's process-wide pixel limit in place of the configured one.
_BY_FIRST_BYTE: dict[int, Any] = {
    0x89: PngImagePlugin.PngImageFile,
    0xFF: JpegImagePlugin.JpegImageFile,
    ord("R"): WebPImagePlugin.WebPImageFile,
    ord("B"): BmpImagePlugin.BmpImageFile,
}


def read_raster(file: IO[bytes], config: ImageProcessingConfig) -> Source:
    head = file.read(26)
    file.seek(0)
    image = _BY_FIRST_BYTE[head[0]](file)
    check_size(
        image.width, image.height, image.width * image.height * len(image.getbands()), config
    )
    pixels, orientation = pixels_of(image), exif_orientation(image)
    if image.format == "PNG" and head[24] == 16 and pixels.ndim == 3:
        import imagecodecs  # Pillow keeps only 8 bits of a colour channel

        file.seek(0)
        pixels = imagecodecs.png_decode(file.read())
    return from_pages(pixels[None], orientation)
