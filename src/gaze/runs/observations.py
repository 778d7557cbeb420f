"""Gather from a run's traces which models answered, and what looks wrong."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from gaze.agent.trace import Trace
from gaze.agent.trace.events import Outcome, Start, ToolRan
from gaze.core.util.grouping import grouped
from gaze.core.util.values import Json, shorten
from gaze.datasets.layouts.listing import examples
from gaze.models.names import is_same_model
from gaze.runs.run import Run
from gaze.scoring.case import Case
from gaze.scoring.prediction import Row
from gaze.viewer.tools.search import create_search_tools, outage_in

_NO_CALLS = (
    "Tools were offered, but no tool was ever called. If the server does not show this model its "
    "tools, set native_tools to false in the profile."
)
_NO_VARIETY = (
    "The repeats are sampled at temperature 0, so they will hardly differ, and their agreement "
    "says little. Set --temperature, to 0.7 for example."
)


class Observations:
    """These are gathered while the rows are made, so that no trace is read again for them."""

    def __init__(self) -> None:
        self._offered_tools = False
        self._noticed: dict[str, list[str]] = {}
        self._models, self._warnings = Counter[str](), dict[str, None]()

    def add(self, case: Case, start: Start, outcome: Outcome) -> None:
        self._noticed[case.id] = noticed_in(start)
        self._offered_tools |= bool(outcome.turns and start.task and start.task.tools)
        self._models.update(outcome.models or ())
        self._warnings |= dict.fromkeys(outcome.warnings or ())

    def summary(self, run: Run, rows: Sequence[Row], earlier: Sequence[str]) -> Json:
        """Return the fields to add to a summary, whose warnings so far are `earlier`."""
        notes = [*earlier, *(run.stored.origin.warnings if run.stored.origin else ())]
        notes += self._warnings
        notes += sampling_warnings(run.stored.settings) if run.has_traces else ()
        notes += loading_notes(self._noticed)
        models = dict(self._models.most_common())
        notes += [
            f"Replies in {count:,} episode(s) came from {name}, and not from {run.settings.model}."
            for name, count in models.items()
            if not is_same_model(run.settings.model, name)
        ]
        notes += _failed_calls(run, rows)
        if self._offered_tools and not any(row.tools for row in rows):
            notes.append(_NO_CALLS)
        return {"searches": _count_searches(run, rows), "answered_by": models, "warnings": notes}


def noticed_in(start: Start) -> list[str]:
    return [note for image in start.images for note in image.warnings]


def loading_notes(noticed: Mapping[str, Sequence[str]]) -> list[str]:
    """Sum up what loading noticed about each case. Notes that differ only in figures are one."""
    pairs = ((case, note) for case, notes in noticed.items() for note in notes)
    summed = []
    for alike in grouped(pairs, lambda pair: re.sub(r"[\d.]+", "", pair[1])).values():
        cases = list(dict.fromkeys(case for case, _ in alike))
        such_as = "" if len({note for _, note in alike}) == 1 else f", as in {cases[0]}"
        which = f"{len(cases):,} case{'s' * (len(cases) > 1)} ({examples(cases)})"
        summed.append(f"In {which}{such_as}: {alike[0][1]}")
    return summed


def sampling_warnings(settings: Json) -> list[str]:
    sent = (settings.get("profile") or {}).get("sends_temperature", True)
    is_greedy = sent and settings.get("temperature") == 0
    return [_NO_VARIETY] if settings["repeats"] > 1 and is_greedy else []


def _failed_calls(run: Run, rows: Sequence[Row]) -> Iterator[str]:
    """Say how often each specialist or user's tool failed, since the episodes went on without."""
    settings = run.stored.settings
    ran = _calls_to({*settings.get("tools", ()), *dict(settings.get("specialists", ()))}, run, rows)
    for name, calls in grouped(ran, lambda each: each.call.name).items():
        if errors := [each.error for each in calls if each.error]:
            count = f"{len(errors):,} of {len(calls):,} calls to {name}"
            yield f"{count} gave no result. The first: {shorten(errors[0], 300)}"


def _calls_to(names: set[str], run: Run, rows: Sequence[Row]) -> Iterator[ToolRan]:
    for row in rows:
        if run.has_traces and names.intersection(row.tools):
            record = Trace.read(run.trace_path(row.case.id, row.repeat)).record
            yield from (ran for ran in record.all(ToolRan) if ran.call.name in names)


def _count_searches(run: Run, rows: Sequence[Row]) -> Json:
    """Count searches and their failures, which do not end an episode and so are easy to miss."""
    names = {tool.name for tool in create_search_tools()}
    outages = [outage_in(ran.error, ran.metadata) for ran in _calls_to(names, run, rows)]
    failed = list(filter(None, outages))
    return {"calls": len(outages), "failed": len(failed), "error": next(iter(failed), None)}
