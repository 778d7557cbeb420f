"""Choose among a patient's series by number, modality or description."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from gaze.core.config import get_config
from gaze.core.errors import InputError
from gaze.core.util.values import shorten
from gaze.scans.readers.parts import Part, mentions
from gaze.scans.visits import VisitName, session_in

WantedSeries: TypeAlias = str | int | Iterable[str | int]
_LONGEST = 200
"""The choice becomes part of a path, whose length is limited."""


def choose_series(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], series: WantedSeries
) -> list[Path]:
    """Return paths that hold only the wanted series, to be given wherever images are taken.

    A series is wanted by its number, its modality or words of its description. A file that is not
    DICOM is wanted by words of its name.
    """
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    wanted = wanted_series(series)
    if chosen := list(filter(None, (chosen_part(path, "", wanted) for path in given))):
        return chosen
    raise none_fits(wanted, given)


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


def visits_at(path: Path, named: VisitName) -> set[str]:
    """Return what tells apart the visits at a path: the name given, its session, or its dates."""
    if (name := session_in(path) if named is None else named) is not None:
        return {str(name).strip().casefold()}
    return {each.date for each in Part.at(path).entries(get_config().image) if each.is_scan} - {""}


def none_fits(wanted: Sequence[str], paths: Sequence[Path]) -> InputError:
    """Return an error that lists the series from which a user can choose."""
    found: dict[str, None] = {}
    for path in paths:
        scans = [each for each in Part.at(path).entries(get_config().image) if each.is_scan]
        names = (" ".join(filter(None, (e.number, e.modality, e.description))) for e in scans)
        found |= dict.fromkeys(names if scans else [path.name])
    listed = shorten("; ".join(found), 600)
    return InputError(f"No series fits --series {','.join(wanted)}. There are: {listed}.")
