"""Finding a trace's boxes again in the DICOM files that it was read from.

A region lies on a slice as it was shown: ordered by position and turned the radiological way. On
a slice that was stored, that turn is undone, to give columns and rows of one frame. A reformatted
plane has no frame, so there a box stays in patient coordinates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gaze.agent.trace.events import Start
from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.core.geometry import Point, Region, SliceGrid
from gaze.core.types import Display
from gaze.exports.job import UnsuitableError
from gaze.scans.readers import read_path
from gaze.scans.readers.dicom_tags import Frame
from gaze.scans.readers.dicom_volumes import Layout
from gaze.scans.readers.study import read_layouts
from gaze.scans.series import Series
from gaze.scans.window import Pixels
from gaze.viewer.inputs import ImageInput, reopen_images

_SAME_PLACE_MM = 0.01


@dataclass(frozen=True, eq=False)
class PlacedBox:
    """A box as five points, the last of which is the first."""

    points: Pixels
    """(column, row) on pixel edges of `frame`; or, if `reformatted`, LPS millimetres."""
    frame: Frame
    size_mm: Point | None
    reformatted: bool = False


@dataclass(frozen=True, eq=False)
class Scan:
    path: Path
    source: Series
    layout: Layout

    def outline(self, region: Region) -> PlacedBox:
        plane, index, time = region.plane, region.slice or 0, region.frame or 0
        grid, stored = self._grid_of(region), self.source.grid
        points = _corners(*region.box)
        if plane is not None:
            points = grid.to_world(points)
            if self.source.plane(plane).axes[0]:
                return PlacedBox(points, self.layout[time][0], region.size_mm, reformatted=True)
            index = self.source.plane(plane).stored_index(index)
            points = (stored.to_voxels(points)[:, :0:-1] + 0.5).round(2)
        frame = self.layout[time][index]
        if frame.tile is not None:
            points = points + np.array([frame.tile.x, frame.tile.y])
        size_mm = None
        if frame.pixel_mm:
            width, height = (np.ptp(points, axis=0) * frame.pixel_mm).round(2).tolist()
            size_mm = width, height
        return PlacedBox(_corners(*points.min(axis=0), *points.max(axis=0)), frame, size_mm)

    def _grid_of(self, region: Region) -> SliceGrid:
        """The pixels are known to be the same, but the headers may have been edited."""
        if region.plane in (self.source.planes or [None]):
            grid = self.source.slice(region.plane, region.slice, region.frame or 0).grid
            now = [grid.patient_mm(*region.box[at : at + 2]) for at in (0, 2)]
            if region.plane is None or _same_place(now, region.patient_mm or ()):
                return grid
        raise InputError(f"{self.path} is not the scan that the model saw: its geometry differs.")


def reopen_scans(start: Start, folder: Path | None) -> list[Scan | None]:
    """A scan for each of a trace's images, or `None` for one that is not a DICOM file."""
    assert start.settings is not None
    config, described = start.settings.image_config, start.images
    dicom = [each for each in described if each.path and each.modality]
    if not dicom:
        raise UnsuitableError("its scan is not a DICOM file, or has no Modality")
    if (images := reopen_images(dicom, folder, config, Display())) is None:
        paths = ", ".join(dict.fromkeys(str(each.path) for each in dicom))
        raise InputError(f"A scan has moved from {paths}. Name its new folder with --images.")
    scans = {}
    for path in {image.path for image in images}:
        known = [image.source for image in images if image.path == path and image.source]
        scans[path] = _scans_at(path, known, config)
    found = (_the_one(scans[i.path], each.sha256) for i, each in zip(images, dicom, strict=True))
    return [next(found) if each in dicom else None for each in described]


def scan_of(image: ImageInput, config: ImageProcessingConfig) -> Scan | None:
    if image.source is None or not image.source.modality:
        return None
    return _the_one(_scans_at(image.path, [image.source], config), image.source.digest)


def _scans_at(path: Path, known: list[Series], config: ImageProcessingConfig) -> list[Scan]:
    """Only where a path holds several series must they be read again, to tell which is which."""
    layouts = read_layouts(path, config)
    sources = read_path(path, config) if len(layouts) > 1 else known
    return [Scan(path, source, layout) for source, layout in zip(sources, layouts, strict=False)]


def _the_one(scans: list[Scan], digest: str) -> Scan | None:
    alike = [scan for scan in scans if scan.source.digest == digest]
    if len(alike) > 1:
        raise UnsuitableError("two of its series have the same pixels, and cannot be told apart")
    return next(iter(alike), None)


def _same_place(now: Sequence[object], before: Sequence[object]) -> bool:
    return bool(np.allclose(np.array(now), np.array(before), rtol=0, atol=_SAME_PLACE_MM))


def _corners(x1: float, y1: float, x2: float, y2: float) -> Pixels:
    return np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2), (x1, y1)], np.float64) + 0.0
