"""A `Patient` holds one patient's series, with the visit and the space of each.

Findings can be the same lesion only at one *visit*. Positions mean the same only in one *space*,
so only there can the cursor pass from one series to another, or one be subtracted from another.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import combinations
from pathlib import PurePath
from typing import TypeAlias

from gaze.core.errors import InputError
from gaze.core.space import VoxelGrid
from gaze.scans.series import Series

VisitName: TypeAlias = str | int | None
"""What a user or a path calls a visit: a name, a day number or a date."""

_SESSION = re.compile(r"(?<![A-Za-z0-9])ses-[A-Za-z0-9]+")
_UNCLEAR_DATE = re.compile(r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2}")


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
        return cls(tuple(series), tuple(labels), visits, _spaces_of(series, visits))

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

    def same_visit_and_space(self, number: int) -> list[int]:
        """Return this series and all the others that have its visit and its space."""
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
    visits = list(found.values())
    unclear = [visit.name for visit in visits if _UNCLEAR_DATE.match(visit.name or "")]
    if unclear and len(visits) > 1:
        raise InputError(f"The visit {unclear[0]} is an ambiguous date. Write it as YYYY-MM-DD.")
    if all(visit.day is not None for visit in visits):
        visits.sort(key=lambda visit: visit.day or 0)
    elif all(re.fullmatch(r"ses-\d+", visit.name or "") for visit in visits):
        visits.sort(key=lambda visit: int(str(visit.name).removeprefix("ses-")))
    return tuple(visits)


def _day_in(name: str) -> float | None:
    if re.fullmatch(r"[-+]?\d{1,9}(\.\d+)?", name):
        return float(name)
    with suppress(ValueError):
        with_dashes = re.sub(r"^(\d{4})[/.](\d\d)[/.]", r"\1-\2-", name)
        return datetime.fromisoformat(with_dashes).toordinal()
    return None


def _spaces_of(series: Sequence[Series], visits: Sequence[Visit]) -> tuple[int, ...]:
    """Number the spaces. Two series that each share a space with a third share it too."""
    grids, spaces = [each.grid for each in series], list(range(len(series)))
    in_one_visit = [pair for visit in visits for pair in combinations(visit.series, 2)]

    def join(one: int, other: int) -> None:
        spaces[:] = [spaces[one] if each == spaces[other] else each for each in spaces]

    def has_frame(number: int) -> bool:
        return any(grid.space for at, grid in enumerate(grids) if spaces[at] == spaces[number])

    for one, other in combinations(range(len(grids)), 2):
        if _are_aligned(grids[one], grids[other], (one, other) in in_one_visit):
            join(one, other)
    # A file with no frame of reference, such as NIfTI, is taken to be in the space of its visit.
    for one, other in in_one_visit:
        positioned = grids[one].in_patient and grids[other].in_patient
        if positioned and not (has_frame(one) and has_frame(other)):
            join(one, other)
    return tuple(map(list(dict.fromkeys(spaces)).index, spaces))


def _are_aligned(one: VoxelGrid, other: VoxelGrid, same_visit: bool) -> bool:
    """Return whether two grids have one frame of reference, or the very same voxels."""
    if one.space and other.space:
        return one.space == other.space or (same_visit and one.lies_on(other))
    return one.lies_on(other)
