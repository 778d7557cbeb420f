"""An episode's viewer holds the patient, where the model is looking, and what it has drawn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
from PIL import Image

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import ToolExecutionError
from gaze.core.geometry import BoxFormat, Place
from gaze.core.types import Display, Picture, ToolResult
from gaze.scans.patient import Patient
from gaze.scans.readers.arrays import from_array, from_pil
from gaze.scans.window import Pixels, Window
from gaze.specialists.choice import DEFAULT_SEGMENTER
from gaze.specialists.outline import Outline
from gaze.specialists.protocol import Hints, Segmenter, Slices
from gaze.viewer.drawing import BoxMark, Ruler, with_marks
from gaze.viewer.encoding import picture_of
from gaze.viewer.rendering import render
from gaze.viewer.scan_cache import SharedScans
from gaze.viewer.tools.focus import Focus
from gaze.viewer.view import View, ViewSpec

_SMALL, _FEW_FILTERS = 1024 * 1024, 10


@dataclass(eq=False)
class Viewer:
    open_patient: Callable[[], Patient]
    """This is called when a tool first needs an image."""
    config: ImageProcessingConfig
    display: Display
    box_format: BoxFormat = BoxFormat.XYXY_PX
    segmenter: Segmenter = DEFAULT_SEGMENTER
    scans: SharedScans | None = None
    """The decoded scans, which other episodes can share for as long as this one holds them."""
    views: Sequence[Picture] = ()
    """In an episode, the pictures that the model has seen, by their numbers."""
    marks: tuple[BoxMark | Ruler, ...] = ()
    outlines: tuple[Outline, ...] = ()
    """The outlines in the order of their numbers, which begin with 1."""
    hidden_outlines: frozenset[int] = frozenset()
    candidates: tuple[tuple[Slices, Hints], ...] = ()
    """What `find_candidates` listed last."""
    openings: dict[ViewSpec, Picture] = field(default_factory=dict)
    """The opening pictures of flat images are kept, so that a reset need not encode them again."""
    windows: dict[int, Window] = field(default_factory=dict)
    """If an image opened in several windows, this holds that of each view, by its number."""
    _first: Focus | None = None
    _moved: Focus | None = None

    @property
    def focus(self) -> Focus:
        if self._first is None:
            patient = self.open_patient()
            view = render(patient, ViewSpec(Place(patient.current), self.display))
            self._first = Focus(patient, view)
        return self._moved or self._first

    @focus.setter
    def focus(self, focus: Focus) -> None:
        self._moved = None if focus is self._first else focus

    @property
    def state(self) -> object:
        """All that a tool can change, besides the marks. Reading it loads no image."""
        return self._moved, self.outlines, self.hidden_outlines, self.candidates

    @property
    def draws_quickly(self) -> bool:
        """Whether the images are decoded, flat and not large, and the view has few filters."""
        if self.scans is None:
            return False
        series = self.scans.patient.series
        is_small = all(not s.is_stack and prod(s.grid.shape) <= _SMALL for s in series)
        return is_small and len(self._moved.view.spec.filters if self._moved else ()) < _FEW_FILTERS

    @property
    def current_image(self) -> Image.Image | None:
        """The current view as the model sees it, without marks. Custom tools may use this."""
        has_image = self._first or self.open_patient().series
        return Image.fromarray(self.focus.view.render()) if has_image else None

    def show(self, view: View, description: str, **metadata: Any) -> ToolResult:
        """Make a view the current one, and hand it to the model."""
        known = None if self.marks or self.outlines else self.openings.get(view.spec)
        picture = known or picture_of(view, self.drawn(view))
        self.focus = self.focus.moved_to(view)
        return ToolResult("", description, metadata=metadata, pictures=(picture,))

    def drawn(self, view: View) -> Pixels:
        """Return a view with the marks and outlines that lie on it. Draw only on a copy of this."""
        image, patient = view.grid.image, self.focus.patient
        masks = {
            number: outline.mask
            for number, outline in enumerate(self.outlines, 1)
            if number not in self.hidden_outlines
            and (outline.image == image or patient.are_linked(outline.image, image))
        }
        marks = [each for each in self.marks if each.place == view.grid.place]
        return with_marks(view, marks, masks)

    def outline(self, number: int) -> Outline:
        if not 1 <= number <= len(self.outlines):
            made = f"1 to {len(self.outlines)}" if self.outlines else "none yet"
            raise ToolExecutionError(f"There is no outline {number}. Outlines: {made}.")
        return self.outlines[number - 1]

    def mark(self, mark: BoxMark | Ruler) -> None:
        if mark not in self.marks:
            self.marks += (mark,)

    def clear_marks(self) -> None:
        """Clear the picture. Outlines keep their numbers, so they can still be cited."""
        self.marks, self.hidden_outlines = (), frozenset(range(1, len(self.outlines) + 1))

    def free_pixels(self) -> None:
        """Drop the views' working pixels, which are made again if they are needed."""
        for focus in filter(None, (self._first, self._moved)):
            for view in (focus.view, *focus.earlier.values()):
                view.free_pixels()

    def picture_of_other(self, image: Image.Image | Pixels, label: str) -> Picture:
        """Return a picture that is not of this patient's scan, and so takes no boxes."""
        if isinstance(image, np.ndarray):
            shown = from_array(image, self.config).slice()
        else:
            shown = from_pil(image, self.config).slice()
        view = View.of(replace(shown, title=label), ViewSpec(display=self.display))
        return replace(picture_of(view), panels=())
