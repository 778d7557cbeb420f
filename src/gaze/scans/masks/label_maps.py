"""Read masks that are stored as images, in which a voxel's value is its label."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from gaze.core.errors import InputError
from gaze.core.mask import Voxels
from gaze.scans.masks.label_names import Selection, as_number, chosen, label_numbers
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


def read_label_map(path: Path, series: Series, select: Selection) -> Voxels:
    layers = _values(path, series)
    if segments := _slicer_segments(path):
        return _segments(layers, segments, select)
    if len(layers) > 1:
        raise InputError(f"it holds {len(layers)} volumes. A mask is one, with a label a voxel.")
    return _labelled(layers[0], label_numbers(path, select))


def _values(path: Path, series: Series) -> Pixels:
    if path.is_file() and (labels := _png_labels(path)) is not None:
        return labels
    if series.rescale is None:
        return series.voxels
    slope, intercept = np.moveaxis(series.rescale.astype(np.float32)[..., None, None], 2, 0)
    values: Pixels = series.voxels * slope + intercept
    return values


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


def _segments(layers: Pixels, segments: list[tuple[str, int, int]], select: Selection) -> Voxels:
    """Return the chosen segments. Slicer puts those that overlap in layers, which reuse values."""
    if layers.ndim == 5:
        layers = np.moveaxis(layers[0], -1, 0)
    if not select:
        union: Voxels = np.any(layers, axis=0)
        return union
    values = [value for _, _, value in segments]
    numbers = values if len(set(values)) == len(values) else range(1, len(values) + 1)
    numbered = dict(zip(numbers, segments, strict=True))
    names = {number: name for number, (name, _, _) in numbered.items()}
    # A number that one patient's file lacks is an empty mask, as in any label map.
    listed = [each for each in select if as_number(each) is None or as_number(each) in names]
    voxels = np.zeros(layers.shape[1:], bool)
    for number in chosen(names, listed, "segment") if listed else ():
        _, layer, value = numbered[number]
        voxels |= layers[layer] == value
    return voxels


def _labelled(values: Pixels, numbers: list[int]) -> Voxels:
    """Return the voxels with these labels or, if none is given, with any. Refuse a scan."""
    if values.ndim == 4:
        if numbers:
            raise InputError("it is in colour, so it has no label numbers to choose from.")
        values = values.max(axis=3)
    voxels: Voxels = values != 0
    labels = values[voxels]
    if labels.dtype.kind == "f":
        labels = np.nan_to_num(labels, nan=0, posinf=0.5, neginf=0.5)
        if np.abs(labels - np.rint(labels)).max(initial=0) > _WHOLE:
            raise InputError(_not_labels(labels))
        labels = np.rint(labels)
    if len(np.unique(labels[:: 1 + labels.size // 2**18])) > _FEW_LABELS:
        if _has_soft_edges(values):
            labels = np.where(labels > 127, 255, 0)
        elif _share_of_changes(values, voxels) > _MOST_CHANGES:
            raise InputError(_not_labels(labels))
    voxels[voxels.copy()] = np.isin(labels, numbers) if numbers else labels != 0
    if 0 in numbers:
        voxels |= values == 0
    return voxels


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
