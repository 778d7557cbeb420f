"""Choose among a patient's series by number, modality or description."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Literal, TypeAlias

from gaze.core.config import get_config
from gaze.core.errors import InputError
from gaze.core.util.values import shorten
from gaze.scans.readers.parts import Part, mentions
from gaze.scans.visits import PRIOR, VisitName, latest_of, session_in

WantedSeries: TypeAlias = str | int | Iterable[str | int]
ONLY_EARLIER = (
    "--series fits nothing of the latest visit, so an earlier one would be read in its place. "
    "Choose other series, or name the earlier visit's files alone."
)
_LONGEST = 200
"""The choice becomes part of a path, whose length is limited."""


def choose_series(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], series: WantedSeries
) -> list[Path]:
    """Return paths that hold only the wanted series, to be given wherever images are taken.

    A series is wanted by its number, its modality or words of its description. A file that is not
    DICOM is wanted by words of its name. Of several visits, the latest must have such a series.
    """
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    wanted = wanted_series(series)
    if not any(chosen := [chosen_part(path, "", wanted) for path in given]):
        raise none_fits(wanted, given)
    if lost_visits(given, chosen) == "latest":
        raise InputError(ONLY_EARLIER)
    return list(filter(None, chosen))


def wanted_series(series: WantedSeries) -> tuple[str, ...]:
    given = [series] if isinstance(series, str | int) else series
    wanted = tuple(filter(None, (name.strip() for each in given for name in str(each).split(","))))
    if not wanted or len(Part(Path(), series=wanted).path.name) > _LONGEST:
        raise InputError("--series needs a few numbers, modalities or words of a description.")
    return wanted


def chosen_part(path: Path, label: str, wanted: tuple[str, ...]) -> Path | None:
    """Return a path to the wanted series among those at `path`, if any is wanted."""
    config, part = get_config().image, Part.at(path)
    scans = [each for each in part.entries(config) if each.is_scan]
    name = label if scans else f"{label} {path.name}"
    if any(mentions(name, each) for each in wanted):
        return path
    part = replace(part, series=wanted)
    count = sum(each.is_scan for each in part.entries(config))
    return None if count == 0 else path if count == len(scans) else part.path


def lost_visits(
    paths: Sequence[Path], chosen: Sequence[Path | None], named: Sequence[VisitName] = ()
) -> Literal["latest", "earlier"] | None:
    """Say whether a choice leaves a whole visit out. One that may be the latest counts as that."""
    before, after = _visits_in(paths, named), _visits_in(chosen, named)
    if not any(name.startswith(PRIOR) for name in before):
        before.pop("", None)  # Files that name no visit join another, unless that is a prior.
    if len(before) < 2 or before.keys() <= after.keys():
        return None
    # Where the names give no order, the files' dates come before the order of the list.
    names = sorted(before, key=before.__getitem__) if all(before.values()) else list(before)
    return "earlier" if latest_of(names) in after else "latest"


def _visits_in(paths: Sequence[Path | None], named: Sequence[VisitName]) -> dict[str, str]:
    """Return each visit's date, under the name that was given, or else its session or date."""
    found: dict[str, str] = {}
    for path, given in zip_longest(paths, named):
        if path is None:
            continue
        name = ("" if given is None else str(given).strip()) or session_in(path) or ""
        entries = Part.at(path).entries(get_config().image)
        for date in [each.date for each in entries if each.is_scan] or [""]:
            key = name.casefold() or date
            found[key] = max(found.get(key, ""), date)
    return found


def none_fits(wanted: Sequence[str], paths: Sequence[Path]) -> InputError:
    """Return an error that lists the series from which a user can choose."""
    found: dict[str, None] = {}
    for path in paths:
        scans = [each for each in Part.at(path).entries(get_config().image) if each.is_scan]
        names = (" ".join(filter(None, (e.number, e.modality, e.description))) for e in scans)
        found |= dict.fromkeys(names if scans else [path.name])
    listed = shorten("; ".join(found), 600)
    return InputError(f"No series fits --series {','.join(wanted)}. There are: {listed}.")
