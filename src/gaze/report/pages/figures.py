"""A trace's pictures, and what is drawn over them.

A page holds each picture once, as the very bytes that the model was sent, and figures refer to
it. A whole slice is shown upright, made from the best view of it that the trace has; so no
source file is needed. Marks are in *canvas* units, in which a figure's longer side is 1000.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace

import minijinja

from gaze._util.values import Json
from gaze.benchmarks.truth import StudyTruth
from gaze.evaluation.case import Case
from gaze.geometry import Affine, Grid, Panel, Place, Point, Rect, Size, area, clip, intersect
from gaze.imaging.inputs import ImageDescription
from gaze.mask import Mask
from gaze.report.pages.outlines import mask_of_box, svg_path
from gaze.trace import Record
from gaze.trace.chain import picture_hash
from gaze.trace.events import Shown
from gaze.types import Picture

_CANVAS = 1000
_DATA_URL = re.compile(r"data:image/[\w.+-]+;base64,[A-Za-z0-9+/=\s]*", re.ASCII)
_TOWARDS = ("RL", "AP", "FH")
"""For each axis of LPS, the letter of its negative end and of its positive one."""
_RULERS_MM = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)


@dataclass(frozen=True)
class Mark:
    kind: str
    """`predicted`, `true` or `footprint`."""
    box: Rect
    number: int | None = None
    """Of the answer's box, or of the view whose footprint this is."""


@dataclass(frozen=True)
class Figure:
    view: int
    caption: str
    picture: str
    """The picture's id on the page."""
    crop: Rect
    """The part of the picture that is shown."""
    matrix: tuple[float, ...]
    """From the picture's pixels to the canvas, in SVG's order."""
    size: Point
    marks: list[Mark] = field(default_factory=list)
    sides: str = ""
    """The patient's directions at the left, right, top and bottom."""
    ruler: tuple[float, str] | None = None
    """A length on the canvas, and what it measures."""
    outlines: dict[str, str] = field(default_factory=dict)
    """SVG paths on the canvas, by kind: `true` and `predicted`."""


@dataclass(frozen=True)
class _View:
    picture: str
    size: Size
    label: str
    panels: tuple[Panel, ...]

    @property
    def place(self) -> Place | None:
        """The one slice that it shows, unless it shows several or is not of the scan."""
        places = {panel.grid.place for panel in self.panels}
        return places.pop() if len(places) == 1 else None


class Gallery:
    def __init__(
        self, record: Record, case: Case | None = None, study: StudyTruth | None = None
    ) -> None:
        self.pictures: dict[str, Json] = {}
        self.views: dict[int, _View] = {}
        self._regions = record.regions
        self._truth = case.findings if case and case.lesions is None else ()
        self._true_masks = (
            []
            if study is None
            else [study.mask]
            if study.mask
            else list(map(mask_of_box, study.boxes))
        )
        self._boxed = [region.place for region in record.regions]
        for shown in record.all(Shown):
            self._add(shown)
        self.opening = [number for number in self.views if number < record.start.scans]
        first = (panel.grid.place[:2] for n in self.opening for panel in self.views[n].panels)
        self._first_stack = next(first, None)
        self._opening_places = list(filter(None, (self.views[n].place for n in self.opening)))

    def view(self, number: int, *, boxed: bool = False) -> Figure:
        """A picture as the model saw it."""
        view = self.views[number]
        scale = _CANVAS / max(view.size)
        to_canvas = Affine(a=scale, e=scale)
        marks = [
            Mark(mark.kind, _rounded(to_canvas.rect(box)), mark.number)
            for panel in (view.panels if boxed else ())
            for mark in self._boxes(panel.grid.place)
            if area(box := intersect(panel.to_source.inverse().rect(mark.box), panel.rect))
        ]
        caption = ", ".join(filter(None, (_dimensions(view.size), view.label)))
        whole, size = (0, 0, *view.size), to_canvas.point(*view.size)
        return Figure(number, caption, view.picture, whole, _svg(to_canvas), size, marks)

    def places(self) -> list[Place]:
        """Each slice that has a box, then each that was seen on its own."""
        seen = {p.grid.place for view in self.views.values() for p in view.panels}
        wanted = [*self._boxed, *(view.place for view in self.views.values())]
        return [place for place in dict.fromkeys(wanted) if place and place in seen]

    def is_key(self, place: Place) -> bool:
        """Whether a slice has a box, or is one that the episode opened with."""
        return place in self._opening_places or place in self._boxed

    def whole_slice(self, place: Place) -> Figure:
        """A whole slice with its boxes, and the footprint of each view of it."""
        shown = list(self._panels_of(place))
        number, panel = max(shown, key=lambda each: self._suitability(*each))
        footprints = [
            Mark("footprint", _footprint(each), view)
            for view, each in shown
            if view not in self.opening and self.views[view].place
        ]
        return self._upright(number, self.views[number].picture, panel, footprints)

    def lesion_slice(self, picture: Picture, images: Sequence[ImageDescription]) -> Figure:
        """A slice through a true lesion, which the model need not have seen."""
        panel, digest = picture.panels[0], picture_hash(picture.image)
        name = self._store(digest, picture.image.to_data_url(), picture.size)
        where = name_of(panel.grid.place, images) if panel.grid.image < len(images) else ""
        caption = ", ".join(filter(None, (picture.label, where)))
        return replace(self._upright(0, name, panel, ()), caption=caption)

    def _upright(self, view: int, picture: str, panel: Panel, footprints: Sequence[Mark]) -> Figure:
        grid, to_source, place = panel.grid, panel.to_source, panel.grid.place
        across, down = (
            1 / math.hypot(to_source.a, to_source.b),
            1 / math.hypot(to_source.d, to_source.e),
        )
        scale = _CANVAS / max(grid.size[0] * across, grid.size[1] * down)
        to_canvas = Affine(a=across * scale, e=down * scale)
        marks = [
            Mark(mark.kind, _rounded(to_canvas.rect(mark.box)), mark.number)
            for mark in (*footprints, *self._boxes(place))
        ]
        return Figure(
            view,
            _dimensions(grid.size),
            picture,
            panel.rect,
            _svg(to_canvas @ to_source),
            to_canvas.point(*grid.size),
            marks,
            _sides(grid),
            _ruler(grid, to_canvas.a),
            {
                "true": svg_path(self._true_masks, grid, to_canvas),
                "predicted": svg_path(self._predicted_masks(place), grid, to_canvas),
            },
        )

    def _predicted_masks(self, place: Place) -> list[Mask]:
        """Each finding's outline or, away from the slice that has its box, its 3D box."""
        boxed = (r.extent for r in self._regions if not r.mask and r.place != place)
        outlined = [region.mask for region in self._regions if region.mask]
        return outlined + [mask_of_box(extent) for extent in boxed if extent]

    def _add(self, shown: Shown) -> None:
        url = f"data:{shown.mime_type};base64,{shown.data}" if shown.data else ""
        name = self._store(shown.sha256, url, shown.size)
        self.views[shown.view] = _View(name, shown.size, shown.label, shown.panels)

    def _store(self, digest: str, url: str, size: Size) -> str:
        name = f"p{digest[:16]}"
        if _DATA_URL.fullmatch(url):  # so there is nothing in it to escape
            self.pictures[name] = {"url": minijinja.safe(url), "width": size[0], "height": size[1]}
        return name

    def _panels_of(self, place: Place) -> Iterator[tuple[int, Panel]]:
        for number, view in self.views.items():
            yield from ((number, p) for p in view.panels if p.grid.place == place)

    def _suitability(self, number: int, panel: Panel) -> tuple[float, bool]:
        """The widest view and, if there is a choice, not a montage's small tile."""
        share = area(_footprint(panel)) / math.prod(panel.grid.size)
        return round(share, 1), self.views[number].place is not None

    def _boxes(self, place: Place) -> Iterator[Mark]:
        """In source pixels. A true box with no place lies on all of the first stack."""
        in_first = place[:2] == self._first_stack
        for finding in self._truth:
            if finding.place == place or (finding.place is None and in_first):
                yield Mark("true", finding.box)
        for number, region in enumerate(self._regions, 1):
            if region.place == place:
                yield Mark("predicted", region.box, number)


def name_of(place: Place, images: Sequence[ImageDescription]) -> str:
    """As much as tells a slice from the episode's others."""
    parts = (
        (images[place.image].label or f"image {place.image}") if len(images) > 1 else "",
        "" if place.slice is None else f"{place.plane or 'slice'} {place.slice}",
        f"frame {place.frame}" if place.frame else "",
    )
    return ", ".join(filter(None, parts))


def _footprint(panel: Panel) -> Rect:
    return clip(panel.to_source.rect(panel.rect), panel.grid.size)


def _sides(grid: Grid) -> str:
    letters = ""
    for step in grid.patient[1:] if grid.patient else ():
        lengths = [abs(each) for each in step]
        axis = lengths.index(max(lengths))
        letters += _TOWARDS[axis][:: 1 if step[axis] > 0 else -1]
    return letters


def _ruler(grid: Grid, canvas_per_pixel: float) -> tuple[float, str] | None:
    if grid.spacing_mm is None:
        return None
    quarter = grid.size[0] * grid.spacing_mm[0] / 4
    length = max((each for each in _RULERS_MM if each <= quarter), default=quarter)
    return round(length / grid.spacing_mm[0] * canvas_per_pixel, 1), f"{length:g} mm"


def _svg(affine: Affine) -> tuple[float, ...]:
    a, b, c, d, e, f = astuple(affine)
    return a, d, b, e, c, f


def _rounded(box: Rect) -> Rect:
    x1, y1, x2, y2 = (round(each, 1) for each in box)
    return x1, y1, x2, y2


def _dimensions(size: Size) -> str:
    return f"{size[0]} \N{MULTIPLICATION SIGN} {size[1]} px"
