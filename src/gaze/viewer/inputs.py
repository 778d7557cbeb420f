"""This module loads the images that a caller hands in."""

from __future__ import annotations

import asyncio
import binascii
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from gaze.core.config import ImageProcessingConfig, get_config
from gaze.core.errors import InputError
from gaze.core.types import Display, EncodedImage
from gaze.scans.patient import Patient
from gaze.scans.readers import read_bytes, read_path
from gaze.scans.readers.arrays import from_array, from_pil
from gaze.scans.series import Series
from gaze.scans.text.masking import without_text
from gaze.scans.together import check_together
from gaze.scans.visits import PRIOR, check_sessions, session_in
from gaze.scans.window import Pixels
from gaze.viewer.encoding import encode, render_whole
from gaze.viewer.view import View, ViewSpec

IN_MEMORY = Path("<in-memory>")
MAX_IMAGES = 32
_TOO_MANY = f"More than {MAX_IMAGES} images or series were given. Choose some with --series."


@dataclass(frozen=True)
class ImageInput:
    """This is one image of a task. Once it is loaded, `width` and `height` are in source pixels."""

    path: Path
    label: str | None = None
    width: int = 0
    height: int = 0
    encoded: EncodedImage | None = None
    pil_image: Image.Image | None = None
    source: Series | None = field(default=None, repr=False, compare=False)
    """The pixels at their full depth. `pil_image` and `encoded` are 8-bit renderings."""
    visit: str | int | None = field(default=None, kw_only=True)
    """A name or a day number for its visit. By default a BIDS path or a DICOM study gives it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path))

    @staticmethod
    def from_pil(
        image: Image.Image, *, label: str | None = None, path: Path | None = None
    ) -> ImageInput:
        return ImageInput(path or IN_MEMORY, label, pil_image=image).load()

    def load(self) -> ImageInput:
        """Return a copy with its pixels read, or this one if they already are."""
        if self.source is not None:
            return self
        config = get_config().image
        loaded = load_images([self], None, config, Display(quality=config.default_jpeg_quality))
        if len(loaded) > 1:
            raise InputError(f"{self.path} holds {len(loaded)} series. Pass it to analyze().")
        return loaded[0]

    async def aload(self) -> ImageInput:
        return await asyncio.to_thread(self.load)


ImageLike: TypeAlias = str | os.PathLike[str] | Image.Image | Pixels | ImageInput
Images: TypeAlias = ImageLike | Sequence[ImageLike] | None


def as_inputs(images: Images, config: ImageProcessingConfig) -> list[ImageInput]:
    """Return the images as inputs. Pixels that were handed in are copied, and no file is read."""
    given = [] if images is None else images if isinstance(images, list | tuple) else [images]
    if len(given) > MAX_IMAGES:
        raise InputError(_TOO_MANY)
    return [_as_input(each, config) for each in given]


def load_images(
    images: Images, labels: Sequence[str] | None, config: ImageProcessingConfig, display: Display
) -> list[ImageInput]:
    """Read every image. A folder or zip gives one for each series in it, and a lone 4D image with
    a label for each frame gives one for each frame. Text that is burned into them is masked.
    """
    given = as_inputs(images, config)
    labels = [labels] if isinstance(labels, str) else labels
    if labels is not None and len(given) == 1 < len(labels):
        given = _as_channels(given[0], len(labels), config)
    if labels is not None and len(labels) != len(given):
        raise InputError(f"Got {len(labels)} image labels for {len(given)} images.")
    loaded: list[ImageInput] = []
    meant: list[bool] = []
    for index, image in enumerate(given):
        label = labels[index] if labels else image.label
        sources = _read(image, config)
        if len(loaded) + len(sources) > MAX_IMAGES:
            raise InputError(_TOO_MANY)
        for number, source in enumerate(sources, 1):
            name = label or source.description
            if len(sources) > 1:
                name = " ".join(filter(None, (label, source.description or f"series {number}")))
            loaded.append(replace(image, label=name, source=source))
            meant.append(bool(label) or len(given) == 1)  # A folder has left its truth out.
    paths, series = [str(i.path) for i in loaded], [i.source for i in loaded if i.source]
    check_together(paths, series, meant)
    shown = series if config.keep_burned_in_text else map(without_text, series)
    return [with_pixels(*pair, display) for pair in zip(loaded, shown, strict=True)]


def patient_of(images: Sequence[ImageInput]) -> Patient:
    """Return the patient whose images, which must have been loaded, these are."""
    names = [session_in(each.path) if each.visit is None else each.visit for each in images]
    series = [each.source for each in images if each.source]
    return Patient.of(series, [each.label for each in images], names)


def _as_channels(image: ImageInput, count: int, config: ImageProcessingConfig) -> list[ImageInput]:
    first, *others = _read(image, config)
    if others or first.frames != count:
        frames = f" It has {first.frames} frames." if first.frames > 1 and not others else ""
        raise InputError(f"Got {count} image labels for 1 images.{frames}")
    return [
        ImageInput(image.path, source=first.channel(frame), visit=image.visit)
        for frame in range(count)
    ]


def _as_input(image: Any, config: ImageProcessingConfig) -> ImageInput:
    image = ImageInput(IN_MEMORY, pil_image=image) if isinstance(image, Image.Image) else image
    if isinstance(image, ImageInput):
        if image.source is None and image.pil_image is not None:
            return replace(image, source=from_pil(image.pil_image, config))
        return image
    if isinstance(image, np.ndarray):
        return ImageInput(IN_MEMORY, source=from_array(image.copy(), config))
    if not isinstance(image, str | os.PathLike):
        kind = type(image).__name__
        raise InputError(f"An image must be a path, a PIL image or a NumPy array, not {kind}.")
    if not os.fspath(image):
        raise InputError("An image's path is empty.")
    return ImageInput(Path(image))


def _read(image: ImageInput, config: ImageProcessingConfig) -> list[Series]:
    if image.source is not None:
        return [image.source]
    if image.encoded is not None:
        return [read_bytes(binascii.a2b_base64(image.encoded.data), config)]
    if ".." in image.path.parts:
        raise InputError(f"{image.path}: a path may not hold '..'. Pass Path(...).resolve().")
    return read_path(image.path, config)


def blanked(image: ImageInput, display: Display) -> ImageInput:
    """Return a loaded image with every value set to zero, and no file."""
    assert image.source is not None
    zeros = np.zeros(image.source.voxels.shape, np.uint8)
    windows: Any = {"own_window": None, "frame_windows": (), "slice_windows": {}}
    blank = replace(image.source, voxels=zeros, rescale=None, **windows)
    return with_pixels(replace(image, path=IN_MEMORY), blank, display)


def with_pixels(image: ImageInput, source: Series, display: Display) -> ImageInput:
    opening = source.slice()
    view = View.of(opening, ViewSpec(display=display))
    shown = view.render()
    whole = shown if view.size == opening.grid.size else render_whole(opening)
    encoded = encode(shown, quality=display.quality)
    pixels = *opening.grid.size, encoded, Image.fromarray(whole), source
    return ImageInput(image.path, image.label, *pixels, visit=image.visit)


def with_prior(
    images: Images,
    labels: Sequence[str] | None,
    prior: Images,
    days: int | None,
    config: ImageProcessingConfig,
) -> tuple[Images, Sequence[str] | None]:
    """Return the images followed by the prior's, and their labels, which may leave the prior out.

    `days` is the time between the two visits. Without it, only the files' own dates can give that.
    """
    if not (earlier := as_inputs(prior, config)):
        if days is not None:
            raise InputError("The days since the prior were given, but no prior.")
        return images, labels
    if not (current := as_inputs(images, config)):
        raise InputError("A prior needs a current scan to be compared with.")
    if days is not None and not (isinstance(days, int) and days > 0):
        raise InputError(f"The days since the prior are a whole number above 0, not {days!r}.")
    for at, image in enumerate(earlier):
        if days:  # The days replace the names of the sessions, which would show a wrong order.
            for each in current:
                check_sessions(image.path, each.path)
        if days or image.visit is None:
            named = " ".join(filter(None, (PRIOR, session_in(image.path))))
            earlier[at] = replace(image, visit=-days if days else named)
    labels = [labels] if isinstance(labels, str) else labels
    if labels and len(labels) == len(current):
        labels = [*labels, *(image.label or "" for image in earlier)]
    return [*(replace(each, visit=0) if days else each for each in current), *earlier], labels
