"""The episodes of a trace or a run, with their scores. A trace is opened only when asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gaze._util.values import Json
from gaze.evaluation.case import Case, Row
from gaze.evaluation.metrics import case_scores
from gaze.evaluation.summary import HEADLINES
from gaze.exceptions import InputError
from gaze.runs.folder import RunFolder
from gaze.runs.rows import holder_of, prediction_of
from gaze.runs.scoring import rows_of
from gaze.trace import Trace
from gaze.trace.chain import read_ends
from gaze.types import Usage

_CUT_OFF: Json = {"cause": "cut_off", "error": "The trace stops early.", "tools": [], "usage": {}}


@dataclass(frozen=True)
class ExportedEpisode:
    row: Row
    record: Trace | Path
    """A lone trace, or the path of one in a run."""

    @property
    def in_run(self) -> bool:
        return isinstance(self.record, Path)

    @property
    def path(self) -> Path | None:
        return self.record if isinstance(self.record, Path) else self.record.path

    @cached_property
    def scores(self) -> dict[str, float]:
        return case_scores(self.row.case, self.row.prediction) | dict(self.row.scores)

    def trace(self) -> Trace:
        return _unedited(Trace.read(self.record)) if isinstance(self.record, Path) else self.record

    def regions(self) -> list[Json]:
        """One for each predicted box. This reads none of the trace's pictures."""
        if self.row.prediction is None:
            return []
        if isinstance(self.record, Path):
            _, outcome = read_ends(self.record) or ({}, {})
        else:
            outcome = self.record.outcome or {}
        regions: list[Json] = outcome.get("regions", [])
        if [each["box"] for each in regions] != list(map(list, self.row.prediction.boxes)):
            raise InputError(f"{self.path} is missing, or is not what the run's results say.")
        return regions

    def beside(self, region: Json) -> Mapping[str, Any]:
        """The object of the answer that holds a box, with its label and confidence."""
        return holder_of(self.row.prediction and self.row.prediction.raw, region["path"])


def episodes_of(target: Trace | Path | str) -> list[ExportedEpisode]:
    if isinstance(target, Trace):
        return [_alone(target)]
    if (folder := RunFolder.at(target)) is None:
        return [_alone(Trace.read(target))]
    return [
        ExportedEpisode(row, folder.trace_path(row.case.id, row.repeat)) for row in rows_of(folder)
    ]


def scoring_at_least(
    episodes: Sequence[ExportedEpisode], least: float, metric: str | None
) -> tuple[str, list[ExportedEpisode]]:
    """The metric that was used, and the episodes that reach `least` on it."""
    if not 0 <= least <= 1:
        raise InputError(f"--min-score runs from 0 to 1, so it cannot be {least}.")
    offered = [name for name in score_names(episodes) if name != "brier"]  # lower is better there
    if not offered:
        raise InputError("--min-score needs scores, which only a run of cases with truth has.")
    metric = metric or next((name for name in HEADLINES if name in offered), offered[0])
    if metric not in offered:
        raise InputError(f"--metric must be one of {', '.join(offered)}, not {metric!r}.")
    scored = [each for each in episodes if metric in each.scores]
    if (best := max(each.scores[metric] for each in scored)) < least:
        raise InputError(f"No episode has a {metric} of {least:g} or more: the best is {best:g}.")
    return metric, [each for each in scored if each.scores[metric] >= least]


def score_names(episodes: Sequence[ExportedEpisode]) -> list[str]:
    return list(dict.fromkeys(name for episode in episodes for name in episode.scores))


def _alone(trace: Trace) -> ExportedEpisode:
    start, outcome = _unedited(trace).events[0], trace.outcome or _CUT_OFF
    named = start.get("case", {"id": trace.path.stem if trace.path else "episode", "repeat": 0})
    images = start["images"]
    paths = [image["path"] or "" for image in images]
    case = Case(named["id"], paths, size=images[0]["size"] if images else None)
    said = prediction_of(outcome["answer"], outcome["regions"]) if "answer" in outcome else None
    facts: Json = {name: outcome.get(name) for name in ("cause", "error", "tools")}
    return ExportedEpisode(
        Row(case, said, {}, named["repeat"], usage=Usage(**outcome["usage"]), **facts), trace
    )


def _unedited(trace: Trace) -> Trace:
    if (line := trace.first_break()) is not None:
        raise InputError(f"{trace.path or 'The trace'}: line {line} has been edited or damaged.")
    return trace
