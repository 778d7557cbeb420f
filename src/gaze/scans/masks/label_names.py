"""What a label map's numbers are called: in Slicer's header, or in its data set's description."""

import re
from collections import defaultdict
from pathlib import Path

from gaze.core.errors import InputError
from gaze.core.util.files import read_json_object
from gaze.core.util.values import Json, shorten
from gaze.scans.masks.selection import Selection, as_number, same_name

_LONGEST_HEADER = 2**22
_SEGMENT_FIELD = re.compile(r"^Segment(\d+)_(Name|Layer|LabelValue):=(.*?)\r?$", re.MULTILINE)


def slicer_segments(path: Path) -> list[tuple[str, int, int]]:
    """The name, layer and label value of each segment of a `.seg.nrrd`."""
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


def dataset_labels(description: Json) -> dict[str, list[int]]:
    """The labels of a `dataset.json`. nnU-Net v2 maps names to numbers; the others, the reverse."""
    labels = description.get("labels")
    named: dict[str, list[int]] = {}
    for key, value in labels.items() if isinstance(labels, dict) else ():
        turned = as_number(key) is not None and isinstance(value, str)
        name, given = (value, key) if turned else (key, value)
        numbers = map(as_number, given if isinstance(given, list) else [given])
        named.setdefault(name, []).extend(number for number in numbers if number is not None)
    return named


def label_numbers(path: Path, select: Selection) -> list[int]:
    numbers = [number for each in select if (number := as_number(each)) is not None]
    if not (names := [each for each in select if as_number(each) is None]):
        return numbers
    places = (folder / "dataset.json" for folder in path.absolute().parents[:2])
    description = next(filter(Path.is_file, places), None)
    known = dataset_labels(read_json_object(description)) if description else {}
    for wanted in names:
        found = [n for name, each in known.items() if same_name(wanted, name) for n in each]
        if not found:
            has = f"{description} has: {shorten(', '.join(known), 600)}"
            hint = has if known else "Its labels have no names, so choose them by number"
            raise InputError(f"it has no label {wanted!r}. {hint}.")
        numbers += found
    return numbers
