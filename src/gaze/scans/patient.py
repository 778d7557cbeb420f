"""A `Patient` holds one patient's series, with the visit and the space of each.

Findings can be the same lesion only at one *visit*. Positions mean the same only in one *space*,
so only there can the cursor pass from one series to another, or one be subtracted from another.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import combinations
from pathlib import PurePath
from typing import TypeAlias

from gaze.core.errors import InputError
from gaze.core.space import VoxelGrid
from gaze.scans.series import Series

VisitName: TypeAlias = str | int | None
"""What a user or a path calls a visit: a name, a day number or a date."""

_SESSION = re.compile(r"(?<![A-Za-z0-9])ses-[A-Za-z0-9]+")


@dataclass(frozen=True)
class Visit:
    series: tuple[int, ...]
    """The numbers of its series."""
    name: str | None = None
    day: float | None = None


@dataclass(frozen=True, eq=False)
class Patient:
    series: tuple[Series, ...] = ()
    labels: tuple[str | None, ...] = ()
    visits: tuple[Visit, ...] = ()
    """The visits from the first to the latest, by their days or else in the order given."""
    spaces: tuple[int, ...] = ()
    """A number for each series, which is the same for those that lie in one space."""

    @classmethod
    def of(
        cls, series: Sequence[Series], labels: Sequence[str | None], names: Sequence[VisitName]
    ) -> Patient:
        """Sort series into visits and spaces. Without a name, a visit is a DICOM study."""
        visits = _visits_of(series, names)
        visit_of = {number: visit for visit in visits for number in visit.series}
        spaces: list[int] = []
        for number, own in enumerate(series):
            shared = (
                spaces[earlier]
                for earlier, other in enumerate(series[:number])
                if _share_a_space(own.grid, other.grid, visit_of[number] is visit_of[earlier])
            )
            spaces.append(next(shared, len(set(spaces))))
        return cls(tuple(series), tuple(labels), visits, tuple(spaces))

    def __getitem__(self, number: int) -> Series:
        if not self.series:
            raise InputError("There is no image to work on.")
        if not 0 <= number < len(self.series):
            raise InputError(f"Images are numbered from 0 to {len(self.series) - 1}.")
        return self.series[number]

    def name(self, number: int) -> str:
        """Return what a model is told that a series is called."""
        label = self.labels[number] or ""
        return f"image {number} {label}".rstrip() if len(self.series) > 1 else label

    def visit_of(self, number: int) -> int:
        return next(at for at, visit in enumerate(self.visits) if number in visit.series)

    def beside(self, number: int) -> list[int]:
        """Return the series of the same visit and space as this one, which is among them."""
        visit = self.visits[self.visit_of(number)]
        return [each for each in visit.series if self.spaces[each] == self.spaces[number]]

    def share_a_space(self, one: int, other: int) -> bool:
        """Return whether a position means the same in both series."""
        first, second = self[one].grid, self[other].grid
        alike = (first.in_patient and second.in_patient) or first.lies_on(second)
        return alike and self.spaces[one] == self.spaces[other]

    def are_linked(self, one: int, other: int) -> bool:
        """Return whether two series are stacks that the cursor can pass between."""
        return self[one].is_stack and self[other].is_stack and self.share_a_space(one, other)

    @property
    def needs_resampling(self) -> bool:
        """Whether another plane, or the difference of two series, is interpolated."""
        pairs = combinations((each.position for each in self.series if each.position), 2)
        apart = (not one.lies_on(other) for one, other in pairs)
        return any(each.is_irregular for each in self.series) or any(apart)


def session_in(path: PurePath | str) -> str | None:
    """Return the BIDS session that a path names, such as `ses-02`."""
    return next(reversed(_SESSION.findall(str(path))), None)


def _visits_of(series: Sequence[Series], names: Sequence[VisitName]) -> tuple[Visit, ...]:
    found: dict[object, Visit] = {}
    for number, (each, given) in enumerate(zip(series, names, strict=True)):
        name = None if given is None else str(given).strip().casefold()
        stated = _day_in(name or "")
        key = name or each.study if stated is None else stated
        visit = found.get(key) or Visit((), name, each.study_day if stated is None else stated)
        found[key] = Visit((*visit.series, number), visit.name, visit.day)
    if len(found) == 2 and None in found:  # Files that say nothing join the only known visit.
        return (Visit(tuple(range(len(series)))),)
    dated = all(visit.day is not None for visit in found.values())
    return tuple(sorted(found.values(), key=lambda visit: (visit.day or 0) if dated else 0))


def _day_in(name: str) -> float | None:
    if re.fullmatch(r"[-+]?\d{1,9}(\.\d+)?", name):
        return float(name)
    with suppress(ValueError):
        return date.fromisoformat(name).toordinal()
    return None


def _share_a_space(one: VoxelGrid, other: VoxelGrid, same_visit: bool) -> bool:
    """Return whether two grids are in one space. Series on the same voxels have been aligned."""
    if one.space and other.space:
        return one.space == other.space or (same_visit and one.lies_on(other))
    return one.lies_on(other) or (same_visit and one.in_patient and other.in_patient)
