"""Decode a stack of DICOM frames into a series."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gaze.core.space import VoxelGrid
from gaze.core.util.grouping import grouped
from gaze.scans.readers.checks import reading
from gaze.scans.readers.dicom_description import description_of
from gaze.scans.readers.dicom_index import day_of
from gaze.scans.readers.dicom_pet import in_suv
from gaze.scans.readers.dicom_tags import Frame
from gaze.scans.readers.dicom_volumes import FrameStack, Layout
from gaze.scans.series import Series
from gaze.scans.window import Pixels, Window

_WIDTH_RATIOS: dict[str | None, float] = {"PT": 1.1, "NM": 1.1}
"""Windows may differ twofold in width, but less in PET and NM, where hot spots are findings."""
_OWN_WINDOWS = "Each slice opens in the window that the file gives it, so their greys differ."


def decode_series(stack: FrameStack) -> Series:
    table = stack.table
    frames, middle = [frame for row in table for frame in row], table[0][len(table[0]) // 2]
    header = middle.file.header
    voxels = _decode(table)
    grid = _grid(table[0], voxels.shape[2:4]) if stack.positioned else None
    rescale = np.array([[frame.rescale for frame in row] for row in table])
    plain = bool((rescale == (1, 0)).all())
    spacing: tuple[float | None, ...] | None = None
    if middle.pixel_mm:
        steps = (grid.step if grid and grid.is_even else None,) if len(table[0]) > 1 else ()
        spacing = (*steps, *middle.pixel_mm[::-1])
    notes = [*stack.notes, *_geometry_notes(grid), *middle.scale_notes]
    if kind := middle.file.entry.interpretation:
        notes.append(f"This file is a {kind}, not a scan: it may give the answer away.")
    series = Series(
        voxels,
        shape=tuple(n for axis, n in enumerate(voxels.shape) if axis > 1 or n > 1),
        spacing_mm=spacing,
        pixel_mm=middle.pixel_mm,
        pixel_shape=middle.pixel_shape,
        position=grid,
        directions=middle.directions,
        rescale=None if plain else rescale,
        own_window=middle.window or (Window() if plain and voxels.dtype == np.uint8 else None),
        inverted=header.get("PhotometricInterpretation") == "MONOCHROME1"
        or header.get("PresentationLUTShape") == "INVERSE",
        padding=middle.padding,
        units=middle.units,
        modality=str(header.get("Modality") or "") or None,
        body_part=str(header.get("BodyPartExamined") or "").upper() or None,
        description=description_of(header),
        study=_shared(frame.file.entry.study for frame in frames) or None,
        study_day=day_of(middle.file.entry.date),
        identity=middle.file.entry.identity,
        interpretation=kind,
        declares_text=any(frame.file.declares_text for frame in frames),
        warnings=tuple(notes),
    )
    if series.modality == "PT" and not middle.file.is_colour:
        series = in_suv(series, table)
    is_settled = middle.file.is_colour or len(frames) == 1 or series.units == "SUV"
    return series if is_settled else _with_windows(series, table)


def _grid(row: list[Frame], sides: tuple[int, ...]) -> VoxelGrid | None:
    axes, spacing = row[0].axes, row[0].pixel_mm
    if axes is None or spacing is None:
        return None
    origins = np.array([frame.position for frame in row])
    across, down = axes * np.array(spacing)[:, None]
    thickness = row[0].measure("SliceThickness")
    space = _shared(frame.file.entry.space for frame in row)
    return VoxelGrid.of_slices(origins, down, across, sides, thickness=thickness, space=space)


def _shared(uids: Iterable[str]) -> str:
    """Return the UID that all the files have. One that differs between them means nothing."""
    first, *others = set(uids)
    return "" if others else first


def _geometry_notes(grid: VoxelGrid | None) -> list[str]:
    notes = []
    if grid and not grid.is_even:
        gaps = np.diff(grid.depths)
        notes.append(
            f"Slices lie {gaps.min():.2f} to {gaps.max():.2f} mm apart; some may be missing. "
            "Other planes are interpolated from their true positions."
        )
    if grid and grid.is_tilted:
        notes.append("The gantry was tilted. Other planes are straightened.")
    return notes


def _with_windows(series: Series, table: Layout) -> Series:
    """Give each volume its middle slice's window or, if that would hide others, each its own."""
    as_stored = Window() if series.rescale is None and series.voxels.dtype == np.uint8 else None
    of_volumes, of_slices = [], {}
    for time, row in enumerate(table):
        middle = row[len(row) // 2].window
        own = [] if series.units == "HU" else [each for frame in row if (each := frame.window)]
        if middle and len(own) == len(row) and _differ(own, middle, series.modality):
            middle = Window(min(each.low for each in own), max(each.high for each in own))
            for at, window in enumerate(own):
                of_slices[time, at] = replace(window, inverted=series.inverted)
        of_volumes.append(middle or as_stored)
    series = replace(series, frame_windows=tuple(of_volumes))
    if not of_slices:
        return series
    notes = (*series.warnings, _OWN_WINDOWS)
    return replace(series, slice_windows=of_slices, warnings=notes)


def _differ(windows: list[Window], middle: Window, modality: str | None) -> bool:
    widths = [each.high - each.low for each in windows]
    # MR narrows the window on its empty outer slices, which are better left dark.
    least = middle.high - middle.low if modality == "MR" else min(widths)
    return max(widths) > _WIDTH_RATIOS.get(modality, 2) * least


def _decode(table: Layout) -> Pixels:
    """Decode each file once, straight into its places in one array."""
    frames = {(time, at): frame for time, row in enumerate(table) for at, frame in enumerate(row)}
    voxels = np.empty(0)
    for file, places in grouped(frames, lambda place: frames[place].file).items():
        wanted = grouped(places, lambda place: frames[place].index)
        with reading(file.name):
            for index, whole in enumerate(file.frames()):
                kind = whole.dtype.newbyteorder("=")
                for place in wanted.get(index, ()):
                    pixels = frames[place].part_of(whole)
                    if voxels.size == 0:
                        voxels = np.empty((len(table), len(table[0]), *pixels.shape), kind)
                    voxels = voxels.astype(np.result_type(voxels, kind), copy=False)
                    voxels[place] = pixels
    return voxels
