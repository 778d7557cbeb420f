"""Running the visual tools as a user's program does, and pictures to run them on."""

import asyncio
import itertools

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

import gaze

LUMA = np.array([0.299, 0.587, 0.114])


class Bench:
    """A registry on one image. `bench("zoom", factor=2)` runs a tool, and gives the view."""

    def __init__(self, path, runner):
        self.registry = gaze.ToolRegistry(path, gaze.create_visual_tools())
        self._runner = runner

    def result(self, tool, **arguments):
        return self._runner.run(self.registry.execute(tool, **arguments))

    def __call__(self, tool, **arguments):
        self.result(tool, **arguments)
        return self.pixels

    @property
    def pixels(self):
        return np.asarray(self.registry.get_image_manager().current_image)


@pytest.fixture(name="open_image")
def open_image_fixture(tmp_path):
    """Opens a bench on a file or on an array."""
    numbers = itertools.count()

    def open_image(image):
        if isinstance(image, np.ndarray):
            pixels, image = image, tmp_path / f"{next(numbers)}.tif"
            tifffile.imwrite(image, pixels, photometric="rgb" if pixels.ndim == 3 else "minisblack")
        return Bench(image, runner)

    with asyncio.Runner() as runner:
        yield open_image


@pytest.fixture(name="source", params=["grey", "colour"])
def source_fixture(request):
    return texture(160, 96, colour=request.param == "colour")


def texture(width, height, colour=False, grain=2):
    """Smooth noise with no symmetry, from 30 to 220."""
    noise = np.random.default_rng(0).random((height, width, 3))
    noise = ndimage.gaussian_filter(noise, (grain, grain, 0))
    pixels = np.rint(30 + 190 * (noise - noise.min()) / np.ptp(noise)).astype(np.uint8)
    return pixels if colour else pixels[..., 0].copy()


def grey(pixels):
    return pixels @ LUMA if pixels.ndim == 3 else pixels.astype(float)


def scaled_like(pixels, other, method=Image.Resampling.BILINEAR):
    return np.asarray(Image.fromarray(pixels).resize(other.shape[1::-1], method))


def assert_levels(actual, expected, within=0.51):
    """By default, no further from the exact levels than rounding takes them."""
    assert actual.shape == np.shape(expected)
    assert np.abs(actual - np.clip(np.asarray(expected, float), 0, 255)).max() <= within
