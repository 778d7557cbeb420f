"""This module computes a patient's response from the sizes of the lesions.

Sizes are added and compared as exact fractions of the decimals that were written, because with
floats a fall from 33 mm to 23.1 mm would miss 30%.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from operator import mul
from typing import Literal

from gaze.core.util.data_files import read_data
from gaze.core.util.grouping import grouped
from gaze.scoring.response.result import LesionRow, Response

_DATA = read_data(__file__, "criteria.toml")


@dataclass(frozen=True)
class Criteria:
    title: str
    size: Literal["diameter", "product", "volume"]
    unit: str
    decrease_percent: int
    increase_percent: int
    most_targets: int
    least_target_mm: int
    least_increase: int = 0
    most_in_one_organ: int | None = None
    least_target_node_mm: int = 0
    least_abnormal_node_mm: int = 0
    too_small_mm: int | None = None
    new_must_be_measurable: bool = False
    modality: str | None = None

    def size_of(self, row: LesionRow) -> Fraction | None:
        """Return what a lesion adds to the sum, or `None` if it was not measured."""
        if row.state == "absent":
            return Fraction(0)
        factors = {
            "diameter": [self.too_small_mm if row.state == "too small" else row.diameter_mm],
            "product": [row.long_mm, row.short_mm],
            "volume": [row.volume_ml],
        }[self.size]
        return None if None in factors else reduce(mul, map(Fraction, map(str, factors)))

    def is_measurable(self, row: LesionRow) -> bool:
        if self.size != "diameter":
            return min(row.long_mm or 0, row.short_mm or 0) >= self.least_target_mm
        least = self.least_target_node_mm if row.node else self.least_target_mm
        return (row.diameter_mm or 0) >= least

    def is_resolved(self, row: LesionRow) -> bool:
        """Return whether a lesion is gone, or is a node of normal size."""
        size = self.size_of(row)
        return size is not None and (not size or (row.node and size < self.least_abnormal_node_mm))

    def has_grown(self, total: Fraction, nadir: Fraction) -> bool:
        rise = total - nadir
        return (
            rise > 0 and rise >= self.least_increase and 100 * rise >= self.increase_percent * nadir
        )

    def sum_of(self, rows: Iterable[LesionRow]) -> Fraction:
        return sum(filter(None, map(self.size_of, rows)), Fraction(0))


CRITERIA = {name: Criteria(**fields) for name, fields in _DATA["criteria"].items()}


def with_targets(rows: Sequence[LesionRow], criteria: Criteria) -> list[LesionRow]:
    """Make targets of the largest non-targets that are measurable at baseline, within limits."""
    known = [row for row in rows if row.visit == rows[0].visit and row.kind == "non-target"]
    chosen: list[LesionRow] = []
    for row in sorted(filter(criteria.is_measurable, known), key=lambda r: -criteria.sum_of([r])):
        if not any(_excesses([*chosen, row], criteria)):
            chosen.append(row)
    names = {row.lesion for row in chosen}
    return [replace(row, kind="target") if row.lesion in names else row for row in rows]


def assess(
    rows: Sequence[LesionRow], days: Mapping[int, float | None], criteria: Criteria
) -> list[Response]:
    """Return the response at each of these visits but the first. A lesion has a row at each."""
    visits = grouped((row for row in rows if row.kind != "other"), lambda row: row.visit)
    first, *later = days
    history = _History(criteria, visits.get(first, []))
    return [history.add(at, days[at], visits.get(at, [])) for at in later]


class _History:
    """This keeps what earlier visits mean for the next one."""

    def __init__(self, criteria: Criteria, first: Sequence[LesionRow]) -> None:
        self.criteria, self.first = criteria, first
        self.baseline = self.nadir = self._whole_sum(first)
        self.proofs: dict[tuple[str, str], LesionRow] = {}
        """A new or progressed lesion proves progression until it is seen to be gone."""
        self.had_complete_response = False

    def add(self, visit: int, day: float | None, rows: Sequence[LesionRow]) -> Response:
        criteria, baseline, nadir = self.criteria, self.baseline, self.nadir
        total = self._whole_sum(rows)
        for row in rows:
            if criteria.is_resolved(row):
                self.proofs.pop((row.lesion, row.kind), None)
            elif self._proves_progression(row):
                self.proofs[row.lesion, row.kind] = row
        rule, lesions = self._decide(rows, total)
        category, reason = _DATA["rules"][rule]
        reason = reason.format(lesions=_names(lesions), **vars(criteria))
        self.had_complete_response |= category == "CR"
        warnings = tuple(self._warnings(rows, category))
        if total is not None and nadir is not None:
            self.nadir = min(nadir, total)
        now, first, least = (None if s is None else float(s) for s in (total, baseline, nadir))
        sums = now, first, least, percent(first, now), percent(least, now)
        decided = category, rule, reason, criteria.title, criteria.unit
        return Response(visit, day, *decided, *sums, warnings)

    def _proves_progression(self, row: LesionRow) -> bool:
        if row.kind != "new" or row.state == "not assessed":
            return row.state == "progressed"
        is_small = row.state == "too small" or (
            row.short_mm and not self.criteria.is_measurable(row)
        )
        return not (is_small and self.criteria.new_must_be_measurable)

    def _decide(
        self, rows: Sequence[LesionRow], total: Fraction | None
    ) -> tuple[str, Sequence[LesionRow]]:
        """Return the first rule that applies, and the lesions that make it apply."""
        criteria, baseline, nadir = self.criteria, self.baseline, self.nadir
        left = [row for row in rows if not criteria.is_resolved(row)]
        left = [row for row in left if row.kind != "new" or row.state != "not assessed"]
        seen = [row for row in left if row.state != "not assessed"]
        if new := _of_kind(self.proofs.values(), "new"):
            return "new_lesion", new
        if self.proofs:
            return "non_target_progressed", list(self.proofs.values())
        if self.had_complete_response and (back := _of_kind(seen, "target", "non-target")):
            return "reappeared", back
        # The targets that were measured may prove progression, but not if they are normal nodes.
        so_far = criteria.sum_of(targets := _of_kind(rows, "target"))
        if nadir is not None and _of_kind(seen, "target") and criteria.has_grown(so_far, nadir):
            return "sum_increased", ()
        both = [*_of_kind(self.first, "target"), *targets]
        if unmeasured := [row for row in both if criteria.size_of(row) is None]:
            return "target_not_measured", unmeasured
        if unpaired := _of_kind(seen, "unpaired"):
            return "unpaired_lesion", unpaired
        if all(map(criteria.is_resolved, _of_kind(self.first, "target", "non-target"))):
            return "no_disease", ()
        if not left:
            return "all_gone", ()
        if total is None or baseline is None:
            return "no_target", ()
        if not _of_kind(left, "target"):
            return "targets_gone", left
        has_shrunk = baseline - total >= baseline * criteria.decrease_percent / 100
        return "sum_decreased" if has_shrunk else "stable", ()

    def _whole_sum(self, rows: Sequence[LesionRow]) -> Fraction | None:
        sizes = list(map(self.criteria.size_of, targets := _of_kind(rows, "target")))
        return self.criteria.sum_of(targets) if sizes and None not in sizes else None

    def _warnings(self, rows: Sequence[LesionRow], category: str) -> Iterator[str]:
        criteria, targets = self.criteria, _of_kind(self.first, "target")
        yield from _excesses(targets, criteria)
        if small := [r for r in targets if r.long_mm and not criteria.is_measurable(r)]:
            yield f"{criteria.title} takes no target as small at baseline as {_names(small)}."
        if boxed := [r for r in (*targets, *_of_kind(rows, "target")) if r.measured_on == "box"]:
            yield f"These were measured on boxes, and so are estimates: {_names(boxed)}."
        before = {row.lesion: criteria.size_of(row) for row in _of_kind(self.first, "non-target")}
        grown = [
            row
            for row in rows
            if (was := before.get(row.lesion)) and criteria.has_grown(criteria.sum_of([row]), was)
        ]
        if grown and category != "PD":
            yield f"Only a reader can say if these grown non-targets mean PD: {_names(grown)}."


def percent(before: float | None, after: float | None) -> float | None:
    return round(100 * (after - before) / before, 2) + 0.0 if before and after is not None else None


def _excesses(targets: Sequence[LesionRow], criteria: Criteria) -> Iterator[str]:
    """Describe each limit on the number of targets that is passed. Nodes are one organ."""
    if len(targets) > criteria.most_targets:
        yield f"{criteria.title} takes at most {criteria.most_targets} targets, not {len(targets)}."
    organs = Counter("lymph nodes" if row.node else (row.organ or "").casefold() for row in targets)
    for organ, count in organs.items():
        if organ and (most := criteria.most_in_one_organ) and count > most:
            yield f"{criteria.title} takes at most {most} targets in the {organ}, not {count}."


def _of_kind(rows: Iterable[LesionRow], *kinds: str) -> list[LesionRow]:
    return [row for row in rows if row.kind in kinds]


def _names(rows: Iterable[LesionRow]) -> str:
    names = dict.fromkeys(row.lesion for row in rows)
    return ", ".join(f"lesion {name}" if name.isdigit() else name for name in names)
