"""A trace's pictures, and what is drawn over them.

A page holds each picture once, as the very bytes that the model was sent, and figures refer to
it. A whole slice is shown upright, made from the best view of it that the trace has; so no
source file is needed. Marks are in *canvas* units, in which a figure's longer side is 1000.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace

import minijinja

from gaze.agent.trace import Record
from gaze.agent.trace.chain import picture_hash
from gaze.agent.trace.events import Shown
from gaze.core.description import ImageDescription
from gaze.core.findings import Measurement
from gaze.core.geometry import (
    Affine,
    Panel,
    Place,
    Point,
    Rect,
    Region,
    Size,
    area,
    clip,
    filled,
    intersect,
)
from gaze.core.mask import Mask
from gaze.core.types import Picture
from gaze.core.util.values import Json
from gaze.datasets.truth import StudyTruth
from gaze.pages.marks import Mark, kept_apart, ruler_for, sides_of
from gaze.pages.outlines import svg_path
from gaze.scoring.case import Case

_CANVAS = 1000
_UNRECORDED = "perhaps filtered or projected"
_DATA_URL = re.compile(r"data:image/[\w.+-]+;base64,[A-Za-z0-9+/=\s]*", re.ASCII)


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
    altered: str = ""
    """What makes it other than the plain slice, such as a projection or a filter."""


@dataclass(frozen=True)
class _View:
    picture: str
    size: Size
    label: str
    panels: tuple[Panel, ...]
    altered: str | None
    """This is `None` if the trace does not record it."""

    @property
    def place(self) -> Place | None:
        """The one slice that it shows, unless it shows several or is not of the scan."""
        places = {panel.grid.place for panel in self.panels}
        return places.pop() if len(places) == 1 else None


class Gallery:
    def __init__(
        self,
        record: Record,
        case: Case | None = None,
        study: StudyTruth | None = None,
        regions: Sequence[Region] | None = None,
    ) -> None:
        """`regions` are drawn in place of the record's own."""
        self.pictures: dict[str, Json] = {}
        self.views: dict[int, _View] = {}
        self._regions = record.regions if regions is None else regions
        self._truth = case.findings if case and case.lesions is None else ()
        self._true_masks = (
            [] if study is None else [study.mask] if study.mask else list(map(filled, study.boxes))
        )
        self._boxed = [region.place for region in self._regions]
        for shown in record.all(Shown):
            self._add(shown)
        self.opening = [number for number in self.views if number < record.start.scans]
        first = (panel.grid.place[:2] for n in self.opening for panel in self.views[n].panels)
        self._first_stack = next(first, None)
        self._opening_places = list(filter(None, (self.views[n].place for n in self.opening)))

    def view(
        self, number: int, *, boxed: bool = False, measured: Measurement | None = None
    ) -> Figure:
        """A picture as the model saw it."""
        view = self.views[number]
        scale = _CANVAS / max(view.size)
        to_canvas = Affine(a=scale, e=scale)
        marks = [
            replace(mark, box=box).moved(to_canvas)
            for panel in (view.panels if boxed else ())
            for mark in self._boxes(panel.grid.place)
            if area(box := intersect(panel.to_source.inverse().rect(mark.box), panel.rect))
        ]
        marks += [
            Mark.of(measured).moved(to_canvas @ panel.to_source.inverse())
            for panel in view.panels
            if measured and panel.grid.place == measured.place
        ]
        caption = ", ".join(filter(None, (_dimensions(view.size), view.label)))
        whole, size = (0, 0, *view.size), to_canvas.point(*view.size)
        figure = Figure(number, caption, view.picture, whole, _svg(to_canvas), size)
        return replace(figure, marks=kept_apart(marks), altered=view.altered or "")

    def places(self) -> list[Place]:
        """Each slice that has a box, then each that was seen on its own."""
        seen = {p.grid.place for view in self.views.values() for p in view.panels}
        wanted = [*self._boxed, *(view.place for view in self.views.values())]
        return [place for place in dict.fromkeys(wanted) if place and place in seen]

    def is_key(self, place: Place) -> bool:
        """Whether a slice has a box, or is one that the episode opened with."""
        return place in self._opening_places or place in self._boxed

    def whole_slice(self, place: Place, measured: Sequence[Measurement] = ()) -> Figure:
        """A whole slice with its boxes and rulers, and the footprint of each view of it."""
        shown = list(self._panels_of(place))
        number, panel = max(shown, key=lambda each: self._suitability(*each))
        footprints = [
            Mark("footprint", _footprint(each), view)
            for view, each in shown
            if view not in self.opening and self.views[view].place
        ]
        lines = [Mark.of(each) for each in measured if (each.kind, each.place) == ("line", place)]
        figure = self._upright(number, self.views[number].picture, panel, footprints + lines)
        return replace(figure, altered=self._alterations(number))

    def _alterations(self, number: int) -> str:
        altered = self.views[number].altered
        return _UNRECORDED if altered is None and number not in self.opening else altered or ""

    def half_with(self, region: Region) -> str | None:
        """The patient's side of the slice's middle that a box is on, or `middle`."""
        for _, panel in self._panels_of(region.place):
            sides = sides_of(panel.grid)
            if (at := min(sides.find("L"), sides.find("R"))) >= 0:
                (low, high), middle = region.box[at // 2 :: 2], panel.grid.size[at // 2] / 2
                if low < middle < high:
                    return "middle"
                return "left" if sides[at + (low >= middle)] == "L" else "right"
        return None

    def lesion_slice(self, picture: Picture, images: Sequence[ImageDescription]) -> Figure:
        """A slice through a true lesion, which the model need not have seen."""
        panel, digest = picture.panels[0], picture_hash(picture.image)
        name = self._store(digest, picture.image.to_data_url(), picture.size)
        where = name_of(panel.grid.place, images) if panel.grid.image < len(images) else ""
        caption = ", ".join(filter(None, (picture.label, where)))
        return replace(self._upright(0, name, panel, ()), caption=caption)

    def _upright(self, view: int, picture: str, panel: Panel, more: Sequence[Mark]) -> Figure:
        grid, to_source, place = panel.grid, panel.to_source, panel.grid.place
        across, down = (
            1 / math.hypot(to_source.a, to_source.b),
            1 / math.hypot(to_source.d, to_source.e),
        )
        scale = _CANVAS / max(grid.size[0] * across, grid.size[1] * down)
        to_canvas = Affine(a=across * scale, e=down * scale)
        marks = kept_apart(mark.moved(to_canvas) for mark in (*more, *self._boxes(place)))
        return Figure(
            view,
            _dimensions(grid.size),
            picture,
            panel.rect,
            _svg(to_canvas @ to_source),
            to_canvas.point(*grid.size),
            marks,
            sides_of(grid),
            ruler_for(grid, to_canvas.a),
            {
                "true": svg_path(self._true_masks, grid, to_canvas),
                "predicted": svg_path(self._predicted_masks(place), grid, to_canvas),
            },
        )

    def _predicted_masks(self, place: Place) -> list[Mask]:
        """Each finding's outline or, away from the slice that has its box, its 3D box."""
        boxed = (r.extent for r in self._regions if not r.mask and r.place != place)
        outlined = [region.mask for region in self._regions if region.mask]
        return outlined + [filled(extent) for extent in boxed if extent]

    def _add(self, shown: Shown) -> None:
        url = f"data:{shown.mime_type};base64,{shown.data}" if shown.data else ""
        name = self._store(shown.sha256, url, shown.size)
        altered = None if shown.alterations is None else ", ".join(shown.alterations)
        self.views[shown.view] = _View(name, shown.size, shown.label, shown.panels, altered)

    def _store(self, digest: str, url: str, size: Size) -> str:
        name = f"p{digest[:16]}"
        if _DATA_URL.fullmatch(url):  # so there is nothing in it to escape
            self.pictures[name] = {"url": minijinja.safe(url), "width": size[0], "height": size[1]}
        return name

    def _panels_of(self, place: Place) -> Iterator[tuple[int, Panel]]:
        for number, view in self.views.items():
            yield from ((number, p) for p in view.panels if p.grid.place == place)

    def _suitability(self, number: int, panel: Panel) -> tuple[float, bool, bool]:
        """The widest view and, if there is a choice, a plain one, and not a montage's tile."""
        share = area(_footprint(panel)) / math.prod(panel.grid.size)
        return round(share, 1), not self._alterations(number), self.views[number].place is not None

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


def _svg(affine: Affine) -> tuple[float, ...]:
    a, b, c, d, e, f = astuple(affine)
    return a, d, b, e, c, f


def _dimensions(size: Size) -> str:
    return f"{size[0]} \N{MULTIPLICATION SIGN} {size[1]} px"
