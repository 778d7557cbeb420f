"""Sorting the frames of a study into images."""

import re
from collections.abc import Hashable, Sequence
from contextlib import nullcontext

import numpy as np

from gaze.core.util.grouping import grouped
from gaze.scans.readers.checks import reading
from gaze.scans.readers.dicom_file import DicomFile
from gaze.scans.readers.dicom_index import series_keys
from gaze.scans.readers.dicom_mosaic import frames_of
from gaze.scans.readers.dicom_tags import Frame
from gaze.scans.readers.dicom_volumes import FrameStack, volumes_in

_SAME_AXES = 0.01
_FEWEST_SLICES = 3
_FEWEST_NUMBERED_APART = 8
_PROJECTIONS = ("CR", "DX", "MG", "XA", "RF", "US", "XC", "IO", "PX")
"""Each file of these modalities is a picture or a clip of its own, not a slice."""
_LOCALISER = re.compile(
    r"locali[sz]er|scout|survey|surview|topogram|scanogram|(\b|_)loc(\b|_)", re.I
)


def images_in(files: Sequence[DicomFile]) -> list[FrameStack]:
    """Return the frames of each image, by their series numbers and with localisers last."""
    frames = []
    for file in sorted(files, key=_file_order):
        with reading(file.name) if file.name else nullcontext():
            frames += frames_of(file)
    names = dict(zip(files, series_keys([file.entry for file in files]), strict=True))
    formats = {frame: _format(frame) for frame in frames}
    groups = [
        group
        for series in grouped(frames, lambda frame: (names[frame.file], formats[frame])).values()
        for parallel in _parallel_groups(series)
        for group in _unless_too_few(parallel)
    ]
    stacks = [stack for group in groups for stack in volumes_in(group)]
    in_volumes = {names[each.table[0][0].file] for each in stacks if len(each.table[0]) > 2}
    return sorted(stacks, key=lambda s: _is_localiser(s, names[s.table[0][0].file] in in_volumes))


def _instance(frame: Frame) -> list[float]:
    return frame.numbers("", "InstanceNumber")


def _file_order(file: DicomFile) -> tuple[list[float], str, list[float], str]:
    frame, series = Frame(file, 0), file.entry.series
    return frame.numbers("", "SeriesNumber"), series, _instance(frame), file.name


def _format(frame: Frame) -> Hashable:
    file, header = frame.file, frame.file.header
    alone = frame.position is None and (
        file.frame_count > 1 or header.get("Modality") in _PROJECTIONS
    )
    spacing = tuple(round(step, 3) for step in frame.pixel_mm or ())
    return file if alone else None, frame.size, header.get("PhotometricInterpretation"), spacing


def _parallel_groups(frames: list[Frame]) -> list[list[Frame]]:
    groups: list[list[Frame]] = []
    for frame in frames:
        group = next((each for each in groups if _parallel(each[0], frame)), None)
        if group is None:
            groups.append(group := [])
        group.append(frame)
    return groups


def _parallel(one: Frame, other: Frame) -> bool:
    first, second = one.axes, other.axes
    if first is None or second is None:
        return first is second
    return bool(np.abs(first - second).max() < _SAME_AXES)


def _unless_too_few(frames: list[Frame]) -> list[list[Frame]]:
    """Files with different UIDs stay together only if they make a volume."""
    series = list(grouped(frames, lambda frame: frame.file.entry.series).values())
    if len(series) == 1:
        return series
    numbers = {frame.file.entry.number for frame in frames}
    fewest = _FEWEST_SLICES if len(numbers) == 1 else _FEWEST_NUMBERED_APART
    too_few = len({str(frame.position) for frame in frames}) < fewest
    return series if too_few else [sorted(frames, key=_instance)]


def _is_localiser(stack: FrameStack, series_has_volume: bool) -> bool:
    """One that says so, or a lone picture in the series of a volume."""
    first = stack.table[0][0]
    said = " ".join([*first.image_type, first.file.entry.description])
    return bool(_LOCALISER.search(said)) or (series_has_volume and len(stack.table[0]) == 1)
