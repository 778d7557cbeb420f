"""Sort the frames of a study into images: by series, by orientation, and then by volume.

Volumes on the same positions become the frames of one image, and volumes on other positions become
images of their own. No tag can be trusted to mean a volume: an acquisition number may count phases,
or steps of the table. So a tag is used only where the positions bear it out.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from operator import attrgetter
from pathlib import PurePath
from typing import Any, TypeAlias

import numpy as np

from gaze.core.space import are_equal
from gaze.core.util.grouping import first_fit, grouped
from gaze.scans.readers.checks import reading
from gaze.scans.readers.dicom_file import DicomFile
from gaze.scans.readers.dicom_index import DICOM, series_keys
from gaze.scans.readers.dicom_mosaic import frames_of
from gaze.scans.readers.dicom_tags import Frame

Layout: TypeAlias = list[list[Frame]]
"""A layout has a row of frames for each time point of a series, and a column for each slice."""

Key: TypeAlias = Callable[[Frame], Any]

_SAME_PLACE_MM = 0.01
_SAME_AXES = 0.01
_FEWEST_SLICES = 3
_FEWEST_NUMBERED_APART = 8
_UNEQUAL = "Some positions hold more slices than others, so this is not read as a volume."
_MIXED = "Nothing in the headers tells this series' volumes apart, so their slices may be mixed."
_INTERLEAVED = "The slices come from several interleaved acquisitions, and are read as one volume."


@dataclass(frozen=True, eq=False)
class FrameStack:
    """A stack holds the frames of one image."""

    table: Layout
    positioned: bool = True
    notes: tuple[str, ...] = ()

    @property
    def first(self) -> Frame:
        return self.table[0][0]


def _numbers(tags: list[str]) -> Key:
    """Return a key that reads the first of these tags that a frame has."""
    places = [tag.rpartition(".")[::2] for tag in tags]
    return lambda frame: next((tuple(v) for at in places if (v := frame.numbers(*at))), ())


def _text(*keywords: str) -> Key:
    return lambda frame: tuple(str(frame.file.value(each) or "") for each in keywords)


def _kind(frame: Frame) -> Hashable:
    """Return what sort of image a frame is, such as magnitude, phase or a derived map."""
    part = frame.file.tag(frame.index, "MRImageFrameTypeSequence", "ComplexImageComponent")
    return frame.image_type, str(part), frame.private(0x0043, 0x2F, "GEMS_PARM_01")


def _b_value(frame: Frame) -> Hashable:
    return (
        tuple(frame.numbers("MRDiffusionSequence", "DiffusionBValue"))
        or frame.private(0x0019, 0x0C, "SIEMENS MR HEADER")
        or frame.private(0x0043, 0x39, "GEMS_PARM_01")[:1]
        or frame.private(0x2001, 0x03, "Philips Imaging DD 001")
        or frame.private(0x0065, 0x09, "Image Private Header")
    )


def _gradient(frame: Frame) -> Hashable:
    held = frame.file.tag(frame.index, "MRDiffusionSequence", "DiffusionGradientDirectionSequence")
    keyword = "DiffusionGradientOrientation"
    direction = held[0].get(keyword) if held else frame.file.value(keyword)
    return str(direction), frame.private(0x0019, 0x0E, "SIEMENS MR HEADER")


def _acquired_at(frame: Frame) -> Hashable:
    exact = frame.file.tag(frame.index, "FrameContentSequence", "FrameAcquisitionDateTime")
    stated = _text("AcquisitionDate", "AcquisitionTime", "AcquisitionDateTime")
    return str(exact or ""), stated(frame)


def _folder(frame: Frame) -> Hashable:
    return str(PurePath(frame.file.name).parent)


_TAGS = DICOM["volumes"]
_ACQUISITION = _numbers(["AcquisitionNumber"])
_INSTANCE = _numbers(["InstanceNumber"])
_TRIGGER = _numbers(_TAGS["trigger"])
_PROTOCOL = _text("SequenceName", "SeriesDescription", "ConvolutionKernel", "ContrastBolusAgent")
_TIME_AND_ECHO = tuple(map(_numbers, _TAGS["time_and_echo"]))
_CONTRAST = (_b_value, _gradient, *map(_numbers, _TAGS["contrast"]), _PROTOCOL)
_CIRCUMSTANCE = (*map(_numbers, _TAGS["circumstance"]), _folder)


def images_in(files: Sequence[DicomFile]) -> list[FrameStack]:
    """Return the frames of each image, in the order of series numbers and with localisers last."""
    frames = []
    for file in sorted(files, key=_file_order):
        with reading(file.name):
            frames += frames_of(file)
    keys = dict(zip(files, series_keys([file.entry for file in files]), strict=True))
    stacks = []
    for series in grouped(frames, lambda frame: (keys[frame.file], _format(frame))).values():
        for parallel in first_fit(series, _parallel_to):
            for group in _split_unless_a_volume(parallel):
                stacks += _volumes_in(group)
    has_volume = {keys[stack.first.file] for stack in stacks if len(stack.table[0]) > 2}
    return sorted(stacks, key=lambda each: _is_localiser(each, keys[each.first.file] in has_volume))


def _file_order(file: DicomFile) -> tuple[object, ...]:
    frame = Frame(file, 0)
    return frame.numbers("", "SeriesNumber"), file.entry.series, _INSTANCE(frame), file.name


def _format(frame: Frame) -> Hashable:
    """Return what frames must have in common to be stacked."""
    file, header = frame.file, frame.file.header
    is_whole_image = file.frame_count > 1 or header.get("Modality") in DICOM["projections"]
    alone = frame.position is None and is_whole_image
    spacing = tuple(round(step, 3) for step in frame.pixel_mm or ())
    return file if alone else None, frame.size, header.get("PhotometricInterpretation"), spacing


def _parallel_to(frame: Frame, group: list[Frame]) -> bool:
    first, second = group[0].axes, frame.axes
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
    return series if too_few else [sorted(frames, key=_INSTANCE)]


def _is_localiser(stack: FrameStack, series_has_volume: bool) -> bool:
    """A localiser either says that it is one, or is a lone picture in the series of a volume."""
    text = " ".join([*stack.first.image_type, stack.first.file.entry.description])
    is_lone_picture = series_has_volume and len(stack.table[0]) == 1
    return is_lone_picture or bool(re.search(DICOM["localiser"], text, re.I))


def _volumes_in(frames: list[Frame]) -> list[FrameStack]:
    """Return the images that parallel frames form. Give the frames in order of instance number."""
    axes = frames[0].axes
    if axes is None or any(frame.position is None for frame in frames):
        return [FrameStack([frames], positioned=False)]
    if len(frames) == 1:  # Trying every tag on it would take a fifth of the time to read it.
        return [FrameStack([frames])]
    normal = np.cross(*axes)
    depth = {frame: float(normal @ np.asarray(frame.position)) for frame in frames}
    places = _places(frames, depth)
    counts = {len(place) for place in places}
    if len(counts) == 1 and counts != {1}:
        return _repeated(places)
    notes: tuple[str, ...] = ()
    regular = counts == {1} and are_equal(np.diff([depth[place[0]] for place in places]))
    for key, groups in _partitions(frames, depth, regular):
        if key is _ACQUISITION and regular and _is_one_mr_volume(places):
            notes = (_INTERLEAVED,)
            break
        return [stack for group in _by_positions(groups, depth) for stack in _volumes_in(group)]
    row = [frame for place in places for frame in place]
    if counts != {1}:
        return [FrameStack([row], positioned=False, notes=(_UNEQUAL,))]
    return [FrameStack([row], notes=notes)]


def _places(frames: list[Frame], depth: dict[Frame, float]) -> list[list[Frame]]:
    """Group the frames by position. Within a group they keep their order."""
    depths = np.array([depth[frame] for frame in frames])
    order = np.argsort(depths, kind="stable")
    starts = np.flatnonzero(np.diff(depths[order]) > _SAME_PLACE_MM) + 1
    return [[frames[at] for at in sorted(place)] for place in np.split(order, starts)]


def _repeated(places: list[list[Frame]]) -> list[FrameStack]:
    """Make volumes where all positions recur equally often, by sorting their frames alike."""
    keys = [key for key in (_ACQUISITION, *_TIME_AND_ECHO) if _recurs(key, places)]
    kinds = [_kind(frame) for frame in places[0]]
    if all(Counter(map(_kind, place)) == Counter(kinds) for place in places):
        # Kinds have no order of their own, so they keep that of the first position.
        keys.insert(0, lambda frame: ("DERIVED" in frame.image_type, kinds.index(_kind(frame))))
    table, tied = _sorted_by(keys, places)
    # Diffusion volumes stay in the order of their acquisition, if that keeps them apart.
    telling = [key for key in (*_CONTRAST, *_CIRCUMSTANCE) if _recurs(key, places)]
    if any(len(set(map(key, row))) > 1 for key in telling for row in table):
        table, tied = _sorted_by(keys + telling, places)
    by_tile = places[0][0].tile is not None  # Each mosaic is a whole volume, so none can be mixed.
    notes = (_MIXED,) if tied and len(places) > 1 and not (telling or by_tile) else ()
    stations = grouped((row[0] for row in table), _station(table[0][0])).values()
    rows = {row[0]: row for row in table}
    return [FrameStack([rows[first] for first in each], notes=notes) for each in stations]


def _recurs(key: Key, places: list[list[Frame]]) -> bool:
    """Return whether a tag divides the frames of every position in the same way."""
    shares = {tuple(len(list(same)) for _, same in groupby(sorted(map(key, at)))) for at in places}
    return len(shares) == 1 and len(shares.pop()) > 1


def _sorted_by(keys: list[Key], places: list[list[Frame]]) -> tuple[Layout, bool]:
    """Return the volumes, and whether any frames tied and so stayed in the order of their names."""
    keys = [*keys, _acquired_at, _TRIGGER, _INSTANCE, _text("ContentTime"), attrgetter("index")]
    ranks = {frame: tuple(key(frame) for key in keys) for place in places for frame in place}
    ordered = [sorted(place, key=ranks.__getitem__) for place in places]
    tied = any(ranks[a] == ranks[b] for place in ordered for a, b in pairwise(place))
    return [list(row) for row in zip(*ordered, strict=True)], tied


def _station(first: Frame) -> Key:
    """Tell apart a whole-body scan's stations, which share depths but lie centimetres apart."""
    return lambda frame: tuple(np.rint((np.asarray(frame.position) - first.position) / 10))


def _partitions(
    frames: list[Frame], depth: dict[Frame, float], regular: bool
) -> Iterator[tuple[Key, list[list[Frame]]]]:
    """Yield each way to divide the frames by a tag into volumes that cover the same stretch."""
    keys = [_kind, *_TIME_AND_ECHO, *_CONTRAST, _ACQUISITION]
    weak: list[Key] = [_acquired_at] if frames[0].file.value("Modality") == "CT" else []
    if not regular:
        weak = [*_CIRCUMSTANCE, _acquired_at, _passes(frames, depth).__getitem__]
    for key in (*keys, *weak):
        groups = list(grouped(frames, key).values())
        if not 1 < len(groups) <= len(frames) / 2:
            continue
        depths = [np.array([depth[at[0]] for at in _places(group, depth)]) for group in groups]
        longest = max(depths, key=np.ptp)
        shared = [min(each[-1], longest[-1]) - max(each[0], longest[0]) for each in depths]
        overlap = all(part >= np.ptp(each) / 2 for part, each in zip(shared, depths, strict=True))
        even = all(len(each) > 2 and are_equal(np.diff(each)) for each in depths)
        credible = even or not (regular or key in weak)
        if overlap and credible and len(_by_positions(groups, depth)) > 1:
            yield key, groups


def _passes(frames: list[Frame], depth: dict[Frame, float]) -> dict[Frame, int]:
    """Number the passes over the patient. One begins at each step against the usual direction."""
    steps = np.sign(np.diff([depth[frame] for frame in frames]))
    usual = 1 if steps.sum() >= 0 else -1
    return dict(zip(frames, accumulate(map(int, steps != usual), initial=0), strict=True))


def _by_positions(groups: list[list[Frame]], depth: dict[Frame, float]) -> list[list[Frame]]:
    """Join the volumes that lie on the same positions."""
    joined: dict[Hashable, list[Frame]] = defaultdict(list)
    for group in groups:
        joined[tuple(sorted(round(depth[frame], 2) for frame in group))] += group
    return list(joined.values())


def _is_one_mr_volume(places: list[list[Frame]]) -> bool:
    """Recognise MR that took the odd slices and then the even, but numbered them by position."""
    numbers = [_INSTANCE(place[0]) for place in places]
    in_order = sorted(set(numbers)) in (numbers, numbers[::-1])
    return in_order and places[0][0].file.value("Modality") == "MR"
