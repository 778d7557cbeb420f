"""`look`: any slice, crop and window, or a comparison, in one call and one picture."""

import re
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np

from gaze.exceptions import ToolExecutionError
from gaze.geometry import Box, Position
from gaze.imaging.anatomy import is_anatomy, tissue_values
from gaze.imaging.encoding import levels, picture_of
from gaze.imaging.filters import luminance
from gaze.imaging.sheets import Render
from gaze.imaging.subtraction import subtract
from gaze.imaging.view import View
from gaze.imaging.window import Pixels, Window
from gaze.tools.viewer import Viewer
from gaze.tools.visual import tiles
from gaze.tools.visual.places import slice_name, unlinked_note, view_at, whole_pixels
from gaze.tools.visual.windowing import PRESETS, clipping_note, window_level
from gaze.types import Picture, ToolResult

_NUMBER = r"\s*(-?\d{1,12}(?:\.\d+)?)\s*+"
_RANGE = re.compile(rf"\[?{_NUMBER}%?\s*(?:\.\.|,|to|-){_NUMBER}(%?)\]?")
_WINDOWS = "auto (for the crop), default, values (-100..300), percentiles (2..98%) or a preset"
_AUTOMATIC = "1..99.8%"
_MONTAGE_TILES = 24
_ALIGNED = 0.9


def look(
    viewer: Viewer,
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
    minus: Annotated[int | None, "An image to subtract."] = None,
    marks: bool = True,
) -> ToolResult:
    """Get one picture. What you omit stays as it is."""
    if sum(each is not None for each in (show, last_slice, minus)) > 1:
        raise ToolExecutionError("Give only one of show, last_slice and minus.")
    with viewer.trying():
        _frame(viewer, box, point, bool(whole))
        note = ""
        if image is not None and image != viewer.index:
            note = unlinked_note(viewer, image)
            viewer.turn_to(view_at(viewer, image))
        if (plane, slice, frame) != (None, None, None):
            viewer.turn_to(tiles.view_across(viewer, plane, slice, frame), viewer.cursor)
        if window is not None and (preset := _preset(viewer.view, window)):
            window_level(viewer, preset=preset)
        elif window is not None:
            viewer.turn_to(_windowed(viewer.view, window))
        view, render = viewer.view, viewer.render if marks else View.render
        if minus is not None:
            return _difference(viewer, minus, render)
        if last_slice is not None:
            view_at(viewer, viewer.index, index=last_slice)  # which refuses one that is not there
            first = view.slice.grid.slice or 0
            picture = tiles.montage(viewer, view, first, last_slice, _MONTAGE_TILES, render)
        elif show == "planes":
            picture = tiles.three_planes(viewer, render)
        elif show == "images":
            views = tiles.views_of_all_images(viewer)
            if window is not None and _suits_any_image(window):
                views = [_windowed(each, window) for each in views]
            note += unlinked_note(viewer, *range(len(views)))
            picture = tiles.side_by_side(viewer, views, render)
        else:
            picture = picture_of(view, render(view))
    viewer.tiled = None if picture.panels == view.panels else picture
    tissue = _tissue_on(viewer, picture)
    note += clipping_note(view.window, tissue) if window is not None else ""
    text = f"At {slice_name(view)}, {levels(view, tissue)}.{_crop_note(view)}{note}"
    return ToolResult("", text, pictures=(picture,))


def _tissue_on(viewer: Viewer, picture: Picture) -> Pixels:
    """Of the current image, on all the tiles that show it."""
    views = []
    for panel in (each for each in picture.panels if each.grid.image == viewer.index):
        image, plane, index, frame = panel.grid.place
        whole = viewer.view_of(image, plane, index, frame or 0)
        rect = whole_pixels(panel.to_source.rect(panel.rect), panel.grid)
        views.append(whole.showing(rect or whole.rect))
    return tissue_values(views)


def _crop_note(view: View) -> str:
    x1, y1, x2, y2 = view.rect
    width, height = view.slice.grid.size
    note = f" Cropped to {x2 - x1}x{y2 - y1} of {width}x{height} source pixels: `whole` undoes it."
    return "" if view.is_whole else note


def _frame(viewer: Viewer, box: Box | None, point: Position | None, whole: bool) -> None:
    """Crop the current view, and move the cursor on it."""
    view = before = viewer.view
    grid, cursor = view.slice.grid, viewer.cursor
    if box:
        view = view.cropped(viewer.box(box))
        cursor = grid.middle_of(view.rect)
    if point:
        cursor = grid.to_world(before.to_source.point(*viewer.point(point)))
        x1, y1, x2, y2 = view.rect
        middle, sides = grid.to_pixels(cursor), np.array([x2 - x1, y2 - y1])
        x, y = np.clip(np.rint(middle - sides / 2), 0, grid.size - sides).astype(int).tolist()
        rect = x, y, x + x2 - x1, y + y2 - y1
        view = view if rect == view.rect else replace(view, bounds=rect, rect=rect)
    viewer.turn_to(view.uncropped() if whole else view, cursor)


def _suits_any_image(window: str) -> bool:
    return window.strip().lower() in ("auto", "default") or "%" in window


def _preset(view: View, wanted: str) -> str | None:
    """The `ct_` may be left out. On a CT, "brain" is then the CT preset."""
    name = wanted.strip().lower()
    spellings = (f"ct_{name}", name) if view.slice.units == "HU" else (name, f"ct_{name}")
    return next((each for each in spellings if each in PRESETS), None)


def _windowed(view: View, wanted: str) -> View:
    shown, name = view.slice, wanted.strip().lower()
    if name == "default":
        return replace(view, window=shown.window)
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
    window = Window(low, high, inverted=shown.window.inverted) if low < high else view.window
    return replace(view, window=window)


def _difference(viewer: Viewer, image: int, render: Render) -> ToolResult:
    """It is framed as the current view is, so a box on one is a box on the other."""
    view, other, grid = viewer.view, viewer.source(image), viewer.view.slice.grid
    if image == grid.image:
        raise ToolExecutionError(f"Image {image} is the current one. Subtract another from it.")
    if not (view.slice.located and viewer.share_a_world(grid.image, image)):
        raise ToolExecutionError("These images have neither a shared position nor the same size.")
    made = subtract(view.slice, other, viewer.latest_view_of(image).slice.grid.frame or 0)
    title = f"{view.slice.title}, minus {viewer.name(image)}"
    shown = replace(view.slice, values=made.values, title=title)
    view = replace(view, slice=shown, window=made.window, filters=())
    text = f"Grey is no change, white is {made.window.high:.3g} higher and black as much lower."
    if made.gain != 1:
        text += f" Image {image} was first multiplied by {made.gain:.3g}, to match."
    if made.overlap < _ALIGNED:
        text += f" Their anatomy overlaps by only {made.overlap:.0%}: they may not be aligned."
    numbers = {"gain": float(f"{made.gain:.3g}"), "overlap": round(made.overlap, 2)}
    text += _crop_note(view)
    return ToolResult("", text, metadata=numbers, pictures=(picture_of(view, render(view)),))
