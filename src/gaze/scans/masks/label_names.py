"""Choose a mask's labels or structures by number or by name.

The names come from the mask's own header, or from the `dataset.json` of its data set.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from gaze.core.errors import InputError
from gaze.core.util.files import read_json_object
from gaze.core.util.values import Json, shorten

Selection: TypeAlias = Sequence[str | int]


def as_number(wanted: str | int) -> int | None:
    return int(wanted) if str(wanted).strip().isdecimal() else None


def _same_name(one: str | int, other: str) -> bool:
    return str(one).strip().casefold() == other.strip().casefold()


def chosen(names: Mapping[int, str], select: Selection, kind: str) -> set[int]:
    """Return the numbers that `select` means among a file's `names`, or all if it is empty."""
    numbers = set() if select else set(names)
    for wanted in select:
        named = {number for number, name in names.items() if _same_name(wanted, name)}
        if not (found := {as_number(wanted)} & names.keys() or named):
            listed = ", ".join(f"{number} {name}".strip() for number, name in names.items())
            raise InputError(f"it has no {kind} {wanted!r}. It has: {shorten(listed, 600)}.")
        numbers |= {number for number in found if number is not None}
    return numbers


def dataset_labels(description: Json) -> dict[str, list[int]]:
    """Return the numbers of each label that a `dataset.json` names."""
    labels = description.get("labels")
    named: dict[str, list[int]] = {}
    for key, value in labels.items() if isinstance(labels, dict) else ():
        # nnU-Net v2 maps names to numbers, and the other layouts map numbers to names.
        by_number = as_number(key) is not None and isinstance(value, str)
        name, given = (value, key) if by_number else (key, value)
        numbers = map(as_number, given if isinstance(given, list) else [given])
        named.setdefault(name, []).extend(number for number in numbers if number is not None)
    return named


def label_numbers(path: Path, select: Selection) -> list[int]:
    """Return the numbers that `select` means, taking names from a `dataset.json` near the mask."""
    numbers = [number for each in select if (number := as_number(each)) is not None]
    if not (names := [each for each in select if as_number(each) is None]):
        return numbers
    places = (folder / "dataset.json" for folder in path.absolute().parents[:2])
    description = next(filter(Path.is_file, places), None)
    known = dataset_labels(read_json_object(description)) if description else {}
    for wanted in names:
        found = [n for name, each in known.items() if _same_name(wanted, name) for n in each]
        if not found:
            has = f"{description} has: {shorten(', '.join(known), 600)}"
            hint = has if known else "Its labels have no names, so choose them by number"
            raise InputError(f"it has no label {wanted!r}. {hint}.")
        numbers += found
    return numbers
