"""Putting DICOM frames in order and stacking them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from typing import TypeAlias

import numpy as np

from gaze.imaging.lattice import Lattice
from gaze.imaging.readers.checks import reading
from gaze.imaging.readers.dicom_file import DicomFile
from gaze.imaging.readers.dicom_tags import Frame
from gaze.imaging.source import Source
from gaze.imaging.window import Pixels, Window

Layout: TypeAlias = list[list[Frame]]
"""The frame behind each time point and stored slice of a source."""

_SAME_PLACE_MM = 0.01
_SAME_AXES = 0.01
_PROJECTIONS = ("CR", "DX", "MG", "XA", "RF", "US", "XC", "IO", "PX")
"""Each file of these modalities is a picture or a clip of its own, not a slice."""


def group_frames(files: Sequence[DicomFile]) -> list[list[Frame]]:
    """Sort frames into the stacks that they form, in the order of their series numbers."""
    series: dict[Hashable, list[list[Frame]]] = defaultdict(list)
    for file in sorted(files, key=_file_order):
        for index in range(file.frame_count):
            frame = Frame(file, index)
            stacks = series[_series_key(frame)]
            stack = next((each for each in stacks if _parallel(each[0], frame)), None)
            if stack is None:
                stacks.append(stack := [])
            stack.append(frame)
    return [stack for stacks in series.values() for stack in stacks]


def layout_of(frames: list[Frame]) -> Layout:
    return _arrange(frames)[0]


def stack_frames(frames: list[Frame]) -> Source:
    table, lattice, notes = _arrange(frames)
    middle = table[0][len(table[0]) // 2]
    header = middle.file.header
    voxels = _decode(table)
    rescale = np.array([[frame.rescale for frame in row] for row in table])
    plain = bool((rescale == (1, 0)).all())
    spacing: tuple[float | None, ...] | None = None
    if middle.pixel_mm:
        steps = (lattice.step_mm if lattice else None,) if len(table[0]) > 1 else ()
        spacing = (*steps, *middle.pixel_mm[::-1])
    if any(frame.file.header.get("BurnedInAnnotation") == "YES" for frame in frames):
        notes.append("The file declares burned-in annotation: its pixels may identify the patient.")
    return Source(
        voxels,
        shape=tuple(n for axis, n in enumerate(voxels.shape) if axis > 1 or n > 1),
        spacing_mm=spacing,
        pixel_mm=middle.pixel_mm,
        lattice=lattice,
        directions=middle.directions,
        rescale=None if plain else rescale,
        own_window=middle.window or (Window() if plain and voxels.dtype == np.uint8 else None),
        inverted=header.get("PhotometricInterpretation") == "MONOCHROME1"
        or header.get("PresentationLUTShape") == "INVERSE",
        padding=middle.padding,
        units=middle.units,
        modality=str(header.get("Modality") or "") or None,
        description=middle.description,
        warnings=tuple(notes),
    )


def _file_order(file: DicomFile) -> tuple[list[float], str, list[float], str]:
    frame, series = Frame(file, 0), str(file.header.get("SeriesInstanceUID"))
    return frame.numbers("", "SeriesNumber"), series, frame.numbers("", "InstanceNumber"), file.name


def _series_key(frame: Frame) -> Hashable:
    file, header = frame.file, frame.file.header
    alone = frame.position is None and (
        file.frame_count > 1 or header.get("Modality") in _PROJECTIONS
    )
    spacing = tuple(round(step, 3) for step in frame.pixel_mm or ())
    size = header.Rows, header.Columns, header.get("PhotometricInterpretation")
    return file if alone else header.get("SeriesInstanceUID"), size, spacing


def _parallel(one: Frame, other: Frame) -> bool:
    first, second = one.axes, other.axes
    if first is None or second is None:
        return first is second
    return bool(np.abs(first - second).max() < _SAME_AXES)


def _arrange(frames: list[Frame]) -> tuple[Layout, Lattice | None, list[str]]:
    """Lay frames out by time point and position. A position that recurs is another time point."""
    axes, spacing = frames[0].axes, frames[0].pixel_mm
    positions = [position for frame in frames if (position := frame.position) is not None]
    if axes is None or len(positions) < len(frames):
        return [frames], None, []
    depths = np.array(positions) @ np.cross(*axes)
    order = np.argsort(depths, kind="stable")
    starts = np.flatnonzero(np.diff(depths[order]) > _SAME_PLACE_MM) + 1
    places = [sorted(place) for place in np.split(order, starts)]
    if len({len(place) for place in places}) > 1:
        note = "Some positions hold more slices than others, so this is not read as a volume."
        return [[frames[index] for place in places for index in place]], None, [note]
    table = [[frames[index] for index in row] for row in zip(*places, strict=True)]
    if spacing is None:
        return table, None, []
    origins = np.array([positions[place[0]] for place in places])
    lattice = Lattice(origins, axes[0] * spacing[0], axes[1] * spacing[1])
    notes = []
    if len(places) > 1 and lattice.step_mm is None:
        gaps = np.diff(lattice.depths)
        notes.append(
            f"Slices lie {gaps.min():.2f} to {gaps.max():.2f} mm apart; some may be missing. "
            "Other planes are interpolated from their true positions."
        )
    if lattice.shifts.any():
        notes.append("The gantry was tilted. Other planes are straightened.")
    return table, lattice, notes


def _decode(table: Layout) -> Pixels:
    """Decode each file once, straight into its places in one array."""
    places: dict[DicomFile, dict[int, tuple[int, int]]] = defaultdict(dict)
    for time, row in enumerate(table):
        for depth, frame in enumerate(row):
            places[frame.file][frame.index] = time, depth
    voxels = np.empty(0)
    for file, wanted in places.items():
        with reading(file.name) if file.name else nullcontext():
            for index, pixels in enumerate(file.frames()):
                kind = pixels.dtype.newbyteorder("=")
                if voxels.size == 0:
                    voxels = np.empty((len(table), len(table[0]), *pixels.shape), kind)
                if index in wanted:
                    voxels = voxels.astype(np.result_type(voxels, kind), copy=False)
                    voxels[wanted[index]] = pixels
    return voxels
