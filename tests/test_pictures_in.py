"""Ordinary picture files reach the model with their depth, orientation and polarity."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from support import DONE, Scripted, blob, pictures_in

import gaze

RAMP = np.tile(np.arange(256, dtype=np.uint16) * 257, (32, 1))
COLOUR = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)


def shown(path):
    return np.asarray(gaze.ImageInput(path).load().pil_image)


@pytest.mark.parametrize(
    "save",
    [
        lambda path: Image.fromarray(RAMP).save(path, "PNG"),
        lambda path: path.write_bytes(imagecodecs.png_encode(np.dstack([RAMP, RAMP, RAMP // 2]))),
        lambda path: tifffile.imwrite(path, RAMP, byteorder=">"),
        lambda path: tifffile.imwrite(path, RAMP // 16, compression="lzw"),
        lambda path: tifffile.imwrite(path, RAMP.astype(np.int32) - 30000),
        lambda path: tifffile.imwrite(path, RAMP / 1e7),
        lambda path: tifffile.imwrite(path, 65535 - RAMP, photometric="miniswhite"),
    ],
)
def test_a_deep_ramp_keeps_its_levels(save, tmp_path):
    save(tmp_path / "ramp")
    row = np.atleast_3d(shown(tmp_path / "ramp"))[0, :, 0]
    assert np.abs(row.astype(int) - np.arange(256)).max() <= 2


@pytest.mark.parametrize(
    ("mode", "format"),
    [
        *(("RGB", format) for format in ("PNG", "BMP", "WEBP", "TIFF", "JPEG")),
        *((mode, "PNG") for mode in ("P", "1", "LA")),
        *((mode, "TIFF") for mode in ("P", "1", "CMYK", "YCbCr")),
        ("CMYK", "JPEG"),
    ],
)
def test_eight_bit_files_look_as_pillow_shows_them(mode, format, tmp_path):
    Image.fromarray(COLOUR).convert(mode).save(tmp_path / "picture", format)
    expected = np.asarray(
        Image.fromarray(COLOUR)
        if mode == "YCbCr"
        else Image.open(tmp_path / "picture").convert("RGB")
    )
    assert np.abs(np.atleast_3d(shown(tmp_path / "picture")).astype(int) - expected).max() <= 3


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
async def test_exif_orientation_is_applied_once(orientation, format, tmp_path):
    image, exif = Image.fromarray(COLOUR), Image.Exif()
    exif[0x0112] = orientation
    image.save(tmp_path / "photo", format, exif=exif, lossless=True)
    image.getexif()[0x0112] = orientation
    upright = np.asarray(ImageOps.exif_transpose(image))
    assert np.array_equal(shown(tmp_path / "photo"), upright)
    opened = gaze.ImageInput.from_pil(Image.open(tmp_path / "photo"))
    assert np.array_equal(np.asarray(opened.pil_image), upright)


@pytest.mark.parametrize(("ink", "ground"), [(200, 0), (0, 255)])
def test_what_is_transparent_stays_unseen_and_the_rest_visible(ink, ground, tmp_path):
    pixels = np.full((20, 20, 4), (90, 10, 250, 0), np.uint8)
    pixels[5:10] = ink, ink, ink, 255
    Image.fromarray(pixels).save(tmp_path / "cutout.png")
    assert shown(tmp_path / "cutout.png")[[0, 7], 0].tolist() == [ground, ink]


async def test_a_large_image_is_shrunk_to_the_display_size():
    model = Scripted(DONE)
    await gaze.analyze(blob(3000, 1500), adapter=model)
    assert pictures_in(model.requests[0])[0][1].shape == (512, 1024)


def png_claiming(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"GIF89a and so on", "unsupported format"),
        (png_claiming(20000, 10), "16384 pixels a side"),
        (png_claiming(15000, 15000), "100,000,000 pixels"),
    ],
)
def test_an_unusable_file_is_refused_by_cause(content, message, tmp_path):
    (tmp_path / "scan.png").write_bytes(content)
    with pytest.raises(ValueError, match=rf"scan\.png: .*{message}"):
        shown(tmp_path / "scan.png")


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "WEBP", "BMP"])
def test_a_truncated_file_is_refused(format, tmp_path):
    path = tmp_path / "scan"
    Image.fromarray(np.tile(COLOUR, (4, 4, 1))).save(path, format)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match="truncated"):
        shown(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.png"):
        shown(tmp_path / "gone.png")
