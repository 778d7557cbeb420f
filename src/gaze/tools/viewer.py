"""The viewer: an episode's images, and the view that the next tool will act on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gaze.config import ImageProcessingConfig
from gaze.exceptions import ToolExecutionError
from gaze.geometry import Affine, BoxFormat, Point, Rect, Size, SliceGrid, area, clip, ordered
from gaze.imaging.encoding import picture_of, voxel_size
from gaze.imaging.inputs import ImageInput, load_images
from gaze.imaging.marks import BoxMark, Ruler, with_marks
from gaze.imaging.montages import MontageMaker
from gaze.imaging.readers.arrays import from_array, from_pil
from gaze.imaging.scan_cache import SharedScans
from gaze.imaging.segmentation.choice import DEFAULT_SEGMENTER
from gaze.imaging.segmentation.outline import Outline
from gaze.imaging.segmentation.protocol import Hints, Segmenter
from gaze.imaging.segmentation.slices import Slices
from gaze.imaging.series import Series, Slice
from gaze.imaging.view import Display, View
from gaze.imaging.window import Pixels
from gaze.types import Picture, ToolResult


class Viewer:
    marks_revision = 2
    """Raised when marks that stay are drawn otherwise. In 1, none stayed."""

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
        self.views: Sequence[Picture] = ()
        """In an episode, the pictures that the model has seen, by their numbers."""
        self.tiled: Picture | None = None
        """The picture, if the model has seen the current view only as one of its tiles."""
        self.marks: tuple[BoxMark | Ruler, ...] = ()
        self.keeps_marks = True
        self.segmenter: Segmenter = DEFAULT_SEGMENTER
        self.outlines: dict[int, Outline] = {}
        self.candidates: list[tuple[Slices, Hints]] = []
        """What `find_candidates` listed last."""
        self.hidden_outlines: set[int] = set()
        self.openings: dict[SliceGrid, Picture] = {}
        """The slices that the episode opened with whole."""
        self.shared_scans: SharedScans | None = None
        """Held so that other episodes find them while this one lasts."""
        self._cursor: Pixels | None = None
        self._inputs = len(images)
        self._view: View | None = None
        self._untouched: View | None = None
        self._first: View | None = None
        self._last_shown: dict[int, View] = {}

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

    def source(self, image: int) -> Series:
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
        title = ", ".join(filter(None, (self.caption(image, shown.grid), shown.title)))
        grid, located = replace(shown.grid, image=image), image < self._inputs
        return View.of(replace(shown, grid=grid, title=title, located=located), self.display)

    def caption(self, image: int, grid: SliceGrid) -> str:
        """An image's name, modality and voxel size."""
        source = self.source(image)
        facts = self.name(image), source.modality, voxel_size(source, grid)
        return ", ".join(filter(None, facts))

    def latest_view_of(self, image: int) -> View:
        if image == self.index:
            return self.view
        return self._last_shown.get(image) or self.view_of(image)

    @property
    def has_stacks(self) -> bool:
        return any(image.source and image.source.is_stack for image in self.images)

    def free_pixels(self) -> None:
        """Drop the views' working pixels, which are made again if they are needed."""
        for view in filter(None, (self._view, self._untouched, self._first)):
            view.free_pixels()
        for view in self._last_shown.values():
            view.free_pixels()

    def montage_maker(self, like: View) -> MontageMaker:
        """The slices that lie parallel to a view."""
        image, plane, _, frame = like.slice.grid.place
        count = self.source(image).count(plane)
        return MontageMaker(like, count, lambda at: self.view_of(image, plane, at, frame or 0))

    @property
    def cursor(self) -> Pixels:
        """The point that all images share, in world coordinates. It is always in the view."""
        view, grid, point = self.view, self.view.slice.grid, self._cursor
        if point is None or not view.slice.located:
            return grid.middle_of(view.rect)
        x, y = grid.to_pixels(point)
        if not (view.rect[0] <= x <= view.rect[2] and view.rect[1] <= y <= view.rect[3]):
            return grid.middle_of(view.rect)
        on_slice = self.source(grid.image).plane(grid.plane).grid.nearest_slice(point) == (
            grid.slice or 0
        )
        return point if on_slice else grid.to_world((x, y))

    def turn_to(self, view: View, cursor: Pixels | None = None) -> None:
        """Make a view the current one. A new crop takes the cursor to its middle."""
        before, grid = self.view, view.slice.grid
        recropped = grid == before.slice.grid and view.rect != before.rect and not view.is_whole
        linked = before.slice.located and self.are_linked(self.index, grid.image)
        self._cursor = self.cursor if cursor is None and linked and not recropped else cursor
        self._last_shown[self.index] = before
        self._view = self._last_shown[grid.image] = view
        self.tiled = None

    @contextmanager
    def trying(self) -> Iterator[Callable[[], None]]:
        """Gives a function that undoes every move made since. An exception calls it."""
        kept = self.view, self._cursor, dict(self._last_shown), self.tiled

        def undo() -> None:
            self._view, self._cursor, self._last_shown, self.tiled = kept

        try:
            yield undo
        except Exception:
            undo()
            raise

    def render(self, view: View) -> Pixels:
        """A view with the marks and outlines that lie on it. Draw only on a copy of this."""
        if not (self.keeps_marks and view.slice.located):
            return view.render()
        grid = view.slice.grid
        marks = [mark for mark in self.marks if mark.place == grid.place]
        masks = {
            str(number): outline.mask
            for number, outline in self.outlines.items()
            if number not in self.hidden_outlines
            and (outline.image == grid.image or self.are_linked(outline.image, grid.image))
        }
        return with_marks(view, marks, masks)

    def mark(self, mark: BoxMark | Ruler) -> None:
        if self.keeps_marks and self.view.slice.located and mark not in self.marks:
            self.marks += (mark,)

    def clear_marks(self) -> None:
        """Outlines keep their numbers, so they can still be cited and corrected."""
        self.marks, self.hidden_outlines = (), set(self.outlines)

    def are_linked(self, image: int, other: int) -> bool:
        """Whether two images are stacks that a cursor can pass between."""
        one, two = self.source(image), self.source(other)
        return one.is_stack and two.is_stack and self.share_a_world(image, other)

    def share_a_world(self, image: int, other: int) -> bool:
        one, two = self.source(image).grid, self.source(other).grid
        return (one.in_patient and two.in_patient) or one.lies_on(two)

    def picture_of_unknown(self, image: Image.Image | Pixels, label: str) -> Picture:
        return picture_of(self._unlocated(image, label))

    def show(self, view: View, description: str, **metadata: Any) -> ToolResult:
        """Make a view the current one, and hand it to the model."""
        picture = self._picture_of(view)
        if view is not self.view:
            self.turn_to(view)
        self.tiled = None
        return ToolResult("", description, metadata=metadata, pictures=(picture,))

    def _picture_of(self, view: View) -> Picture:
        """A reset shows a picture that has been encoded already."""
        bare = view is self._untouched and not (self.marks or self.outlines)
        known = self.openings.get(view.slice.grid) if bare else None
        return known or picture_of(view, self.render(view))

    def reset(self) -> View:
        """The current slice as it first appeared."""
        grid = self.view.slice.grid
        self._untouched = self.view_of(grid.image, grid.plane, grid.slice, grid.frame or 0)
        return self._untouched

    @property
    def shown_size(self) -> Size:
        """The view's size with any padding, which is what a model's coordinates are shares of."""
        return self.display.padded(self.view.size)

    def point(self, values: Sequence[float]) -> Point:
        """A tool's point, in pixels of the view."""
        (width, height), shown = self.view.size, self.shown_size
        if max(values) < 2:
            x, y = max(values[0], 0) * shown[0], max(values[1], 0) * shown[1]
            return min(x, width), min(y, height)
        x, y = self.box_format.read_point(values, shown)
        if not (0 <= x <= width and 0 <= y <= height):
            raise ToolExecutionError(f"{list(values)} lies outside the {width}x{height} px view.")
        return x, y

    def points(self, first: Sequence[float], second: Sequence[float]) -> tuple[Point, Point]:
        """Two points that share a convention, so that [1, 1] beside [90, 40] is a pixel."""
        size = self.shown_size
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
            box = Affine(a=self.shown_size[0], e=self.shown_size[1]).rect(values)
        else:
            box = ordered(self.box_format.read(values, self.shown_size))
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
