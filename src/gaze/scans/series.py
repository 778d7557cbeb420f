"""A `Series` is a stored image that can be shown, and a `Slice` is taken from one."""

from dataclasses import dataclass, field

from gaze.core.errors import InputError
from gaze.core.geometry import Place, Point, SliceGrid
from gaze.core.space import Vector
from gaze.scans.opening_window import opening_window
from gaze.scans.stored import StoredSeries
from gaze.scans.window import Pixels, Window

_LIKE_CONTRAST = 0.1


@dataclass(frozen=True, eq=False)
class Slice:
    """This holds one slice of a series, in the series' own units."""

    values: Pixels
    grid: SliceGrid
    window: Window = field(default_factory=Window)
    """The window that the source opens with."""
    units: str | None = None
    directions: tuple[Vector, Vector] | None = None
    """Which way x and y point in the patient (LPS)."""
    title: str = ""
    pixel_shape: Point | None = None
    """The relative width and height of a pixel, where the grid has no spacing."""
    is_film: bool = False


@dataclass(frozen=True, eq=False)
class Series(StoredSeries):
    """This adds to what a file stored the windows in which its frames and slices open."""

    _windows: dict[int, Window] = field(default_factory=dict, init=False, repr=False)

    def slice(
        self, plane: str | None = None, index: int | None = None, frame: int | None = None
    ) -> Slice:
        """Return one slice, by default the middle one of the opening plane."""
        count, plane, frame = self.count(plane), plane or self.opening_plane, frame or 0
        index = count // 2 if index is None else index
        for name, value, limit in (("slice", index, count), ("frame", frame, self.frames)):
            if not 0 <= value < limit:
                raise InputError(f"There is no {name} {value}: they run from 0 to {limit - 1}.")
        place, window, title = Place(), self._slice_window(plane, index, frame), ""
        if self.is_stack:
            place = Place(0, plane, index, frame if self.frames > 1 else None)
            title = f"{plane or ''} slice {index} (0-{count - 1})".lstrip()
            title += f", frame {frame} (0-{self.frames - 1})" if self.frames > 1 else ""
            title += "" if window is self.window_of(frame) else ", opening in its own window"
        grid, values = self.slice_grid(place), self.values(plane, index, frame)
        directions = grid.patient[1:] if grid.patient else self.directions
        shown = values, grid, window, self.units, directions, title, self.pixel_shape
        return Slice(*shown, self.is_film)

    @property
    def window(self) -> Window:
        return self.window_of(0)

    def window_of(self, frame: int) -> Window:
        """Return the window that a frame opens in. Frames of like contrast share one."""
        if frame not in self._windows:
            window = opening_window(self, frame)
            alike = frame > 0 and self.window.is_near(window, _LIKE_CONTRAST)
            self._windows[frame] = self.window if alike else window
        return self._windows[frame]

    def _slice_window(self, name: str | None, index: int, frame: int) -> Window:
        plane = self.plane(name)
        own = None if plane.axes[0] else self.slice_windows.get((frame, plane.stored_index(index)))
        return own or self.window_of(frame)
