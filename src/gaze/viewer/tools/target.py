"""A `Target` is the place that a tool call is about. It is worked out before the tool runs.

The paper's tools take their boxes and points on the current view. The others may take them on any
picture of the episode, or on a tile of one. Either way a tool is given a `Target`: the view of the
slice that is meant, and the means to read the model's numbers as pixels of that view.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gaze.core.errors import ToolExecutionError
from gaze.core.geometry import (
    Affine,
    BoxFormat,
    Panel,
    Point,
    Rect,
    Size,
    SliceGrid,
    area,
    clip,
    intersect,
    ordered,
)
from gaze.core.types import Picture
from gaze.viewer.tools.focus import Focus, whole_pixels
from gaze.viewer.view import View

Shape: TypeAlias = Sequence[float]
"""A box or a point as a model wrote it. If all its numbers are below 2, they are fractions."""


@dataclass(frozen=True)
class Target:
    focus: Focus
    """The focus on the slice that is meant. A tool that shows that slice hands it to the viewer."""
    box_format: BoxFormat
    picture: Picture | None = None
    """The picture that the numbers are on, if it is not the view itself."""
    fractions: bool = False
    """Whether the numbers on that picture are fractions of it."""

    @classmethod
    def on(
        cls, picture: Picture, shapes: Sequence[Shape], focus: Focus, box_format: BoxFormat
    ) -> Target:
        """Return the target for shapes on a picture, which must all lie on one of its tiles."""
        fractions = all(max(shape) < 2 for shape in shapes)
        reader = cls(focus, box_format, picture, fractions)
        panels = {reader._panel_under(picture, shape) for shape in shapes}
        if len(panels) > 1:
            raise ToolExecutionError(
                "The points lie on different tiles. Give those of one at a time."
            )
        panel = panels.pop() if panels else _main_panel(focus, picture)
        view = _view_of(focus, panel, alone=len(picture.panels) == 1)
        return cls(focus.moved_to(view), box_format, picture, fractions)

    @property
    def view(self) -> View:
        return self.focus.view

    @property
    def shown_size(self) -> Size:
        """The view's size with any padding, which is what a model's coordinates are shares of."""
        return self.view.display.padded(self.view.size)

    @property
    def shows_a_slab(self) -> bool:
        """Whether the model is pointing on a projection, which is no one slice."""
        return self.picture.is_projection if self.picture else self.view.spec.slab is not None

    def box(self, values: Shape) -> Rect:
        """Return a box in pixels of the view, and within it."""
        (width, height), shown, on_view = self.view.size, self.shown_size, self._on_view(values)
        if max(on_view) < 2:
            box = Affine(a=shown[0], e=shown[1]).rect(on_view)
        else:
            box = ordered(self.box_format.read(on_view, shown))
        if area(box := clip(box, (width, height))) == 0:
            raise ToolExecutionError(
                f"The box {list(values)} is empty or lies outside the {width}x{height} px view."
            )
        return box

    def point(self, values: Shape) -> Point:
        """Return a point in pixels of the view."""
        (width, height), shown, on_view = self.view.size, self.shown_size, self._on_view(values)
        if max(on_view) < 2:
            x, y = max(on_view[0], 0) * shown[0], max(on_view[1], 0) * shown[1]
            return min(x, width), min(y, height)
        x, y = self.box_format.read_point(on_view, shown)
        if not (0 <= x <= width and 0 <= y <= height):
            raise ToolExecutionError(f"{list(values)} lies outside the {width}x{height} px view.")
        return x, y

    def points(self, first: Shape, second: Shape) -> list[Point]:
        """Return two points that share a convention, so that [1, 1] beside [90, 40] is a pixel."""
        in_pixels = self.picture is None and max(*first, *second) >= 2
        return [
            self.box_format.read_point(each, self.shown_size)
            if in_pixels and all(value in (0, 1) for value in each)
            else self.point(each)
            for each in (first, second)
        ]

    def source_point(self, values: Shape) -> tuple[SliceGrid, Point]:
        """Return the slice under a point, which may be on any tile, and its source pixels there."""
        if self.picture is None:
            return self.view.grid, self.view.to_source.point(*self.point(values))
        panel = self._panel_under(self.picture, values)
        corner = np.clip(self._corners(self.picture, values)[0], panel.rect[:2], panel.rect[2:])
        return panel.grid, panel.to_source.point(*corner)

    def _on_view(self, values: Shape) -> Shape:
        """Return numbers that are on another picture as fractions of the view."""
        if self.picture is None:
            return values
        panel, (width, height) = self._panel_under(self.picture, values), self.shown_size
        move = Affine(1 / width, e=1 / height) @ self.view.to_source.inverse() @ panel.to_source
        corners = np.clip(self._corners(self.picture, values), panel.rect[:2], panel.rect[2:])
        return [value for corner in corners.tolist() for value in move.point(*corner)]

    def _corners(self, picture: Picture, values: Shape) -> list[Point]:
        width, height = picture.size
        if self.fractions:
            return [(x * width, y * height) for x, y in zip(values[::2], values[1::2], strict=True)]
        if len(values) == 2:
            return [self.box_format.read_point(values, picture.size)]
        x1, y1, x2, y2 = self.box_format.read(values, picture.size)
        return [(x1, y1), (x2, y2)]

    def _panel_under(self, picture: Picture, values: Shape) -> Panel:
        corners = self._corners(picture, values)
        x1, y1, x2, y2 = ordered((*corners[0], *corners[-1]))
        box = x1 - 0.5, y1 - 0.5, x2 + 0.5, y2 + 0.5
        panel = max(picture.panels, key=lambda each: area(intersect(box, each.rect)))
        if area(intersect(box, panel.rect)) == 0:
            width, height = picture.size
            raise ToolExecutionError(f"That is off the image in the {width}x{height} px view.")
        return panel


def _main_panel(focus: Focus, picture: Picture) -> Panel:
    """Return the current slice's tile, or else the middle one, of the current image if it can."""
    panels = [each for each in picture.panels if each.grid.image == focus.image] or picture.panels
    parallel = [each for each in panels if each.grid.place[:2] == panels[0].grid.place[:2]]
    current = (each for each in parallel if each.grid == focus.view.grid)
    return next(current, parallel[len(parallel) // 2])


def _view_of(focus: Focus, panel: Panel, alone: bool) -> View:
    """Return the view of a panel's slice, cropped so that it holds all that the panel shows."""
    view = focus.view_at(panel.grid.place)
    rect = whole_pixels(panel.to_source.rect(panel.rect), panel.grid) or view.rect
    if rect == view.rect or (not alone and intersect(rect, view.rect) == rect):
        return view
    return view.showing(rect) if alone and rect != (0, 0, *panel.grid.size) else view.uncropped()
