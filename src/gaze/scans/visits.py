"""Sort a patient's series into visits, and put the visits in order.

A wrong order turns growth into response, so an order is never guessed. It comes from days or dates,
from names that say it, or from the order in which a user listed visits of their own naming.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import combinations
from pathlib import PurePath
from typing import Literal, TypeAlias

from gaze.core.errors import InputError
from gaze.core.util.data_files import read_data
from gaze.core.util.grouping import grouped
from gaze.scans.series import Series

VisitName: TypeAlias = str | int | None
"""What a user or a path calls a visit: a name, a day number or a date."""
Role: TypeAlias = Literal["prior", "current"]

PRIOR = "prior"
_WORDS = read_data(__file__, "visits.toml")
_STAGES = {PRIOR: -2} | dict.fromkeys(_WORDS["early"], -1) | dict.fromkeys(_WORDS["late"], 1)
_SESSION = re.compile(r"(?<![A-Za-z0-9])ses-[A-Za-z0-9]+")
_PLAIN_SESSION = re.compile(r"ses-([a-z]*\d{0,4}|(19|20)\d\d[01]\d{3})")
"""Such a name is a stage, a counter or a date, and no random id or field strength."""
_UNCLEAR_DATE = re.compile(r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2}")
_NAME = re.compile(r"((?:[a-z _]|-(?!\d))*+)(\d{0,9}+)([a-z _]*)")
"""A name that can be ordered has at most one number, and no minus sign."""
_LIFETIME_DAYS, _LONGEST_VISIT_DAYS = 45_000, 31
_CONTRADICTION = (
    "The visits were given in one order, and their dates or sessions give another, as when the "
    "prior is the later scan. Swap them or, if the files' dates or names are wrong, correct those."
)


@dataclass(frozen=True)
class Visit:
    series: tuple[int, ...]
    """The numbers of its series."""
    name: str | None = None
    day: float | None = None
    """The days since the patient's first visit."""
    role: Role | None = None
    """A lone visit has none, and nor do visits whose order is unknown."""


def session_in(path: PurePath | str) -> str | None:
    """Return the BIDS session that a path names, such as `ses-02`."""
    return next(reversed(_SESSION.findall(str(path))), None)


def visits_of(series: Sequence[Series], given: Sequence[VisitName]) -> tuple[Visit, ...]:
    """Return the visits from the first to the latest. Without a name, a visit is a DICOM study."""
    names = [None if each is None else str(each).strip().casefold() or None for each in given]
    visits = _grouped(series, names)
    if len(visits) < 2:
        return tuple(replace(visit, day=None) for visit in visits)
    if unclear := [visit.name for visit in visits if _UNCLEAR_DATE.match(visit.name or "")]:
        raise InputError(f"The visit {unclear[0]} is an ambiguous date. Write it as YYYY-MM-DD.")
    by_day, by_name = _by_day(visits), _by_name(visits)
    as_sessions = [replace(each, name=session_in(each.name or "")) for each in visits]
    sessions = all(each.name for each in as_sessions) and _by_name(as_sessions)
    orders = ([each.series for each in order] for order in (by_day, by_name, sessions) if order)
    prior_is_last = by_day and (by_day[-1].name or "").startswith(PRIOR)
    if prior_is_last or len({tuple(each) for each in orders}) > 1:
        raise InputError(_CONTRADICTION)
    listed = all(visit.name and not session_in(visit.name) for visit in visits)
    if not (order := by_day or by_name or (visits if listed else None)):
        return tuple(replace(visit, day=None) for visit in visits)
    dates = [sorted(filter(None, (series[n].study_day for n in each.series))) for each in order]
    _check_rising([date for own in dates for date in own])
    _check_rising([day for each in order if (day := _day_in(each.name or "")) is not None])
    start = order[0].day or 0
    return tuple(
        replace(
            visit,
            day=(visit.day or 0) - start if by_day else None,
            role="current" if visit is order[-1] else "prior",
        )
        for visit in order
    )


def check_sessions(prior: PurePath, current: PurePath) -> None:
    """Refuse a prior whose path names a later session than the current scan's does."""
    visits = [Visit((), (session_in(each) or "").casefold()) for each in (prior, current)]
    is_plain = all(_PLAIN_SESSION.fullmatch(each.name or "") for each in visits)
    if is_plain and _by_name(visits) == visits[::-1]:
        raise InputError(_CONTRADICTION)


def latest_of(names: Sequence[str]) -> str | None:
    """Return the latest of some visits' names or dates, or `None` if their order is unknown."""
    order = _by_day([Visit((), name, _day_in(name)) for name in names])
    if order := order or _by_name([Visit((), name) for name in names]):
        return order[-1].name
    return None if any(map(session_in, names)) else names[-1]


def _check_rising(days: Sequence[float]) -> None:
    """Refuse days that go back. Those that lie a lifetime apart are not of one calendar."""
    if any(0 < earlier - later <= _LIFETIME_DAYS for earlier, later in combinations(days, 2)):
        raise InputError(_CONTRADICTION)


def _grouped(series: Sequence[Series], names: Sequence[str | None]) -> list[Visit]:
    """Return the visits as they were listed, each with its day on whatever calendar it has."""
    days = [_day_in(name or "") for name in names]
    # An anonymiser may give all studies one date. Otherwise those of one day are one visit.
    dated = len({each.study_day for each in series} - {None}) > 1

    def key(number: int) -> object:
        study = (dated and series[number].study_day) or series[number].study
        if days[number] is not None:
            return days[number]
        return (
            (PRIOR, study if dated else None) if names[number] == PRIOR else names[number] or study
        )

    found = grouped(range(len(series)), key)
    if len(found) == 2 and None in found and not any(PRIOR in (name or "") for name in names):
        found = {None: list(range(len(series)))}  # Files that say nothing join the only visit.
    # Such small numbers more likely count visits than days, and such large ones are years.
    count = any(all(day in span for day in days) for span in (range(10), range(1900, 2100)))
    visits = []
    for own in found.values():
        dates = [date for each in own if (date := series[each].study_day)]
        if dated and dates and max(dates) - min(dates) > _LONGEST_VISIT_DAYS:
            raise InputError(
                f"Studies that lie more than {_LONGEST_VISIT_DAYS} days apart were given as one "
                "visit. Give each its own, or leave that to their dates."
            )
        day = None if count else days[own[0]]
        visits.append(
            Visit(tuple(own), names[own[0]], series[own[0]].study_day if day is None else day)
        )
    return visits


def _by_day(visits: Sequence[Visit]) -> list[Visit] | None:
    days = {visit.day for visit in visits if visit.day is not None}
    if len(days) < len(visits) or max(days) - min(days) > _LIFETIME_DAYS:
        return None
    return sorted(visits, key=lambda visit: visit.day or 0)


def _by_name(visits: Sequence[Visit]) -> list[Visit] | None:
    """Order names such as `baseline`, `ses-2` and `ses-10`, unless they leave any doubt.

    They do if they count in two ways, as `week2` and `month1` do, or `post` and `month6`.
    """
    stems: dict[int, str] = {}
    ranks = {}
    for visit in visits:
        name = (visit.name or "").replace("ses-", "")
        is_prior, parts = name.startswith(PRIOR), _NAME.fullmatch(name)
        if not (parts or is_prior) or (visit.day is not None and _day_in(name) and not is_prior):
            return None
        stem = PRIOR if is_prior or not parts else re.sub(r"[^a-z]", "", parts[1] + parts[3])
        stage = _STAGES.get(stem, 0)
        if stems.setdefault(stage, stem) != stem:
            return None
        ranks[stage, int(parts[2] or 0) if parts else 0] = visit
    if len(ranks) < len(visits) or (1 in stems and stems.get(0)):
        return None
    return [ranks[rank] for rank in sorted(ranks)]


def _day_in(name: str) -> float | None:
    with suppress(ValueError):
        written = re.sub(r"^(\d{4})[/.](\d\d)[/.]", r"\1-\2-", name.rpartition("ses-")[2])
        return datetime.fromisoformat(written).toordinal()
    return float(name) if re.fullmatch(r"[-+]?\d{1,9}(\.\d+)?", name) else None
