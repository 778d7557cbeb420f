"""Read masks that are stored as images, in which a voxel's value is its label."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from gaze.core.errors import InputError
from gaze.core.mask import Voxels, bounds
from gaze.core.space import VoxelGrid
from gaze.scans.masks.label_names import Label, MaskFile, Numbers
from gaze.scans.readers.arrays import exif_orientation, from_pages
from gaze.scans.series import Series
from gaze.scans.window import Pixels

_LONGEST_HEADER = 2**22
_SEGMENT_FIELD = re.compile(r"^Segment(\d+)_(Name|Layer|LabelValue):=(.*?)\r?$", re.MULTILINE)
_WHOLE = 0.02
"""Labels that were stored with a scale factor come back as 0.99999 and the like."""
_FEW_LABELS = 16
_MOST_CHANGES = 0.25
"""In a label map few neighbours differ, however many labels it has. In a scan most do."""


def read_label_map(path: Path, series: Series) -> MaskFile:
    layers = _values(path, series)
    if segments := _slicer_segments(path):
        file = _segments(layers, segments, series.position)
    elif len(layers) > 1:
        raise InputError(f"it holds {len(layers)} volumes. A mask is one, with a label a voxel.")
    else:
        file = _labelled(layers[0], series.position)
    return replace(file, second_position=series.second_position)


def _values(path: Path, series: Series) -> Pixels:
    if path.is_file() and (labels := _png_labels(path)) is not None:
        return labels
    if series.rescale is None:
        return series.voxels
    return np.array([series.stored_values(frame, slice(None)) for frame in range(series.frames)])


def _png_labels(path: Path) -> Pixels | None:
    """Return the labels of a PNG with a palette or transparency, which its colours would hide."""
    from PIL.PngImagePlugin import PngImageFile

    with path.open("rb") as file:
        if file.read(4) != b"\x89PNG":
            return None
        file.seek(0)
        image = PngImageFile(file)
        if image.mode not in ("P", "LA", "RGBA"):
            return None
        pixels = np.asarray(image.convert("RGBA"))
        colours, seen = pixels[..., :3], pixels[..., 3] > 0
        blank = ~seen if not seen.all() and not colours.any() else ~seen | ~colours.any(axis=2)
        indices = np.asarray(image)
        if image.mode == "P" and (blank[indices == 0].all() or not blank.any()):
            labels = indices if (indices == 0).any() or not blank.any() else indices * ~blank
        else:
            labels = colours * ~blank[..., None] if colours.any() else ~blank
        return from_pages(labels[None], exif_orientation(image)).voxels


def _slicer_segments(path: Path) -> list[tuple[str, int, int]]:
    """Return the name, layer and label value of each segment of a `.seg.nrrd`."""
    if not path.is_file():
        return []
    with path.open("rb") as file:
        if file.read(4) != b"NRRD":
            return []
        header = re.split(rb"\n\r?\n", file.read(_LONGEST_HEADER), maxsplit=1)[0]
    segments: dict[int, dict[str, str]] = defaultdict(dict)
    for index, key, value in _SEGMENT_FIELD.findall(header.decode(errors="replace")):
        segments[int(index)][key] = value
    # Before Slicer 4.11 each segment had a layer of its own, and the header did not say so.
    return [
        (each.get("Name", ""), int(each.get("Layer", index)), int(each.get("LabelValue", 1)))
        for index, each in sorted(segments.items())
    ]


def _segments(
    layers: Pixels, segments: list[tuple[str, int, int]], grid: VoxelGrid | None
) -> MaskFile:
    """Return Slicer's segments. It puts those that overlap in layers, which reuse values."""
    if layers.ndim == 5:
        layers = np.moveaxis(layers[0], -1, 0)
    values = [value for _, _, value in segments]
    numbers = values if len(set(values)) == len(values) else range(1, len(values) + 1)
    numbered = dict(zip(numbers, segments, strict=True))

    def voxels_of(wanted: Numbers) -> tuple[Voxels, VoxelGrid | None]:
        voxels = np.zeros(layers.shape[1:], bool)
        for _, layer, value in map(numbered.__getitem__, wanted & numbered.keys()):
            voxels |= layers[layer] == value
        return voxels, grid

    labels = [Label(name, frozenset([number])) for number, (name, _, _) in numbered.items()]
    return MaskFile(labels, frozenset(numbered), voxels_of)


def _labelled(values: Pixels, grid: VoxelGrid | None) -> MaskFile:
    """Return a map whose labels have only numbers. Refuse a scan."""
    colours, values = (values, values.max(axis=3)) if values.ndim == 4 else (None, values)
    inside: Voxels = values != 0
    labels = values[inside]
    if labels.dtype.kind == "f":
        labels = np.nan_to_num(labels, nan=0, posinf=0.5, neginf=0.5)
        if np.abs(labels - np.rint(labels)).max(initial=0) > _WHOLE:
            raise InputError(_not_labels(labels))
        labels = np.rint(labels)
    is_soft = _has_soft_edges(values)
    if len(np.unique(labels[:: 1 + labels.size // 2**18])) > _FEW_LABELS:
        if is_soft:
            labels = np.where(labels > 127, np.uint8(255), np.uint8(0))
        elif _share_of_changes(values, inside) > _MOST_CHANGES:
            raise InputError(_not_labels(labels))
    if colours is not None:
        # Red is 1, green 2 and blue 4, and a mixture is their sum, so shades of one colour agree.
        is_lit = colours[inside][:, :3] > values[inside][:, None] / 2
        labels = (is_lit @ np.array([1, 2, 4], np.uint8)) * (labels != 0)
    present = frozenset(map(int, np.unique(labels))) - {0}

    def voxels_of(wanted: Numbers) -> tuple[Voxels, VoxelGrid | None]:
        voxels = ~inside if 0 in wanted else np.zeros_like(inside)
        voxels[inside] = np.isin(labels, list(wanted))
        return voxels, grid

    def has_touching_labels() -> bool:
        if len(present) < 2 or (is_soft and colours is None):
            return False
        block = bounds(inside) or np.s_[:, :, :]
        numbers = np.zeros(inside[block].shape, labels.dtype)
        numbers[inside[block]] = labels
        turns = (np.moveaxis(numbers, axis, 0) for axis in range(3))
        return any(((n[1:] != n[:-1]) & (n[1:] != 0) & (n[:-1] != 0)).any() for n in turns)

    return MaskFile((), present, voxels_of, has_touching_labels=has_touching_labels)


def _has_soft_edges(values: Pixels) -> bool:
    """Recognise a black and white picture that was blurred by resizing or by JPEG."""
    if values.dtype != np.uint8 or len(values) > 1:
        return False
    grey, white = np.count_nonzero((values > 48) & (values < 208)), np.count_nonzero(values >= 208)
    return bool(grey < white and grey < values.size / 20)


def _share_of_changes(values: Pixels, voxels: Voxels) -> float:
    inside = voxels[..., 1:] & voxels[..., :-1]
    changes = np.count_nonzero((values[..., 1:] != values[..., :-1]) & inside)
    return float(changes / max(1, int(np.count_nonzero(inside))))


def _not_labels(values: Pixels) -> str:
    low, high = float(values.min()), float(values.max())
    if low >= 0 and high <= 1 + _WHOLE:
        return "it holds fractions from 0 to 1, as a probability map does. Threshold it first."
    return f"it looks like a scan, not a mask: its values vary smoothly from {low:g} to {high:g}."
