"""A `Patient` holds one patient's series, with the visit and the space of each.

Findings can be the same lesion only at one *visit*. Positions mean the same only in one *space*,
and a space never spans two visits, because the patient has moved whatever the files say. Between
spaces a position passes through a registration.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from gaze.core.errors import InputError
from gaze.core.transforms import Registration, Transform
from gaze.scans.matching import Match
from gaze.scans.series import Series
from gaze.scans.visits import Visit, VisitName, visits_of


@dataclass(frozen=True, eq=False)
class Patient:
    series: tuple[Series, ...] = ()
    labels: tuple[str | None, ...] = ()
    visits: tuple[Visit, ...] = ()
    """The visits from the first to the latest or, if that is unknown, in the order given."""
    spaces: tuple[int, ...] = ()
    """A number for each series, which is the same for those that lie in one space."""
    registrations: tuple[Registration | None, ...] = ()
    """For each series, how its space was joined to another."""

    @classmethod
    def of(
        cls, series: Sequence[Series], labels: Sequence[str | None], names: Sequence[VisitName]
    ) -> Patient:
        """Sort series into visits and spaces. Nothing is registered yet."""
        visits = visits_of(series, names)
        spaces = _spaces_of(series, visits)
        return cls(tuple(series), tuple(labels), visits, spaces, (None,) * len(series))

    def __getitem__(self, number: int) -> Series:
        if not self.series:
            raise InputError("There is no image to work on.")
        if not 0 <= number < len(self.series):
            raise InputError(f"Images are numbered from 0 to {len(self.series) - 1}.")
        return self.series[number]

    @property
    def current(self) -> int:
        """The number of the image that a reading begins on, which is of the newest visit."""
        return self.visits[-1].series[0] if self.visits and self.visits[-1].role else 0

    def name(self, number: int) -> str:
        """Return what a model is told that a series is called."""
        label = self.labels[number] or ""
        when = f"({self.when(number)})" if self.visits[-1].role else ""
        return (
            " ".join(filter(None, (f"image {number}", label, when))) if self.series[1:] else label
        )

    def when(self, number: int) -> str:
        """Say when a series was taken, by the days before the current visit and never by a date."""
        at, latest = self.visit_of(number), self.visits[-1]
        if (visit := self.visits[at]) is latest:
            return "current"
        if visit.day is not None and latest.day is not None:
            days = latest.day - visit.day
            return f"prior, {days:g} {'day' if days == 1 else 'days'} earlier"
        return f"prior {at + 1} of {len(self.visits) - 1}" if self.visits[2:] else "prior"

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
        """Return whether two series are stacks in one space, so that an outline lies on both."""
        return self[one].is_stack and self[other].is_stack and self.share_a_space(one, other)

    def transform(self, source: int, target: int) -> Transform | None:
        """Return what carries positions from one series to another, if anything does."""
        if self.share_a_space(source, target):
            return Transform()
        if self.spaces[source] == self.spaces[target]:
            return None
        return Transform.between(self.spaces, self.registrations, source, target)

    def link(self, source: int, target: int) -> Transform | None:
        """Return the transform between two stacks, if the cursor can pass between them."""
        stacks = self[source].is_stack and self[target].is_stack
        return self.transform(source, target) if stacks else None

    def match(self, source: int, target: int, frames: tuple[int, int] = (0, 0)) -> Match:
        """Return how to give one series the grey values of another, to which it has a transform."""
        if (key := (source, target, frames)) not in self._matches:
            back = self.transform(target, source)
            assert back is not None
            self._matches[key] = Match.of(self[source], self[target], back.rigidly, frames)
        return self._matches[key]

    def counterpart(self, number: int, visit: int) -> int | None:
        """Return the series of a visit that is most like this one, among those linked to it."""
        kind = self[number].modality
        others = [
            each
            for each in self.visits[visit].series
            if self.link(number, each) and (not kind or self[each].modality in (kind, None))
        ]
        named = [n for n in others if self.labels[n] and self.labels[n] == self.labels[number]]
        return max(named or others, key=lambda n: self.match(n, number).likeness, default=None)

    def look_alike(self, one: int, other: int) -> bool:
        """Return whether two series are one sequence at two visits, and so share a window."""
        if self.visit_of(one) == self.visit_of(other) or not self.link(one, other):
            return False
        are_single = self[one].frames == self[other].frames == 1
        return are_single and self.match(one, other).is_one_sequence

    @property
    def needs_resampling(self) -> bool:
        """Whether another plane, or the difference of two series, is interpolated."""
        pairs = combinations((each.position for each in self.series if each.position), 2)
        apart = (not one.lies_on(other) for one, other in pairs)
        irregular = (each.is_irregular for each in self.series)
        return any(irregular) or any(apart) or any(self.registrations)

    @cached_property
    def _matches(self) -> dict[object, Match]:
        return {}


def _spaces_of(series: Sequence[Series], visits: Sequence[Visit]) -> tuple[int, ...]:
    """Number the spaces. Two series that each share a space with a third share it too."""
    grids, spaces = [each.grid for each in series], list(range(len(series)))
    pairs = [pair for visit in visits for pair in combinations(visit.series, 2)]

    def join(one: int, other: int) -> None:
        spaces[:] = [spaces[one] if each == spaces[other] else each for each in spaces]

    def has_frame(number: int) -> bool:
        return any(grid.space for at, grid in enumerate(grids) if spaces[at] == spaces[number])

    for one, other in pairs:
        one_frame = grids[one].space and grids[one].space == grids[other].space
        if one_frame or grids[one].lies_on(grids[other]):
            join(one, other)
    # A file with no frame of reference, such as NIfTI, is taken to be in the space of its visit.
    for one, other in pairs:
        positioned = grids[one].in_patient and grids[other].in_patient
        if positioned and not (has_frame(one) and has_frame(other)):
            join(one, other)
    return tuple(map(list(dict.fromkeys(spaces)).index, spaces))
