"""A trace's pictures, and what is drawn over them.

A page holds each picture once, as the very bytes that the model was sent, and figures refer to
it. A whole slice is made from the best view of it in the trace and turned upright. Where the trace
has only a part of it, one from the scan may be added. Marks are in *canvas* units, in which a
figure's longer side is 1000.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import minijinja

from gaze.agent.trace import Record
from gaze.agent.trace.chain import picture_hash
from gaze.agent.trace.events import Shown
from gaze.core.description import ImageDescription
from gaze.core.findings import Finding, Measurement
from gaze.core.geometry import (
    Affine,
    Panel,
    Place,
    Point,
    Rect,
    Size,
    SliceGrid,
    area,
    clip,
    filled,
    intersect,
)
from gaze.core.mask import Mask
from gaze.core.types import Picture
from gaze.core.util.values import Json
from gaze.datasets.truth import StudyTruth
from gaze.pages.marks import Mark, kept_apart, ruler_for, sides_of, svg_path
from gaze.scoring.case import Case
from gaze.scoring.lesions.matching import lesion_masks
from gaze.scoring.lesions.parts import Definition

_CANVAS = 1000
_WHOLE = 0.95
"""A view of this share of a slice or more stands for all of it."""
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
    to_canvas: Affine
    """The map from the picture's pixels to the canvas."""
    size: Point
    marks: list[Mark] = field(default_factory=list)
    sides: str = ""
    ruler: tuple[float, str] | None = None
    outlines: dict[str, str] = field(default_factory=dict)
    """SVG paths on the canvas, by kind: `true`, `predicted` and, beside one lesion, `other`."""
    altered: str = ""
    """How it differs from the plain slice, such as by a projection or a filter."""
    remark: str = ""
    """What a reader must know if the model did not see the whole slice."""


class Gallery:
    """The figures of one episode. They show `findings` beside the truth of `case` and `study`."""

    def __init__(
        self,
        record: Record,
        findings: Sequence[Finding],
        case: Case | None,
        study: StudyTruth | None,
    ) -> None:
        self.views = {shown.view: shown for shown in record.all(Shown)}
        self.opening = [shown for shown in self.views.values() if shown.view < record.start.scans]
        self.pictures: dict[str, Json] = {}
        for shown in self.views.values():
            if shown.data:
                self._store(shown.sha256, f"data:{shown.mime_type};base64,{shown.data}", shown.size)
        self._findings = findings
        self._boxed = [(each.place or Place(), each.box) for each in findings if each.location.box]
        self._true_boxes = case.findings if case and case.lesions is None else ()
        self._images = study.images if study else record.start.images
        self._true_lesions = study.findings(case) if study and case else []
        self._definition = study.definition(case) if study and case else Definition()
        self._added: dict[Place, tuple[str, Panel]] = {}

    def add_slices(self, pictures: Sequence[Picture]) -> None:
        """Take whole slices that the model was not shown."""
        for picture in pictures:
            self._added[picture.panels[0].grid.place] = self._keep(picture), picture.panels[0]

    def boxed_but_cropped(self) -> list[Place]:
        """Return each slice that has a box, and of which no view shows the whole."""
        places = (place for place in self.places() if place in dict(self._boxed))
        return [at for at in places if max(_share(p) for _, p in self._panels_of(at)) < _WHOLE]

    def view(
        self, number: int, *, boxed: bool = False, measured: Measurement | None = None
    ) -> Figure:
        """Return a picture as the model saw it, perhaps with the boxes or a measurement added."""
        shown, marks = self.views[number], []
        scale = _CANVAS / max(shown.size)
        to_canvas = Affine(a=scale, e=scale)
        for panel in shown.panels:
            to_view = panel.to_source.inverse()
            for mark in self._boxes(panel.grid.place) if boxed else ():
                if area(box := intersect(to_view.rect(mark.box), panel.rect)):
                    marks.append(replace(mark, box=box).moved(to_canvas))
            if measured and measured.place == panel.grid.place:
                marks.append(Mark.of(measured).moved(to_canvas @ to_view))
        caption = _joined(_dimensions(shown.size), shown.label)
        whole, size = (0, 0, *shown.size), to_canvas.point(*shown.size)
        figure = Figure(number, caption, _id_of(shown.sha256), whole, to_canvas, size)
        return replace(figure, marks=kept_apart(marks), altered=_joined(*shown.alterations or ()))

    def places(self) -> list[Place]:
        """Return each slice that has a box, and then each that was seen on its own."""
        seen = {panel.grid.place for shown in self.views.values() for panel in shown.panels}
        wanted = [*(place for place, _ in self._boxed), *map(place_of, self.views.values())]
        return list(dict.fromkeys([*(at for at in wanted if at and at in seen), *self._added]))

    def is_key(self, place: Place) -> bool:
        """Return whether a slice has a box, or is one that the episode opened with."""
        return place in (*dict(self._boxed), *self._added, *map(place_of, self.opening))

    def whole_slice(self, place: Place, measured: Sequence[Measurement] = ()) -> Figure:
        """Return a slice with its boxes and measured lines, and where each view of it lies."""
        panels = list(self._panels_of(place))
        footprints = [
            Mark("footprint", _footprint(each), shown.view)
            for shown, each in panels
            if shown not in self.opening and place_of(shown)
        ]
        lines = [Mark.of(each) for each in measured if (each.kind, each.place) == ("line", place)]
        if place in self._added:
            figure = self._upright(0, *self._added[place], footprints + lines)
            return replace(figure, remark="the model saw only a part of it" if panels else "")
        best, panel = max(panels, key=lambda each: self._suitability(*each))
        figure = self._upright(best.view, best.sha256, panel, footprints + lines)
        remark = "only the part that the model saw" if _share(panel) < _WHOLE else ""
        return replace(figure, altered=self._alterations(best), remark=remark)

    def lesion_slice(self, picture: Picture, images: Sequence[ImageDescription]) -> Figure:
        """Return a slice through a true lesion, which the model need not have seen."""
        panel, number = picture.panels[0], int(picture.label.split()[-1])
        where = name_of(panel.grid.place, images) if panel.grid.image < len(images) else ""
        own = next(iter(self._lesions[number - 1 :]), None)
        figure = self._upright(0, self._keep(picture), panel, (), own)
        return replace(figure, caption=_joined(picture.label, where))

    @cached_property
    def _lesions(self) -> list[Mask]:
        return lesion_masks(self._true_lesions, self._definition)

    def grid_of(self, place: Place) -> SliceGrid:
        return (self._added.get(place) or next(self._panels_of(place)))[1].grid

    def half_with(self, place: Place, box: Rect) -> str | None:
        """Return which half of a slice a box is in: the patient's `left`, `right` or `middle`."""
        for _, panel in self._panels_of(place):
            sides = sides_of(panel.grid)
            if (at := min(sides.find("L"), sides.find("R"))) >= 0:
                axis = at // 2
                (low, high), middle = box[axis::2], panel.grid.size[axis] / 2
                if low < middle < high:
                    return "middle"
                return "left" if sides[at + (low >= middle)] == "L" else "right"
        return None

    def _upright(
        self, view: int, digest: str, panel: Panel, more: Sequence[Mark], lesion: Mask | None = None
    ) -> Figure:
        """Return a panel's whole slice, with any crop, flip or turn of the view undone.

        If a `lesion` is given, the rest of the truth is drawn apart from it.
        """
        grid, to_source = panel.grid, panel.to_source
        across = 1 / math.hypot(to_source.a, to_source.b)
        down = 1 / math.hypot(to_source.d, to_source.e)
        scale = _CANVAS / max(grid.size[0] * across, grid.size[1] * down)
        to_canvas = Affine(a=across * scale, e=down * scale)
        # On its own slice a finding with no outline is drawn as its box.
        predicted = [each for each in self._findings if each.mask or each.place != grid.place]
        true = list(self._masks_on(grid.place, self._true_lesions))
        return Figure(
            view,
            _dimensions(grid.size),
            _id_of(digest),
            panel.rect,
            to_canvas @ to_source,
            to_canvas.point(*grid.size),
            kept_apart(mark.moved(to_canvas) for mark in (*more, *self._boxes(grid.place))),
            sides_of(grid),
            ruler_for(grid, to_canvas.a),
            {
                "true": svg_path([lesion] if lesion else true, grid, to_canvas),
                "other": svg_path(true, grid, to_canvas, without=lesion) if lesion else "",
                "predicted": svg_path(self._masks_on(grid.place, predicted), grid, to_canvas),
            },
        )

    def _boxes(self, place: Place) -> Iterator[Mark]:
        """Yield the true and the predicted boxes on a slice, in source pixels."""
        # A true box with no place is drawn on every slice of the plane that was shown first.
        opened = (panel.grid.place[:2] for shown in self.opening for panel in shown.panels)
        in_first_plane = place[:2] == next(opened, (0, place.plane))
        for finding in self._true_boxes:
            if finding.place == place or (finding.place is None and in_first_plane):
                yield Mark("true", finding.box)
        for number, (at, box) in enumerate(self._boxed, 1):
            if at == place:
                yield Mark("predicted", box, number)

    def _masks_on(self, place: Place, findings: Sequence[Finding]) -> Iterator[Mask]:
        """Yield the outline, or else the 3D box, of each finding of a slice's visit and space."""
        for each in findings:
            own, shown = (self._images[at.image] for at in (each.place or place, place))
            mask = each.mask or (each.extent and filled(each.extent))
            if mask and own.is_comparable_with(shown):
                yield mask

    def _keep(self, picture: Picture) -> str:
        digest = picture_hash(picture.image)
        self._store(digest, picture.image.to_data_url(), picture.size)
        return digest

    def _store(self, digest: str, url: str, size: Size) -> None:
        if _DATA_URL.fullmatch(url):  # Such a URL holds nothing that needs escaping.
            picture = {"url": minijinja.safe(url), "width": size[0], "height": size[1]}
            self.pictures[_id_of(digest)] = picture

    def _panels_of(self, place: Place) -> Iterator[tuple[Shown, Panel]]:
        for shown in self.views.values():
            yield from ((shown, panel) for panel in shown.panels if panel.grid.place == place)

    def _suitability(self, shown: Shown, panel: Panel) -> tuple[float, bool, bool]:
        """Prefer the widest view, then an unaltered one, then one that is not a montage."""
        return round(_share(panel), 1), not self._alterations(shown), place_of(shown) is not None

    def _alterations(self, shown: Shown) -> str:
        if shown.alterations is None and shown not in self.opening:
            return _UNRECORDED
        return _joined(*shown.alterations or ())


def place_of(shown: Shown) -> Place | None:
    """Return the one slice that a view shows, or `None` if it shows several or none."""
    places = {panel.grid.place for panel in shown.panels}
    return places.pop() if len(places) == 1 else None


def name_of(place: Place, images: Sequence[ImageDescription]) -> str:
    """Name a slice with just enough to tell it from the episode's others."""
    image = images[place.image]
    return _joined(
        (image.label or f"image {place.image}") if len(images) > 1 else "",
        f"visit {image.visit + 1}" if any(each.visit for each in images) else "",
        "" if place.slice is None else f"{place.plane or 'slice'} {place.slice}",
        f"frame {place.frame}" if place.frame else "",
    )


def _joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _id_of(digest: str) -> str:
    return f"p{digest[:16]}"


def _footprint(panel: Panel) -> Rect:
    return clip(panel.to_source.rect(panel.rect), panel.grid.size)


def _share(panel: Panel) -> float:
    return area(_footprint(panel)) / math.prod(panel.grid.size)


def _dimensions(size: Size) -> str:
    return f"{size[0]} \N{MULTIPLICATION SIGN} {size[1]} px"
