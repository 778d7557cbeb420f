"""These pictures show outlines, and the candidates for them."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TypeAlias

import numpy as np

from gaze.core.geometry import BoxFormat, Place, Rect, area, intersect
from gaze.core.mask import Mask
from gaze.core.space import Points
from gaze.core.types import Picture
from gaze.core.util.grouping import grouped
from gaze.scans.patient import Patient
from gaze.scans.series import Slice
from gaze.scans.window import Pixels, Window
from gaze.specialists.outline import Outline
from gaze.viewer.drawing import canvas, colour_of, draw_outline, with_marks
from gaze.viewer.encoding import orientation, picture_of
from gaze.viewer.sheets import Render, Tile, in_rows, packed, spread
from gaze.viewer.tools.focus import Focus, slice_name
from gaze.viewer.view import View

Spot: TypeAlias = tuple[Place, Rect]
"""A slice, and a box in its source pixels."""
Shown: TypeAlias = dict[int, tuple[Picture, int]]
"""By the number of an outline, its picture and the tile there that has its largest slice."""

_LEAST_FIELD = 64.0
"""The side of a tile in millimetres, or in pixels if their size is unknown."""
_SHEET_TILES, _MONTAGE_SLICES, _ROW = 25, 10, 5
_AERATED_HU = -500
_TILE_SIDE, _SHEET_PIXELS = 340, 1_050_000


def outline_pictures(focus: Focus, outlines: Mapping[int, Outline], draw: Render) -> Shown:
    """Show the outlines of one flat slice on one picture, and those in volumes on sheets.

    `draw` draws all the viewer's outlines, so that the model can see which to join or subtract.
    """
    flat = [number for number, each in outlines.items() if each.stack.shape[0] == 1]
    solid, shown = [number for number in outlines if number not in flat], Shown()
    for numbers in grouped(flat, lambda n: view_of(focus, outlines[n]).spec).values():
        view = view_of(focus, outlines[numbers[0]])
        shown |= dict.fromkeys(numbers, (picture_of(view, draw(view)), 0))
    for at in range(0, len(solid), _SHEET_TILES):
        shown |= _montage(focus, {n: outlines[n] for n in solid[at : at + _SHEET_TILES]}, draw)
    return shown


def view_of(focus: Focus, outline: Outline) -> View:
    """Return the current view if it shows a flat outline, and otherwise the whole of its slice."""
    view, place = focus.view, outline.stack.place
    shows = view.grid.place == place and area(intersect(outline.footprint, view.rect))
    return view if shows and not view.spec.slab else _whole(focus, place)


def steady_field(outline: Outline) -> Rect:
    """Return the field of the outline that this one corrects, unless it no longer suits."""
    box, old = outline.footprint, outline.field
    own = _square(box, outline.stack.pixel_mm)
    return old if old and intersect(box, old) == box and area(own) > area(old) / 5 else own


def _montage(focus: Focus, outlines: Mapping[int, Outline], draw: Render) -> Shown:
    """Show one outline from end to end, a few in a row of slices each, or many in a tile each."""
    alone = len(outlines) == 1
    count = _MONTAGE_SLICES if alone else _ROW if len(outlines) <= _ROW else 1
    groups, largest, own = list[list[Tile]](), {}, dict[Slice, dict[int, Mask]]()
    for number, outline in outlines.items():
        place, indices = outline.stack.place, _slices_through(outline, count)
        views = [_near(focus, place._replace(slice=at), steady_field(outline)) for at in indices]
        views += _other_planes(focus, outline) if alone else []
        largest[number] = sum(map(len, groups)) + indices.index(outline.largest)
        own |= {view.slice: {number: outline.mask} for view in views}
        whose = "" if alone else f"outline {number}, "
        groups.append([(whose + slice_name(view).replace(" slice", ""), view) for view in views])
    tiles, display = list(chain(*groups)), focus.view.display
    rows = groups if count == _ROW else in_rows(tiles, display, _SHEET_PIXELS)
    names = [focus.patient.name(each.image) for each in outlines.values()]
    names += [f"outline {number} in {colour_of(number)}" for number in outlines if count > 1]
    names += [f"{v.grid.plane}: {side}" for _, v in tiles if (side := orientation(v))]
    label = ", ".join(filter(None, dict.fromkeys(names)))
    draw = draw if alone else lambda view: with_marks(view, (), own[view.slice])
    picture = packed(rows, display, label, draw, _SHEET_PIXELS)
    return {number: (picture, tile) for number, tile in largest.items()}


def _slices_through(outline: Outline, count: int) -> list[int]:
    """Return its largest slice, its ends and a slice beyond each, where a lesion may go on."""
    first, last, largest = outline.block[0].start, outline.block[0].stop - 1, outline.largest
    if count == 1:
        return [largest]
    within = spread(first, last, count - 2)
    within[int(np.abs(np.subtract(within, largest)).argmin())] = largest
    step = max(1, (last - first) // count)
    return sorted({max(first - step, 0), *within, min(last + step, outline.stack.shape[0] - 1)})


def _other_planes(focus: Focus, outline: Outline) -> list[View]:
    """Cut through the outline's middle, at the zoom of its slices unless it is too long."""
    series, place, points = outline.stack.series, outline.stack.place, outline.mask.points()
    centre = most_central(points)
    (x1, _, x2, _), views = steady_field(outline), []
    for plane in sorted(set(series.planes) - {place.plane}):
        index = int(series.plane(plane).grid.nearest_slice(centre))
        there = place._replace(plane=plane, slice=index)
        at = (grid := series.slice_grid(there)).to_pixels(points)
        box, least = (*at.min(axis=0), *at.max(axis=0)), (x2 - x1) * outline.stack.spacing[2]
        views.append(_near(focus, there, _square(box, grid.spacing_mm, least)))
    return views


def contact_sheets(focus: Focus, candidates: Sequence[Sequence[Spot]]) -> list[tuple[Picture, int]]:
    """Show each candidate on one or more images side by side. Return its sheet and first tile."""
    width = max(map(len, candidates))
    across = math.ceil(_ROW / width)
    each = math.ceil(len(candidates) / math.ceil(len(candidates) / (across * across * width)))
    shown, boxes = [], dict[Slice, Rect]()

    def with_ring(view: View) -> Pixels:
        _ring(boxes[view.slice], pixels := canvas(view.render()), view)
        return pixels

    for start in range(0, len(candidates), each):
        groups: list[list[Tile]] = []
        for number, spots in enumerate(candidates[start : start + each], start + 1):
            groups.append([])
            in_lung = _lies_in_lung(focus.patient, *spots[0])
            for place, box in spots:
                spacing = focus.patient[place.image].slice_grid(place).spacing_mm
                view = _near(focus, place, _square(box, spacing), 250)
                if in_lung and view.spec.window is None and view.slice.units == "HU":
                    view = view.changed(window=Window.of_preset("ct_lung"))
                is_one_image = len({each.image for each, _ in spots}) == 1
                name = place.plane if is_one_image else _short_name(focus.patient, place.image)
                groups[-1].append((f"{number}: {name}" if width > 1 else str(number), view))
                boxes[view.slice] = box
        rows = [list(chain(*groups[at : at + across])) for at in range(0, len(groups), across)]
        names = dict.fromkeys(focus.patient.name(view.grid.image) for _, view in chain(*groups))
        contents = f"candidates {start + 1}-{start + len(groups)} in yellow rings"
        facts = " beside ".join(names), contents, orientation(groups[0][0][1])
        sheet = packed(rows, focus.view.display, ", ".join(filter(None, facts)), with_ring)
        shown += [(sheet, sum(map(len, groups[:at]))) for at in range(len(groups))]
    return shown


def _lies_in_lung(patient: Patient, place: Place, box: Rect) -> bool:
    """Return whether much air surrounds a spot of a chest CT. A soft-tissue window hides lung."""
    series = patient[place.image]
    if "ct_lung" not in series.ct_windows:
        return False
    x1, y1, x2, y2 = (max(0, round(each)) for each in np.add(box, (-8, -8, 8, 8)))
    return bool(np.mean(series.slice(*place[1:]).values[y1:y2, x1:x2] < _AERATED_HU) > 1 / 4)


def _short_name(patient: Patient, image: int) -> str:
    label, role = patient.labels[image], patient.visits[patient.visit_of(image)].role
    if role:
        return f"{role} {label or ''}".strip()
    return label if label and patient.labels.count(label) == 1 else patient.name(image)


def most_central(points: Points) -> Points:
    """Return the point that is nearest to their mean, which itself may lie outside a lesion."""
    return np.asarray(points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()])


def box_on(picture: Picture, box: Rect, box_format: BoxFormat, tile: int = 0) -> list[int]:
    """Return a box in source pixels as the model would write it on a picture, cut to its tile."""
    panel = picture.panels[tile]
    shown = intersect(panel.to_source.inverse().rect(box), panel.rect)
    return box_format.write(shown, picture.size)


def _square(box: Rect, pixel_mm: Sequence[float] | None, least: float = _LEAST_FIELD) -> Rect:
    """Return the square about a box that shows its surroundings too, with at least a given side."""
    corners, spacing = np.reshape(box, (2, 2)), np.array(pixel_mm or (1.0, 1.0))
    half = max(least, *(1.6 * np.ptp(corners, axis=0) * spacing)) / spacing / 2
    (x1, y1), (x2, y2) = corners.mean(axis=0) - half, corners.mean(axis=0) + half
    return x1, y1, x2, y2


def _whole(focus: Focus, place: Place) -> View:
    return focus.fresh(place).changed(window=focus.latest(place.image).spec.window)


def _near(focus: Focus, place: Place, field: Rect, side: int = _TILE_SIDE) -> View:
    """Return a square of a slice, moved to lie within it, at `side` pixels."""
    view, corners = _whole(focus, place), np.reshape(field, (2, 2))
    sides = np.minimum(np.ceil(np.ptp(corners, axis=0).round(3)), view.grid.size)
    corner = np.clip(np.rint(corners.mean(axis=0) - sides / 2), 0, view.grid.size - sides)
    x1, y1, x2, y2 = map(int, (*corner, *(corner + sides)))
    view = view.showing((x1, y1, x2, y2))
    return view.changed(scale=side / max(view.extent))


def _ring(box: Rect, pixels: Pixels, view: View) -> None:
    """Draw a ring that keeps clear of the spot, whose edge the model must judge."""
    x1, y1, x2, y2 = view.to_source.inverse().rect(box)
    radius = np.hypot(x2 - x1, y2 - y1) / 2 + max(view.size) / 16
    turns = np.linspace(0, 2 * np.pi, 32, endpoint=False)[:, None]
    circle = radius * np.hstack([np.cos(turns), np.sin(turns)])
    draw_outline(pixels, circle + np.array([x1 + x2, y1 + y2]) / 2, "yellow")
