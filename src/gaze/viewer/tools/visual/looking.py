"""The tool `look` gives any slice, crop and window, or a comparison, in one picture."""

import re
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np

from gaze.core.errors import ToolExecutionError
from gaze.core.geometry import Box, Place, Position
from gaze.core.types import Picture, ToolResult
from gaze.scans.pixels import luminance
from gaze.scans.window import PRESETS, Pixels, Window
from gaze.viewer.anatomy import is_anatomy, tissue_values
from gaze.viewer.encoding import levels, picture_of
from gaze.viewer.montages import MontageMaker
from gaze.viewer.rendering import Difference, render
from gaze.viewer.sheets import Render
from gaze.viewer.tools.focus import Focus, slice_name, whole_pixels
from gaze.viewer.tools.target import Target
from gaze.viewer.tools.viewer import Viewer
from gaze.viewer.tools.visual import tiles
from gaze.viewer.tools.visual.enhance import chosen_window, clipping_note
from gaze.viewer.view import Slab, View

_NUMBER = r"\s*(-?\d{1,12}(?:\.\d+)?)\s*+"
_RANGE = re.compile(rf"\[?{_NUMBER}%?\s*(?:\.\.|,|to|-){_NUMBER}(%?)\]?")
_WINDOWS = "auto (for the crop), default, values (-100..300), percentiles (2..98%) or a preset"
_AUTOMATIC = "1..99.8%"
_FILM_CROP = 0.8
_MONTAGE_TILES = 24
_SLAB_MM = 10
_ALIGNED = 0.9


def look(
    viewer: Viewer,
    at: Target,
    image: int | None = None,
    plane: Literal["axial", "coronal", "sagittal"] | None = None,
    slice: int | None = None,
    frame: int | None = None,
    box: Annotated[Box | None, "Crop to it."] = None,
    point: Annotated[Position | None, "Centre on it."] = None,
    whole: Annotated[bool | None, "Undo the crop."] = None,
    window: Annotated[str | None, f"{_WINDOWS}: lung, liver, bone..."] = None,
    show: Annotated[Literal["images", "planes"] | None, "All of them, at this place."] = None,
    last_slice: Annotated[
        int | None, f"A montage from slice to this, of up to {_MONTAGE_TILES}."
    ] = None,
    slab: Annotated[
        Literal["max", "min", "mean"] | None,
        f"Project slice to last_slice instead, or else {_SLAB_MM} mm.",
    ] = None,
    minus: Annotated[int | None, "An image to subtract."] = None,
    marks: bool = True,
) -> ToolResult:
    """Get one picture. What you omit stays as it is."""
    if sum(each is not None for each in (show, slab or last_slice, minus)) > 1:
        raise ToolExecutionError(
            "Give only one of show, last_slice and minus. A slab counts as last_slice."
        )
    focus, note = _framed(at, box, point, bool(whole)), ""
    if image is not None and image != focus.image:
        note, focus = focus.unlinked_note(image), focus.moved_to(focus.view_beside(image))
    if (plane, slice, frame) != (None, None, None):
        focus = focus.moved_to(focus.view_across(plane, slice, frame), focus.cursor)
    if window is not None:
        focus = focus.moved_to(_windowed(focus.view, window))
    if slab is not None:
        focus, last_slice = focus.moved_to(_projected(focus, slab, last_slice)), None
    view = focus.view
    draw: Render = viewer.drawn if marks else View.render
    is_reformat = show == "planes" or view.grid.plane not in (None, "axial")
    numbered = marks and is_reformat and last_slice is None and "axial" in focus.series.planes
    draw = tiles.with_axial_numbers(focus.patient, draw) if numbered else draw
    if minus is not None:
        result, viewer.focus = _difference(focus, minus, draw), focus
        return result
    if last_slice is not None:
        focus.series.slice(view.grid.plane, last_slice)  # This refuses one that is not there.
        maker = MontageMaker(focus.patient, view)
        picture = maker.montage(view.grid.slice or 0, last_slice, _MONTAGE_TILES, draw)
    elif show == "planes":
        picture = tiles.three_planes(focus, draw)
    elif show == "images":
        views = tiles.views_of_all_images(focus)
        if window is not None and _suits_any_image(window):
            views = [_windowed(each, window) for each in views]
        note += focus.unlinked_note(*range(len(views)))
        picture = tiles.side_by_side(focus, views, draw)
    else:
        picture = picture_of(view, draw(view))
    viewer.focus = replace(focus, tiles=None if picture.panels == view.panels else picture)
    tissue = _tissue_on(focus, picture)
    note += clipping_note(view.window, tissue) if window is not None else ""
    flat = view.spec.slab if picture.is_projection else None
    shown = f"the {flat.describe(view.grid.plane)}" if flat else slice_name(view)
    if numbered:
        note += " The green numbers at the left edge are axial slices."
    text = f"At {shown}, {levels(view, tissue)}.{_crop_note(view)}{note}"
    return ToolResult("", text, pictures=(picture,))


def _projected(focus: Focus, mode: Literal["max", "min", "mean"], last: int | None) -> View:
    """Return a slab from the current slice to `last`, or else one about the current slice."""
    place, series = focus.view.grid.place, focus.series
    first, grid = place.slice or 0, series.plane(place.plane).grid
    if grid.shape[0] == 1:
        raise ToolExecutionError("This image is a single slice, so it has no slab.")
    if last is None:
        reach = max(1, round((_SLAB_MM / grid.spacing[0] - 1) / 2))
        first, last = max(first - reach, 0), min(first + reach, grid.shape[0] - 1)
    series.slice(place.plane, last)  # This refuses one that is not there.
    slab, middle = Slab(min(first, last), max(first, last), mode), (first + last) // 2
    spec = replace(focus.view.spec, place=place._replace(slice=middle), slab=slab)
    return render(focus.patient, spec)


def _tissue_on(focus: Focus, picture: Picture) -> Pixels:
    """Return a sample of the current image's tissue, from all the tiles that show it."""
    views = []
    for panel in (each for each in picture.panels if each.grid.image == focus.image):
        whole = focus.fresh(panel.grid.place)
        rect = whole_pixels(panel.to_source.rect(panel.rect), panel.grid)
        views.append(whole.showing(rect or whole.rect))
    return tissue_values(views)


def _crop_note(view: View) -> str:
    x1, y1, x2, y2 = view.rect
    width, height = view.grid.size
    note = f" Cropped to {x2 - x1}x{y2 - y1} of {width}x{height} source pixels: `whole` undoes it."
    return "" if view.is_whole else note


def _framed(at: Target, box: Box | None, point: Position | None, whole: bool) -> Focus:
    """Crop the target's view, and move the cursor on it."""
    view, grid, cursor = at.view, at.view.grid, at.focus.cursor
    if box:
        view = view.cropped(at.box(box))
        if at.focus.series.is_film:  # It is one picture, so a crop is asked for to see it larger.
            least = _FILM_CROP * view.display.size / max(view.extent)
            view = view.changed(scale=max(view.scale, least))
        cursor = grid.middle_of(view.rect)
    if point:
        cursor = grid.to_world(at.view.to_source.point(*at.point(point)))
        x1, y1, x2, y2 = view.rect
        middle, sides = grid.to_pixels(cursor), np.array([x2 - x1, y2 - y1])
        x, y = np.clip(np.rint(middle - sides / 2), 0, grid.size - sides).astype(int).tolist()
        rect = x, y, x + x2 - x1, y + y2 - y1
        view = view if rect == view.rect else view.changed(crop=rect, visible=rect)
    return at.focus.moved_to(view.uncropped() if whole else view, cursor)


def _suits_any_image(window: str) -> bool:
    return window.strip().lower() in ("auto", "default") or "%" in window


def _preset(view: View, wanted: str) -> str | None:
    """Return the preset that is meant. The `ct_` may be left out, and is assumed on a CT."""
    name = wanted.strip().lower()
    spellings = (f"ct_{name}", name) if view.slice.units == "HU" else (name, f"ct_{name}")
    return next((each for each in spellings if each in PRESETS), None)


def _windowed(view: View, wanted: str) -> View:
    shown, name = view.slice, wanted.strip().lower()
    if preset := _preset(view, wanted):
        return view.changed(window=chosen_window(shown, *PRESETS[preset], preset))
    if name == "default":
        return view.changed(window=None)
    if not (found := _RANGE.fullmatch(_AUTOMATIC if name == "auto" else name)):
        raise ToolExecutionError(f"A window is {_WINDOWS}: {', '.join(PRESETS)}.")
    low, high = float(found[1]), float(found[2])
    if low >= high or (found[3] and (low < 0 or high > 100)):
        raise ToolExecutionError("A window runs from low to high, and percentiles from 0 to 100.")
    if found[3]:
        x1, y1, x2, y2 = view.rect
        values = luminance(shown.values[y1:y2, x1:x2])
        # Air would take most of the grey levels. But in a crop, what is dark may be the lung.
        tissue = is_anatomy(values, shown.window)
        tissue = tissue if view.is_whole else values > np.fmin.reduce(shown.values, axis=None)
        values = values[tissue] if tissue.any() and np.ptp(values[tissue]) else values
        if (values := values[np.isfinite(values)]).size == 0:
            return view
        low, high = np.percentile(values, (low, high)).tolist()
        low, high = (low, high) if low < high else (float(values.min()), float(values.max()))
    window = Window(low, high, inverted=shown.window.inverted)
    return view.changed(window=window) if low < high else view


def _difference(focus: Focus, image: int, draw: Render) -> ToolResult:
    """Subtract an image. It is framed as the current view is, so a box on one is on the other."""
    if image == focus.image:
        raise ToolExecutionError(f"Image {image} is the current one. Subtract another from it.")
    minus = Place(image, frame=focus.latest(image).grid.frame)
    spec = replace(focus.view.spec, minus=minus, slab=None, window=None, filters=())
    view = render(focus.patient, spec)
    made = view.slice
    assert isinstance(made, Difference)
    text = f"Grey is no change, white is {made.window.high:.3g} higher and black as much lower."
    if round(made.gain, 2) != 1:
        text += f" Image {image} was first multiplied by {made.gain:.3g}, to match."
    if made.overlap < _ALIGNED:
        text += f" Their anatomy overlaps by only {made.overlap:.0%}: they may not be aligned."
    numbers = {"gain": float(f"{made.gain:.3g}"), "overlap": round(made.overlap, 2)}
    text += _crop_note(view)
    return ToolResult("", text, metadata=numbers, pictures=(picture_of(view, draw(view)),))
