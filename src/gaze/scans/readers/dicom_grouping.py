"""Sort the frames of a study into images."""

import re
from collections.abc import Hashable, Sequence

import numpy as np

from gaze.core.util.grouping import grouped
from gaze.scans.readers.checks import reading
from gaze.scans.readers.dicom_file import DicomFile
from gaze.scans.readers.dicom_index import DICOM, series_keys
from gaze.scans.readers.dicom_mosaic import frames_of
from gaze.scans.readers.dicom_tags import Frame
from gaze.scans.readers.dicom_volumes import FrameStack, volumes_in

_SAME_AXES = 0.01
_FEWEST_SLICES = 3
_FEWEST_NUMBERED_APART = 8


def images_in(files: Sequence[DicomFile]) -> list[FrameStack]:
    """Return the frames of each image, in the order of series numbers and with localisers last."""
    frames = []
    for file in sorted(files, key=_file_order):
        with reading(file.name):
            frames += frames_of(file)
    keys = dict(zip(files, series_keys([file.entry for file in files]), strict=True))
    stacks = []
    for series in grouped(frames, lambda frame: (keys[frame.file], _format(frame))).values():
        for parallel in _parallel_groups(series):
            for group in _split_unless_a_volume(parallel):
                stacks += volumes_in(group)
    has_volume = {keys[stack.first.file] for stack in stacks if len(stack.table[0]) > 2}
    return sorted(stacks, key=lambda each: _is_localiser(each, keys[each.first.file] in has_volume))


def _instance(frame: Frame) -> list[float]:
    return frame.numbers("", "InstanceNumber")


def _file_order(file: DicomFile) -> tuple[list[float], str, list[float], str]:
    frame, series = Frame(file, 0), file.entry.series
    return frame.numbers("", "SeriesNumber"), series, _instance(frame), file.name


def _format(frame: Frame) -> Hashable:
    """Return what frames must have in common to be stacked."""
    file, header = frame.file, frame.file.header
    is_whole_image = file.frame_count > 1 or header.get("Modality") in DICOM["projections"]
    alone = frame.position is None and is_whole_image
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


def _split_unless_a_volume(frames: list[Frame]) -> list[list[Frame]]:
    """Split frames by their series UIDs, unless together they have enough slices for a volume."""
    series = list(grouped(frames, lambda frame: frame.file.entry.series).values())
    if len(series) == 1:
        return series
    numbers = {frame.file.entry.number for frame in frames}
    fewest = _FEWEST_SLICES if len(numbers) == 1 else _FEWEST_NUMBERED_APART
    too_few = len({str(frame.position) for frame in frames}) < fewest
    return series if too_few else [sorted(frames, key=_instance)]


def _is_localiser(stack: FrameStack, series_has_volume: bool) -> bool:
    """A localiser either says that it is one, or is a lone picture in the series of a volume."""
    text = " ".join([*stack.first.image_type, stack.first.file.entry.description])
    is_lone_picture = series_has_volume and len(stack.table[0]) == 1
    return is_lone_picture or bool(re.search(DICOM["localiser"], text, re.I))
