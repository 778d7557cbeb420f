"""The viewer: an episode's images, and the view that the next tool will act on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gaze.config import ImageProcessingConfig
from gaze.exceptions import ToolExecutionError
from gaze.geometry import Affine, BoxFormat, Grid, Point, Rect, area, clip, ordered
from gaze.imaging.encoding import label_of, orientation, picture_of
from gaze.imaging.inputs import ImageInput, load_images
from gaze.imaging.readers.arrays import from_array, from_pil
from gaze.imaging.sheets import sheet, spread
from gaze.imaging.source import Slice, Source
from gaze.imaging.view import Display, View
from gaze.imaging.window import Pixels
from gaze.types import Picture, ToolResult

_OVERVIEW_TILES = 16


class Viewer:
    opening_revision = 1
    """Raised when `opening_pictures` draws something else."""

    def __init__(
        self,
        images: Sequence[ImageInput],
        config: ImageProcessingConfig,
        display: Display | None = None,
        box_format: BoxFormat = BoxFormat.XYXY_PX,
    ) -> None:
        self.config = config
        self.display = display or Display(quality=config.default_jpeg_quality)
        self.box_format = box_format
        self.images = list(images)
        self.edits = 0
        """How often a custom tool has changed the view."""
        self._inputs = len(images)
        self._view: View | None = None
        self._untouched: View | None = None
        self._first: View | None = None
        self._last_shown: dict[int, View] = {}
        self._openings: dict[Grid, Picture] = {}

    @property
    def view(self) -> View:
        if self._view is None:
            self._view = self._untouched = self._first = self.view_of(0)
        return self._view

    @property
    def state(self) -> object:
        """Another object once anything has changed the view. It loads no image."""
        return None if self._view is self._first else self._view

    @property
    def index(self) -> int:
        """Which image the view is of."""
        return self._view.slice.grid.image if self._view else 0

    def source(self, image: int) -> Source:
        if not self.images:
            raise ToolExecutionError("There is no image to work on.")
        if not 0 <= image < len(self.images):
            raise ToolExecutionError(f"Images are numbered from 0 to {len(self.images) - 1}.")
        source = self.images[image].source
        if source is None:
            self.images[image] = load_images(self.images[image], None, self.config, self.display)[0]
            return self.source(image)
        return source

    def name(self, image: int) -> str:
        label = self.images[image].label or ""
        return f"image {image} {label}".rstrip() if len(self.images) > 1 else label

    def view_of(
        self, image: int, plane: str | None = None, index: int | None = None, frame: int = 0
    ) -> View:
        """A whole slice, as it first appears."""
        shown = self.source(image).slice(plane, index, frame)
        title = ", ".join(filter(None, (self.name(image), shown.title)))
        grid, located = replace(shown.grid, image=image), image < self._inputs
        return View.of(replace(shown, grid=grid, title=title, located=located), self.display)

    def latest_view_of(self, image: int) -> View:
        if image == self.index:
            return self.view
        return self._last_shown.get(image) or self.view_of(image)

    def opening_pictures(self) -> list[Picture]:
        """Each image as the model first meets it. A stack is preceded by an overview."""
        pictures = []
        for image in range(len(self.images)):
            source, view = self.source(image), self.view_of(image)
            if (count := source.count(view.slice.grid.plane)) > 1:
                margin = count // (2 * _OVERVIEW_TILES)
                pictures.append(
                    self.montage(view, spread(margin, count - 1 - margin, _OVERVIEW_TILES))
                )
            encoded = self.images[image].encoded
            assert encoded is not None  # loading rendered this very view
            pictures.append(Picture(encoded, view.size, label_of(view), view.panels))
            self._openings[view.slice.grid] = pictures[-1]
        return pictures

    def montage(self, like: View, indices: Sequence[int]) -> Picture:
        """Slices of the stack that `like` shows, in its plane and window."""
        grid = like.slice.grid
        views = [self.view_of(grid.image, grid.plane, at, grid.frame or 0) for at in indices]
        tiles = [(str(v.slice.grid.slice), replace(v, window=like.window)) for v in views]
        kind = f"{grid.plane} slices" if grid.plane else "slices"
        contents = f"montage of {kind} {' '.join(map(str, indices))}"
        facts = (self.name(grid.image), contents, orientation(views[0]))
        return sheet(tiles, self.display, ", ".join(filter(None, facts)))

    def picture_of_unknown(self, image: Image.Image | Pixels, label: str) -> Picture:
        return picture_of(self._unlocated(image, label))

    def show(self, view: View, description: str, **metadata: Any) -> ToolResult:
        """Make a view the current one, and hand it to the model."""
        picture = self._picture_of(view)
        self._last_shown[self.index] = self.view
        self._view = self._last_shown[view.slice.grid.image] = view
        return ToolResult("", description, metadata=metadata, pictures=(picture,))

    def _picture_of(self, view: View) -> Picture:
        """A reset shows a picture that has been encoded already."""
        known = self._openings.get(view.slice.grid) if view is self._untouched else None
        return known or picture_of(view)

    def reset(self) -> View:
        """The current slice as it first appeared."""
        grid = self.view.slice.grid
        self._untouched = self.view_of(grid.image, grid.plane, grid.slice, grid.frame or 0)
        return self._untouched

    def point(self, values: Sequence[float]) -> Point:
        """A tool's point, in pixels of the view."""
        width, height = self.view.size
        if max(values) < 2:
            return min(max(values[0], 0), 1) * width, min(max(values[1], 0), 1) * height
        x, y = self.box_format.read_point(values, (width, height))
        if not (0 <= x <= width and 0 <= y <= height):
            raise ToolExecutionError(f"{list(values)} lies outside the {width}x{height} px view.")
        return x, y

    def points(self, first: Sequence[float], second: Sequence[float]) -> tuple[Point, Point]:
        """Two points that share a convention, so that [1, 1] beside [90, 40] is a pixel."""
        size = self.view.size
        in_pixels = max(*first, *second) >= 2
        start, end = (
            self.box_format.read_point(each, size)
            if in_pixels and all(value in (0, 1) for value in each)
            else self.point(each)
            for each in (first, second)
        )
        return start, end

    def box(self, values: Sequence[float]) -> Rect:
        """A tool's box, in pixels of the view and within it."""
        width, height = size = self.view.size
        if max(values) < 2:
            box = Affine(a=width, e=height).rect(values)
        else:
            box = ordered(self.box_format.read(values, size))
        if area(box := clip(box, size)) == 0:
            raise ToolExecutionError(
                f"The box {list(values)} is empty or lies outside the {width}x{height} px view."
            )
        return box

    # What follows is the image manager that custom tools are given.

    @property
    def has_image(self) -> bool:
        return bool(self.images)

    @property
    def image_path(self) -> Path | None:
        return self.images[self.index].path if self.images else None

    @property
    def current_image(self) -> Image.Image | None:
        return Image.fromarray(self.view.render()) if self.images else None

    @property
    def is_modified(self) -> bool:
        return self._view is not self._untouched

    def transform_image(self, operation: Callable[[Image.Image], Image.Image]) -> None:
        """Replace the view with what `operation` makes of it. Until a reset it takes no boxes."""
        self.edits += 1
        before = self.view
        view = self._unlocated(operation(Image.fromarray(before.render())), "edited by a tool")
        grid = replace(before.slice.grid, size=view.slice.grid.size, spacing_mm=None, patient=None)
        self._view = replace(view, slice=replace(view.slice, grid=grid))

    def reset_to_original(self) -> None:
        self.edits += 1
        if self.images:
            self._view = self.reset()

    def set_image(self, image_path: Path | str) -> None:
        """Work on this file. If it is not one of an episode's inputs, its views take no boxes."""
        self.edits += 1
        paths = [image.path for image in self.images]
        if Path(image_path) in paths:
            self._view = self._untouched = self.view_of(paths.index(Path(image_path)))
            return
        self.images.append(load_images(image_path, None, self.config, self.display)[0])
        self.set_image(image_path)

    def _unlocated(self, image: Image.Image | Pixels, label: str) -> View:
        if isinstance(image, np.ndarray):
            shown: Slice = from_array(image, self.config).slice()
        else:
            shown = from_pil(image, self.config).slice()
        return View.of(replace(shown, title=label, located=False), self.display)
