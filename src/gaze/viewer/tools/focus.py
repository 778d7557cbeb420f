"""The focus is where the model is looking. From it, tools reach other slices and images."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gaze.core.geometry import PixelRect, Place, Rect, SliceGrid, area, clip, ordered
from gaze.core.space import Points
from gaze.core.types import Picture
from gaze.scans.patient import Patient
from gaze.scans.series import Series
from gaze.viewer.rendering import render
from gaze.viewer.view import View, ViewSpec

_THICK = 2.5
"""Slices that are this many pixels thick make poor pictures in another plane."""
_LEAST_TILT = 2


@dataclass(frozen=True, eq=False)
class Focus:
    """This holds the view and the cursor. It is frozen, so a failed call moves nothing."""

    patient: Patient
    view: View
    point: Points | None = None
    """Where the cursor was last put, in world coordinates."""
    earlier: Mapping[int, View] = field(default_factory=dict)
    """The last view of each image that has been left."""
    tiles: Picture | None = None
    """The picture, if the model has seen the current view only as one of its tiles."""

    @property
    def image(self) -> int:
        return self.view.grid.image

    @property
    def series(self) -> Series:
        return self.patient[self.image]

    @property
    def cursor(self) -> Points:
        """The place that linked images share, in this image's space. It is always in the view."""
        grid, (x1, y1, x2, y2) = self.view.grid, self.view.rect
        if self.point is not None:
            x, y = grid.to_pixels(self.point)
            if x1 <= x <= x2 and y1 <= y <= y2:
                index = self.series.plane(grid.plane).grid.nearest_slice(self.point)
                return self.point if index == (grid.slice or 0) else grid.to_world((x, y))
        return grid.middle_of(self.view.rect)

    def cursor_in(self, image: int) -> Points | None:
        """Return the cursor's place in an image's own space, if the image is linked to this one."""
        link = self.patient.link(self.image, image)
        return link.place_of(self.cursor) if link else None

    def moved_to(self, view: View, cursor: Points | None = None) -> Focus:
        """Return the focus on another view. A new crop takes the cursor to its middle."""
        reframed = view.grid == self.view.grid and view.rect != self.view.rect
        if cursor is None and (view.is_whole or not reframed):
            cursor = self.cursor_in(view.grid.image)
        return Focus(self.patient, view, cursor, {**self.earlier, self.image: self.view})

    def fresh(self, place: Place) -> View:
        """Return a whole slice as it first appears."""
        return render(self.patient, ViewSpec(place, self.view.display))

    def latest(self, image: int) -> View:
        """Return the view in which an image was last seen."""
        if image == self.image:
            return self.view
        return self.earlier.get(image) or self.fresh(Place(image))

    def view_at(self, place: Place) -> View:
        """Return an image in its own window and filters, by default on the cursor's slice."""
        image, plane, index, frame = place
        current, own, follows = self.view, self.latest(image), self.is_at_cursor(image)
        grid, is_other = own.grid, image != self.image
        if plane is None:
            plane = self._plane_for(image) if follows and is_other else grid.plane
        cursor = self.cursor_in(image) if follows else None
        if index is None and cursor is not None and (is_other or plane != grid.plane):
            index = int(self.patient[image].plane(plane).grid.nearest_slice(cursor))
        elif index is None and plane == grid.plane:
            index = grid.slice
        fresh = self.fresh(Place(image, plane, index, grid.frame if frame is None else frame))
        if is_other and not follows and fresh.grid == grid:
            return own
        if plane == grid.plane:
            view = View.of(fresh.slice, replace(own.spec, slab=None))
        else:
            view = fresh.changed(window=own.spec.window)
        if self.patient.look_alike(self.image, image):  # Two visits share their window.
            chosen, match = current.spec.window, self.patient.match(self.image, image)
            view = view.changed(window=chosen and match.window(chosen))
        if not (is_other and follows and plane == current.grid.plane):
            return view
        rect = None if current.is_whole else self.rect_on(view.grid, current)
        if (rect or fresh.rect) == view.rect:
            return view
        return view.showing(rect) if rect else view.uncropped()

    def view_beside(self, image: int) -> View:
        """Return another image at the current place, or the current view itself."""
        return self.view if image == self.image else self.view_at(Place(image))

    def view_across(self, plane: str | None, index: int | None, frame: int | None) -> View:
        """Return a slice of this image. In another plane a crop is a square about the cursor."""
        view = self.view_at(Place(self.image, plane, index, frame))
        grid, before = view.grid, self.view.grid
        turned = grid.plane != before.plane and not self.view.is_whole
        if not (turned and grid.spacing_mm and before.spacing_mm):
            return view
        half = max(self.view.extent) * min(before.spacing_mm) / 2 / np.array(grid.spacing_mm)
        x, y = grid.to_pixels(self.cursor)
        rect = whole_pixels((x - half[0], y - half[1], x + half[0], y + half[1]), grid)
        return view.showing(rect) if rect else view

    def linked_to(self, image: int) -> list[int]:
        """Return the other stacks of an image's visit and space, on which its outlines lie too."""
        alike = self.patient.same_visit_and_space(image)
        return [each for each in alike if each != image and self.patient.are_linked(each, image)]

    def is_at_cursor(self, image: int) -> bool:
        """Return whether an image has the place that the current view shows."""
        cursor = self.cursor_in(image)
        return cursor is not None and (image == self.image or self.patient[image].covers(cursor))

    def rect_on(self, grid: SliceGrid, view: View) -> PixelRect | None:
        """Return what a view shows, in the pixels of a linked image's slice in the same plane."""
        corners = view.grid.to_world(np.reshape(view.rect, (2, 2)))
        link = self.patient.link(view.grid.image, grid.image)
        if not (link and link.moves):
            return whole_pixels(ordered(grid.to_pixels(corners).ravel().tolist()), grid)
        # The two are turned against each other, so the middle is carried and the size is kept.
        middle = grid.to_pixels(link.place_of(corners.mean(axis=0)))
        scale = np.divide(view.grid.spacing_mm or 1, grid.spacing_mm or 1)
        half = np.ptp(np.reshape(view.rect, (2, 2)), axis=0) * scale / 2
        return whole_pixels((*(middle - half), *(middle + half)), grid)

    def unlinked_note(self, *images: int) -> str:
        """Return a sentence for each stack that is not shown at quite the current place."""
        stacks = (n for n in images if self.patient[n].is_stack and self.series.is_stack)
        return "".join(map(self._note_on, stacks))

    def _note_on(self, image: int) -> str:
        if (link := self.patient.link(self.image, image)) is None:
            return (
                f" Image {image} is not aligned with image {self.image}, so it is shown elsewhere."
            )
        if not self.is_at_cursor(image):
            return f" Image {image} does not cover the current place, so it is shown elsewhere."
        if not (link.moves and self.view.is_whole):
            return ""
        here = link.matrix[:3, :3] @ self.series.plane(self.view.grid.plane).grid.normal
        there = self.patient[image].plane(self._plane_for(image)).grid.normal
        tilt = np.degrees(np.arccos(np.abs(here @ there).clip(0, 1)))
        if not _LEAST_TILT <= tilt <= 45:
            return ""
        return (
            f" Image {image} is tilted by {tilt:.0f} degrees, so its slice matches only near the "
            "cursor. To compare a lesion, crop to it."
        )

    def _plane_for(self, image: int) -> str | None:
        """Return the current plane, unless it was never chosen and would cut thick slices."""
        other, plane = self.patient[image], self.view.grid.plane
        if plane not in other.planes:
            return other.opening_plane
        opening = other.plane().grid
        is_thick = (opening.step or 0) > _THICK * min(opening.spacing[1:])
        return other.opening_plane if is_thick and plane == self.series.opening_plane else plane


def whole_pixels(rect: Rect, grid: SliceGrid) -> PixelRect | None:
    x1, y1, x2, y2 = map(round, clip(rect, grid.size))
    return (x1, y1, x2, y2) if area((x1, y1, x2, y2)) else None


def slice_name(view: View) -> str:
    _, plane, index, frame = view.grid.place
    if index is None:
        return "the only slice"
    return f"{plane or ''} slice {index}{'' if frame is None else f', frame {frame}'}".lstrip()
