"""This module reads a user's own measurements of lesions, and gives each visit its response."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from gaze.core.errors import InputError
from gaze.core.util.data_files import read_data
from gaze.core.util.grouping import grouped
from gaze.core.util.values import Json, shorten
from gaze.datasets import cells
from gaze.datasets.tables import Table
from gaze.scoring.response.criteria import CRITERIA, Criteria, assess
from gaze.scoring.response.result import LesionRow, State

_WORDS = read_data(__file__, "measurement_words.toml")
_NEEDED = {
    "diameter": ("node", "diameter_mm"),
    "product": ("diameter_mm", "perpendicular_mm"),
    "volume": ("volume_ml",),
}
_COLUMNS = ("day", "date", "lesion", "kind", "organ", "status", *sum(_NEEDED.values(), ()))
_DATE_FORMS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_VISIT_DAYS, _MOST_DAYS = 7, 100_000
_MOST_CELLS = 100_000
"""A patient's lesions times the visits."""


@dataclass(frozen=True)
class _Entry:
    number: int
    patient: str
    when: float | date
    row: LesionRow
    node: bool | None
    merged: bool


def compute_responses(table: Path | str, criteria: str = "recist") -> list[Json]:
    """Return a row for each patient and each visit after the baseline, in order of day.

    `table` is a file of measurements, and `criteria` is `recist`, `rano` or `rano-volume`.
    """
    if (rules := CRITERIA.get(criteria.lower())) is None:
        raise InputError(f"--criteria takes {', '.join(CRITERIA)}; not {criteria!r}.")
    read = Table(Path(table).expanduser(), "patient", _COLUMNS)
    when = "date" if "date" in read.columns and not read.is_filled("day") else "day"
    read.require(when, "lesion", "kind", *_NEEDED[rules.size])
    forms = _date_forms([str(row.get(when)) for _, row in read.rows])
    entries = read.convert(lambda number, row: _entry(number, row, _time(row, when, forms), rules))
    found = []
    for own in grouped(entries, lambda each: each.patient.casefold()).values():
        patient = own[0].patient
        try:
            found += [{"patient": patient} | each for each in _responses(own, rules)]
        except ValueError as error:
            raise InputError(f"{read.path}, patient {shorten(patient, 60)}: {error}.") from None
    return sorted(found, key=lambda row: row["day"])


def _responses(entries: Sequence[_Entry], criteria: Criteria) -> list[Json]:
    if len({isinstance(each.when, date) for each in entries}) > 1:
        raise ValueError("some visits have a day and others a date. Give one or the other")
    entries = list(_with_merged_lesions(_with_whole_visits(entries)))
    times: list[Any] = sorted({each.when for each in entries})
    dated = isinstance(times[0], date)
    days = [(each - times[0]).days for each in times] if dated else times
    # Targets and non-targets are often numbered apart, so a name alone does not tell them apart.
    lesions = grouped(entries, lambda each: (each.row.lesion.casefold(), each.row.kind))
    if len(lesions) * len(times) > _MOST_CELLS:
        raise ValueError(f"its lesions times its visits are more than {_MOST_CELLS:,}")
    rows = [row for own in lesions.values() for row in _at_each_visit(own, times, criteria)]
    return [
        {"day": each.day}
        | ({"date": times[each.visit].isoformat()} if dated else {})
        | {name: value for name, value in vars(each).items() if name != "visit"}
        for each in assess(rows, dict(enumerate(days)), criteria)
    ]


def _with_whole_visits(entries: Sequence[_Entry]) -> list[_Entry]:
    """Give scans of other lesions, taken within a few days of each other, the first one's date."""
    joined: list[_Entry] = []
    start: Any = None
    for when, own in sorted(grouped(entries, lambda each: each.when).items()):
        is_soon = isinstance(when, date) and start and (when - start).days <= _VISIT_DAYS
        seen = {each.row.lesion.casefold() for each in joined if is_soon and each.when == start}
        if not is_soon or seen & {each.row.lesion.casefold() for each in own}:
            start = when
        joined += (replace(each, when=start) for each in own)
    return sorted(joined, key=lambda each: each.number)


def _with_merged_lesions(entries: Sequence[_Entry]) -> Iterator[_Entry]:
    """A merged target adds nothing only if another target's size holds it. It is never gone."""
    sized = {
        e.when for e in entries if e.row.kind == "target" and (e.row.long_mm or e.row.volume_ml)
    }
    for each in entries:
        if each.merged:
            of_target: State = "absent" if each.when in sized else "not assessed"
            state = of_target if each.row.kind == "target" else "present"
            each = replace(each, row=replace(each.row, state=state))
        yield each


def _at_each_visit(
    entries: Sequence[_Entry], times: Sequence[float | date], criteria: Criteria
) -> list[LesionRow]:
    """Return a lesion's row for every visit, also for those at which the table has none."""
    first, by_time = entries[0].row, grouped(entries, lambda each: each.when)
    name = shorten(first.lesion, 60)
    if twice := next((same for same in by_time.values() if same[1:]), None):
        rows = f"rows {twice[0].number} and {twice[1].number} both measure {name} at one visit"
        raise ValueError(f"{rows}. Write the parts of a split lesion in one cell, as in 12+8")
    if len(nodes := {each.node for each in entries} - {None}) > 1:
        raise ValueError(f"{name} is a node in some rows and not in others")
    organ = next(filter(None, (each.row.organ for each in entries)), None)
    missing = LesionRow(first.lesion, 0, None, first.kind, "not assessed")
    given = (by_time[when][0].row if when in by_time else missing for when in times)
    made = [
        replace(row, lesion=first.lesion, visit=visit, node=True in nodes, organ=organ)
        for visit, row in enumerate(given)
    ]
    is_resolved = criteria.is_resolved(made[0])
    if first.kind == "new" and made[0].state != "not assessed" and not is_resolved:
        raise ValueError(f"{name} is new at the first visit. Add the rows of the baseline")
    if first.kind == "target" and is_resolved:
        raise ValueError(f"the target {name} is absent, or a normal node, at baseline")
    if first.kind == "non-target" and times[0] not in by_time:
        raise ValueError(f"the non-target {name} has no row at baseline. Add one, or call it new")
    return made


def _entry(number: int, row: Json, when: float | date, criteria: Criteria) -> _Entry:
    kind, node = _word(row, "kind"), None if _is_blank(row, "node") else _word(row, "node")
    column = "volume_ml" if criteria.size == "volume" else "diameter_mm"
    state: State
    long = short = volume = None
    word, status = _meaning(row, column, "state"), _meaning(row, "status", "state")
    if _is_blank(row, column) or (status == "progressed" and kind == "non-target"):
        word = status
    if word:
        state = "present" if word == "merged" else word
    elif _is_blank(row, column):
        if kind == "new" and isinstance(given := row.get(column), str) and given.strip():
            raise ValueError(f"{given.strip()!r} does not say if a new lesion is present or absent")
        state = "not assessed" if kind == "target" else "present"
    else:
        state = "present" if _size(row, column) else "absent"
        long = short = _size(row, "diameter_mm")
        if criteria.size != "diameter":
            short, volume = _size(row, "perpendicular_mm"), _size(row, "volume_ml")
    if kind == "target" and state == "progressed":
        raise ValueError("only a non-target can be said to have progressed. Give a target's size")
    name, organ = _name(row, "lesion"), cells.text(row, "organ")
    lesion = LesionRow(name, 0, None, kind, state, long, short, volume, organ=organ)
    is_node = None if node is None else node == "yes"
    return _Entry(number, _name(row, "patient"), when, lesion, is_node, word == "merged")


def _name(row: Json, column: str) -> str:
    return " ".join(cells.required(row, column).split())


def _is_blank(row: Json, column: str) -> bool:
    return not (cells.text(row, column) or "").strip("-\N{EN DASH}\N{EM DASH}")


def _meaning(row: Json, column: str, kind: str) -> Any:
    word = re.sub(r"[\s_-]", "", (cells.text(row, column) or "").casefold())
    return next((name for name, words in _WORDS[kind].items() if word in words), None)


def _word(row: Json, column: str) -> Any:
    if (meant := _meaning(row, column, column)) is None:
        given = shorten(cells.required(row, column), 40)
        raise ValueError(f"{column} must be one of {', '.join(_WORDS[column])}, not {given!r}")
    return meant


def _size(row: Json, column: str) -> float | None:
    """Return a size, which may have its unit. The parts of a split lesion are added."""
    if _is_blank(row, column):
        return None
    text = re.sub(rf"(?i)\s*{column[-2:]}\b", "", cells.required(row, column))
    parts = [cells.number({column: part}, column) for part in re.split(r"(?<=[\d\s])\+", text)]
    if "%" in text or any(part is None or not 0 <= part < 100_000 for part in parts):
        raise ValueError(f"{column} must be a size of 0 or more, not {shorten(text, 40)!r}")
    return float(sum(Decimal(str(part)) for part in parts))


def _date_forms(texts: Sequence[str]) -> list[str]:
    """Return the forms that a date may have. One such as 15/01/2024 settles the others' order."""
    found = [each for text in texts if (each := re.match(r"\s*(\d\d?)\W(\d\d?)\W\d\d", text))]
    forms = list(_DATE_FORMS)
    for order, month in (("%d %m", 2), ("%m %d", 1)):
        if all(int(each[month]) <= 12 for each in found):
            forms += [f"{order} %Y", f"{order} %y"]
    return forms


def _time(row: Json, column: str, forms: Sequence[str]) -> float | date:
    """Return a day's number or a date. The time of day is left out."""
    value = row.get(column)
    text = value.isoformat() if isinstance(value, date) else cells.required(row, column)
    with suppress(ValueError):
        return datetime.fromisoformat(text).date()
    words = " ".join(re.findall(r"\d+|[a-zA-Z]+", re.sub(r"[ T]\d\d?:\d\d.*", "", text)))
    dates = set[date]()
    for form in forms:
        with suppress(ValueError):
            dates.add(datetime.strptime(words, form).date())
    if len(dates) == 1:
        return dates.pop()
    with suppress(ValueError):
        # A number in place of a date may be one without its separators, such as 05032024.
        day = cells.number(row, column) if column == "day" else None
        if day is not None and abs(day) < _MOST_DAYS:
            return int(day) if day.is_integer() else day
    wrong = "not a date" if column == "date" else "neither a number of days nor a date"
    fault = "an ambiguous date" if dates else wrong
    raise ValueError(f"{column}: {shorten(text, 40)!r} is {fault}. Write a date as YYYY-MM-DD")
