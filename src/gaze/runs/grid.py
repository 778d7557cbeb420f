"""Lay out a grid of runs, with one for each combination of a model, an arm and its additions."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from gaze.agent.processor import AgenticProcessorBase
from gaze.agent.processor.base import options_of
from gaze.agent.setup import SPECIALIST_ONLY, Arm
from gaze.core.errors import InputError
from gaze.core.types import Usage
from gaze.core.util.importing import names_in
from gaze.core.util.values import Json, dumps
from gaze.models.names import DefaultName
from gaze.runs.arms import choose_arm
from gaze.runs.budget import spending
from gaze.runs.folder import RunFolder
from gaze.specialists.consultant import Consultant, SpecialistLike, load_specialist
from gaze.viewer.tools.catalogue import ToolLike, as_list, started

T = TypeVar("T")
MOST_RUNS = 200
Axis: TypeAlias = Any
"""An axis is one value, or a sequence with a value for each run."""


@dataclass(frozen=True)
class Cell:
    folder: RunFolder
    arm: Arm
    options: Json
    """The keywords that make this run's processor."""

    @property
    def name(self) -> str:
        return self.folder.path.name


def grid_of(
    out: Path,
    model: str | Sequence[str],
    arm: str | Sequence[str] | None,
    specialist: Axis,
    tool: Axis,
    options: Json,
    processor: AgenticProcessorBase | None = None,
) -> list[Cell]:
    """Return the runs to make. A single one goes in `out`, and several in `out/MODEL--ARM`."""
    models = list(dict.fromkeys(as_list(model)))
    arms: list[str | None] = list(dict.fromkeys(as_list(arm or [None])))
    teams, kits = _values_of(specialist), _values_of(tool)
    if not 1 <= (count := len(models) * len(arms) * len(teams) * len(kits)) <= MOST_RUNS:
        raise InputError(f"The models and arms make {count:,} runs. Ask for 1 to {MOST_RUNS}.")
    if len(models) > 1 and (fixed := {"model_name", "adapter", "adapter_factory"} & options.keys()):
        raise InputError(f"Several models cannot share one {min(fixed)}.")
    own = options_of(processor) if processor else {}
    if own.get("toolset") == "tools":  # An arm may replace the default toolset.
        del own["toolset"]
    # The runs share servers and specialists, so that weights load once and a scan is read once.
    shared = own | options
    teams = _loaded([[*as_list(shared.get("specialists", ())), *team] for team in teams])
    options = options | {"mcp_servers": started(shared.get("mcp_servers", ()))}
    runs: dict[str, tuple[Arm, Json]] = {}
    axes = _stemmed(models, str), arms, _stemmed(teams, _team_name), _stemmed(kits, _kit_name)
    for (stem, name), wanted, (team_stem, team), (kit_stem, kit) in product(*axes):
        named = {} if own and isinstance(name, DefaultName) else {"model_name": name}
        given = own | named | options
        if "search" not in str(wanted) and any("search" in str(each) for each in arms):
            given["use_web_search"] = False  # `--index` is meant only for the arms that search.
        if (offered := choose_arm(wanted, given)).has_model:
            given["specialists"] = team if offered.tools else []
            given["tools"] = [*as_list(given.get("tools", ())), *kit]
            parts = stem, offered.name, given["specialists"] and team_stem, kit and kit_stem
            runs["--".join(map(str, filter(None, parts)))] = offered, given
        elif team:
            given = {"model_name": _team_name(team), "specialists": team, "box_format": "xyxy-px"}
            runs[f"{team_stem}--{offered.name}"] = offered, given
    if SPECIALIST_ONLY in arms and not any(teams):
        raise InputError(f"The {SPECIALIST_ONLY} arm needs a --specialist.")
    if any(teams) and not any(offered.tools for offered, _ in runs.values()):
        raise InputError("A specialist is offered with the viewer, so choose an arm that has it.")
    return _cells(out, runs)


def _cells(out: Path, runs: dict[str, tuple[Arm, Json]]) -> list[Cell]:
    if len(runs) > 1 and (out.is_file() or (out / "settings.json").exists()):
        raise InputError(f"{out} is a file or one run, and a grid needs a folder for its runs.")
    cells = [Cell(RunFolder(out / n if len(runs) > 1 else out), *run) for n, run in runs.items()]
    for cell in cells:
        cell.folder.check_usable()
    return cells


def spent_beside(cell: Cell, cells: Sequence[Cell]) -> Usage:
    """Return what the grid's other runs have spent, since they all share the caps."""
    parts = (part for each in cells if each is not cell for part in spending(each.folder.path))
    return sum((part.with_estimate() for part in parts), Usage())


def _values_of(axis: Axis) -> list[list[Any]]:
    """Return what is offered together in each run."""
    values = as_list(axis or [None])
    return [names_in(each) if isinstance(each, str) else as_list(each or ()) for each in values]


def _loaded(teams: list[list[SpecialistLike]]) -> list[list[Consultant]]:
    given = {each if isinstance(each, str) else id(each): each for team in teams for each in team}
    ready = {key: load_specialist(each) for key, each in given.items()}
    return [[ready[each if isinstance(each, str) else id(each)] for each in team] for team in teams]


def _team_name(team: list[Consultant]) -> str:
    return "+".join(each.name for each in team)


def _kit_name(kit: list[ToolLike]) -> str:
    names = (getattr(each, "name", None) or getattr(each, "__name__", str(each)) for each in kit)
    return "+".join(name.rpartition(":")[2] for name in names)


def _stemmed(values: Sequence[T], name_of: Callable[[T], str]) -> list[tuple[str, T]]:
    """Give each value a safe folder name. Those that would collide gain a hash or a number."""
    names = list(map(name_of, values))
    stems = [re.sub(r"[^A-Za-z0-9._]+", "-", name)[-100:].strip(".-") for name in names]
    counts = Counter(stem.lower() for stem in stems)
    for at, (name, stem) in enumerate(zip(names, stems, strict=True)):
        if names.count(name) > 1:
            stems[at] = f"{stem}-{at + 1}"
        elif not stem or counts[stem.lower()] > 1:
            stems[at] = f"{stem or 'model'}-{hashlib.sha256(dumps(name)).hexdigest()[:6]}"
    return list(zip(stems, values, strict=True))
