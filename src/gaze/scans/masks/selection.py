"""Choosing labels or structures by number or name."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from gaze.core.errors import InputError
from gaze.core.util.values import shorten

Selection: TypeAlias = Sequence[str | int]


def as_number(wanted: str | int) -> int | None:
    return int(wanted) if str(wanted).strip().isdecimal() else None


def same_name(one: str | int, other: str) -> bool:
    return str(one).strip().casefold() == other.strip().casefold()


def chosen(names: Mapping[int, str], select: Selection, kind: str) -> set[int]:
    """The numbers that `select` means, in a file that lists all that it holds."""
    numbers = set() if select else set(names)
    for wanted in select:
        named = {number for number, name in names.items() if same_name(wanted, name)}
        if not (found := {as_number(wanted)} & names.keys() or named):
            listed = ", ".join(f"{number} {name}".strip() for number, name in names.items())
            raise InputError(f"it has no {kind} {wanted!r}. It has: {shorten(listed, 600)}.")
        numbers |= {number for number in found if number is not None}
    return numbers
